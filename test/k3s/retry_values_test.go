package k3s

import (
	"testing"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestRetryUndoesValuesSetByHandOnAChartThatDeclaresNone(t *testing.T) {
	e := start(t)
	archive := e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"))
	// Values from before the takeover carry on, as they did under the built-in controller.
	e.Helm("install", "bare", archive)
	e.Helm("install", "inherited", archive, "--set=value=before")
	for name, want := range map[string]string{"bare": "none", "inherited": "before"} {
		web := declare(e, name, "", func(object *helmv1.HelmChart) {
			object.Finalizers = []string{helmv1.BuiltInFinalizer}
		}).awaitRevision(1)
		e.Helm("upgrade", name, archive, "--set=value=by-hand")
		web.awaitMessage("revision 2 was made outside Pawl").annotate(v1alpha1.RetryAnnotation, "1").awaitRevision(3)
		h.Want(e, name, e.Value(name), want)
	}
}
