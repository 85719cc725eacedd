package cluster

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
)

// applySecret also removes the keys that were applied as stringData, and that the chart has dropped.
// The API server moves those to data after it has noted who owns what, so there they belong to no one.
func (c *Client) applySecret(ctx context.Context, desired, live *manifest.Object, o ApplyOptions) (*manifest.Object, error) {
	dropped, err := droppedStringData(desired, live)
	if err == nil && !o.DryRun {
		fields := fieldpath.NewSet()
		for _, key := range dropped {
			fields.Insert(fieldpath.MakePathOrDie("data", key))
		}
		live, err = c.TakeFields(ctx, live, fields)
	}
	if err != nil {
		return nil, err
	}
	applied, err := c.applyMeant(ctx, desired, live, o)
	if applied != nil && o.DryRun {
		for _, key := range dropped {
			unstructured.RemoveNestedField(applied.Object, "data", key)
		}
	}
	return applied, err
}

// droppedStringData lists the keys that Helm has applied as stringData, that desired lacks, and that no one else has written.
func droppedStringData(desired, live *manifest.Object) ([]string, error) {
	managers, err := ManagersOf(live)
	data, _ := live.Object["data"].(map[string]any)
	var dropped []string
	for key := range data {
		asText, asData := fieldpath.MakePathOrDie("stringData", key), fieldpath.MakePathOrDie("data", key)
		byHelm := func(manager Manager) bool { return manager.Applies && manager.Fields.Has(asText) }
		byOthers := func(manager Manager) bool {
			return !manager.Applies && (manager.Fields.Has(asText) || manager.Fields.Has(asData))
		}
		if !hasPath(desired.Object, asData) && slices.ContainsFunc(managers, byHelm) && !slices.ContainsFunc(managers, byOthers) {
			dropped = append(dropped, key)
		}
	}
	return dropped, err
}
