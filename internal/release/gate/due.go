package gate

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// IsRemovable reports whether a live object is the release's to delete.
func IsRemovable(v *release.View, live *manifest.Object) bool {
	return live != nil && manifest.ReleaseOf(live) == v.Intent.Release && !manifest.Kept(live)
}

// isSuccessors recognises an object that was created for a record which is younger than the head's uninstall.
// That is a release of the same name whose records are in another namespace, and Helm's marks do not tell the two apart.
// An object that was restored from a backup has another cluster's resourceVersion, but is older than the deletion.
func isSuccessors(history records.History, deleted time.Time, live *manifest.Object) bool {
	if deleted.IsZero() || live.GetCreationTimestamp().Time.Before(deleted) {
		return false
	}
	last := history.Head().ResourceVersion
	if history.Uninstalling() {
		last = history.Head().Operation.PriorVersion
	}
	order, err := resourceversion.CompareResourceVersion(manifest.Annotation(live, manifest.CreatedUnderAnnotation), last)
	return err == nil && order > 0 && !mark.IsHook(live)
}

// Due returns the live forms of those candidates that exist and are the release's.
func Due(ctx context.Context, v *release.View, candidates []*manifest.Object) ([]*manifest.Object, error) {
	owned, err := readOwned(ctx, v, candidates)
	return slices.DeleteFunc(owned, manifest.Kept), err
}

// readOwned is Due, with those that have the keep policy.
func readOwned(ctx context.Context, v *release.View, candidates []*manifest.Object) ([]*manifest.Object, error) {
	candidates = distinct(candidates)
	live, unserved := make([]*manifest.Object, len(candidates)), make([]error, len(candidates))
	err := release.InParallel(len(candidates), func(i int) (err error) {
		live[i], err = v.Cluster.Get(ctx, manifest.KeyOf(candidates[i]))
		if errors.Is(err, cluster.ErrGroupUnavailable) || apierrors.IsServiceUnavailable(err) {
			unserved[i], err = err, nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	live = slices.DeleteFunc(live, func(object *manifest.Object) bool {
		return object == nil || manifest.ReleaseOf(object) != v.Intent.Release || isSuccessors(v.History, v.Intent.Deleted, object)
	})
	for i, err := range unserved {
		// The objects of an aggregated API that is down go with its APIService.
		serves := func(api *manifest.Object) bool {
			return manifest.KindOf(api) == manifest.APIService && !manifest.Kept(api) &&
				manifest.Text(api, "spec", "group") == manifest.KindOf(candidates[i]).Group
		}
		if err != nil && !slices.ContainsFunc(live, serves) {
			return nil, err
		}
	}
	return live, nil
}

// distinct keeps the first of each object.
func distinct(objects []*manifest.Object) (first []*manifest.Object) {
	seen := map[manifest.Key]bool{}
	for _, object := range objects {
		if key := manifest.KeyOf(object); !seen[key] {
			seen[key], first = true, append(first, object)
		}
	}
	return first
}

// Dropped returns those of earlier and of the inventory that do not stay. What was
// kept before is looked at again only with consent, or when something else is due anyway.
func (g Gate) Dropped(ctx context.Context, earlier []*manifest.Object) ([]*manifest.Object, error) {
	listed, err := g.view.Inventoried(ctx)
	if err != nil {
		return nil, err
	}
	inventory, candidates := g.view.Intent.Inventory, slices.Concat(earlier, listed)
	if err := g.view.Place(ctx, candidates...); err != nil {
		return nil, err
	}
	stays := func(object *manifest.Object) bool { return g.staying[manifest.KeyOf(object)] }
	if candidates = slices.DeleteFunc(candidates, stays); len(candidates) == 0 && !g.consent {
		return nil, nil
	}
	return append(candidates, slices.DeleteFunc(inventory.KeptObjects(), stays)...), nil
}

// ToUninstall returns the objects that the records and the inventory know of, but for those with a resource policy.
func ToUninstall(ctx context.Context, v *release.View) ([]*manifest.Object, error) {
	objects, err := v.ObjectsOf(ctx, nil, v.History.Live())
	if err != nil {
		return nil, err
	}
	listed, err := v.Inventoried(ctx)
	if err != nil {
		return nil, err
	}
	objects = slices.Concat(objects, listed, v.Intent.Inventory.KeptObjects())
	if err := v.Place(ctx, objects...); err != nil {
		return nil, err
	}
	spared := map[manifest.Key]bool{}
	for _, object := range slices.Backward(objects) { // The newest revision has the last word.
		spared[manifest.KeyOf(object)] = manifest.HasResourcePolicy(object)
	}
	return slices.DeleteFunc(objects, func(object *manifest.Object) bool { return spared[manifest.KeyOf(object)] }), nil
}

// JudgeDue takes to the gate those candidates that are due.
func (g Gate) JudgeDue(ctx context.Context, candidates []*manifest.Object) (Verdict, error) {
	owned, err := readOwned(ctx, g.view, candidates)
	if err != nil {
		return Verdict{}, err
	}
	return g.judgeOwned(ctx, owned)
}

func (g Gate) judgeOwned(ctx context.Context, owned []*manifest.Object) (Verdict, error) {
	judged, err := g.Judge(ctx, slices.DeleteFunc(slices.Clone(owned), manifest.Kept))
	judged.Spared = slices.DeleteFunc(owned, func(live *manifest.Object) bool { return !manifest.Kept(live) })
	return judged, err
}
