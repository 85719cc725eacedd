package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

// ReasonBundleStopped says that a bundle cannot be read or written until someone corrects it.
const ReasonBundleStopped = "BundleStopped"

const (
	// stateOutOfReach is Fleet's word for a Cluster that it has no contact with.
	stateOutOfReach = "WaitCheckIn"

	reasonNotAccepted = "NotAccepted"
	reasonPollFailed  = "PollFailed"
	reasonScanFailed  = "ScanFailed"
	reasonUnsupported = "Unsupported"
	reasonOutOfReach  = "OutOfReach"
	reasonNoClusters  = "NoClusters"

	maxMessageBytes = 2048
)

// objection is why a condition is not as one would like. The zero value is none.
type objection struct{ reason, message string }

func objectionTo(reason string, err error) objection {
	if err == nil {
		return objection{}
	}
	return objection{reason, shorten(err.Error())}
}

func objectionToAll(reason string, messages []string) objection {
	if len(messages) == 0 {
		return objection{}
	}
	message := shorten(strings.Join(messages[:min(len(messages), maxListed)], " | "))
	if len(messages) > 1 {
		message = fmt.Sprintf("%d in all: %s", len(messages), message)
	}
	return objection{reason, message}
}

// condition is true unless there is an objection.
func (o objection) condition(conditionType string) fleetv1.Condition {
	return o.conditionThat(conditionType, o == objection{})
}

func (o objection) conditionThat(conditionType string, holds bool) fleetv1.Condition {
	condition := fleetv1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: o.reason, Message: o.message}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	return condition
}

// dated keeps the times that conditions had before, where nothing has changed.
func dated(before []fleetv1.Condition, now time.Time, conditions ...fleetv1.Condition) []fleetv1.Condition {
	for i := range conditions {
		condition, stamp := &conditions[i], now.UTC().Format(time.RFC3339)
		condition.LastTransitionTime, condition.LastUpdateTime = stamp, stamp
		if old := conditionOf(before, condition.Type); old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
			if old.Reason == condition.Reason && old.Message == condition.Message {
				condition.LastUpdateTime = old.LastUpdateTime
			}
		}
	}
	return conditions
}

func conditionOf(conditions []fleetv1.Condition, conditionType string) fleetv1.Condition {
	if i := slices.IndexFunc(conditions, func(c fleetv1.Condition) bool { return c.Type == conditionType }); i >= 0 {
		return conditions[i]
	}
	return fleetv1.Condition{}
}

func shorten(message string) string { return generator.Shorten(message, maxMessageBytes) }

// ownerFacts are all that an owner's status says.
type ownerFacts struct {
	refusal error
	note    note
	// deployments are those of the sets that exist.
	deployments []deployment
	// emptied is set while sets that have lost all their clusters wait for a person.
	emptied string
	// unserved tells of the objects in its namespace that have no effect.
	unserved []string
}

// warnings lists what is set and not supported.
func (f ownerFacts) warnings(owner *Owner) []string {
	return slices.Concat(owner.unsupported(), cmp.Or(f.note.result, &result{}).warnings, f.unserved)
}

// ownerStatus returns false while nothing is known that the present status does not say, as after a restart.
func ownerStatus(owner *Owner, f ownerFacts, now time.Time) (Status, bool) {
	refused := objectionTo(reasonNotAccepted, f.refusal)
	var polling, stalled, updating, unreached objection
	if f.note.polled.Generation == owner.Generation {
		polling = objectionTo(reasonPollFailed, f.note.pollErr)
	}
	status := Status{ObservedGeneration: owner.Generation, Revision: owner.Status.Revision}
	_, pinned := pinOf(owner)
	switch outcome := f.note.result; {
	case !owner.DeletionTimestamp.IsZero():
		sets := "waiting for its ReleaseSets to go; see: kubectl get releasesets -n " + owner.Namespace
		updating = objection{"Deleting", cmp.Or(f.note.deletionAwaits, sets)}
	case refused != objection{}:
		stalled = refused
	case outcome != nil && outcome.pin.Generation == owner.Generation:
		status.Revision = outcome.pin.Revision
		stalled = cmp.Or(objectionTo(reasonScanFailed, outcome.err), objectionToAll(ReasonBundleStopped, outcome.problems))
		if unconfirmed := cmp.Or(outcome.unconfirmed, f.emptied); unconfirmed != "" {
			message := strings.TrimPrefix(stalled.message+"; "+unconfirmed, "; ")
			stalled = objection{string(generator.ReasonRemovalUnconfirmed), message}
		}
		if outcome.awaited != "" {
			updating = objection{owner.Kind.updating, outcome.awaited}
		}
		unreached = objectionToUnreached(owner, outcome.unreached, len(f.deployments) > 0)
	case polling != objection{} && !pinned:
		stalled = polling
	case owner.Status.ObservedGeneration == owner.Generation:
		return Status{}, false
	default:
		status.ObservedGeneration = owner.Status.ObservedGeneration
		updating = objection{owner.Kind.updating, "reading " + owner.Kind.Source}
	}

	sum := tallyOf(f.deployments)
	lagging := sum.objection()
	status.Summary = sum.summary
	status.ReadyClusters, status.DesiredReadyClusters = countBy(f.deployments, func(d deployment) string { return d.cluster })
	status.Display = fleetv1.Display{
		ReadyBundleDeployments: sum.fraction(), State: cmp.Or(updating.reason, string(sum.state)),
		Message: cmp.Or(stalled, polling, updating, lagging, unreached).message, Error: cmp.Or(stalled, polling) != objection{},
	}
	// A failed look for a newer revision leaves the releases as declared.
	ready := cmp.Or(stalled, updating, lagging, unreached).condition(fleetv1.ConditionReady)
	if ready.Status == metav1.ConditionTrue && len(f.deployments) == 0 {
		ready.Reason = reasonNoClusters
		ready.Message = "no Cluster matches the targets; see: kubectl get clusters.fleet.cattle.io -n " + owner.Namespace
	}
	status.Conditions = dated(owner.Status.Conditions, now, ready,
		refused.condition(fleetv1.ConditionAccepted),
		polling.condition(owner.Kind.Polling),
		stalled.conditionThat(fleetv1.ConditionStalled, stalled != objection{}),
		objectionToAll(reasonUnsupported, f.warnings(owner)).condition(fleetv1.ConditionSupported))
	return status, true
}

