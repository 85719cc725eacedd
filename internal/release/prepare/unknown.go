package prepare

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/crd"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// CheckUnknown returns nil if fields that the API server does not know may be left out, as Helm 3 leaves them.
// They may not be if the object's CRD is meant to have them, since they are then no slip of the author's.
func (d *DesiredState) CheckUnknown(ctx context.Context, object *manifest.Object, fields []string) error {
	resource, err := d.Cluster.Resource(ctx, object.GroupVersionKind())
	if err != nil || !strings.Contains(resource.Group, ".") {
		return err
	}
	name := resource.GroupResource().String()
	live, err := d.Own.Get(ctx, manifest.NewKey(manifest.CRD, "", name))
	if err != nil && !cluster.IsUnauthorized(err) {
		return err
	}
	if field := firstDescribed(live, object, fields); field != "" {
		return fmt.Errorf("%w %s yet", cluster.ErrSchemaBehind, field)
	}
	if d.operation.Options.ClientSide { // The controller that was replaced updated no CRD, and let such fields go.
		return nil
	}
	var field string
	if i := slices.IndexFunc(d.storedCRDs(), func(copied *manifest.Object) bool { return copied.GetName() == name }); i >= 0 {
		field = firstDescribed(d.storedCRDs()[i], object, fields)
	} else if slices.Contains(d.operation.ForeignCRDs, name) {
		field = fields[0]
	}
	if field == "" {
		return nil
	}
	return fmt.Errorf("%w %s, because CRD %s is not as the chart has it", cluster.ErrSchemaBehind, field, name)
}

// firstDescribed returns one of an object's fields that a CRD has, or "". definition may be nil.
func firstDescribed(definition, object *manifest.Object, fields []string) string {
	if definition == nil {
		return ""
	}
	pruned := crd.Unknown(definition, object)
	for _, field := range fields {
		if !slices.Contains(pruned, field) && !strings.Contains("."+field, ".metadata.") {
			return field
		}
	}
	return ""
}

// LeaveUnknown is CheckUnknown for a real write, and tells of what is left out.
func (d *DesiredState) LeaveUnknown(ctx context.Context, object *manifest.Object, fields []string) error {
	err := d.CheckUnknown(ctx, object, fields)
	if err == nil {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.Warn(release.EventInputWarning, "%s", describeUnknown(object, fields))
	}
	return err
}

func describeUnknown(object *manifest.Object, fields []string) string {
	return fmt.Sprintf("%s goes without %s, which the cluster does not know; correct the chart or its values",
		manifest.KeyOf(object), release.Listed(fields, ", "))
}
