package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/kinds/flux"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/report"
)

var kustomizationKind = schema.GroupVersionKind{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Kind: "Kustomization"}

// fluxCheck is a cluster with HelmReleases under examination.
type fluxCheck struct {
	*examination
	setup        flux.Setup
	helmReleases []report.Declaration
	// stillRuns says that helm-controller does, or is "".
	stillRuns string
}

func (e *examination) checkFlux(ctx context.Context) {
	f := &fluxCheck{examination: e}
	for _, declared := range e.Declarations {
		if _, isHelmRelease := declared.Object.(*helmv2.HelmRelease); isHelmRelease {
			f.helmReleases = append(f.helmReleases, declared)
		}
	}
	if len(f.helmReleases) == 0 {
		return
	}
	var err error
	f.setup, err = flux.ReadSetup(ctx, e.cluster.API, e.Flux.Namespace)
	f.missInFlux("The Deployments of Flux and Pawl", err)
	var leases coordinationv1.LeaseList
	f.missInFlux("Leases"+report.Scope(f.setup.Namespace), e.cluster.API.List(ctx, &leases, client.InNamespace(f.setup.Namespace)))
	f.stillRuns = flux.FindHelmController(f.setup.Namespace, f.setup.Deployments, leases.Items, e.now)

	isAtWork := f.setup.Pawl.ServesFlux() || slices.ContainsFunc(f.helmReleases, func(declared report.Declaration) bool {
		return declared.Reason == string(release.ReasonOtherWriter) || (declared.ServedByPawl() && f.stillRuns == "")
	})
	if isAtWork {
		f.checkBeside()
	}
	if f.setup.Pawl.ServesFlux() {
		f.checkLockdown()
		f.checkNetwork(ctx)
	}
	f.checkReturn(ctx, isAtWork)
	f.forecast(ctx)
}

// missInFlux allows for a tenant, whose own namespace is no less checked for that.
func (f *fluxCheck) missInFlux(what string, err error) {
	if f.Namespace == "" || !apierrors.IsForbidden(err) {
		f.miss(what, err)
	}
}

func deploymentKey(namespace, name string) manifest.Key {
	return manifest.Key{Kind: "Deployment", Namespace: namespace, Name: name}
}

func (f *fluxCheck) checkBeside() {
	if f.besideHelmController = f.stillRuns != ""; !f.besideHelmController {
		return
	}
	var commands []string
	for _, controller := range f.setup.HelmControllers {
		if running := controller.Deployment; ptr.Deref(running.Spec.Replicas, 1) > 0 {
			commands = append(commands, f.kubectl(running.Namespace, "scale", "deployment", running.Name, "--replicas=0"))
		}
	}
	f.add(OtherWriter, deploymentKey(f.setup.Namespace, "helm-controller"), "Pawl leaves every HelmRelease alone: "+f.stillRuns+".",
		"Stop helm-controller, and Pawl takes over by itself. Or to stay with it, take flux out of Pawl's --compat, "+
			"and delete the NetworkPolicies with the label pawl.dev/admits.", commands...)
}

func (f *fluxCheck) checkLockdown() {
	next, _ := f.setup.Successor(f.objects())
	if lost := f.setup.Pawl.Lacks(next); len(lost) > 0 {
		own := f.setup.Pawl.Deployment
		f.add(LockdownLost, deploymentKey(own.Namespace, own.Name),
			fmt.Sprintf("helm-controller has %s, and Pawl does not, so HelmReleases are not held to the same limits.",
				strings.Join(lost, " and ")),
			"Install Pawl again with helm-controller's settings. Add your --image and any other flags of yours.", f.manifests(next))
	}
}

