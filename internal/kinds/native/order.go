package native

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/order"
	"pawl.dev/pawl/internal/release"
)

// DependsOn implements kinds.Ordered.
func (FrontEnd) DependsOn(object client.Object) (entries []kinds.Dependency) {
	for _, entry := range object.(*v1alpha1.Release).Spec.DependsOn {
		entries = append(entries, kinds.Dependency{Dependency: entry})
	}
	return entries
}

// Blocker implements kinds.Ordered.
func (f FrontEnd) Blocker(ctx context.Context, peers kinds.Peers, object client.Object, commit string) (*release.Blocker, error) {
	declared, turn := object.(*v1alpha1.Release), order.Turn{Peers: peers, Front: f, Self: object}
	if declared.DeletionTimestamp != nil {
		return turn.Dependents(ctx)
	}
	if cycle, err := turn.Cycle(ctx); err != nil || cycle != nil {
		return cycle, err
	}
	return turn.Await(ctx, func(_ int, object client.Object) *release.Blocker {
		other := object.(*v1alpha1.Release)
		if why := unreadiness(other); why != "" {
			return &release.Blocker{Message: why}
		}
		if at := other.Status.Chart.Commit; isAtAnotherCommit(other, declared, commit) {
			return &release.Blocker{Commit: at, Message: fmt.Sprintf(
				"is at commit %.12s and must first take %.12s; it looks at its chart.interval, unless it is suspended", at, commit)}
		}
		return nil
	})
}

// isAtAnotherCommit reports whether a dependency follows the same branch as declared,
// and is not at the commit that this is about to take.
func isAtAnotherCommit(other, declared *v1alpha1.Release, commit string) bool {
	// A revision that a person made has no commit, and follows no branch.
	at, git := other.Status.Chart.Commit, other.Spec.Chart.Git
	return commit != "" && at != "" && at != commit && source.SameRef(declared.Spec.Chart.Git, git) && git.Ref.Commit == ""
}

// unreadiness says why a Release cannot be relied on as it is now declared, or returns "".
func unreadiness(declared *v1alpha1.Release) string {
	switch ready := meta.FindStatusCondition(declared.Status.Conditions, v1alpha1.ConditionReady); {
	case declared.DeletionTimestamp != nil:
		return "is being deleted"
	case ready == nil || ready.ObservedGeneration != declared.Generation || ready.Status == metav1.ConditionUnknown:
		return "is not Ready yet"
	case ready.Status != metav1.ConditionTrue:
		return "is not Ready: " + ready.Reason
	case ready.Reason == string(release.ReasonRolledBack):
		return "was rolled back on request; change its declaration, or run pawl retry on it"
	case Unhealthy(declared) != "":
		return "is not healthy: " + Unhealthy(declared)
	}
	return ""
}

// Unhealthy says which objects keep others from relying on a Release, or returns "". One that does not wait for its
// objects holds nobody back: they may need what comes later, as a claim needs its first pod.
func Unhealthy(declared *v1alpha1.Release) string {
	healthy := meta.FindStatusCondition(declared.Status.Conditions, v1alpha1.ConditionHealthy)
	if healthy == nil || healthy.Status != metav1.ConditionFalse || !ptr.Deref(declared.Spec.Wait, true) {
		return ""
	}
	return healthy.Message
}
