package gate

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/manifest"
)

func isWorkload(kind schema.GroupKind) bool {
	return kind.Group == "apps" || kind.Group == "batch" || kind == manifest.Pod ||
		kind == schema.GroupKind{Kind: "ReplicationController"}
}

func isRight(kind schema.GroupKind) bool {
	return kind.Group == rbacv1.GroupName || kind == schema.GroupKind{Kind: rbacv1.ServiceAccountKind}
}

// MayNeed reports whether objects that linger may need any of later in order to go: something that
// they name, or that could be part of an operator. Nothing says for certain whose a finalizer is.
func MayNeed(lingering, later []*manifest.Object) bool {
	named := map[string]bool{}
	for _, live := range lingering {
		for name := range namesIn(live) {
			named[name] = true
		}
	}
	return len(lingering) > 0 && slices.ContainsFunc(later, func(live *manifest.Object) bool {
		kind := manifest.KindOf(live)
		serves := isWorkload(kind) || isRight(kind) || kind == manifest.APIService || kind == schema.GroupKind{Kind: "Service"}
		return live.GetDeletionTimestamp() == nil && (serves || named[live.GetName()])
	})
}

// OperatorOf returns a running workload among others that is likely to be the operator of an object that lingers,
// or nil. It comes with the object's CRD, or with the right to change the object.
func OperatorOf(lingering *manifest.Object, others []*manifest.Object) *manifest.Object {
	kind, defined := manifest.KindOf(lingering), manifest.IsCRD(lingering)
	byKey, entitled := map[manifest.Key]*manifest.Object{}, map[manifest.Key]bool{}
	for _, live := range others {
		byKey[manifest.KeyOf(live)] = live
		defined = defined || (manifest.IsCRD(live) && manifest.DefinedKind(live) == kind)
	}
	for _, binding := range others {
		if manifest.KindOf(binding).Group != rbacv1.GroupName || !mayFinalize(roleOf(binding), byKey[roleOf(binding)], kind) {
			continue
		}
		for _, subject := range manifest.Items(binding, "subjects") {
			namespace := cmp.Or(manifest.Text(subject, "namespace"), binding.GetNamespace())
			entitled[manifest.Key{Kind: subject.GetKind(), Namespace: namespace, Name: manifest.Text(subject, "name")}] = true
		}
	}
	for _, live := range others {
		if runs(live) && (defined || entitled[accountOf(live)]) {
			return live
		}
	}
	return nil
}

func roleOf(binding *manifest.Object) manifest.Key {
	key := manifest.Key{
		Group: rbacv1.GroupName, Kind: manifest.Text(binding, "roleRef", "kind"), Name: manifest.Text(binding, "roleRef", "name"),
	}
	if key.Kind == "Role" {
		key.Namespace = binding.GetNamespace()
	}
	return key
}

// mayFinalize reports whether a role lets one take a finalizer off an object of a kind. role is nil if it is not at hand.
func mayFinalize(key manifest.Key, role *manifest.Object, kind schema.GroupKind) bool {
	if role == nil {
		return slices.Contains([]string{"cluster-admin", "admin", "edit"}, key.Name)
	}
	resource := schema.GroupResource{Group: kind.Group}
	if manifest.IsBuiltIn(kind) { // Only for those is the guess right.
		plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		resource = plural.GroupResource()
	}
	return manifest.Allows(role, "update", resource) || manifest.Allows(role, "patch", resource)
}

// runs reports whether an object is a workload with a pod that is ready.
func runs(live *manifest.Object) bool {
	replicas, _ := manifest.Field(live, "status", "readyReplicas").(int64)
	daemons, _ := manifest.Field(live, "status", "numberReady").(int64)
	isReady := replicas+daemons > 0 || manifest.TrueCondition(live, "Ready") != nil
	return isWorkload(manifest.KindOf(live)) && live.GetDeletionTimestamp() == nil && isReady
}

func accountOf(workload *manifest.Object) manifest.Key {
	name := cmp.Or(manifest.Text(workload, "spec", "template", "spec", "serviceAccountName"),
		manifest.Text(workload, "spec", "serviceAccountName"), "default")
	return manifest.Key{Kind: rbacv1.ServiceAccountKind, Namespace: workload.GetNamespace(), Name: name}
}
