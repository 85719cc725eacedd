package harness

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
)

// Crash puts the present pods of a Deployment from a test's chart into CrashLoopBackOff, until mend is called.
func (e *Env) Crash(deployment string) (mend func()) {
	e.T.Helper()
	steer := func(behavior string) {
		var pods corev1.PodList
		labels := client.MatchingLabels{"app": deployment}
		e.Must(Client.List(context.Background(), &pods, client.InNamespace(e.Namespace), labels))
		for i := range pods.Items {
			e.Patch(&pods.Items[i], `{"metadata":{"annotations":{"devcluster.pawl.dev/behavior":`+behavior+`}}}`)
		}
	}
	steer(`"fail"`)
	return func() { steer("null") }
}

// AwaitHealth waits until the Healthy condition has a status, and returns its message.
func (r *Release) AwaitHealth(status metav1.ConditionStatus) string {
	r.env.T.Helper()
	return Current(r.Await("Healthy to be "+string(status), func(object *v1alpha1.Release) bool {
		found := Current(object, v1alpha1.ConditionHealthy)
		return found != nil && found.Status == status
	}), v1alpha1.ConditionHealthy).Message
}
