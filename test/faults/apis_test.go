package faults

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/fluxside"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

// api is a kind of object through which a user declares the release.
type api struct {
	// compat is the value of --compat, or "" for Pawl's own kind.
	compat string
	kind   observer.Declarations
	// declare turns an app's template into an object of the kind, with no values.
	declare func(*app) *unstructured.Unstructured
	// values gives spec.values the type that the kind has for it.
	values func(encoded []byte) any
	// imitate, if set, makes the chart's files give the helm CLI what the kind's own controller adds to a render.
	imitate func(files map[string]string, namespace string)
	// sampleSize is how many points are tried unless PAWL_SWEEP says otherwise.
	sampleSize int
}

func asObject(encoded []byte) any { return runtime.RawExtension{Raw: encoded} }

var ownAPI = &api{
	kind: observer.Releases, values: asObject, sampleSize: defaultPoints,
	declare: func(a *app) *unstructured.Unstructured {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(a.template)
		a.Must(err)
		object := &unstructured.Unstructured{Object: content}
		object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Release"))
		return object
	},
}

var k3sAPI = &api{
	compat: "k3s", kind: observer.HelmCharts, values: asObject, sampleSize: defaultCompatPoints,
	declare: func(a *app) *unstructured.Unstructured {
		spec := map[string]any{"chartContent": base64.StdEncoding.EncodeToString(a.chart), "timeout": "1h"}
		return a.declaration(observer.HelmCharts, a.Namespace, releaseName, spec)
	},
}

var k0sAPI = &api{
	compat: "k0s", kind: observer.Charts, sampleSize: defaultCompatPoints,
	values: func(encoded []byte) any { return string(encoded) },
	declare: func(a *app) *unstructured.Unstructured {
		path := filepath.Join(a.T.TempDir(), "chart.tgz")
		a.Must(os.WriteFile(path, a.chart, 0o600))
		chart := a.declaration(observer.Charts, observer.Charts.Namespace, a.Namespace,
			map[string]any{"chartName": path, "releaseName": releaseName, "namespace": a.Namespace, "timeout": "1h"})
		chart.SetFinalizers([]string{"helm.k0sproject.io/uninstall-helm-release"}) // Without it, a deletion leaves the release.
		return chart
	},
}

// ociBuild starts the digest that each OCIRepository reports.
const ociBuild = "0123456789ab"

// fluxAPI takes the chart from an OCIRepository, and has the records in another namespace unless the helm CLI has written them.
var fluxAPI = &api{
	compat: "flux", kind: observer.HelmReleases, values: asObject, sampleSize: defaultCompatPoints,
	declare: func(a *app) *unstructured.Unstructured {
		storage := a.Namespace + observer.StorageSuffix
		if a.release == nil {
			a.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: storage}})
			sources := fluxside.NewSources(a.T.Context(), h.Client)
			artifact := sources.Store("1.0.0@sha256:"+ociBuild+strings.Repeat("0", 52), a.chart)
			a.Must(sources.Offer(a.T.Context(), sourcev1.OCIRepositoryKind, a.Key(releaseName), artifact))
		}
		spec := map[string]any{
			"chartRef": map[string]any{"kind": sourcev1.OCIRepositoryKind, "name": releaseName}, "interval": "1h", "timeout": "1h",
			"test":      map[string]any{"enable": a.template.Spec.Test},
			"upgrade":   map[string]any{"cleanupOnFail": true, "remediation": map[string]any{"remediateLastFailure": true}},
			"uninstall": map[string]any{"keepHistory": a.keepsHistory},
		}
		if !a.adopts {
			spec["storageNamespace"] = storage
		}
		return a.declaration(observer.HelmReleases, a.Namespace, releaseName, spec)
	},
	imitate: func(files map[string]string, namespace string) {
		origin := fmt.Sprintf("{%s: %s, %s: %s, test.pawl.dev/", helmv2.NameLabel, releaseName, helmv2.NamespaceLabel, namespace)
		imitation := strings.NewReplacer("version: 1.0.0", "version: 1.0.0+"+ociBuild, "{test.pawl.dev/", origin)
		for name, text := range files {
			files[name] = imitation.Replace(text)
		}
	},
}

func (a *app) declaration(kind observer.Declarations, namespace, name string, spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(a.template.Labels)
	return object
}

func (a *api) installCRDs(e *h.Env) {
	if a == ownAPI {
		return
	}
	crds := e.Pawl("manifests", "--crds-only", "--compat="+a.compat)
	if a == fluxAPI {
		var err error
		crds, err = fluxside.CRDs()
		e.Must(err)
	}
	e.Kubectl(crds, "apply", "--server-side", "-f", "-")
	e.Kubectl(crds, "wait", "--for=condition=Established", "-f", "-")
}

func (a *api) scenarios() []*scenario {
	var chosen []*scenario
	for i := range scenarios {
		chosen = append(chosen, &scenarios[i])
	}
	return slices.DeleteFunc(chosen, func(s *scenario) bool { return s.only != nil && !slices.Contains(s.only, a) })
}
