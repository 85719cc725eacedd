package releaseset

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

// remover deletes Releases during one pass.
type remover struct {
	*memory
	view *view
	// others reads live, once.
	others func() (otherSets, error)
}

func (m *memory) newRemover(ctx context.Context, v *view) *remover {
	return &remover{m, v, sync.OnceValues(func() (otherSets, error) { return m.otherSets(ctx, m.shared.Live, v.set) })}
}

func (r *remover) remove(ctx context.Context, found *stray) error {
	switch found.fate {
	case disowned:
		_, err := r.patch(ctx, found.release, func(release *v1alpha1.Release) { generator.Disown(r.view.set, release) })
		if err == nil {
			delete(r.view.releases, found.release.Name)
		}
		return err
	case leftInstalled:
		return r.delete(ctx, found.release, v1alpha1.DeletionOrphan, "it is no longer wanted")
	default:
		return r.uninstall(ctx, found.release, found.cluster, "it is no longer wanted")
	}
}

// uninstall leaves the Helm release where another set declares it.
func (r *remover) uninstall(ctx context.Context, release *v1alpha1.Release, cluster *v1alpha1.Cluster, why string) error {
	others, err := r.others()
	if err != nil {
		return err
	}
	if others.declare(release, cluster) {
		return r.delete(ctx, release, v1alpha1.DeletionOrphan, "another set declares its release")
	}
	return r.delete(ctx, release, "", why)
}

// delete honours a policy of Orphan, and a consent or its end, that the rollout has not brought to the Release yet.
func (r *remover) delete(ctx context.Context, release *v1alpha1.Release, policy v1alpha1.DeletionPolicy, why string) (err error) {
	set := r.view.set
	settle := func(release *v1alpha1.Release) {
		if settleConsent(set, release); policy == v1alpha1.DeletionOrphan {
			release.Spec.DeletionPolicy = policy
		}
	}
	settled := release.DeepCopy()
	if settle(settled); !equality.Semantic.DeepEqual(settled, release) {
		if release, err = r.patch(ctx, release, settle); err != nil {
			return err
		}
	}
	if err := r.shared.Live.Delete(ctx, release, client.Preconditions{UID: &release.UID, ResourceVersion: &release.ResourceVersion}); err != nil {
		return staleIfOvertaken(err)
	}
	r.view.releases[release.Name] = asDeleted(release)
	r.shared.Log.Info("Deleted a Release", "kind", Kind.Name, "namespace", set.Namespace, "name", set.Name,
		"object", "Release "+release.Name, "why", why)
	return nil
}

// asDeleted returns a Release as it is while its deletion waits, which the API server counts as a generation.
func asDeleted(release *v1alpha1.Release) *v1alpha1.Release {
	leaving := release.DeepCopy()
	leaving.DeletionTimestamp, leaving.Generation = new(metav1.Now()), release.Generation+1
	return leaving
}
