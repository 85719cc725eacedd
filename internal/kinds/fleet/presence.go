package fleet

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	runtimecluster "sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// SystemNamespaces are where Fleet runs. A name in any other proves nothing, since a tenant could choose it.
var SystemNamespaces = []string{"cattle-fleet-system", "cattle-fleet-local-system"}

var (
	fleetDeployment = regexp.MustCompile(`^(fleet-controller|gitjob|helmops|fleet-agent)(-shard-.+)?$`)
	fleetLease      = regexp.MustCompile(`^(fleet-(controller|gitops|helmops)-leader-election-shard.*|fleet-agent)$`)
)

// presenceRecheck is how soon Fleet is looked for again while it runs. Nothing announces that a lease has run out.
const presenceRecheck = 2 * time.Second

// SignsOfFleet returns those of the objects, which are from SystemNamespaces, that show Fleet to be running.
// A Deployment shows it before its pod starts, and a Lease until after that has ended.
func SignsOfFleet(deployments []appsv1.Deployment, leases []coordinationv1.Lease, now time.Time) (signs []manifest.Key) {
	for i := range deployments {
		if d := &deployments[i]; fleetDeployment.MatchString(d.Name) && ptr.Deref(d.Spec.Replicas, 1) > 0 {
			signs = append(signs, manifest.Key{Group: appsv1.GroupName, Kind: "Deployment", Namespace: d.Namespace, Name: d.Name})
		}
	}
	for i := range leases {
		if l := &leases[i]; fleetLease.MatchString(l.Name) && kinds.LeaseHolder(l.Spec, now) != "" {
			key := manifest.Key{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: l.Namespace, Name: l.Name}
			signs = append(signs, key)
		}
	}
	slices.SortFunc(signs, manifest.Key.Compare)
	return signs
}

// PolledByFleet finds a Fleet that runs anywhere else: only Fleet writes the time of its polls.
func PolledByFleet(owner *Owner, now time.Time) bool {
	const shortest, longest = 5 * time.Second, 5 * time.Minute
	return now.Sub(owner.Status.LastPollingTime.Time) < max(shortest, 2*min(owner.interval(), longest))
}

// SeenByPawl reports whether a controller with --compat=fleet has reported on an owner.
func SeenByPawl(owner *Owner) bool {
	return owner.Status.Condition(fleetv1.ConditionSupported).Status != ""
}

// presence says how Fleet was noticed, or is empty if it does not run.
type presence string

func (s *service) presence(ctx context.Context) (presence, error) {
	var deployments appsv1.DeploymentList
	var leases coordinationv1.LeaseList
	err := errors.Join(kinds.ListShared(ctx, s.system, &deployments, ""), kinds.ListShared(ctx, s.system, &leases, ""))
	if signs := SignsOfFleet(deployments.Items, leases.Items, time.Now()); len(signs) > 0 {
		return presence(signs[0].String() + " is active"), err
	}
	return "", err
}

// addSystemCache returns the cache that is service.system.
func addSystemCache(mgr manager.Manager) (cache.Cache, error) {
	scheme, namespaces := runtime.NewScheme(), map[string]cache.Config{}
	for _, namespace := range SystemNamespaces {
		namespaces[namespace] = cache.Config{}
	}
	if err := errors.Join(appsv1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	system, err := runtimecluster.New(mgr.GetConfig(), func(options *runtimecluster.Options) {
		options.Scheme, options.HTTPClient = scheme, mgr.GetHTTPClient()
		options.Cache.Mapper, options.Cache.DefaultNamespaces = mgr.GetRESTMapper(), namespaces
		options.Cache.DefaultTransform, options.Cache.SyncPeriod = cluster.NameOnly, new(time.Duration(0))
	})
	if err != nil {
		return nil, err
	}
	return system.GetCache(), mgr.Add(system)
}

// at adds what an owner shows.
func (p presence) at(owner *Owner) presence {
	if p == "" && PolledByFleet(owner, time.Now()) {
		return "it polls this repository"
	}
	return p
}

func (p presence) message(kind *OwnerKind) string {
	return fmt.Sprintf("Fleet still runs (%s), so Pawl leaves this %s's releases alone; "+
		"to move to Pawl, scale the Deployments fleet-controller, gitjob, helmops and fleet-agent to zero", p, kind)
}
