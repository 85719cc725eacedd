package prepare

import (
	"context"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/remedy"
)

// MayRecreate returns nil if an object whose immutable fields change can be replaced.
// The server's own message is left out, because it quotes whole specs.
func (d *DesiredState) MayRecreate(ctx context.Context, desired, live *manifest.Object, fields []string) error {
	key := manifest.KeyOf(desired)
	advice := "undo that change, or " + remedy.Recreate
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
		advice = "undo that change, or move the data and replace the object yourself"
	} else if d.operation.Options.RecreateImmutable {
		return d.checkSuccessor(ctx, desired, live)
	}
	if key.GroupKind() == manifest.StatefulSet && slices.Equal(fields, []string{"spec"}) {
		fields = changedStatefulSetFields(desired, live)
	}
	return fault.Permanent(release.ReasonImmutableField, "%s cannot be updated, because %s is immutable; %s",
		key, strings.Join(fields, " and "), advice)
}

// checkSuccessor tries the object that is to take the place of live, which still holds its own addresses and quota.
func (d *DesiredState) checkSuccessor(ctx context.Context, desired, live *manifest.Object) error {
	err := d.Cluster.CheckCreate(ctx, desired)
	if cluster.IsTaken(err) && sharesAddress(desired, live) {
		err = d.Cluster.CheckCreate(ctx, WithoutAddresses(desired))
	}
	return release.Ignore(err, cluster.IsOverQuota)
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
