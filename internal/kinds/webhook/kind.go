package webhook

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
)

// Kind is a kind of object that follows a Git repository.
type Kind struct {
	NewList func() client.ObjectList
	// Subscription returns what an object follows, or the zero value.
	Subscription func(client.Object) Subscription
}

// Subscription says which pushes an object wants to hear of.
type Subscription struct {
	URL string
	// Ref matches no push if it names a commit.
	Ref v1alpha1.GitRef
	// Secret is beside the object. Without one, nothing is accepted.
	Secret string
	// Keys are the entries of the Secret that may hold the shared secret. The default is token.
	Keys []string
	// ServiceAccount is the one that the object names, if any. Local says that it deploys to this cluster
	// only. Together they choose the account that reads the Secret, as they do for the object's other Secrets.
	ServiceAccount string
	Local          bool
}

// Releases is the Kind for Pawl's own Release.
var Releases = Kind{
	NewList: func() client.ObjectList { return &v1alpha1.ReleaseList{} },
	Subscription: func(object client.Object) Subscription {
		spec := object.(*v1alpha1.Release).Spec
		wanted := OfSpec(spec)
		wanted.Local = spec.KubeConfig == nil
		return wanted
	},
}

// OfSpec returns the subscription of a Release's spec, whichever clusters that is for.
func OfSpec(spec v1alpha1.ReleaseSpec) Subscription {
	git := spec.Chart.Git
	if git == nil || git.WebhookSecretRef == nil {
		return Subscription{}
	}
	return Subscription{URL: git.URL, Ref: git.Ref, Secret: git.WebhookSecretRef.Name, ServiceAccount: spec.ServiceAccountName}
}