func objectionToUnreached(owner *Owner, clusters []string, hasOthers bool) objection {
	if len(clusters) == 0 {
		return objection{}
	}
	lead := "no Cluster that Pawl can reach matches the targets"
	if hasOthers {
		lead = "some targets get nothing"
	}
	return objection{reasonOutOfReach, fmt.Sprintf("%s: %d out of reach (%s); "+
		"each says why in: kubectl get clusters.fleet.cattle.io -n %s",
		lead, len(clusters), strings.Join(clusters[:min(len(clusters), maxListed)], ", "), owner.Namespace)}
}

// member is a Cluster with what runs there.
type member struct {
	*fleetv1.Cluster
	outOfReach  error
	deployments []deployment
}

func clusterStatus(m member, now time.Time) fleetv1.ClusterStatus {
	sum := tallyOf(m.deployments)
	status := fleetv1.ClusterStatus{Summary: sum.summary}
	status.Display = fleetv1.ClusterDisplay{ReadyBundles: sum.fraction(), State: string(sum.state)}
	count := func(kind *OwnerKind) (ready, all int) {
		ofOtherKind := func(d deployment) bool { return d.owner.Kind != kind.String() }
		return countBy(slices.DeleteFunc(slices.Clone(m.deployments), ofOtherKind), func(d deployment) string { return d.owner.Name })
	}
	status.ReadyGitRepos, status.DesiredReadyGitRepos = count(gitRepos)
	status.ReadyHelmOps, status.DesiredReadyHelmOps = count(helmOps)
	unready := sum.objection()
	if m.outOfReach != nil {
		status.Display.State, unready = stateOutOfReach, objection{reasonOutOfReach, "out of reach: " + m.outOfReach.Error()}
	}
	status.Conditions = dated(m.Status.Conditions, now, unready.condition(fleetv1.ConditionReady))
	return status
}

// groupStatus takes all Clusters of the group's namespace, in order of name.
func groupStatus(group *fleetv1.ClusterGroup, clusters []member, now time.Time) fleetv1.ClusterGroupStatus {
	var status fleetv1.ClusterGroupStatus
	selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
	if err != nil {
		invalid := objectionTo(reasonNotAccepted, fmt.Errorf("correct spec.selector: %w", err))
		status.Conditions = dated(group.Status.Conditions, now, invalid.condition(fleetv1.ConditionReady))
		return status
	}
	var deployments []deployment
	var unreached objection
	for _, m := range clusters {
		if !selector.Matches(labels.Set(m.Labels)) {
			continue
		}
		status.ClusterCount++
		deployments = append(deployments, m.deployments...)
		if m.outOfReach != nil {
			message := fmt.Sprintf("cluster %s is out of reach: %s", m.Name, m.outOfReach)
			unreached = cmp.Or(unreached, objection{reasonOutOfReach, message})
		} else if !slices.ContainsFunc(m.deployments, func(d deployment) bool { return d.state != fleetv1.StateReady }) {
			continue
		}
		if status.NonReadyClusterCount++; len(status.NonReadyClusters) < maxListed {
			status.NonReadyClusters = append(status.NonReadyClusters, m.Name)
		}
	}
	sum := tallyOf(deployments)
	status.Summary = sum.summary
	status.Display = fleetv1.ClusterGroupDisplay{
		ReadyClusters: fmt.Sprintf("%d/%d", status.ClusterCount-status.NonReadyClusterCount, status.ClusterCount),
		ReadyBundles:  sum.fraction(), State: string(sum.state),
	}
	if len(status.NonReadyClusters) > 0 {
		status.Display.ReadyClusters += " (" + strings.Join(status.NonReadyClusters, ",") + ")"
	}
	ready := cmp.Or(sum.objection(), unreached).condition(fleetv1.ConditionReady)
	status.Conditions = dated(group.Status.Conditions, now, ready)
	return status
}
