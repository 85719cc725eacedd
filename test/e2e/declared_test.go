package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestMissingIndexDoesNotMoveAFloatingVersion(t *testing.T) {
	e, controller := start(t)
	var misses atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/index.yaml" && misses.Add(-1) >= 0 {
			http.NotFound(w, request)
			return
		}
		e.Repo.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", fmt.Sprintf(`chart: {repo: %q, version: "", interval: 1h}`, server.URL)).AwaitReady()
	controller.Kill()
	e.Publish("2.0.0", h.ConfigMap("settings"))
	misses.Store(2)
	e.StartController()
	web.Edit("values: {value: second}").AwaitReady()
	h.Want(e, "the version and the value", web.Get().Status.Chart.Version+" "+e.Value("settings"), "1.0.0 second")
}

func TestOneBuildIsNotTakenForAnother(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.2.3+other", h.ConfigMap("settings"))
	web := e.Declare("web", "chart: {version: 1.2.3+abc}")
	e.WantText(verdict(web), "ChartNotFound", "no version 1.2.3+abc", "1.2.3+other")
	e.WantText(verdict(web.Edit(`chart: {version: "=1.2.3+abc"}`)), "ChartNotFound")
	web.WantHistory("").Edit("chart: {version: 1.2.3}").AwaitReady()
}

func TestKeyThatAChartDropsFromStringDataIsRemoved(t *testing.T) {
	e, _ := start(t)
	chart := e.Publish("1.0.0", h.Files{
		"secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}},
  stringData: {a: kept{{ if not .Values.drop }}, b: old{{ end }}}}`,
	})
	e.Helm("install", "helm4", chart)
	e.Helm3("install", "helm3", chart)
	for _, name := range []string{"own", "helm4", "helm3"} {
		release := e.Declare(name, "").AwaitReady()
		e.Kubectl("", "patch", "secret", name, `-p={"stringData":{"c":"added"}}`)
		release.Edit("values: {drop: true}").AwaitReady().WantHistory("1 superseded, 2 deployed")
		h.Want(e, name, fmt.Sprintf("%s", h.Read[corev1.Secret](e, name).Data), "map[a:kept c:added]")
	}
}

func TestEncryptedTextAndLFSPointersAreNotDeployed(t *testing.T) {
	e, _ := start(t)
	const ciphertext = "ENC[AES256_GCM,data:cHc=,iv:aXY=,tag:dGFn,type:str]"
	const encrypted = "value: " + ciphertext + "\nsops:\n  mac: " + ciphertext + "\n"
	pointer := "version https://git-lfs.example/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 12\n"
	files := h.Files{"files/secrets.yaml": encrypted, "files/model.bin": pointer, "secret.yaml": `{apiVersion: v1, kind: Secret,
  metadata: {name: {{ .Release.Name }}, annotations: {pawl.dev/verbatim: "{{ .Values.meant }}"}},
  data: {file: "{{ .Files.Get (.Values.file | default "") | b64enc }}"}}`}
	e.Publish("1.0.0", files)
	e.Publish("2.0.0", files, h.Files{"values.yaml": encrypted})
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("values"), StringData: map[string]string{
		"values.yaml": encrypted, "one": ciphertext, "pointer": pointer,
	}})
	for name, c := range map[string]struct{ spec, want string }{
		"text":     {"valuesYAML: " + quoted(encrypted), "valuesYAML is encrypted by SOPS"},
		"secret":   {"valuesFrom: [{kind: Secret, name: values}]", "of Secret values) is encrypted by SOPS"},
		"path":     {"valuesFrom: [{kind: Secret, name: values, key: one, targetPath: a.b}]", "encrypted by SOPS"},
		"pointer":  {"valuesFrom: [{kind: Secret, name: values, key: pointer}]", "Git LFS pointer"},
		"defaults": {"chart: {version: 2.0.0}", "value in the chart's values.yaml is encrypted by SOPS"},
		"file":     {"values: {file: files/secrets.yaml}", "data.file of Secret"},
		"large":    {"values: {file: files/model.bin}", "Git LFS pointer"},
	} {
		release := e.Declare(name, c.spec)
		e.WantText(verdict(release), c.want)
		release.WantHistory("")
	}
	e.Declare("unread", "").AwaitReady()
	e.Declare("meant", "values: {file: files/secrets.yaml, meant: true}").AwaitReady()
}

func TestIntegerThatWouldLoseDigitsIsRefused(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "valuesYAML: 'value: 9007199254740993'")
	e.WantText(verdict(web), "ValuesInvalid", "the number at value", "quote it")
	e.Patch(web.Get(), `{"spec": {"valuesYAML": null, "values": {"value": -9007199254740993}}}`)
	e.WantText(verdict(web), "ValuesInvalid")
	web.WantHistory("").Edit("set: [value=9007199254740993]").AwaitReady()
	h.Want(e, "the value", e.Value("settings"), "9007199254740993")

	// What runs with such a number already is left in peace.
	chart := e.Publish("2.0.0", h.ConfigMap("old"))
	e.Helm("install", "old", chart, "--set-json=value=9007199254740993")
	e.Declare("old", "{chart: {version: 2.0.0}, valuesYAML: 'value: 9007199254740993'}").AwaitReady().WantHistory("1 deployed")
}

func TestLaterOfTwoEqualObjectsWins(t *testing.T) {
	e, _ := start(t)
	const count = 20
	e.Publish("1.0.0", h.Files{"twice.yaml": fmt.Sprintf(`{{ range $i := until %d }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: twice-{{ $i }}, labels: {twice: "true"}},
  data: {value: earlier, more: {{ repeat 2000 "x" }}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: twice-{{ $i }}, namespace: {{ $.Release.Namespace }}, labels: {twice: "true"}},
  data: {value: {{ $.Values.value }}}}
---
{{ end }}`, count)})
	web := e.Declare("web", "values: {value: first}")
	for _, value := range []string{"first", "second"} {
		web.Edit("values: {value: " + value + "}").AwaitReady()
		h.Want(e, "the values",
			e.Kubectl("", "get", "configmaps", "-l=twice", "-o=jsonpath={range .items[*]}{.data.value} {end}"),
			strings.Repeat(value+" ", count))
	}
}
