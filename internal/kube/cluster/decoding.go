package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"pawl.dev/pawl/internal/kube/manifest"
)

// checkDecodes asks by way of a create, whose refusal gives the cause alone.
func (c *Client) checkDecodes(ctx context.Context, desired *manifest.Object) error {
	if _, err := c.create(ctx, desired, metav1.CreateOptions{DryRun: dryRun}); isUndecodable(err) {
		return err
	}
	return nil
}

// withField adds the field to the decoder's refusal, which does not name it for a quantity or for base64.
func withField(refusal error, object *manifest.Object) error {
	fails := func(tree any) bool {
		typed, err := scheme.Scheme.New(object.GroupVersionKind())
		return err == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(tree.(map[string]any), typed) != nil
	}
	if !isUndecodable(refusal) || !fails(object.Object) {
		return refusal
	}
	return fmt.Errorf("%s: %w", strings.TrimPrefix(failingPath(object.Object, fails), "."), refusal)
}

// failingPath narrows a tree that fails down to the first part of it that fails by itself.
func failingPath(tree any, fails func(any) bool) string {
	switch tree := tree.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			failsAlone := func(field any) bool { return fails(map[string]any{name: field}) }
			if failsAlone(tree[name]) && !fails(map[string]any{}) {
				return "." + name + failingPath(tree[name], failsAlone)
			}
		}
	case []any:
		failsAlone := func(item any) bool { return fails([]any{item}) }
		if i := slices.IndexFunc(tree, failsAlone); i >= 0 && !fails([]any{}) {
			return fmt.Sprintf("[%d]%s", i, failingPath(tree[i], failsAlone))
		}
	}
	return ""
}
