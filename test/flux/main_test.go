// Package flux tests Pawl in place of Flux's helm-controller, on a real control plane. Package fluxside plays the rest of Flux.
package flux

import (
	"errors"
	"maps"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/internal/devcluster/fluxside"
	h "pawl.dev/pawl/test/internal/harness"
)

const compat = "--compat=flux"

func TestMain(m *testing.M) { h.Main(m) }

var prepare = sync.OnceValue(func() error {
	crds, err := fluxside.CRDs()
	if err == nil {
		_, err = h.Run(crds, h.Cluster.Tools.Kubectl, "apply", "--server-side", "-f", "-")
	}
	if err == nil {
		_, err = h.Run(crds, h.Cluster.Tools.Kubectl, "wait", "--for=condition=Established", "-f", "-")
	}
	return errors.Join(err, helmv2.AddToScheme(h.Client.Scheme()), sourcev1.AddToScheme(h.Client.Scheme()))
})

// world is a test's namespace with the rest of Flux. Its controllers trust that namespace, and take it for Flux's own.
type world struct {
	*h.Env
	sources *fluxside.Sources
	// repository answers the HelmCharts of the namespace.
	repository *fluxside.Repository
	receiver   *fluxside.Receiver
}

// parallel makes a world that has no controller yet.
func parallel(t *testing.T) *world {
	t.Helper()
	err := prepare() // It changes the scheme, so it comes before any test goes on beside another.
	if t.Parallel(); err != nil {
		t.Fatal(err)
	}
	w := &world{Env: h.New(t), sources: fluxside.NewSources(t.Context(), h.Client), receiver: fluxside.NewReceiver(t.Context())}
	w.repository = w.sources.NewRepository(t.Context(), w.Namespace)
	return w
}

func start(t *testing.T, flags ...string) (*world, *h.Controller) {
	t.Helper()
	w := parallel(t)
	return w, w.startController(flags...)
}

func (w *world) startController(flags ...string) *h.Controller {
	w.T.Helper()
	own := []string{compat, "--flux-namespace=" + w.Namespace, "--events-addr=" + w.receiver.URL}
	return w.StartController(append(own, flags...)...)
}

// push gives the OCIRepository named app a version of the chart, and returns its digest in the registry.
func (w *world) push(version string, files ...h.Files) digest.Digest {
	w.T.Helper()
	return w.pushAs(h.ChartName, version, files...)
}

// pushAs is push for another OCIRepository.
func (w *world) pushAs(source, version string, files ...h.Files) digest.Digest {
	w.T.Helper()
	origin, err := w.sources.Push(w.T.Context(), w.Key(source), version, w.Archive(version, files...))
	w.Must(err)
	return origin
}

// publish adds a version of the chart for the HelmCharts of the namespace.
func (w *world) publish(version string, files ...h.Files) {
	w.T.Helper()
	w.Must(w.repository.Add(w.T.Context(), h.ChartName, version, w.Archive(version, files...)))
}

// declare creates a HelmRelease. spec is YAML, and its chart defaults to the OCIRepository named app.
func (w *world) declare(name, spec string) helmRelease {
	w.T.Helper()
	return w.declareIn(w.Namespace, name, spec)
}

// declareIn is declare for another namespace, which the test's controllers serve and do not trust.
func (w *world) declareIn(namespace, name, spec string) helmRelease {
	w.T.Helper()
	given, fields := map[string]any{}, map[string]any{"interval": "1h"}
	w.Must(yaml.Unmarshal([]byte(spec), &given))
	if given["chart"] == nil {
		fields["chartRef"] = map[string]any{"kind": sourcev1.OCIRepositoryKind, "name": h.ChartName}
	}
	maps.Copy(fields, given)
	object := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	object.SetGroupVersionKind(helmv2.GroupVersion.WithKind("HelmRelease"))
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(map[string]string{h.ShardLabel: w.Namespace})
	w.Create(object)
	return handleOn(w, object)
}

// namespace makes a further one, whose name ends in suffix.
func (w *world) namespace(suffix string) string {
	w.T.Helper()
	w.CreateNamespace(w.Namespace + "-" + suffix)
	return w.Namespace + "-" + suffix
}

// in is the test's Env for another namespace.
func (w *world) in(namespace string) *h.Env {
	other := *w.Env
	other.Namespace = namespace
	return &other
}

// hook is a Job that runs at some events.
func hook(name, events string) h.Files { return h.Job(name, h.Hook(events)) }

func (w *world) hold(podPrefix string) (release func()) {
	return h.Cluster.Node.Hold(w.Namespace, podPrefix)
}

func (w *world) fail(podPrefix string) (stop func()) {
	return h.Cluster.Node.Fail(w.Namespace, podPrefix)
}
