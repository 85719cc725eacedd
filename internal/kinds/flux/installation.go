package flux

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/fields"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/kinds"
)

const (
	// leaseName is helm-controller's. That of a shard has a suffix.
	leaseName = controllerName + "-leader-election"
	// stillRuns starts the message with which Pawl stands back.
	stillRuns = "Flux's helm-controller still runs"
)

// installation knows of Flux's own controllers. It answers from watches, so asking costs no request.
type installation struct {
	cache.Cache
	namespace string
}

func watchInstallation(mgr manager.Manager, namespace string) (*installation, error) {
	watches, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: clientgoscheme.Scheme, Mapper: mgr.GetRESTMapper(),
		DefaultTransform: cache.TransformStripManagedFields(), DefaultNamespaces: map[string]cache.Config{namespace: {}},
		ByObject: map[client.Object]cache.ByObject{&coordinationv1.Lease{}: {Namespaces: map[string]cache.Config{
			namespace: {}, cache.AllNamespaces: {FieldSelector: fields.OneTermEqualSelector("metadata.name", leaseName)},
		}}},
	})
	if err != nil {
		return nil, err
	}
	found := &installation{watches, namespace}
	for _, kind := range []client.Object{&corev1.Service{}, &discoveryv1.EndpointSlice{}} {
		if _, err := watches.GetInformer(context.Background(), kind); err != nil {
			return nil, err
		}
	}
	egress.Reserve(found.isOpenedToPawl)
	return found, mgr.Add(found)
}

// GetCache makes the manager start the watches before any reconciler.
func (i *installation) GetCache() cache.Cache { return i.Cache }

// isOpenedToPawl reports whether an address is that of a Service that Pawl needs. They ask for no login,
// so a tenant's Release could otherwise name another tenant's private chart there.
func (i *installation) isOpenedToPawl(address netip.Addr) bool {
	services, endpoints, ctx := &corev1.ServiceList{}, &discoveryv1.EndpointSliceList{}, context.Background()
	if errors.Join(i.List(ctx, services, client.UnsafeDisableDeepCopy), i.List(ctx, endpoints, client.UnsafeDisableDeepCopy)) != nil {
		return true // Nothing is fetched before the watches have started.
	}
	var addresses []string
	for _, service := range services.Items {
		if isNeeded(service.Name) {
			addresses = append(addresses, service.Spec.ClusterIPs...)
		}
	}
	for _, slice := range endpoints.Items {
		for _, endpoint := range slice.Endpoints {
			if isNeeded(slice.Labels[discoveryv1.LabelServiceName]) {
				addresses = append(addresses, endpoint.Addresses...)
			}
		}
	}
	return slices.Contains(addresses, address.String())
}

// helmController says that one runs, with the remedy, or returns "".
func (i *installation) helmController(ctx context.Context) (string, error) {
	deployments, leases := &appsv1.DeploymentList{}, &coordinationv1.LeaseList{}
	for _, list := range []client.ObjectList{deployments, leases} {
		if err := i.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return "", fmt.Errorf("look for Flux's helm-controller: %w", err)
		}
	}
	return FindHelmController(i.namespace, deployments.Items, leases.Items, time.Now()), nil
}

// IsHelmController reports whether a Deployment in Flux's namespace has its name, or that of one of its shards.
func IsHelmController(name string) bool { return strings.HasPrefix(name, controllerName) }

// FindHelmController is that for the Deployments of Flux's namespace, and the leases of all. A lease
// elsewhere counts only if that namespace shows no trace of one, since a tenant could otherwise stop Pawl.
func FindHelmController(namespace string, deployments []appsv1.Deployment, leases []coordinationv1.Lease, now time.Time) string {
	var isHome bool
	signs := []string{""}
	for _, deployment := range deployments {
		if !IsHelmController(deployment.Name) {
			continue
		}
		if isHome = true; ptr.Deref(deployment.Spec.Replicas, 1) > 0 || deployment.Status.Replicas > 0 {
			signs = append(signs, fmt.Sprintf("%s, as Deployment %s/%s; scale that to zero, in Git too if Flux manages itself",
				stillRuns, namespace, deployment.Name))
		}
	}
	leases = slices.DeleteFunc(slices.Clone(leases), func(lease coordinationv1.Lease) bool {
		return !strings.HasPrefix(lease.Name, leaseName)
	})
	isHome = isHome || slices.ContainsFunc(leases, func(lease coordinationv1.Lease) bool { return lease.Namespace == namespace })
	for _, lease := range leases {
		if len(signs) == 1 && (!isHome || lease.Namespace == namespace) && kinds.LeaseHolder(lease.Spec, now) != "" {
			return fmt.Sprintf("%s, and holds its lease in namespace %s; stop it", stillRuns, lease.Namespace)
		}
	}
	return slices.Max(signs) // A cache lists in any order, and the message must not change with that.
}

// eventsAddress returns "" if Flux has no notification-controller.
func (f *FrontEnd) eventsAddress(ctx context.Context) string {
	service := client.ObjectKey{Namespace: f.namespace(), Name: "notification-controller"}
	if f.EventsAddress != "" || f.flux.Get(ctx, service, &corev1.Service{}) != nil {
		return f.EventsAddress
	}
	return fmt.Sprintf("http://%s.%s.svc/", service.Name, service.Namespace)
}
