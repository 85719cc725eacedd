package prepare

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/crd"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// CheckUnknown returns nil if fields that the API server does not know may be left out, as Helm 3 leaves them.
// They may not if the object's CRD has them by now, or if the chart's copy of it was kept out.
func (d *DesiredState) CheckUnknown(ctx context.Context, object *manifest.Object, fields []string) error {
	resource, err := d.Cluster.Resource(ctx, object.GroupVersionKind())
	if err != nil || !strings.Contains(resource.Group, ".") {
		return err
	}
	name := resource.GroupResource().String()
	if !slices.Contains(d.operation.ForeignCRDs, name) || d.Intent.CRDs != v1alpha1.CRDsCreateAndUpdate {
		definition, err := d.Own.Get(ctx, manifest.NewKey(manifest.CRD, "", name))
		if definition == nil {
			return release.Ignore(err, cluster.IsUnauthorized)
		}
		pruned := crd.Unknown(definition, object)
		fields = slices.DeleteFunc(slices.Clone(fields), func(field string) bool {
			return slices.Contains(pruned, field) || strings.Contains("."+field, ".metadata.")
		})
	}
	if len(fields) == 0 {
		return nil
	}
	return fmt.Errorf("%w %s", cluster.ErrSchemaBehind, fields[0])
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
