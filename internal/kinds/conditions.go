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

var readiness = map[State]metav1.ConditionStatus{StateReady: metav1.ConditionTrue, StateProgressing: metav1.ConditionUnknown}

var healthiness = map[fault.Reason]metav1.ConditionStatus{
	release.ReasonObjectsHealthy: metav1.ConditionTrue, release.ReasonUnhealthy: metav1.ConditionFalse,
}

// StateOf returns "" for release.Gone.
func StateOf(state release.State) State { return states[state] }

// Readiness is the status of a Ready condition in that state.
func (s State) Readiness() metav1.ConditionStatus { return cmp.Or(readiness[s], metav1.ConditionFalse) }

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
	return w.Set(v1alpha1.ConditionReady, state.Readiness(), reason, message)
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
	w.SetHealth(outcome.Health)
	return changed
}

// SetHealth lets the last report stand if there is no new one.
func (w ConditionWriter) SetHealth(health release.Health) {
	if health.Reason != "" {
		w.Set(v1alpha1.ConditionHealthy, cmp.Or(healthiness[health.Reason], metav1.ConditionUnknown), health.Reason, health.Message)
	} else if last := meta.FindStatusCondition(*w.Conditions, v1alpha1.ConditionHealthy); last != nil {
		last.ObservedGeneration = w.Generation
	}
}

// Unreported is the summary of a generation that has no report.
var Unreported = Summary{State: StatePending, Message: "Pawl has not reported on this generation"}

// ReadObjectConditions fills in Drifted and Unhealthy.
func (s *Summary) ReadObjectConditions(conditions []metav1.Condition) {
	s.Drifted = meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionDrifted)
	if meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionHealthy) {
		s.Unhealthy = meta.FindStatusCondition(conditions, v1alpha1.ConditionHealthy).Message
	}
}

// SummarizeConditions reads back what SetConditions wrote. A condition with no
// generation is believed, since some schemas drop that field.
func SummarizeConditions(conditions []metav1.Condition, generation int64) Summary {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready == nil || (ready.ObservedGeneration != generation && ready.ObservedGeneration != 0) {
		return Unreported
	}
	summary := Summary{State: StateSuspended, Reason: ready.Reason, Message: ready.Message}
	summary.ReadObjectConditions(conditions)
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
