package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// maxListed is how many entries Fleet puts in a list of what is not ready.
const maxListed = 10

// worstFirst is the order in which Fleet picks the state of a whole.
var worstFirst = []fleetv1.State{
	fleetv1.StateErrApplied, fleetv1.StateWaitApplied, fleetv1.StateModified,
	fleetv1.StateOutOfSync, fleetv1.StatePending, fleetv1.StateNotReady, fleetv1.StateReady,
}

// holding lists the reasons for which a set keeps a change from a cluster.
var holding = []string{
	"Paused", "ClusterPaused", "RolloutStopped", "WaitingForWave", "WaitingForBudget",
	"OutsideWindow", "WindowInvalid",
}

// deployment is one bundle on one cluster.
type deployment struct {
	owner           bundle.OwnerRef
	bundle, cluster string
	state           fleetv1.State
	message         string
}

// setAndCluster tells generated Releases apart.
type setAndCluster struct{ set, cluster string }

func setAndClusterOf(release client.Object) setAndCluster {
	return setAndCluster{release.GetLabels()[v1alpha1.ReleaseSetLabel], release.GetLabels()[v1alpha1.ClusterLabel]}
}

// stateOf needs the set as well, since a Release that is Ready may still lack the set's newest change. declared may be nil.
// outdated is set if the set's status names the cluster as that.
func stateOf(set *v1alpha1.ReleaseSet, cluster string, declared *v1alpha1.Release, outdated bool) (fleetv1.State, string) {
	own, message := fleetv1.StatePending, "its Release has not been written yet"
	if declared != nil {
		own, message = stateOfRelease(declared)
	}
	unlessAbsent := func(state fleetv1.State) fleetv1.State {
		if declared == nil {
			return fleetv1.StatePending
		}
		return state
	}
	refresh := set.Annotations[v1alpha1.RefreshAnnotation]
	if set.Status.ObservedGeneration != set.Generation || set.Status.ObservedRefresh != refresh {
		return unlessAbsent(fleetv1.StateWaitApplied), "the change has not been rolled out yet"
	}
	i := slices.IndexFunc(set.Status.Lagging, func(lag v1alpha1.LaggingCluster) bool { return lag.Cluster == cluster })
	if i < 0 {
		if own == fleetv1.StateReady && outdated { // A set lists only so many.
			return fleetv1.StateOutOfSync, "the rollout has not reached it"
		}
		return own, message
	}
	setFails := meta.IsStatusConditionFalse(set.Status.Conditions, v1alpha1.ConditionReady)
	switch lag := set.Status.Lagging[i]; {
	case slices.Contains(holding, lag.Reason):
		return unlessAbsent(fleetv1.StateOutOfSync), lag.Message
	case lag.Reason == string(release.ReasonUnhealthy):
		return fleetv1.StateNotReady, lag.Message
	case declared != nil && own != fleetv1.StateReady && lag.Reason == reportOf(declared).Reason:
		return own, message
	case lag.Reason != "Pending" && setFails && own != fleetv1.StateWaitApplied:
		return fleetv1.StateErrApplied, lag.Message
	default:
		return unlessAbsent(fleetv1.StateWaitApplied), lag.Message
	}
}

func reportOf(declared *v1alpha1.Release) kinds.Summary {
	return kinds.SummarizeConditions(declared.Status.Conditions, declared.Generation)
}

func stateOfRelease(declared *v1alpha1.Release) (fleetv1.State, string) {
	report := reportOf(declared)
	drift := meta.FindStatusCondition(declared.Status.Conditions, v1alpha1.ConditionDrifted)
	switch {
	case report.State == kinds.StateReady && report.Unhealthy != "":
		return fleetv1.StateNotReady, report.Unhealthy
	case report.State == kinds.StateReady && report.Drifted:
		return fleetv1.StateModified, drift.Message
	case report.State == kinds.StateReady:
		return fleetv1.StateReady, ""
	case report.State == kinds.StateSuspended, report.Reason == string(release.ReasonWindowInvalid):
		return fleetv1.StateOutOfSync, report.Message
	case report.Reason == string(release.ReasonUnhealthy),
		report.State == kinds.StateProgressing && declared.Status.Step == string(records.Wait):
		return fleetv1.StateNotReady, report.Message
	case report.State == kinds.StateStalled, report.State == kinds.StateRetrying:
		return fleetv1.StateErrApplied, report.Message
	}
	return fleetv1.StateWaitApplied, report.Message
}

// tally sums up some deployments.
type tally struct {
	summary fleetv1.Summary
	// state and message are those of the worst, and empty if all are ready.
	state   fleetv1.State
	message string
}

func (t tally) objection() objection { return objection{string(t.state), t.message} }

func (t tally) fraction() string {
	return fmt.Sprintf("%d/%d", t.summary.Ready, t.summary.DesiredReady)
}

func tallyOf(deployments []deployment) (t tally) {
	sum := &t.summary
	counters := map[fleetv1.State]*int{
		fleetv1.StateReady: &sum.Ready, fleetv1.StateNotReady: &sum.NotReady, fleetv1.StatePending: &sum.Pending,
		fleetv1.StateOutOfSync: &sum.OutOfSync, fleetv1.StateModified: &sum.Modified,
		fleetv1.StateWaitApplied: &sum.WaitApplied, fleetv1.StateErrApplied: &sum.ErrApplied,
	}
	var lagging []deployment
	for _, d := range deployments {
		sum.DesiredReady++
		if *counters[d.state]++; d.state != fleetv1.StateReady {
			lagging = append(lagging, d)
		}
	}
	slices.SortFunc(lagging, func(a, b deployment) int {
		byState := cmp.Compare(slices.Index(worstFirst, a.state), slices.Index(worstFirst, b.state))
		return cmp.Or(byState, cmp.Compare(a.bundle, b.bundle), cmp.Compare(a.cluster, b.cluster))
	})
	for _, d := range lagging[:min(len(lagging), maxListed)] {
		listed := fleetv1.NonReadyResource{Name: d.bundle + "/" + d.cluster, State: d.state, Message: shorten(d.message)}
		sum.NonReadyResources = append(sum.NonReadyResources, listed)
	}
	if len(lagging) > 0 {
		d := lagging[0]
		worst := fmt.Sprintf("%s(%d) [bundle %s on cluster %s: %s]", d.state, *counters[d.state], d.bundle, d.cluster, d.message)
		t.state, t.message = d.state, shorten(worst)
	}
	return t
}

// countBy counts the distinct keys, and those of them whose deployments are all ready.
func countBy(deployments []deployment, key func(deployment) string) (ready, all int) {
	keys, lagging := sets.New[string](), sets.New[string]()
	for _, d := range deployments {
		if keys.Insert(key(d)); d.state != fleetv1.StateReady {
			lagging.Insert(key(d))
		}
	}
	return keys.Len() - lagging.Len(), keys.Len()
}
