package kinds

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
)

// reasonNoForeignRevision is all that can be said while the objects are not compared.
const reasonNoForeignRevision = "NoForeignRevision"

// states leaves out release.Gone, which raises no condition.
var states = map[release.State]State{
	release.Progressing: StateProgressing, release.Ready: StateReady, release.Retrying: StateRetrying,
	release.Stalled: StateStalled, release.Suspended: StateSuspended,
}

// ConditionWriter sets the conditions of one generation of an object.
type ConditionWriter struct {
	Conditions *[]metav1.Condition
	Generation int64
}

// Set returns whether the condition changed.
func (w ConditionWriter) Set(conditionType string, status metav1.ConditionStatus, reason fault.Reason, message string) bool {
	return meta.SetStatusCondition(w.Conditions, metav1.Condition{
		Type: conditionType, Status: status, ObservedGeneration: w.Generation, Reason: string(reason), Message: message,
	})
}

// SetReady sets Ready alone, and returns whether it changed.
func (w ConditionWriter) SetReady(state State, reason fault.Reason, message string) bool {
	status := metav1.ConditionFalse
	switch state {
	case StateReady:
		status = metav1.ConditionTrue
	case StateProgressing:
		status = metav1.ConditionUnknown
	}
	return w.Set(v1alpha1.ConditionReady, status, reason, message)
}

// SetState sets the conditions that kubectl wait and kstatus read, and returns whether Ready changed.
func (w ConditionWriter) SetState(state State, reason fault.Reason, message string) bool {
	flag := func(conditionType string, raised bool) {
		if raised {
			w.Set(conditionType, metav1.ConditionTrue, reason, message)
		} else {
			w.Set(conditionType, metav1.ConditionFalse, reason, "")
		}
	}
	changed := w.SetReady(state, reason, message)
	flag(v1alpha1.ConditionReconciling, state == StateProgressing || state == StateRetrying)
	flag(v1alpha1.ConditionStalled, state == StateStalled)
	return changed
}

// SetConditions writes an outcome as conditions, and returns whether Ready changed.
func SetConditions(conditions *[]metav1.Condition, generation int64, outcome release.Outcome) bool {
	w := ConditionWriter{conditions, generation}
	changed := w.SetState(states[outcome.State], outcome.Reason, outcome.Message)
	switch drift := outcome.Drift; {
	case drift.Found():
		w.Set(v1alpha1.ConditionDrifted, metav1.ConditionTrue, drift.Reason, drift.Message)
	case drift.Reason == release.ReasonNoDrift:
		w.Set(v1alpha1.ConditionDrifted, metav1.ConditionFalse, drift.Reason, "")
	default:
		w.Set(v1alpha1.ConditionDrifted, metav1.ConditionUnknown,
			cmp.Or(drift.Reason, reasonNoForeignRevision), cmp.Or(drift.Message, "the objects are not being compared"))
	}
	if health := outcome.Health; health.Reason != "" {
		w.Set(v1alpha1.ConditionHealthy, healthStatus(health), health.Reason, health.Message)
	} else if last := meta.FindStatusCondition(*conditions, v1alpha1.ConditionHealthy); last != nil {
		last.ObservedGeneration = generation
	}
	return changed
}

func healthStatus(health release.Health) metav1.ConditionStatus {
	switch health.Reason {
	case release.ReasonObjectsHealthy:
		return metav1.ConditionTrue
	case release.ReasonUnhealthy:
		return metav1.ConditionFalse
	}
	return metav1.ConditionUnknown
}

// SummarizeConditions reads back what SetConditions wrote. A condition with no
// generation is believed, since some schemas drop that field.
func SummarizeConditions(conditions []metav1.Condition, generation int64) Summary {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready == nil || (ready.ObservedGeneration != generation && ready.ObservedGeneration != 0) {
		return Summary{State: StatePending, Message: "Pawl has not reported on this generation"}
	}
	summary := Summary{State: StateSuspended, Reason: ready.Reason, Message: ready.Message}
	summary.Drifted = meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionDrifted)
	if meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionHealthy) {
		summary.Unhealthy = meta.FindStatusCondition(conditions, v1alpha1.ConditionHealthy).Message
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
