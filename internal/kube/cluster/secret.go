package cluster

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
)

// applySecret sends stringData as data. The API server moves it there after it has noted who owns what,
// so a key that is applied as stringData belongs to no one, and would stay when the chart drops it.
func (c *Client) applySecret(ctx context.Context, desired, live *manifest.Object, o ApplyOptions) (*manifest.Object, error) {
	desired = manifest.AsStored(desired)
	if live == nil {
		return c.applyLenient(ctx, desired, nil, o)
	}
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
	applied, err := c.applyLenient(ctx, desired, live, o)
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
