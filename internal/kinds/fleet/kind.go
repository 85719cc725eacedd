package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/webhook"
	"pawl.dev/pawl/internal/release"
)

// Generators describes the OwnerKinds.
func Generators() (all []generator.Kind) {
	for _, kind := range OwnerKinds {
		all = append(all, generator.Kind{Name: kind.String(), NewObject: kind.NewObject, NewList: kind.NewList, Standing: standingOf})
	}
	return all
}

// standingOf puts Fleet's words into Pawl's. Fleet does not count a drifted release as ready, and Pawl does.
func standingOf(object client.Object) generator.Standing {
	owner := OwnerOf(object)
	sum := owner.Status.Summary
	ready := owner.Status.Condition(fleetv1.ConditionReady)
	stalled := owner.Status.Condition(fleetv1.ConditionStalled).Status == metav1.ConditionTrue
	onlyDrifted := ready.Reason == string(fleetv1.StateModified) && sum.Ready+sum.Modified == sum.DesiredReady
	standing := generator.Standing{
		State: kinds.StateProgressing, Reason: ready.Reason,
		PollFailing: owner.Status.Condition(owner.Kind.Polling).Status == metav1.ConditionFalse,
		Desired:     sum.DesiredReady, Ready: sum.Ready + sum.Modified, Failed: sum.ErrApplied, Drifted: sum.Modified,
	}
	switch {
	case ready.Reason == owner.Kind.updating:
	case owner.Status.Condition(fleetv1.ConditionSupported).Reason == string(release.ReasonOtherWriter):
		standing.State, standing.Reason = kinds.StateStalled, string(release.ReasonOtherWriter)
	case ready.Status == "" || owner.Status.ObservedGeneration != owner.Generation:
		standing.State, standing.Reason = kinds.StatePending, ""
	case stalled || sum.ErrApplied > 0 || ready.Reason == reasonOutOfReach:
		standing.State = kinds.StateStalled
	case ready.Status == metav1.ConditionTrue || onlyDrifted:
		standing.State = kinds.StateReady
	case owner.Paused:
		standing.State = kinds.StateSuspended
	}
	return standing
}

// Webhook lets a signed push make a GitRepo look for a new commit.
var Webhook = webhook.Kind{
	NewList: gitRepos.NewList,
	Subscription: func(object client.Object) webhook.Subscription {
		spec := object.(*fleetv1.GitRepo).Spec
		return webhook.Subscription{
			URL: spec.Repo, Ref: refOf(spec), Secret: spec.WebhookSecret,
			Keys: []string{"github", "gitlab", "gogs", "bitbucket-server", "token"},
		}
	},
}
