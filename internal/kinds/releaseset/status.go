package releaseset

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/release"
)

// Reasons that a set gives for itself, or for a cluster. Others are its Releases' own.
const (
	reasonRolledOut    fault.Reason = "RolledOut"
	reasonNoClusters   fault.Reason = "NoClusters"
	reasonRollingOut   fault.Reason = "RollingOut"
	reasonStopped      fault.Reason = "RolloutStopped"
	reasonPaused       fault.Reason = "Paused"
	reasonDeleting     fault.Reason = "Deleting"
	reasonInvalidSpec  fault.Reason = "InvalidSpec"
	reasonResolving    fault.Reason = "Resolving"
	reasonSourceFailed fault.Reason = "SourceFailed"
	reasonRendering    fault.Reason = "Rendering"
	reasonWriteFailed  fault.Reason = "WriteFailed"
	reasonDependedOn   fault.Reason = "DependedOn"
	reasonNameTaken    fault.Reason = "NameTaken"
	reasonRefused      fault.Reason = "ReleaseRefused"

	reasonPending          fault.Reason = "Pending"
	reasonClusterPaused    fault.Reason = "ClusterPaused"
	reasonWaitingForWave   fault.Reason = "WaitingForWave"
	reasonWaitingForBudget fault.Reason = "WaitingForBudget"
	reasonNotPruned        fault.Reason = "NotPruned"
)

const (
	maxLagging      = 20
	maxMessageBytes = 1024
	restWave        = "rest"
)

// trouble orders the ways of lagging, the worst first.
type trouble int

const (
	stalled trouble = iota
	retrying
	moving
	// held waits for a person to end a pause or a suspension.
	held
	// queued waits for other clusters.
	queued
)

type lag struct {
	trouble trouble
	cluster string
	reason  fault.Reason
	message string
}

func (l lag) String() string { return "cluster " + l.cluster + ": " + l.message }

// status reports on a survey. From the set's present status it takes only times, and a token that has not been answered yet.
func (s *survey) status() v1alpha1.ReleaseSetStatus {
	status := v1alpha1.ReleaseSetStatus{
		ObservedGeneration: s.set.Generation, ObservedRefresh: s.set.Annotations[v1alpha1.RefreshAnnotation],
		Desired: int32(len(s.targets)), Wave: s.waveName(), Conditions: slices.Clone(s.set.Status.Conditions),
	}
	for _, f := range s.followers {
		resolved := v1alpha1.ResolvedSource{Reference: f.origin.ref.String(), Resolved: f.chosen.resolved}
		if f.err != nil {
			resolved.Error = shorten(f.err.Error())
		}
		if !f.answered() || f.answeredFor != f.refresh {
			status.ObservedRefresh = s.set.Status.ObservedRefresh
		}
		if len(status.Sources) < maxLagging {
			status.Sources = append(status.Sources, resolved)
		}
	}
	var lags []lag
	for i := range s.targets {
		t := &s.targets[i]
		done := t.updated && t.health == ready
		status.Updated += count(t.updated)
		status.Ready += count(done)
		status.Failed += count(t.health == failed || fault.IsPermanent(t.obstacle))
		status.Drifted += count(t.report.Drifted)
		status.Unhealthy += count(t.report.Unhealthy != "")
		if !t.updated {
			status.Outdated = append(status.Outdated, t.cluster)
		}
		if !done {
			lags = append(lags, s.lagOf(t, t.move))
		}
	}
	for i := range s.strays {
		lags = append(lags, s.lagOfStray(&s.strays[i]))
	}
	slices.SortStableFunc(lags, func(a, b lag) int { return cmp.Compare(a.trouble, b.trouble) })
	for _, l := range lags[:min(len(lags), maxLagging)] {
		status.Lagging = append(status.Lagging, v1alpha1.LaggingCluster{Cluster: l.cluster, Reason: string(l.reason), Message: shorten(l.message)})
	}
	s.verdict(lags, fmt.Sprintf("%d of %d clusters are ready", status.Ready, status.Desired)).set(&status.Conditions, s.set.Generation)
	meta.SetStatusCondition(&status.Conditions, s.healthCondition())
	return status
}

