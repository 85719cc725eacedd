package kinds

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release"
)

// reasonNoForeignRevision is all that can be said while the objects are not compared.
const reasonNoForeignRevision = "NoForeignRevision"

// SetConditions writes the conditions that kubectl wait and kstatus read, and
// returns whether Ready changed.
func SetConditions(conditions *[]metav1.Condition, generation int64, outcome release.Outcome) bool {
	set := func(conditionType string, status metav1.ConditionStatus, reason, message string) bool {
		return meta.SetStatusCondition(conditions, metav1.Condition{
			Type: conditionType, Status: status, ObservedGeneration: generation, Reason: reason, Message: message,
		})
	}
	reason := string(outcome.Reason)
	flag := func(conditionType string, raised bool) {
		if raised {
			set(conditionType, metav1.ConditionTrue, reason, outcome.Message)
		} else {
			set(conditionType, metav1.ConditionFalse, reason, "")
		}
	}

	ready := metav1.ConditionFalse
	switch outcome.State {
	case release.Ready:
		ready = metav1.ConditionTrue
	case release.Progressing:
		ready = metav1.ConditionUnknown
	}
	changed := set(v1alpha1.ConditionReady, ready, reason, outcome.Message)
	flag(v1alpha1.ConditionReconciling, outcome.State == release.Progressing || outcome.State == release.Retrying)
	flag(v1alpha1.ConditionStalled, outcome.State == release.Stalled)
	switch drift := outcome.Drift; {
	case drift.Found():
		set(v1alpha1.ConditionDrifted, metav1.ConditionTrue, string(drift.Reason), drift.Message)
	case drift.Reason == release.ReasonNoDrift:
		set(v1alpha1.ConditionDrifted, metav1.ConditionFalse, string(drift.Reason), "")
	default:
		set(v1alpha1.ConditionDrifted, metav1.ConditionUnknown,
			cmp.Or(string(drift.Reason), reasonNoForeignRevision), cmp.Or(drift.Message, "the objects are not being compared"))
	}
	if health := outcome.Health; health.Reason != "" {
		set(v1alpha1.ConditionHealthy, healthStatus(health), string(health.Reason), health.Message)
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
