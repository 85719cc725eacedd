package native

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"pawl.dev/pawl/api/v1alpha1"
)

// Unhealthy says which objects keep others from relying on a Release, or returns "". One that does not wait for its
// objects holds nobody back: they may need what comes later, as a claim needs its first pod.
func Unhealthy(declared *v1alpha1.Release) string {
	healthy := meta.FindStatusCondition(declared.Status.Conditions, v1alpha1.ConditionHealthy)
	if healthy == nil || healthy.Status != metav1.ConditionFalse || !ptr.Deref(declared.Spec.Wait, true) {
		return ""
	}
	return healthy.Message
}
