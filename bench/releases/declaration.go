package main

import (
	"context"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/bench/internal/rig"
)

// fluxInterval is so long that no periodic look falls within a run.
const fluxInterval = 24 * time.Hour

// declarations are a kind of object by which a controller is told of releases.
type declarations struct {
	list client.ObjectList
	of   func(job, release) client.Object
}

var (
	asReleases     = declarations{&v1alpha1.ReleaseList{}, releaseFor}
	asHelmReleases = declarations{&helmv2.HelmReleaseList{}, helmReleaseFor}
	asUnvalidated  = declarations{&helmv2.HelmReleaseList{}, unvalidatedFor}
)

func releaseFor(j job, r release) client.Object {
	object := &v1alpha1.Release{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: r.name}, Spec: v1alpha1.ReleaseSpec{
		Chart:           v1alpha1.Chart{Repo: j.repo.URL, Name: j.repo.chart.Name(), Version: j.repo.chart.Metadata.Version},
		TargetNamespace: r.namespace,
		Values:          &runtime.RawExtension{Raw: []byte(j.values())},
		Wait:            &j.wait,
	}}
	if r.kubeconfig != "" {
		object.Spec.KubeConfig = &v1alpha1.KubeConfig{SecretRef: v1alpha1.SecretKeyRef{Name: r.kubeconfig, Key: kubeconfigKey}}
	}
	return object
}

// helmReleaseFor names a HelmChart that all share, which costs Flux less than one for each.
func helmReleaseFor(j job, r release) client.Object {
	spec := helmv2.HelmReleaseSpec{
		ChartRef:    &helmv2.Reference{Kind: sourcev1.HelmChartKind, Name: j.repo.chart.Name()},
		Interval:    metav1.Duration{Duration: fluxInterval},
		ReleaseName: r.name, TargetNamespace: r.namespace, StorageNamespace: r.namespace,
		Values: &apiextensionsv1.JSON{Raw: []byte(j.values())},
	}
	spec.Install.DisableWait, spec.Upgrade.DisableWait, spec.Uninstall.DisableWait = !j.wait, !j.wait, !j.wait
	return &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: r.name}, Spec: spec}
}

// unvalidatedFor gives up Helm's check of each object against the cluster's OpenAPI schemas, which is most of Flux's CPU.
func unvalidatedFor(j job, r release) client.Object {
	object := helmReleaseFor(j, r).(*helmv2.HelmRelease)
	object.Spec.Install.DisableOpenAPIValidation, object.Spec.Upgrade.DisableOpenAPIValidation = true, true
	return object
}

// declare writes a job's declarations as an administrator, and times it from the first write until a controller has done all.
func (p *plane) declare(ctx context.Context, kind declarations, j job) (time.Duration, error) {
	// Each job changes the spec once, so the generation is the revision.
	goal := rig.Ready(int64(j.revision))
	if j.verb == uninstall {
		goal = rig.Gone
	}
	var names []string
	for _, r := range j.releases {
		names = append(names, r.name)
	}
	newValues := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"values":`+j.values()+`}}`))
	return p.Time(ctx, home, names, goal.Of(kind.list), func(ctx context.Context) error {
		return rig.Each(ctx, connections, j.releases, func(ctx context.Context, _ int, r release) error {
			switch object := kind.of(j, r); j.verb {
			case upgrade:
				return p.API.Patch(ctx, object, newValues)
			case uninstall:
				return p.API.Delete(ctx, object)
			default:
				return p.API.Create(ctx, object)
			}
		})
	})
}
