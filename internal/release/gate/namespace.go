package gate

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// byProducts are the kinds that only tell of other objects.
var byProducts = []schema.GroupKind{{Kind: "Event"}, {Group: "events.k8s.io", Kind: "Event"}, {Kind: "Endpoints"}}

// inEveryNamespace is what Kubernetes makes by itself.
var inEveryNamespace = []manifest.Key{{Kind: "ServiceAccount", Name: "default"}, {Kind: "ConfigMap", Name: "kube-root-ca.crt"}}

// reasonToKeepNamespace looks for an object in it that is to stay. Consent does not cover one that the release still needs.
func (j *judgement) reasonToKeepNamespace(ctx context.Context, name string) (string, error) {
	if key, found := j.stays(manifest.Key{Namespace: name}); found {
		return "it contains " + key.String(), nil
	}
	if slices.Contains(j.needed, name) {
		return "it contains the release's records or its declaration", nil
	}
	if j.consent {
		return "", nil
	}
	contents, err := j.contentsOf(ctx, name)
	if CannotLook(err) {
		return "not all that is in it can be seen: " + err.Error(), nil
	} else if err != nil {
		return "", err
	}
	present := map[types.UID]bool{}
	for _, object := range contents {
		present[object.GetUID()] = true
	}
	for _, object := range contents {
		if goes, err := j.goesAnyway(ctx, object, present); err != nil || !goes {
			return "it contains " + manifest.KeyOf(object).String(), err
		}
	}
	return "", nil
}

func (j *judgement) contentsOf(ctx context.Context, namespace string) ([]*manifest.Object, error) {
	kinds, err := j.view.Cluster.NamespacedKinds(ctx)
	if err != nil {
		return nil, err
	}
	kinds = slices.DeleteFunc(kinds, func(k schema.GroupVersionKind) bool { return slices.Contains(byProducts, k.GroupKind()) })
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int {
		return manifest.NewKey(a.GroupKind(), "", "").Compare(manifest.NewKey(b.GroupKind(), "", ""))
	})
	lists := make([][]*manifest.Object, len(kinds))
	err = release.InParallel(len(kinds), func(i int) (err error) {
		lists[i], err = j.view.Cluster.ListMetadata(ctx, kinds[i], namespace, "")
		return err
	})
	return slices.Concat(lists...), err
}

// goesAnyway reports whether nothing is lost with an object in a namespace that is due. present holds all that are in it.
func (j *judgement) goesAnyway(ctx context.Context, object *manifest.Object, present map[types.UID]bool) (bool, error) {
	key := manifest.KeyOf(object)
	switch {
	case object.GetDeletionTimestamp() != nil:
		return true, nil
	case WhyBound(object) != "" && !isEphemeral(object):
		return false, nil
	case j.going[object.GetUID()], j.isOwnHook(object),
		slices.Contains(inEveryNamespace, manifest.NewKey(key.GroupKind(), "", key.Name)):
		return true, nil
	case key.Namespace == j.view.Intent.Location().Namespace && records.ReleaseOf(object) == j.view.Intent.Release.Name:
		return true, nil
	}
	// A dependent goes with its owners. One in the namespace is judged itself, or has been deleted.
	owners := object.GetOwnerReferences()
	for _, owner := range owners {
		if present[owner.UID] || j.going[owner.UID] {
			continue
		}
		resource, err := j.view.Cluster.Resource(ctx, kindOfOwner(owner).WithVersion(""))
		if err != nil || !resource.Namespaced {
			return false, ctx.Err()
		}
	}
	return len(owners) > 0, nil
}

func (j *judgement) isOwnHook(object *manifest.Object) bool {
	return mark.RunOf(object).Owner() == j.view.Intent.Release && !manifest.Kept(object)
}
