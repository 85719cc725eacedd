package flux

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
)

// tenancy tells what a HelmRelease may do by itself.
type tenancy struct {
	kinds.Trust
	reviews client.Writer
}

// Rehearse has a command's front end judge as a controller with these settings would, and returns that controller's trust.
func (f *FrontEnd) Rehearse(settings Settings, api client.Client) kinds.Trust {
	f.Options, f.Confined = settings.Options, settings.Confined
	f.tenancy = &tenancy{kinds.Trust{Namespaces: settings.trusted()}, client.NewDryRunClient(api)}
	return f.tenancy.Trust
}

// isPrivileged trusts Flux's own namespace, where a HelmRelease could always name the account of a controller.
func (f *FrontEnd) isPrivileged(namespace string) bool {
	return !f.Confined && (f.TrustAll || namespace == f.namespace())
}

func (f *FrontEnd) trusts(namespace string) bool {
	return f.asUser || f.isPrivileged(namespace) ||
		(f.tenancy != nil && slices.Contains(f.tenancy.Namespaces, namespace) && !slices.Contains(f.tenancy.ForFleet, namespace))
}

// accountOf is zero if the trust of the HelmRelease's namespace is to decide.
func (f *FrontEnd) accountOf(declared *helmv2.HelmRelease) (account cluster.Account) {
	if name := cmp.Or(declared.Spec.ServiceAccountName, f.DefaultServiceAccount); name != "" {
		account = cluster.Account{Namespace: declared.Namespace, Name: name}
	}
	return account
}

func (f *FrontEnd) rightsOf(declared *helmv2.HelmRelease) release.Rights {
	rights := release.Rights{
		Account: f.accountOf(declared), NoKubeconfigAccess: !f.InsecureKubeConfigExec,
		// helm-controller always does. That waits for a sign that the cluster's tenancy has been thought of.
		PawlReadsReferences: f.trusts(declared.Namespace) || f.DefaultServiceAccount != "",
	}
	remote := declared.Spec.KubeConfig
	if remote == nil {
		return rights
	}
	secret := cmp.Or(remote.SecretRef, &helmv2.SecretKey{})
	if rights.Remote = (&release.Remote{Secret: secret.Name, Key: secret.Key}); secret.Key == "" {
		rights.Remote.Key, rights.Remote.OtherKey = "value", "value.yaml"
	}
	if rights.Target.Account = rights.Account; rights.PawlReadsReferences {
		rights.Account = cluster.Account{}
	}
	return rights
}

// checkAccess keeps a tenant from using Pawl's rights on an object in another namespace. A command has only its user's.
func (f *FrontEnd) checkAccess(
	ctx context.Context, declared *helmv2.HelmRelease, kind schema.GroupVersionKind, key client.ObjectKey,
) error {
	switch {
	case key.Namespace == declared.Namespace:
		return nil
	case f.NoCrossNamespaceRefs:
		return fault.Permanent(ReasonAccessDenied,
			"%s %s is in another namespace, which --no-cross-namespace-refs forbids; use one in %s",
			kind.Kind, key, declared.Namespace)
	case f.tenancy == nil || f.trusts(declared.Namespace):
		return nil
	}
	account := cmp.Or(f.accountOf(declared), cluster.Account{Namespace: declared.Namespace, Name: "default"})
	resource, _ := meta.UnsafeGuessKindToResource(kind) // It is right for each of Flux's kinds.
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   serviceaccount.MakeUsername(account.Namespace, account.Name),
		Groups: append(serviceaccount.MakeGroupNames(account.Namespace), user.AllAuthenticated),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "get", Group: resource.Group, Resource: resource.Resource, Namespace: key.Namespace, Name: key.Name,
		},
	}}
	if err := f.tenancy.reviews.Create(ctx, review); err != nil {
		return fmt.Errorf("check the rights of service account %s: %w", account, err)
	}
	if review.Status.Allowed {
		return nil
	}
	return fault.Transient(ReasonAccessDenied, "%s %s is in another namespace, and service account %s may not get it; "+
		"grant it that with a RoleBinding, or if the cluster has no tenants, run Pawl with --flux-trust-all-namespaces",
		kind.Kind, key, account)
}
