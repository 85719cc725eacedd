package releaseset

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/webhook"
)

// Webhook lets a push to the template's repository refresh a set.
var Webhook = webhook.Kind{
	NewList: func() client.ObjectList { return &v1alpha1.ReleaseSetList{} },
	Subscription: func(set client.Object) webhook.Subscription {
		return webhook.OfSpec(set.(*v1alpha1.ReleaseSet).Spec.Template.Spec)
	},
}
