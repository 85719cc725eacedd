package flux

import (
	"fmt"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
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

// fromRepository is the spec.chart for a version of the test's chart.
func fromRepository(version string) string {
	return fmt.Sprintf("chart: {spec: {chart: app, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}", version)
}

func TestChartRefTakesAHelmChartOrAnExternalArtifact(t *testing.T) {
	w, _ := start(t)
	shared := w.declare("shared", "chartRef: {kind: HelmChart, name: app}")
	external := w.declare("external", "chartRef: {kind: ExternalArtifact, name: app}")
	shared.awaitCondition("Ready=False SourceNotReady", "HelmChart", "does not exist")

	w.publish("1.0.0", versioned)
	chart := &sourcev1.HelmChart{ObjectMeta: w.Meta("app"), Spec: sourcev1.HelmChartSpec{
		ChartSelection: sourcev1.ChartSelection{Chart: "app", Version: "1.x"},
		SourceRef:      sourcev1.LocalReference{Kind: "HelmRepository", Name: "charts"},
	}}
	chart.Spec.Interval.Duration = time.Hour
	w.Create(chart)
	offer := func(artifact sourcev1.Artifact) {
		w.Must(w.sources.Offer(t.Context(), sourcev1.ExternalArtifactKind, w.Key("app"), artifact))
	}
	artifact := w.sources.Store("2.0.0", w.Archive("2.0.0", versioned))
	tampered := artifact
	tampered.Digest = digest.FromString("another archive").String()
	offer(tampered)

	shared.ready(1)
	h.Want(w.Env, "the version", w.Value("shared-version"), "1.0.0")
	h.Want(w.Env, "the kept HelmChart", shared.get().Status.HelmChart, "")
	external.awaitCondition("Ready=False ArtifactFailed", tampered.Digest[7:19])
	external.wantHistory("")

	w.publish("1.1.0", versioned)
	offer(artifact)
	shared.ready(2)
	external.ready(1)
	h.Want(w.Env, "the versions", w.Value("shared-version")+" "+w.Value("external-version"), "1.1.0 2.0.0")

	origin := digest.FromString("what it was made from")
	offer(w.sources.Store("main@"+origin.String(), w.Archive("2.0.0", versioned)))
	shared.remove()
	external.ready(2)
	h.Want(w.Env, "the version", w.Value("external-version"), "2.0.0+"+origin.Encoded()[:12])
	h.Want(w.Env, "the user's HelmChart stays", w.Get(w.Key("app"), chart), true)
}

func TestTheHelmChartFollowsSpecChart(t *testing.T) {
	w, _ := start(t)
	w.publish("1.0.0", versioned)
	name := w.Namespace + "-app"
	kept := func(namespace string) *sourcev1.HelmChart { return h.Read[sourcev1.HelmChart](w.in(namespace), name) }
	r := w.declare("app", fromRepository("1.0.0")).ready(1)
	made := kept(w.Namespace)
	h.Want(w.Env, "the version", w.Value("app-version"), "1.0.0")
	h.Want(w.Env, "status.helmChart", r.get().Status.HelmChart, w.Key(name).String())
	h.Want(w.Env, "its interval", made.Spec.Interval.Duration, time.Hour)
	h.Want(w.Env, "its origin", made.Labels[helmv2.NamespaceLabel]+"/"+made.Labels[helmv2.NameLabel], w.Namespace+"/app")

	r.edit("chart: {metadata: {labels: {team: a}}, spec: {version: 2.x, interval: 5m, valuesFiles: [a.yaml]}}")
	r.awaitCondition("Ready=False SourceNotReady", "the repository lacks app in version 2.x")
	updated := kept(w.Namespace)
	h.Want(w.Env, "its label", updated.Labels["team"], "a")
	h.Want(w.Env, "its fields", fmt.Sprint(updated.Spec.Interval.Duration, updated.Spec.ValuesFiles), "5m0s [a.yaml]")
	h.Want(w.Env, "its UID", updated.UID, made.UID)
	archive := w.Archive("2.0.0", versioned)
	w.Must(w.repository.Add(t.Context(), "app", "2.0.0", archive))
	r.ready(2).edit("chart: {metadata: null, spec: {valuesFiles: null}}").ready(2)
	updated = kept(w.Namespace)
	h.Want(w.Env, "its dropped fields", fmt.Sprint(updated.Labels["team"], updated.Spec.ValuesFiles), "[]")

	w.Delete(updated)
	w.Eventually("it to be made again", func() bool { again := kept(w.Namespace); return again != nil && again.UID != made.UID })

	elsewhere := w.namespace("sources")
	w.Must(w.sources.NewRepository(t.Context(), elsewhere).Add(t.Context(), "app", "2.0.0", archive))
	r.edit("chart: {spec: {sourceRef: {namespace: " + elsewhere + "}}}").ready(2)
	h.Want(w.Env, "status.helmChart", r.get().Status.HelmChart, client.ObjectKeyFromObject(kept(elsewhere)).String())
	h.Want(w.Env, "the one that it has left", kept(w.Namespace), nil)

	w.push("3.0.0", versioned)
	r.edit("{chart: null, chartRef: {kind: OCIRepository, name: app}}").ready(3)
	h.Want(w.Env, "the one that chartRef replaces", kept(elsewhere), nil)
	h.Want(w.Env, "status.helmChart", r.get().Status.HelmChart, "")

	r.edit("chartRef: null\n" + fromRepository("1.0.0")).ready(4).remove()
	h.Want(w.Env, "the one of a deleted HelmRelease", kept(w.Namespace), nil)
}

func TestVersionAndValuesEditedTogetherGiveOneRevision(t *testing.T) {
	w, _ := start(t)
	both := h.Files{"both.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {value: "{{ .Chart.Version | trunc 5 }} {{ .Values.value }}"}
`}
	w.publish("1.0.0", both)
	w.publish("2.0.0", both)
	w.push("1.0.0", both)
	kept, oci := w.declare("kept", fromRepository("1.0.0")), w.declare("oci", "")
	kept.ready(1)
	oci.ready(1)

	resume := w.repository.Pause()
	kept.edit(fromRepository("2.0.0") + "\nvalues: {value: two}")
	w.Patch(&sourcev1.OCIRepository{ObjectMeta: w.Meta("app")}, `{"spec": {"ref": {"tag": "2.0.0"}}}`)
	oci.edit("values: {value: two}")
	for _, r := range []helmRelease{kept, oci} {
		r.awaitCondition("Ready=False SourceNotReady")
	}
	resume()
	w.push("2.0.0", both)
	for _, r := range []helmRelease{kept, oci} {
		r.ready(2).wantHistory("1 superseded, 2 deployed").awaitPosted("InstallSucceeded UpgradeSucceeded")
		h.Want(w.Env, "version and value", w.Value(r.Name), "2.0.0 two")
	}
}

func TestARenamedChartWaitsForConsent(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"))
	r := w.declare("app", "").ready(1)
	w.push("2.0.0", h.Files{"Chart.yaml": "{apiVersion: v2, name: other, version: 2.0.0}"}, h.ConfigMap("other"))
	r.awaitCondition("Stalled=True ChartRenamed", "chart app", "chart other", "InPlaceUpdate")
	h.Want(w.Env, "the old chart's object", w.Value("settings"), "none")
	r.wantHistory("1 deployed").edit("upgrade: {chartNameChangeStrategy: InPlaceUpdate}").ready(2)
	h.Want(w.Env, "the objects", w.Value("settings")+" "+w.Value("other"), "absent none")
}

func TestAHelmChartThatIsAnothersIsLeftAlone(t *testing.T) {
	w, _ := start(t)
	w.publish("1.0.0", versioned)
	theirs := &sourcev1.HelmChart{ObjectMeta: w.Meta(w.Namespace + "-app")}
	theirs.Spec.Chart, theirs.Spec.SourceRef = "theirs", sourcev1.LocalReference{Kind: "HelmRepository", Name: "theirs"}
	w.Create(theirs)
	r := w.declare("app", fromRepository("1.0.0"))
	r.awaitCondition("Ready=False SourceNotReady", "is not kept for this HelmRelease")
	r.remove()
	h.Want(w.Env, "its chart", h.Read[sourcev1.HelmChart](w.Env, theirs.Name).Spec.Chart, "theirs")
}
