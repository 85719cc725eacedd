package generator

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release/records"
)

// ReasonRemovalUnconfirmed says that all of a source's releases are due to go at once, and wait for a person.
const ReasonRemovalUnconfirmed fault.Reason = "RemovalUnconfirmed"

// RemovalToken stands for one occasion on which a source lost everything. A person gives it back to confirm the removal.
type RemovalToken string

// NewRemovalToken digests, in any order, facts that no later occasion can share, such as the UIDs of what would be deleted.
func NewRemovalToken(facts ...string) RemovalToken {
	return RemovalToken(records.DigestOf(slices.Sorted(slices.Values(facts))...)[:10])
}

// ConfirmedOn reports whether a person has put the token on an object.
func (t RemovalToken) ConfirmedOn(object metav1.Object) bool {
	return t != "" && object.GetAnnotations()[v1alpha1.ConfirmRemovalAnnotation] == string(t)
}

// Command puts the token on an object, whose status must show it.
func (t RemovalToken) Command(kind string, object metav1.Object) string {
	return fmt.Sprintf("pawl confirm -n %s %s/%s %s", object.GetNamespace(), strings.ToLower(kind), object.GetName(), t)
}

// Disown removes a dependent's reference to an owner that is deleted with --cascade=orphan. The garbage collector
// does that too, but misses dependents of a kind that it has just begun to watch, which would then be uninstalled.
func Disown(owner, dependent metav1.Object) {
	isOwner := func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }
	dependent.SetOwnerReferences(slices.DeleteFunc(dependent.GetOwnerReferences(), isOwner))
}
