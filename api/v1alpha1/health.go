package v1alpha1

// HealthCheck says in CEL when the objects of a kind are healthy. Each top-level field of an object, such as status,
// is a variable. The first of inProgress, failed and current that is true decides. If none is, the object is not ready.
type HealthCheck struct {
	// APIVersion gives the API group, as in cert-manager.io/v1. The rule holds for every version.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Kind is the kind that the rule is for. Without it, the rule is for each kind of the group that has none of its own.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Kind string `json:"kind,omitempty"`
	// InProgress is true while the object is still being worked on.
	// +optional
	InProgress string `json:"inProgress,omitempty"`
	// Failed is true if the object has failed, which ends the wait for it.
	// +optional
	Failed string `json:"failed,omitempty"`
	// Current is true if the object is healthy.
	// +kubebuilder:validation:MinLength=1
	Current string `json:"current"`
}
