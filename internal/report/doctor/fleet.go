package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/report/survey"
)

// FleetUnserved is the check for an object of Fleet's that nothing acts on any more.
const FleetUnserved Check = "fleet-object-unserved"

func (e *examination) checkFleet(ctx context.Context, cluster *survey.Cluster, report *Report) {
	if !e.served.has(fleetv1.GroupVersion.WithKind("GitRepo").GroupKind()) || !e.served.has(v1alpha1.GroupVersion.WithKind("Release").GroupKind()) {
		return
	}
	var page fleetv1.GitRepoList
	var repos []fleetv1.GitRepo
	if err := cluster.List(ctx, &page, func() { repos = append(repos, page.Items...) }, client.InNamespace(e.Namespace)); err != nil {
		report.miss("GitRepos"+survey.Scope(e.Namespace), err)
		return
	}
	signs, err := e.signsOfFleet(ctx, cluster, repos)
	if err != nil {
		report.miss("whether Fleet runs", err)
	}
	switch {
	case len(signs) == 0 && err == nil:
		e.checkUnserved(ctx, cluster, report)
	case len(signs) == 0:
	case slices.ContainsFunc(repos, func(repo fleetv1.GitRepo) bool { return fleet.SeenByPawl(&repo) }):
		report.add(e.fleetRuns(signs))
	case len(repos) > 0:
		report.note("Fleet runs here. Pawl with --compat=fleet leaves its GitRepos alone until it is stopped.")
	}
}

func (e *examination) signsOfFleet(ctx context.Context, cluster *survey.Cluster, repos []fleetv1.GitRepo) (signs []manifest.Key, err error) {
	for _, namespace := range fleet.SystemNamespaces {
		var deployments appsv1.DeploymentList
		var leases coordinationv1.LeaseList
		err = errors.Join(err,
			cluster.List(ctx, &deployments, func() { signs = append(signs, fleet.SignsOfFleet(deployments.Items, nil, e.now)...) }, client.InNamespace(namespace)),
			cluster.List(ctx, &leases, func() { signs = append(signs, fleet.SignsOfFleet(nil, leases.Items, e.now)...) }, client.InNamespace(namespace)))
	}
	for i := range repos {
		if repo := &repos[i]; fleet.PolledByFleet(repo, e.now) {
			signs = append(signs, manifest.Key{Group: fleetv1.GroupVersion.Group, Kind: "GitRepo", Namespace: repo.Namespace, Name: repo.Name})
		}
	}
	return signs, err
}

func (e *examination) fleetRuns(signs []manifest.Key) Finding {
	finding := Finding{
		Check: OtherWriter, Subject: signs[0], Commands: []string{},
		Problem: "Fleet still runs, so Pawl leaves the releases of its GitRepos alone. With both at work, each hook would run twice.",
		Fix:     "To move to Pawl, scale fleet-controller, gitjob and then every cluster's fleet-agent to zero. To stay with Fleet, run Pawl without --compat=fleet.",
	}
	for _, sign := range signs {
		if sign.Kind == "Deployment" {
			finding.Commands = append(finding.Commands, e.Spell("kubectl", "scale", "deployment", sign.Name, "-n", sign.Namespace, "--replicas=0"))
		}
	}
	return finding
}

func (e *examination) checkUnserved(ctx context.Context, cluster *survey.Cluster, report *Report) {
	for _, kind := range fleet.UnservedKinds() {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(fleetv1.GroupVersion.WithKind(kind + "List"))
		err := cluster.List(ctx, list, func() {
			for i := range list.Items {
				object := &list.Items[i]
				if remedy := fleet.Unserved(kind, object); remedy != "" {
					report.add(Finding{
						FleetUnserved, manifest.Key{Group: fleetv1.GroupVersion.Group, Kind: kind, Namespace: object.Namespace, Name: object.Name},
						"Fleet is stopped and Pawl does not serve this kind, so nothing deploys what it declares.", fmt.Sprintf("To go on, %s.", remedy), []string{},
					})
				}
			}
		}, client.InNamespace(e.Namespace))
		if err != nil {
			report.miss(kind+"s"+survey.Scope(e.Namespace), err)
		}
	}
}
