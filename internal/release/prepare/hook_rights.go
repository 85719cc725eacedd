package prepare

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// hooksMay reports whether the chart gives a Job or Pod that runs before the apply a right.
// That is how it shows that a hook clears the way, as by deleting a StatefulSet whose claims are to grow.
func (t *trial) hooksMay(ctx context.Context, verb string, kind schema.GroupVersionKind) bool {
	resource, err := t.Cluster.Resource(ctx, kind)
	if err != nil {
		return false
	}
	has := func(list []string, wanted string) bool {
		return slices.Contains(list, wanted) || slices.Contains(list, "*")
	}
	allows := func(rule rbacv1.PolicyRule) bool {
		return has(rule.Verbs, verb) && has(rule.APIGroups, resource.Group) && has(rule.Resources, resource.Resource)
	}
	builtIn := []string{"cluster-admin"}
	if resource.Namespaced {
		builtIn = append(builtIn, "admin", "edit")
	}
	all := t.draft.Everything()
	for _, hook := range t.draft.HooksFor(t.operation, records.PreHooks) {
		if hook.IsAmong(t.operation.SkipHooks) {
			continue
		}
		for _, role := range rolesOf(hook.Object, all) {
			if role.Kind == "ClusterRole" && slices.Contains(builtIn, role.Name) {
				return true
			}
			for _, declared := range typed[rbacv1.ClusterRole](all, role.Kind) {
				if declared.Name == role.Name && slices.ContainsFunc(declared.Rules, allows) {
					return true
				}
			}
		}
	}
	return false
}

// rolesOf returns the roles that objects bind to the account of a Job or Pod.
func rolesOf(hook *manifest.Object, objects []*manifest.Object) (roles []rbacv1.RoleRef) {
	spec := manifest.PodSpec(hook)
	if spec == nil || !manifest.KeyOf(hook).RunsToCompletion() {
		return nil
	}
	account := cmp.Or(manifest.Text(spec, "serviceAccountName"), manifest.Text(spec, "serviceAccount"), "default")
	isAccount := func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.ServiceAccountKind && subject.Name == account
	}
	for _, binding := range typed[rbacv1.RoleBinding](objects, "RoleBinding", "ClusterRoleBinding") {
		if slices.ContainsFunc(binding.Subjects, isAccount) {
			roles = append(roles, binding.RoleRef)
		}
	}
	return roles
}

// typed returns the well-formed objects of some of RBAC's kinds.
func typed[T any](objects []*manifest.Object, kinds ...string) (found []T) {
	for _, object := range objects {
		var one T
		if kind := manifest.KindOf(object); kind.Group == rbacv1.GroupName && slices.Contains(kinds, kind.Kind) &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &one) == nil {
			found = append(found, one)
		}
	}
	return found
}
