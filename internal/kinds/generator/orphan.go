package generator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Disown removes a dependent's reference to an owner that is deleted with --cascade=orphan. The garbage collector
// does that too, but misses dependents of a kind that it has just begun to watch, which would then be uninstalled.
func Disown(owner, dependent metav1.Object) {
	dependent.SetOwnerReferences(slices.DeleteFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }))
}
