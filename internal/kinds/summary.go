package kinds

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
)

// Summary is what `pawl get` says of a declaration of any kind. It holds no
// values, and programs rely on its JSON.
type Summary struct {
	Kind            string `json:"kind"`
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
	ReleaseName     string `json:"releaseName"`
	TargetNamespace string `json:"targetNamespace"`
	State           State  `json:"state"`
	Ready           bool   `json:"ready"`
	Reason          string `json:"reason,omitempty"`
	Message         string `json:"message,omitempty"`
	Step            string `json:"step,omitempty"`
	Revision        int32  `json:"revision"`
	Drifted         bool   `json:"drifted"`
	// Unhealthy names the objects of the deployed revision that do not work.
	Unhealthy string `json:"unhealthy,omitempty"`
	// Suspended is set even while there is no work to hold back, when State does not show it.
	Suspended bool `json:"suspended"`

	// Chart is that of the newest revision. If that has not succeeded, Undeployed is set, and LastDeployed is the last that has.
	Chart        v1alpha1.ChartStatus      `json:"chart,omitzero"`
	Undeployed   bool                      `json:"undeployed,omitempty"`
	LastDeployed v1alpha1.DeployedRevision `json:"lastDeployed,omitzero"`

	Created metav1.Time `json:"created"`
}

// SetLastDeployed takes the field of that name in a status, which may be nil.
func (s *Summary) SetLastDeployed(deployed *v1alpha1.DeployedRevision) {
	if s.Undeployed = deployed != nil; s.Undeployed {
		s.LastDeployed = *deployed
	}
}

// Running returns the chart that is deployed, and the one that has been tried since. Either may be zero.
func (s Summary) Running() (deployed, tried v1alpha1.ChartStatus) {
	if s.Undeployed && s.LastDeployed.Chart != s.Chart {
		return s.LastDeployed.Chart, s.Chart
	}
	return s.Chart, v1alpha1.ChartStatus{}
}

// State is one word for where a declaration stands.
type State string

// The states.
const (
	// StatePending means that no controller has reported on the current generation.
	StatePending     State = "Pending"
	StateProgressing State = "Progressing"
	StateReady       State = "Ready"
	StateRetrying    State = "Retrying"
	StateStalled     State = "Stalled"
	StateSuspended   State = "Suspended"
	// StateDeleted appears only in a watch.
	StateDeleted State = "Deleted"
)

// Reporter is a kind of object that says where it stands: a front end's, or a generator's.
type Reporter interface {
	Kind() Kind
	Summarize(object client.Object) Summary
}

// Summarize describes a declaration.
func Summarize(front Reporter, object client.Object) Summary {
	summary := front.Summarize(object)
	if _, declaresRelease := front.(FrontEnd); declaresRelease && object.GetAnnotations()[v1alpha1.SuspendAnnotation] == "true" {
		summary.Suspended = true
	}
	summary.Kind, summary.Namespace, summary.Name = front.Kind().Kind, object.GetNamespace(), object.GetName()
	summary.Ready, summary.Created = summary.State == StateReady, object.GetCreationTimestamp()
	return summary
}

// SummarizeConditions reads back what SetConditions wrote. A condition with no
// generation is believed, since some schemas drop that field.
func SummarizeConditions(conditions []metav1.Condition, generation int64) Summary {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready == nil || (ready.ObservedGeneration != generation && ready.ObservedGeneration != 0) {
		return Summary{State: StatePending, Message: "Pawl has not reported on this generation"}
	}
	summary := Summary{State: StateSuspended, Reason: ready.Reason, Message: ready.Message, Drifted: meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionDrifted)}
	if healthy := meta.FindStatusCondition(conditions, v1alpha1.ConditionHealthy); healthy != nil && healthy.Status == metav1.ConditionFalse {
		summary.Unhealthy = healthy.Message
	}
	switch {
	case ready.Status == metav1.ConditionTrue:
		summary.State = StateReady
	case ready.Status == metav1.ConditionUnknown:
		summary.State = StateProgressing
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled):
		summary.State = StateStalled
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReconciling):
		summary.State = StateRetrying
	}
	return summary
}