func count(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}

func (s *survey) waveName() string {
	switch waves := s.set.Spec.Rollout.Waves; {
	case len(s.plan.moves) == 0 || len(waves) == 0 || s.plan.wave == noWave:
		return ""
	case s.plan.wave < len(waves):
		return waves[s.plan.wave].Name
	}
	return restWave
}

func (s *survey) lagOf(t *target, next move) lag {
	because := func(how trouble, reason fault.Reason, message string) lag {
		return lag{how, t.cluster, reason, message}
	}
	switch {
	case t.updated, t.release != nil && t.release.DeletionTimestamp != nil:
		return lagOfRelease(t.cluster, t.report)
	case t.home.Spec.Paused:
		return because(held, reasonClusterPaused, "the Cluster is paused; set its spec.paused to false to go on")
	case fault.IsPermanent(t.obstacle):
		return because(stalled, fault.ReasonOf(t.obstacle), t.obstacle.Error())
	case slices.Contains([]fault.Reason{reasonResolving, reasonRendering, release.ReasonDependencyNotReady}, fault.ReasonOf(t.obstacle)):
		return because(moving, fault.ReasonOf(t.obstacle), t.obstacle.Error())
	case t.obstacle != nil:
		return because(retrying, cmp.Or(fault.ReasonOf(t.obstacle), reasonRendering), t.obstacle.Error())
	case s.set.Spec.Paused:
		return because(held, reasonPaused, "the set is paused")
	}
	return s.lagOfMove(t.cluster, next, "its Release is about to be written")
}

func (s *survey) lagOfMove(cluster string, next move, imminent string) lag {
	switch next {
	case waitForFix:
		return lag{queued, cluster, reasonStopped, "it does not take a change that has failed elsewhere"}
	case waitForWave:
		return lag{queued, cluster, reasonWaitingForWave, "it waits for wave " + s.waveName()}
	case waitForBudget:
		return lag{queued, cluster, reasonWaitingForBudget, "maxUnavailable allows no more changes at once"}
	default:
		return lag{moving, cluster, reasonPending, imminent}
	}
}

func lagOfRelease(cluster string, report kinds.Summary) lag {
	how := moving
	switch report.State {
	case kinds.StateStalled:
		how = stalled
	case kinds.StateRetrying:
		how = retrying
	case kinds.StateSuspended:
		how = held
	}
	return lag{how, cluster, cmp.Or(fault.Reason(report.Reason), reasonPending), report.Message}
}

func (s *survey) lagOfStray(found *stray) lag {
	cluster := found.clusterName()
	switch {
	case found.deleted():
		_, report := healthOf(found.release)
		return lagOfRelease(cluster, report)
	case found.hold == heldByPause:
		return lag{held, cluster, reasonNotPruned, "its Release is no longer wanted, and stays while the set or the Cluster is paused or a source cannot be read"}
	case found.hold == heldForConfirmation:
		return lag{stalled, cluster, generator.ReasonRemovalUnconfirmed, "it left with every other cluster, and stays until a person confirms that"}
	}
	return s.lagOfMove(cluster, found.move, "its Release is about to be deleted")
}

// healthCondition sums up the Releases' own. What they cannot tell, it cannot either.
func (s *survey) healthCondition() metav1.Condition {
	condition := metav1.Condition{
		Type: v1alpha1.ConditionHealthy, Status: metav1.ConditionTrue, ObservedGeneration: s.set.Generation, Reason: string(release.ReasonObjectsHealthy),
	}
	if len(s.targets) == 0 {
		condition.Status, condition.Reason = metav1.ConditionUnknown, string(release.ReasonNotAssessed)
	}
	for i := range s.targets {
		switch t := &s.targets[i]; {
		case t.report.Unhealthy != "":
			condition.Status, condition.Reason = metav1.ConditionFalse, string(release.ReasonUnhealthy)
			condition.Message = shorten(lag{cluster: t.cluster, message: t.report.Unhealthy}.String())
			return condition
		case t.release == nil || !meta.IsStatusConditionTrue(t.release.Status.Conditions, v1alpha1.ConditionHealthy) || t.report.State == kinds.StatePending:
			condition.Status, condition.Reason = metav1.ConditionUnknown, string(release.ReasonNotAssessed)
		}
	}
	return condition
}

