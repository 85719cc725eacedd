package doctor

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/report"
)

func (e *examination) checkFleet(ctx context.Context) {
	hasPawl := e.served.has(v1alpha1.GroupVersion.WithKind("Release").GroupKind())
	if !hasPawl || !e.served.has(fleetv1.GroupVersion.WithKind("GitRepo").GroupKind()) {
		return
	}
	var owners []*fleet.Owner
	for _, kind := range fleet.OwnerKinds {
		if !e.served.has(kind.GroupVersionKind().GroupKind()) {
			continue
		}
		objects, err := report.List[client.Object](ctx, e.cluster, kind.NewList(), client.InNamespace(e.Namespace))
		if err != nil {
			e.miss(kind.String()+"s"+report.Scope(e.Namespace), err)
			return
		}
		for _, object := range objects {
			owners = append(owners, fleet.OwnerOf(object))
		}
	}
	signs, err := e.signsOfFleet(ctx, owners)
	e.miss("whether Fleet runs", err)
	switch {
	case len(signs) == 0 && err == nil:
		e.checkUnserved(ctx)
	case len(signs) == 0:
	case slices.ContainsFunc(owners, fleet.SeenByPawl):
		e.fleetRuns(signs)
	case len(owners) > 0:
		e.note("Fleet runs here. Pawl with --compat=fleet leaves its GitRepos and HelmOps alone until it is stopped.")
	}
}

func (e *examination) signsOfFleet(ctx context.Context, owners []*fleet.Owner) (signs []manifest.Key, err error) {
	for _, namespace := range fleet.SystemNamespaces {
		var deployments appsv1.DeploymentList
		var leases coordinationv1.LeaseList
		in := client.InNamespace(namespace)
		err = errors.Join(err, e.cluster.API.List(ctx, &deployments, in), e.cluster.API.List(ctx, &leases, in))
		signs = append(signs, fleet.SignsOfFleet(deployments.Items, leases.Items, e.now)...)
	}
	for _, owner := range owners {
		if fleet.PolledByFleet(owner, e.now) {
			signs = append(signs, fleetKey(owner.Kind.String(), owner.Object))
		}
	}
	return signs, err
}

func fleetKey(kind string, object client.Object) manifest.Key {
	return manifest.NewKey(fleetv1.GroupVersion.WithKind(kind).GroupKind(), object.GetNamespace(), object.GetName())
}

func (e *examination) fleetRuns(signs []manifest.Key) {
	var commands []string
	for _, sign := range signs {
		if sign.Kind == "Deployment" {
			commands = append(commands,
				e.Spell("kubectl", "scale", "deployment", sign.Name, "-n", sign.Namespace, "--replicas=0"))
		}
	}
	e.add(OtherWriter, signs[0],
		"Fleet still runs, so Pawl leaves the releases of its GitRepos and HelmOps alone. "+
			"With both at work, each hook would run twice.",
		"To move to Pawl, scale fleet-controller, gitjob, helmops and then every cluster's fleet-agent to zero. "+
			"To stay with Fleet, run Pawl without --compat=fleet.", commands...)
}

// checkUnserved finds the objects of Fleet's that nothing acts on any more.
func (e *examination) checkUnserved(ctx context.Context) {
	const problem = "Fleet is stopped and Pawl does not serve this kind, so nothing deploys what it declares."
	for _, kind := range fleet.UnservedKinds() {
		objects, err := e.cluster.Metadata(ctx, fleetv1.GroupVersion.WithKind(kind), client.InNamespace(e.Namespace))
		e.miss(kind+"s"+report.Scope(e.Namespace), err)
		for _, object := range objects {
			if remedy := fleet.Unserved(kind, object); remedy != "" {
				e.add(FleetUnserved, fleetKey(kind, object), problem, "To go on, "+remedy+".")
			}
		}
	}
}
