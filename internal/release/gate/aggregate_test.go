package gate

import (
	"slices"
	"testing"

	"pawl.dev/pawl/internal/kube/manifest"
)

func TestAggregatedRoleGoesBeforeItsParts(t *testing.T) {
	role := func(name string) *manifest.Object {
		return &manifest.Object{Object: map[string]any{
			"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": map[string]any{"name": name},
		}}
	}
	part, whole := role("part"), role("whole")
	whole.Object["aggregationRule"] = map[string]any{"clusterRoleSelectors": []any{map[string]any{}}}
	_, turns := Verdict{Delete: []*manifest.Object{part, whole}}.Turns()
	turnOf := func(object *manifest.Object) int {
		return slices.IndexFunc(turns, func(turn []*manifest.Object) bool { return slices.Contains(turn, object) })
	}
	if turnOf(whole) < 0 || turnOf(whole) >= turnOf(part) {
		t.Errorf("the aggregated role goes in turn %d, and its part in turn %d", turnOf(whole), turnOf(part))
	}
}
