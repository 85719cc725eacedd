package faults

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"pawl.dev/pawl/api/v1alpha1"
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

func (a *app) declaration(kind observer.Declarations, namespace, name string, spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(a.template.Labels)
	return object
}

func (a *api) installCRDs(e *h.Env) {
	if a.compat != "" {
		e.Kubectl(e.Pawl("manifests", "--crds-only", "--compat="+a.compat), "apply", "--server-side", "-f", "-")
		e.Kubectl("", "wait", "--for=condition=Established", "crd/"+a.kind.Resource.GroupResource().String())
	}
}

func (a *api) scenarios() []*scenario {
	var chosen []*scenario
	for i := range scenarios {
		chosen = append(chosen, &scenarios[i])
	}
	return slices.DeleteFunc(chosen, func(s *scenario) bool { return a.compat != "" && s.ownAPIOnly })
}
