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
			if slices.ContainsFunc(all, func(declared *manifest.Object) bool {
				return manifest.KindOf(declared) == schema.GroupKind{Group: rbacv1.GroupName, Kind: role.Kind} &&
					declared.GetName() == role.Name && manifest.Allows(declared, verb, resource.GroupResource())
			}) {
				return true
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
	for _, object := range objects {
		var binding rbacv1.RoleBinding
		if manifest.KindOf(object).Group == rbacv1.GroupName &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &binding) == nil &&
			slices.ContainsFunc(binding.Subjects, isAccount) {
			roles = append(roles, binding.RoleRef)
		}
	}
	return roles
}
