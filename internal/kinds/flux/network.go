package flux

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kube/forward"
)

// PodNamespaceVariable is set by Pawl's chart on a pod that is on the pod network.
// A controller without it can neither resolve Flux's Services nor be named in a NetworkPolicy.
const PodNamespaceVariable = "PAWL_POD_NAMESPACE"

const (
	nameLabel = "app.kubernetes.io/name"
	// admitsLabel has the namespace of the Pawl that keeps a NetworkPolicy.
	admitsLabel = "pawl.dev/admits"
)

// neededServices begin the names of those that have artifacts or take events.
var neededServices = []string{"source-controller", "source-watcher", "notification-controller"}

func isNeeded(service string) bool {
	return slices.ContainsFunc(neededServices, func(name string) bool { return strings.HasPrefix(service, name) })
}

// HasArtifacts reports whether a Service is source-controller's or its like, for a Flux in that namespace.
// A tenant can write an artifact's address, and must not steer a port-forward to any other pod.
func HasArtifacts(service client.ObjectKey, namespace string) bool {
	return service.Namespace == namespace && strings.HasPrefix(service.Name, "source-")
}

// Tunnel is that of source.Options.
func (f *FrontEnd) Tunnel(host string) source.Dial {
	if service, _ := forward.ServiceAt(host); HasArtifacts(service, f.namespace()) && f.PodNamespace == "" {
		return f.forwarder.DialContext
	}
	return nil
}

// transportTo returns the one for an address of notification-controller.
func (f *FrontEnd) transportTo(host string) http.RoundTripper {
	if service, _ := forward.ServiceAt(host); service.Namespace == f.namespace() && f.PodNamespace == "" {
		return &http.Transport{DialContext: f.forwarder.DialContext, DisableKeepAlives: true}
	}
	return http.DefaultTransport
}

// Openings returns the NetworkPolicies that let Pawl's pods in one namespace reach Flux's Services, and those
// that are there. A policy shuts out all else from the pods that it selects, so only pods that are shut already get one.
func Openings(ctx context.Context, api client.Reader, flux, pawl string) (wanted, kept []networkingv1.NetworkPolicy, _ error) {
	services, deployments, policies := &corev1.ServiceList{}, &appsv1.DeploymentList{}, &networkingv1.NetworkPolicyList{}
	for _, list := range []client.ObjectList{services, deployments, policies} {
		if err := api.List(ctx, list, client.InNamespace(flux)); err != nil {
			return nil, nil, err
		}
	}
	for _, service := range services.Items {
		if shut := shutBy(service, deployments.Items, policies.Items); isNeeded(service.Name) && len(shut) > 0 {
			wanted = append(wanted, opening(service, pawl, shut))
		}
	}
	isOthers := func(policy networkingv1.NetworkPolicy) bool { return policy.Labels[admitsLabel] != pawl }
	return wanted, slices.DeleteFunc(policies.Items, isOthers), nil
}

// shutBy returns others' policies that isolate all the pods of a Service.
func shutBy(
	service corev1.Service, deployments []appsv1.Deployment, policies []networkingv1.NetworkPolicy,
) (owners []metav1.OwnerReference) {
	var pods []labels.Set
	for _, deployment := range deployments {
		if own := labels.Set(deployment.Spec.Template.Labels); labels.SelectorFromSet(service.Spec.Selector).Matches(own) {
			pods = append(pods, own)
		}
	}
	if len(service.Spec.Selector) == 0 || len(pods) == 0 {
		return nil
	}
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		isolates := policy.Labels[admitsLabel] == "" && slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
		if err == nil && isolates && !slices.ContainsFunc(pods, func(pod labels.Set) bool { return !selector.Matches(pod) }) {
			owners = append(owners, metav1.OwnerReference{
				APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy", Name: policy.Name, UID: policy.UID,
			})
		}
	}
	slices.SortFunc(owners, func(a, b metav1.OwnerReference) int { return strings.Compare(a.Name, b.Name) })
	return owners
}

// opening is owned by the policies that call for it, so that it goes with the last of them even if Pawl has gone.
func opening(service corev1.Service, pawl string, owners []metav1.OwnerReference) networkingv1.NetworkPolicy {
	rule := networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: labels.Set{corev1.LabelMetadataName: pawl}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: labels.Set{nameLabel: pawlName}},
	}}}
	for _, port := range service.Spec.Ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: &port.Protocol, Port: &port.TargetPort})
	}
	return networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: fmt.Sprintf("allow-%s-to-%s", pawl, service.Name), OwnerReferences: owners,
			Labels: labels.Set{nameLabel: pawlName, admitsLabel: pawl},
		},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: service.Spec.Selector},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     []networkingv1.NetworkPolicyIngressRule{rule},
		},
	}
}

// reachFlux keeps the Openings, or prepares the Tunnel.
func (f *FrontEnd) reachFlux(mgr manager.Manager) (err error) {
	if f.PodNamespace == "" {
		f.forwarder, err = forward.NewDialer(mgr.GetConfig())
		return err
	}
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: f.namespace()}}}
	})
	keeper := builder.ControllerManagedBy(mgr).Named("flux-network")
	for _, kind := range []client.Object{&corev1.Service{}, &appsv1.Deployment{}, &networkingv1.NetworkPolicy{}} {
		keeper.WatchesRawSource(ctrlsource.Kind(f.flux.Cache, kind, always))
	}
	return keeper.Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, f.keepOpenings(ctx)
	}))
}

func (f *FrontEnd) keepOpenings(ctx context.Context) error {
	wanted, kept, err := Openings(ctx, f.flux, f.namespace(), f.PodNamespace)
	if err != nil {
		return err
	}
	for _, policy := range wanted {
		live := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: policy.Namespace, Name: policy.Name}}
		if _, err := controllerutil.CreateOrUpdate(ctx, f.Live, live, func() error {
			live.Labels = labels.Merge(live.Labels, policy.Labels)
			live.OwnerReferences, live.Spec = policy.OwnerReferences, policy.Spec
			return nil
		}); err != nil {
			return fmt.Errorf("write NetworkPolicy %s, which lets Pawl reach Flux: %w", client.ObjectKeyFromObject(live), err)
		}
		kept = slices.DeleteFunc(kept, func(other networkingv1.NetworkPolicy) bool { return other.Name == policy.Name })
	}
	for _, policy := range kept {
		if err := f.Live.Delete(ctx, &policy, client.Preconditions{UID: &policy.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete NetworkPolicy %s: %w", client.ObjectKeyFromObject(&policy), err)
		}
	}
	return nil
}