func (f *fluxCheck) checkNetwork(ctx context.Context) {
	if !f.setup.Pawl.IsOnPodNetwork() {
		return
	}
	own := f.setup.Pawl.Deployment
	wanted, kept, err := flux.Openings(ctx, f.cluster.API, f.setup.Namespace, own.Namespace)
	f.missInFlux("NetworkPolicies"+report.Scope(f.setup.Namespace), err)
	for _, policy := range wanted {
		if slices.ContainsFunc(kept, func(other networkingv1.NetworkPolicy) bool { return other.Name == policy.Name }) {
			continue
		}
		f.add(FluxShut, manifest.Key{Kind: "NetworkPolicy", Namespace: policy.Namespace, Name: policy.Name},
			fmt.Sprintf("It is missing, so NetworkPolicy %s may keep Pawl from fetching charts or posting events.",
				policy.OwnerReferences[0].Name),
			"Pawl's controller writes it. See whether that runs, and what refuses it.",
			f.kubectl(own.Namespace, "logs", "deployment/"+own.Name))
	}
}

func (f *fluxCheck) objects() (all []*helmv2.HelmRelease) {
	for _, declared := range f.helmReleases {
		all = append(all, declared.Object.(*helmv2.HelmRelease))
	}
	return all
}

func (f *fluxCheck) manifests(settings flux.Settings) string {
	return f.Spell(append([]string{"pawl", "manifests"}, settings.Flags()...)...)
}

// checkReturn finds a Kustomization that applies helm-controller, as that of a Flux that manages itself does.
func (f *fluxCheck) checkReturn(ctx context.Context, isAtWork bool) {
	kustomizations, err := f.cluster.Objects(ctx, kustomizationKind)
	f.missInFlux("Kustomizations"+report.Scope(""), err)
	for _, kustomization := range kustomizations {
		for _, name := range f.helmControllersIn(kustomization) {
			key, by := deploymentKey(f.setup.Namespace, name), manifest.KeyOf(kustomization)
			i := slices.IndexFunc(f.setup.Deployments, func(deployment appsv1.Deployment) bool { return deployment.Name == name })
			if i >= 0 && staysAsItIs(f.setup.Deployments[i]) {
				continue
			}
			when := "at its next run"
			if manifest.Field(kustomization, "spec", "suspend") == true {
				when = "once it is resumed"
			}
			const fix = "In that Kustomization's source, patch the Deployment to replicas: 0."
			if isAtWork && f.stillRuns == "" {
				f.add(HelmControllerReturns, key,
					fmt.Sprintf("%s would start it again %s, and Pawl would then stand back.", by, when), fix)
			} else {
				f.note("%s applies %s, and would undo a kubectl scale %s. %s", by, key, when, fix)
			}
		}
	}
}

// helmControllersIn goes by the inventory, which also has a Deployment that was deleted by hand.
func (f *fluxCheck) helmControllersIn(kustomization *manifest.Object) (names []string) {
	for _, entry := range manifest.Items(kustomization, "status", "inventory", "entries") {
		rest, isHere := strings.CutPrefix(manifest.Text(entry, "id"), f.setup.Namespace+"_")
		if name, isDeployment := strings.CutSuffix(rest, "_apps_Deployment"); isHere && isDeployment && flux.IsHelmController(name) {
			names = append(names, name)
		}
	}
	return names
}

// staysAsItIs reports whether kustomize-controller passes a Deployment over, or has itself applied its zero replicas.
func staysAsItIs(deployment appsv1.Deployment) bool {
	const reconcile = "kustomize.toolkit.fluxcd.io/reconcile"
	if deployment.Annotations[reconcile] == "disabled" || deployment.Labels[reconcile] == "disabled" {
		return true
	}
	appliesReplicas := func(fields metav1.ManagedFieldsEntry) bool {
		return fields.Manager == "kustomize-controller" && fields.FieldsV1 != nil &&
			strings.Contains(fields.FieldsV1.GetRawString(), `"f:replicas"`)
	}
	return ptr.Deref(deployment.Spec.Replicas, 1) == 0 && slices.ContainsFunc(deployment.ManagedFields, appliesReplicas)
}
