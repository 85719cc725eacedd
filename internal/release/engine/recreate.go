package engine

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// mayRecreate returns nil if an object whose immutable fields change can be replaced.
// The server's own message is left out, because it quotes whole specs.
func (w *writer) mayRecreate(ctx context.Context, desired, live *manifest.Object, fields []string) error {
	key := manifest.KeyOf(desired)
	remedy := "undo that change, or set onImmutable to Recreate"
	// Without its objects or its contents, a CRD or Namespace would not be the same again.
	stays := manifest.Kept(live) || key.GroupKind() == manifest.CRD || key.GroupKind() == manifest.Namespace
	if !stays {
		judged, err := deleteGate{client: w.client, release: w.release, consent: w.deleteData}.judge(ctx, []*manifest.Object{live})
		if err != nil {
			return err
		}
		stays = len(judged.kept) > 0 && key.GroupKind() != manifest.StatefulSet // Its claims are orphaned with its pods.
	}
	if stays {
		remedy = "undo that change, or move the data and replace the object yourself"
	} else if w.options.RecreateImmutable {
		return w.client.CheckCreate(ctx, desired)
	}
	if key.GroupKind() == manifest.StatefulSet && slices.Equal(fields, []string{"spec"}) {
		fields = changedStatefulSetFields(desired, live)
	}
	return fault.Permanent(release.ReasonImmutableField, "%s cannot be updated, because %s is immutable; %s", key, strings.Join(fields, " and "), remedy)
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

// replace deletes an object, and returns nil if its name is free at once.
func (o *operation) replace(ctx context.Context, live *manifest.Object) error {
	var err error
	switch kind := manifest.KindOf(live); {
	case isStrayCopy(live):
		err = dismiss(ctx, o.client, live)
	case kind == manifest.StatefulSet || isCustom(kind): // What it owns keeps running, and keeps its data.
		err = o.client.Delete(ctx, live, metav1.DeletePropagationOrphan)
	case kind == manifest.Job: // The new one must not start beside its pods.
		err = o.client.Delete(ctx, live, metav1.DeletePropagationForeground)
	default:
		err = o.client.Delete(ctx, live, metav1.DeletePropagationBackground)
	}
	if err != nil {
		return err
	}
	remaining, err := o.read(ctx, live)
	switch {
	case err != nil || remaining == nil:
		return err
	case remaining.GetUID() != live.GetUID():
		return records.ErrStale
	}
	return leaving{remaining}
}

func isCustom(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
}
