package flux

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
)

// pawlName is that of Pawl's Deployment, its account and that account's binding.
const pawlName = "pawl"

// Setup is what a command can see of the controllers that serve HelmReleases.
type Setup struct {
	// Namespace is Flux's, and Deployments are all that it has.
	Namespace   string
	Deployments []appsv1.Deployment
	// HelmControllers are those among them, running or not. There are several if it is sharded.
	HelmControllers []Controller
	// Pawl is nil unless it is installed in the cluster.
	Pawl *Controller
}

// Controller is a Deployment with its settings.
type Controller struct {
	Settings
	Deployment appsv1.Deployment
}

// ServesFlux reports whether it is a Pawl with --compat=flux. It may be nil.
func (c *Controller) ServesFlux() bool { return c != nil && slices.Contains(c.Compat, "flux") }

// IsOnPodNetwork reports whether it is a Pawl that needs Openings.
func (c *Controller) IsOnPodNetwork() bool {
	return slices.ContainsFunc(c.Deployment.Spec.Template.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == PodNamespaceVariable })
	})
}

// ReadSetup returns as much as it could read. namespace is Flux's, or "" to have it found. Anyone can
// name a Deployment after a controller, so it looks only where a ClusterRoleBinding names that controller's account.
func ReadSetup(ctx context.Context, api client.Reader, namespace string) (Setup, error) {
	var bindings rbacv1.ClusterRoleBindingList
	_ = api.List(ctx, &bindings) // Without them, it looks in the usual namespaces.
	homeOf := func(account, usual string) string {
		var homes []string
		for _, binding := range bindings.Items {
			for _, subject := range binding.Subjects {
				if subject.Kind == rbacv1.ServiceAccountKind && subject.Name == account {
					homes = append(homes, subject.Namespace)
				}
			}
		}
		if len(homes) == 0 || slices.Contains(homes, usual) {
			return usual
		}
		return homes[0]
	}
	setup, pawl := Setup{}, &Controller{}
	pawlErr := api.Get(ctx, client.ObjectKey{Namespace: homeOf(pawlName, "pawl-system"), Name: pawlName}, &pawl.Deployment)
	if pawlErr == nil {
		pawl.Settings, pawlErr = settingsOf(pawl.Deployment)
		setup.Pawl = pawl
	}
	setup.Namespace = cmp.Or(namespace, pawl.Namespace, homeOf(controllerName, DefaultNamespace))
	var deployments appsv1.DeploymentList
	if err := api.List(ctx, &deployments, client.InNamespace(setup.Namespace)); err != nil {
		return setup, err
	}
	setup.Deployments = deployments.Items
	for _, deployment := range deployments.Items {
		if IsHelmController(deployment.Name) {
			settings, err := settingsOf(deployment)
			if err != nil {
				return setup, err
			}
			setup.HelmControllers = append(setup.HelmControllers, Controller{settings, deployment})
		}
	}
	if apierrors.IsNotFound(pawlErr) {
		return setup, nil
	}
	return setup, pawlErr
}

// Successor returns the settings with which Pawl serves these HelmReleases as helm-controller does,
// and says what it cannot carry over. A Pawl that is installed keeps those of its flags that are not about them.
func (s Setup) Successor(all []*helmv2.HelmRelease) (next Settings, remarks []string) {
	for i, controller := range s.HelmControllers {
		if i == 0 {
			next = controller.Settings
		} else {
			next = next.joinedWith(controller.Settings)
		}
	}
	if count := len(s.HelmControllers); count == 0 {
		remarks = append(remarks, fmt.Sprintf("No Deployment of helm-controller was seen in namespace %s, "+
			"so its settings are unknown. Give pawl doctor --flux-namespace, or the flags that you would give Pawl.", s.Namespace))
	} else if count > 1 {
		remarks = append(remarks, fmt.Sprintf("helm-controller has %d shards. One Pawl takes the place of all, "+
			"with the strictest of their limits on tenants and the other settings of the first.", count))
	}
	next, lacking := next.withKnownGates()
	if len(lacking) > 0 {
		remarks = append(remarks, "Pawl lacks these feature gates of helm-controller's: "+strings.Join(lacking, ", ")+".")
	}
	next = s.Complete(next)
	needsTrust := func(declared *helmv2.HelmRelease) bool {
		return next.Covers(declared) && declared.Spec.ServiceAccountName == "" &&
			declared.Namespace != s.Namespace && !slices.Contains(next.trusted(), declared.Namespace)
	}
	next.TrustAll = len(s.HelmControllers) > 0 && !next.isLockedDown() && slices.ContainsFunc(all, needsTrust)
	return next, remarks
}

// Complete adds Flux's namespace to settings, and what an installed Pawl has for its other kinds.
func (s Setup) Complete(settings Settings) Settings {
	if settings.Namespace = s.Namespace; s.Namespace == DefaultNamespace {
		settings.Namespace = ""
	}
	if pawl := s.Pawl; pawl != nil {
		settings.Compat = slices.Compact(slices.Sorted(slices.Values(append([]string{"flux"}, pawl.Compat...))))
		settings.Confined, settings.Trusted = pawl.Confined, pawl.Trusted
	}
	return settings
}
