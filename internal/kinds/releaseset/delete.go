package releaseset

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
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
	// The set itself grows with its clusters.
	notItself := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.name", v.set.Name)}
	return &remover{m, v, sync.OnceValues(func() (otherSets, error) { return m.otherSets(ctx, m.shared.Live, v.set, notItself) })}
}

func (r *remover) remove(ctx context.Context, found *leftover) error {
	switch found.disposal {
	case disowned:
		_, err := patch(ctx, r.shared.Live, found.release, func(own *v1alpha1.Release) { generator.Disown(r.view.set, own) })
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

// settleDeletion honours a policy of Orphan, and a consent or its end, that the rollout has not brought to the Release yet.
func settleDeletion(set *v1alpha1.ReleaseSet, release *v1alpha1.Release, policy v1alpha1.DeletionPolicy) {
	if settleConsent(set, release); policy == v1alpha1.DeletionOrphan {
		release.Spec.DeletionPolicy = policy
	}
}

func (r *remover) delete(ctx context.Context, release *v1alpha1.Release, policy v1alpha1.DeletionPolicy, why string) (err error) {
	set := r.view.set
	settle := func(release *v1alpha1.Release) { settleDeletion(set, release, policy) }
	settled := release.DeepCopy()
	if settle(settled); !equality.Semantic.DeepEqual(settled, release) {
		if release, err = patch(ctx, r.shared.Live, release, settle); err != nil {
			return err
		}
	}
	if err := kinds.DeleteAsRead(ctx, r.shared.Live, release); err != nil {
		return staleIfOvertaken(err)
	}
	r.view.releases[release.Name] = asDeleted(release)
	r.logFor(set).Info("Deleted a Release", "object", "Release "+release.Name, "why", why)
	return nil
}

// asDeleted returns a Release as it is while its deletion waits, which the API server counts as a generation.
func asDeleted(release *v1alpha1.Release) *v1alpha1.Release {
	leaving := release.DeepCopy()
	leaving.DeletionTimestamp, leaving.Generation = new(metav1.Now()), release.Generation+1
	return leaving
}

// otherSets are the other sets of a namespace that are not being deleted.
// A renamed set is among them, and its waves may be far from a Release that it will take over.
type otherSets []*drafter

func (m *memory) otherSets(
	ctx context.Context, from client.Reader, set *v1alpha1.ReleaseSet, only ...client.ListOption,
) (others otherSets, _ error) {
	var list v1alpha1.ReleaseSetList
	if err := kinds.ListShared(ctx, from, &list, set.Namespace, only...); err != nil {
		return nil, fmt.Errorf("list the ReleaseSets: %w", err)
	}
	for i := range list.Items {
		if other := &list.Items[i]; (other.UID != set.UID || other.Name != set.Name) && other.DeletionTimestamp == nil {
			if d, invalid := newDrafter(other, m.shared); invalid == nil {
				others = append(others, d)
			}
		}
	}
	return others, nil
}

// declare reports whether one of the sets wants a Release's Helm release on its cluster.
func (o otherSets) declare(release *v1alpha1.Release, cluster *v1alpha1.Cluster) bool {
	return slices.ContainsFunc(o, func(d *drafter) bool {
		overrides, _, excluded := d.place(cluster)
		if excluded {
			return false
		}
		v, err := d.variantOf(overrides, cluster.Spec.KubeConfig != nil)
		return err == nil && v.names(release)
	})
}
