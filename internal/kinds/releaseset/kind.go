package releaseset

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/webhook"
)

// Kind describes ReleaseSets.
var Kind = generator.Kind{
	Name:      "ReleaseSet",
	NewObject: func() client.Object { return &v1alpha1.ReleaseSet{} },
	NewList:   func() client.ObjectList { return &v1alpha1.ReleaseSetList{} },
	Standing: func(object client.Object) generator.Standing {
		status := object.(*v1alpha1.ReleaseSet).Status
		summary := kinds.SummarizeConditions(status.Conditions, object.GetGeneration())
		return generator.Standing{
			State: summary.State, Reason: summary.Reason,
			PollFailing: slices.ContainsFunc(status.Sources, func(s v1alpha1.ResolvedSource) bool { return s.Error != "" }),
			Desired:     int(status.Desired), Ready: int(status.Ready), Failed: int(status.Failed), Drifted: int(status.Drifted),
			Unhealthy: int(status.Unhealthy),
		}
	},
}

// Webhook lets a push to the template's repository refresh a set.
var Webhook = webhook.Kind{
	NewList: Kind.NewList,
	Subscription: func(set client.Object) webhook.Subscription {
		return webhook.OfSpec(set.(*v1alpha1.ReleaseSet).Spec.Template.Spec)
	},
}
