package prepare

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
)

// dryRun has the API server try each changed object. CRDs go first, because
// the objects of one that is about to change cannot be judged by its old schema.
func (c *checker) dryRun(ctx context.Context, unchanged map[manifest.Key]bool) error {
	changing, err := c.tryCRDs(ctx)
	if err != nil || !c.Intent.Preflight {
		return err
	}
	objects, seen := c.draft.Objects, c.draft.Seen
	for i, object := range objects {
		if seen[i] != nil && manifest.IsCRD(object) && !unchanged[manifest.KeyOf(object)] {
			changing[manifest.DefinedKind(object)] = true
		}
	}
	state := NewDesiredState(c.View, objects, c.Intent.Options)
	c.draft.Untried = make([]*manifest.Object, len(objects))
	return release.InParallel(len(objects), func(i int) error {
		switch key := manifest.KeyOf(objects[i]); {
		case changing[key.GroupKind()] || c.draft.LeftCRDs[key] || (seen[i] != nil && unchanged[key]):
			return nil
		case seen[i] == nil:
			return c.tryCreate(ctx, objects[i])
		}
		return c.Fenced(ctx, c.ConfirmIntent, objects[i], seen[i], func(live *manifest.Object) error {
			return state.Try(ctx, objects[i], live, func(live *manifest.Object) (*manifest.Object, error) {
				c.draft.Untried[i] = live
				return nil, nil
			})
		})
	})
}

// tryCreate heeds only a lack of rights. Any other refusal of a new object may
// be for want of one that comes before it.
func (c *checker) tryCreate(ctx context.Context, object *manifest.Object) error {
	if !c.Intent.IsRestricted() {
		return nil
	}
	if _, err := c.Cluster.DryRun(ctx, object, nil, cluster.ApplyOptions{VerdictOnly: true}); cluster.IsUnauthorized(err) {
		return err
	}
	return nil
}

// Try is the dry run of an update, and returns nil unless the real one is sure to fail. If an object that was applied
// client-side is refused, takeOver returns it with its fields taken over, or nil to leave it untried.
func (d *DesiredState) Try(ctx context.Context, object, live *manifest.Object, takeOver Rewrite) error {
	if live == nil || live.GetDeletionTimestamp() != nil || MakesWay(live) {
		return nil
	}
	desired, _, err := d.Desired(ctx, object, live)
	if err != nil {
		return err
	}
	how := cluster.ApplyOptions{Force: d.options.ForceConflicts, VerdictOnly: true}
	_, err = d.Cluster.DryRun(ctx, desired, live, how)
	if cluster.IsRejected(err) && cluster.WrittenClientSide(live, d.options.Predecessor) {
		if live, err = takeOver(live); live != nil && err == nil {
			_, err = d.Cluster.DryRun(ctx, desired, live, how)
		}
	}
	switch fields := cluster.ImmutableFields(err); {
	case fields != nil:
		return d.MayRecreate(ctx, desired, live, fields)
	case cluster.IsObstructed(err) && !apierrors.IsForbidden(err), cluster.RefusesDryRun(err):
		return nil // This very upgrade may be the repair of a broken webhook.
	case apierrors.IsForbidden(err) && !cluster.IsUnauthorized(err):
		return fault.Permanent(release.ReasonRejected, "%w; correct the chart or its values", err)
	}
	return err
}

// Rewrite returns an object as a write has left it.
type Rewrite func(live *manifest.Object) (*manifest.Object, error)

// MayRecreate returns nil if an object whose immutable fields change can be replaced.
// The server's own message is left out, because it quotes whole specs.
func (d *DesiredState) MayRecreate(ctx context.Context, desired, live *manifest.Object, fields []string) error {
	key := manifest.KeyOf(desired)
	remedy := "undo that change, or set onImmutable to Recreate"
	// Without its objects or its contents, a CRD or Namespace would not be the same again.
	stays := manifest.Kept(live) || key.GroupKind() == manifest.CRD || key.GroupKind() == manifest.Namespace
	if !stays {
		judged, err := gate.ForUninstall(d.View).Judge(ctx, []*manifest.Object{live})
		if err != nil {
			return err
		}
		stays = len(judged.Keep) > 0 && key.GroupKind() != manifest.StatefulSet // Its claims are orphaned with its pods.
	}
	if stays {
		remedy = "undo that change, or move the data and replace the object yourself"
	} else if d.options.RecreateImmutable {
		return d.Cluster.CheckCreate(ctx, desired)
	}
	if key.GroupKind() == manifest.StatefulSet && slices.Equal(fields, []string{"spec"}) {
		fields = changedStatefulSetFields(desired, live)
	}
	return fault.Permanent(release.ReasonImmutableField, "%s cannot be updated, because %s is immutable; %s",
		key, strings.Join(fields, " and "), remedy)
}

// changedStatefulSetFields narrows down the API server's answer, which names only the spec.
func changedStatefulSetFields(desired, live *manifest.Object) []string {
	var changed, dropped []string
	for _, name := range []string{"selector", "serviceName", "volumeClaimTemplates", "podManagementPolicy"} {
		declared, current := manifest.Field(desired, "spec", name), manifest.Field(live, "spec", name)
		if !manifest.Contains(current, declared) {
			changed = append(changed, "spec."+name)
		} else if current != nil {
			dropped = append(dropped, "spec."+name)
		}
	}
	if changed == nil {
		return []string{"one of " + strings.Join(dropped, ", ")}
	}
	return changed
}
