package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestBadInputNamesItsCauseAndCostsNoRevision(t *testing.T) {
	e, _ := start(t)
	settings := h.ConfigMap("settings")
	e.Publish("1.0.0", settings, h.Files{"values.schema.json": `{"properties": {"port": {"type": "integer"}}}`})
	e.Publish("2.0.0", settings, h.Files{"broken.yaml": "{{ .Values.a.b.c }}"})
	e.Publish("3.0.0", settings, h.Files{"broken.yaml": "kind: ConfigMap\n  indented: wrongly"})
	e.Publish("4.0.0", settings, h.Files{"broken.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {a: b}}}"})
	e.Publish("5.0.0",
		h.Files{"settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: 5}}"})
	e.Repo.Add("app", "6.0.0", []byte("<html>not a chart</html>"))
	web := e.Declare("web", "").AwaitReady()
	untouched := h.Read[corev1.ConfigMap](e, "settings").ResourceVersion

	for _, c := range []struct{ edit, reason, cause string }{
		{"chart: {name: ap}", "ChartNotFound", `"ap"`},
		{"chart: {version: 1.0.7}", "ChartNotFound", "1.0.0"},
		{"chart: {version: 'one point oh'}", "InvalidChartReference", "one point oh"},
		{"chart: {digest: 'sha256:" + strings.Repeat("0", 64) + "'}", "DigestMismatch", "sha256:0000"},
		{`valuesYAML: "a: 1\n b: [2"`, "ValuesInvalid", "spec.valuesYAML: invalid YAML: line 2"},
		{`valuesYAML: "- a list"`, "ValuesInvalid", "not a map"},
		{"values: {port: eighty}", "ValuesInvalid", "port"},
		{"patches: [{patch: 'not a patch'}]", "PatchFailed", "patch"},
		{"chart: {version: 2.0.0}", "TemplateFailed", "broken.yaml"},
		{"chart: {version: 3.0.0}", "TemplateFailed", "broken.yaml"},
		{"chart: {version: 4.0.0}", "ManifestInvalid", "metadata.name"},
		{"chart: {version: 5.0.0}", "ObjectRejected", "data.value"},
		{"chart: {version: 6.0.0}", "SourceInvalid", "not a gzip archive"},
	} {
		ready := h.Current(web.Edit(c.edit).Await(c.edit+" to fail", func(object *v1alpha1.Release) bool {
			ready := h.Current(object, v1alpha1.ConditionReady)
			return ready != nil && ready.Status != metav1.ConditionUnknown
		}), v1alpha1.ConditionReady)
		t.Logf("%s: %s: %s", c.edit, ready.Reason, ready.Message)
		if ready.Status != metav1.ConditionFalse || ready.Reason != c.reason || !strings.Contains(ready.Message, c.cause) {
			t.Errorf("%s: got %s %s: %s; want %s with %q", c.edit, ready.Status, ready.Reason, ready.Message, c.reason, c.cause)
		}
		web.Edit("{chart: {name: app, version: 1.0.0, digest: null}, valuesYAML: null, values: null, patches: null}").AwaitReady()
	}
	web.WantHistory("1 deployed")
	h.Want(e, "the ConfigMap's version", h.Read[corev1.ConfigMap](e, "settings").ResourceVersion, untouched)
	web.Edit("{values: {port: eighty}, skipSchemaValidation: true}").AwaitReady().WantHistory("1 superseded, 2 deployed")
}

func TestSecondReleaseForOneNameWaitsForTheFirstToGo(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	first := e.Declare("web", "values: {value: first}").AwaitReady()
	second := e.Declare("second", "{releaseName: web, values: {value: second}}")
	e.WantText(second.AwaitStalled("ReleaseConflict"), "belongs to Release "+e.Namespace+"/web", "another release name")
	third := e.Declare("third", "releaseName: web")
	third.AwaitStalled("ReleaseConflict")
	third.Delete().AwaitGone()
	first.WantHistory("1 deployed")
	h.Want(e, "value", e.Value("settings"), "first")

	first.Delete().AwaitGone()
	second.AwaitReady()
	h.Want(e, "value", e.Value("settings"), "second")
}

func TestSettledAndStalledReleasesSendNoRequests(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	proxy, _ := startBehindProxy(e)
	e.Publish("1.0.0", h.Deployment("web"), h.Files{"check.yaml": `{{ if .Values.bad }}{{ fail "bad" }}{{ end }}`})
	e.Declare("web", "").AwaitReady()
	e.Declare("template", "values: {bad: true}").AwaitStalled("TemplateFailed")
	e.Declare("yaml", "valuesYAML: '['").AwaitStalled("ValuesInvalid")

	sent := func() (count int) {
		for _, request := range proxy.Requests() {
			if request.Namespace == e.Namespace {
				count++
			}
		}
		return count
	}
	e.Eventually("three seconds without a request", func() bool {
		before := sent()
		return !clock.Poll(3*time.Second, func() bool { return sent() > before })
	})
	for _, request := range proxy.Requests() {
		if strings.HasPrefix(request.Name, "/openapi") {
			t.Errorf("the controller downloaded %s", request.Name)
		}
	}
}

func TestAPIServerRefusesMalformedReleases(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	const chart = "chart: {repo: 'oci://charts.example', name: app}"
	apply := func(name, spec string) error {
		_, err := h.Run("{apiVersion: pawl.dev/v1alpha1, kind: Release, metadata: {name: "+name+"}, spec: {"+spec+"}}",
			h.Cluster.Tools.Kubectl, "apply", "--server-side", "--validate=false", "-n", e.Namespace, "-f", "-")
		return err
	}
	e.Must(apply("web", chart+", values: {a: 1}, onFailure: {retries: 1}"))
	e.Must(apply("web", chart+", values: {}, onFailure: {}"))
	for spec, want := range map[string]string{
		"chart: {plainHTTP: true}": "exactly one of repo, url, content and git",
		"chart: {repo: 'oci://charts.example', name: app, url: 'oci://charts.example/app'}": "exactly one of",
		"chart: {repo: 'oci://charts.example'}":                                             "repo and name go together",
		"chart: {url: 'file:///chart.tgz'}":                                                 "spec.chart.url",
		chart + ", timeout: 5 minutes":                                                      "such as 90s or 10m",
		chart + ", timeout: 0s":                                                             "at least 1s",
		chart + ", timeout: 9999999999h":                                                    "spec.timeout",
		chart + ", crds: Always":                                                            "CreateAndUpdate",
		chart + ", releaseName: other":                                                      "Helm cannot rename",
		chart + ", targetNamespace: other":                                                  "Helm cannot move",
	} {
		if err := apply("web", spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
	if err := apply(strings.Repeat("x", 54), chart); err == nil || !strings.Contains(err.Error(), "53 characters") {
		t.Errorf("a long name: got %v", err)
	}
}