// verdict is where a set or a Cluster stands.
type verdict struct {
	state   kinds.State
	reason  fault.Reason
	message string
}

// verdict takes lags with the worst first.
func (s *survey) verdict(lags []lag, progress string) verdict {
	switch {
	case s.invalid != nil:
		return verdict{kinds.StateStalled, reasonInvalidSpec, s.invalid.Error() + "; nothing is changed or pruned until that is corrected"}
	case len(lags) == 0 && len(s.targets) == 0:
		return verdict{kinds.StateReady, reasonNoClusters, "no Cluster in this namespace is chosen by spec.clusters"}
	case len(lags) == 0:
		return verdict{kinds.StateReady, reasonRolledOut, progress}
	}
	worst := lags[0]
	switch {
	case s.ending():
		return verdict{kinds.StateProgressing, reasonDeleting, fmt.Sprintf("%d Releases are left; %s", len(lags), worst)}
	case s.set.Spec.Paused:
		return verdict{kinds.StateSuspended, reasonPaused, progress + "; set spec.paused to false to go on"}
	case slices.ContainsFunc(s.strays, func(found stray) bool { return found.hold == heldForConfirmation }):
		return verdict{kinds.StateStalled, generator.ReasonRemovalUnconfirmed, fmt.Sprintf(
			"every cluster has left the set at once (%d in all), so nothing is uninstalled; correct spec.clusters or the Clusters' labels, or run: %s",
			len(s.departure.Clusters), s.departure.Token.Command(Kind.Name, s.set))}
	case s.plan.stopped:
		return s.stoppedVerdict(progress)
	case slices.ContainsFunc(lags, func(l lag) bool { return l.trouble == moving }):
		return verdict{kinds.StateProgressing, reasonRollingOut, progress + "; " + worst.String()}
	}
	return verdict{worst.trouble.state(), worst.reason, progress + "; " + worst.String()}
}

// stoppedVerdict blames a cluster of the wave that stopped the rollout.
func (s *survey) stoppedVerdict(progress string) verdict {
	cause := lag{trouble: queued}
	for i := range s.targets {
		if t := &s.targets[i]; t.wave == s.plan.wave && (t.broken || (t.updated && t.health == failed)) && !t.skipped {
			if found := s.lagOf(t, stay); found.trouble < cause.trouble {
				cause = found
			}
		}
	}
	if wave := s.waveName(); wave != "" {
		progress += "; stopped at wave " + wave
	}
	return verdict{cause.trouble.state(), reasonStopped, progress + "; " + cause.String()}
}

// state is that of a whole whose worst trouble this is. A queue with nothing ahead of it is stalled.
func (t trouble) state() kinds.State {
	switch t {
	case retrying:
		return kinds.StateRetrying
	case moving:
		return kinds.StateProgressing
	case held:
		return kinds.StateSuspended
	default:
		return kinds.StateStalled
	}
}

// set writes the conditions as a Release has them.
func (v verdict) set(conditions *[]metav1.Condition, generation int64) {
	v.setReady(conditions, generation)
	flag := func(conditionType string, raised bool) {
		condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, ObservedGeneration: generation, Reason: string(v.reason)}
		if raised {
			condition.Status, condition.Message = metav1.ConditionTrue, shorten(v.message)
		}
		meta.SetStatusCondition(conditions, condition)
	}
	flag(v1alpha1.ConditionReconciling, v.state == kinds.StateProgressing || v.state == kinds.StateRetrying)
	flag(v1alpha1.ConditionStalled, v.state == kinds.StateStalled)
}

func (v verdict) setReady(conditions *[]metav1.Condition, generation int64) {
	status := metav1.ConditionFalse
	switch v.state {
	case kinds.StateReady:
		status = metav1.ConditionTrue
	case kinds.StateProgressing:
		status = metav1.ConditionUnknown
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: status, ObservedGeneration: generation, Reason: string(v.reason), Message: shorten(v.message),
	})
}

func shorten(message string) string { return generator.Shorten(message, maxMessageBytes) }
