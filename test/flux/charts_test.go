package flux

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	h "pawl.dev/pawl/test/internal/harness"
)

// versioned is a ConfigMap whose value is the chart's version, as templates see it.
var versioned = h.Files{"version.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-version}
data: {value: {{ quote .Chart.Version }} }
`}

func TestAnOCIDigestGoesIntoTheVersion(t *testing.T) {
	w, _ := start(t)
	origin := w.push("1.0.0", versioned, h.Deployment("web"))
	r := w.declare("app", "").ready(1)
	h.Want(w.Env, "the version", w.Value("app-version"), "1.0.0+"+origin.Encoded()[:12])
	h.Want(w.Env, "the digest in the history", r.get().Status.History[0].OCIDigest, origin.String())
	web := h.Read[appsv1.Deployment](w.Env, "web")
	h.Want(w.Env, "the origin", web.Labels[helmv2.NamespaceLabel]+"/"+web.Labels[helmv2.NameLabel], w.Namespace+"/app")
	h.Want(w.Env, "labels of the pods", len(web.Spec.Template.Labels), 1)

	origin = w.push("1.0.0", versioned, h.ConfigMap("more")) // The tag has moved.
	r.ready(2).wantHistory("1 superseded, 2 deployed")
	h.Want(w.Env, "the version", w.Value("app-version"), "1.0.0+"+origin.Encoded()[:12])
	r.remove().wantHistory("").awaitPosted("InstallSucceeded UpgradeSucceeded UninstallSucceeded")
	h.Want(w.Env, "the ConfigMap", w.Value("more"), "absent")
}
