package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
)

// The condition types that the built-in controller has too.
const (
	// ConditionJobCreated is true once the chart has been taken on, although Pawl makes no Job.
	ConditionJobCreated = "JobCreated"
	// ConditionFailed is true when nothing more will happen until a person acts.
	ConditionFailed = "Failed"
)

// ConditionObserved has, as its message, the generation that Pawl's conditions are about.
const ConditionObserved = "Observed"

// HelmChartStatus reports the state of a release. The distributions' own
// schema keeps only jobName and the text of the conditions.
type HelmChartStatus struct {
	// JobName is written by the built-in controller, and removed once Pawl has taken over.
	JobName string `json:"jobName,omitempty"`
	// TargetNamespace is where the release is.
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// Revision is the number of the newest Helm revision.
	Revision int32 `json:"revision,omitempty"`
	// Chart is the chart of that revision.
	// +optional
	Chart v1alpha1.ChartStatus `json:"chart,omitzero"`
	// LastDeployed is the last revision that succeeded. It is set only while the newest has failed or is unfinished.
	LastDeployed *v1alpha1.DeployedRevision `json:"lastDeployed,omitempty"`
	// Step is the part of an operation that is running, such as pre-upgrade.
	Step string `json:"step,omitempty"`
	// Conditions are Ready, Reconciling, Stalled, Drifted, Healthy, Observed, Failed and JobCreated.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`
}

// Condition is metav1.Condition without its validation, which the built-in controller's conditions would fail.
type Condition struct {
	// Type names the condition.
	Type string `json:"type"`
	// Status is True, False or Unknown.
	Status metav1.ConditionStatus `json:"status"`
	// ObservedGeneration is the generation that the condition is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// LastTransitionTime is when status last changed.
	// +optional
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
	// Reason is the cause, for programs.
	Reason string `json:"reason,omitempty"`
	// Message is the cause, for people.
	Message string `json:"message,omitempty"`
}
