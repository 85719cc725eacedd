package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
)

// helmTemplate returns what the helm CLI renders with a values file.
func helmTemplate(e *h.Env, release, chart, values string) string {
	file := filepath.Join(e.T.TempDir(), "values.yaml")
	e.Must(os.WriteFile(file, []byte(values), 0o600))
	return strings.TrimSpace(e.Helm("template", release, chart, "-f", file))
}

func storedManifest(e *h.Env, release string) string {
	return strings.TrimSpace(e.Helm("get", "manifest", release))
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func TestNullRemovesADefaultAsInHelm(t *testing.T) {
	e, _ := start(t)
	const defaults = "limits: {cpu: 1, memory: 2}"
	const template = `{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-{{ .Chart.Name }}'},
  data: {value: {{ toJson .Values.limits | quote }}}}`
	chart := e.Publish("1.0.0", h.Files{
		"values.yaml": defaults, "limits.yaml": template,
		"charts/sub/Chart.yaml":  "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/values.yaml": defaults, "charts/sub/templates/limits.yaml": template,
	})
	const nulls = "{limits: {cpu: null}, sub: {limits: {cpu: null}}}"
	apply := func(name, values string) *h.Release {
		e.Kubectl(fmt.Sprintf(`{"apiVersion": "pawl.dev/v1alpha1", "kind": "Release",
			"metadata": {"name": %q, "labels": {%q: %q}},
			"spec": {"chart": {"repo": %q, "name": "app", "version": "1.0.0"}, %s}}`,
			name, h.ShardLabel, e.Namespace, e.Repo.URL, values),
			"apply", "--server-side", "-f", "-")
		return e.Release(name)
	}
	for _, release := range []*h.Release{
		e.Declare("created", "values: "+nulls),
		e.Declare("created-text", "valuesYAML: "+quoted(nulls)),
		e.Declare("patched-text", "").AwaitReady().Edit("valuesYAML: " + quoted(nulls)),
		apply("applied", `"values": {"limits": {"cpu": null}, "sub": {"limits": {"cpu": null}}}`),
		apply("applied-text", `"valuesYAML": `+quoted(nulls)),
	} {
		release.AwaitReady()
		h.Want(e, release.Name, storedManifest(e, release.Name), helmTemplate(e, release.Name, chart, nulls))
		h.Want(e, release.Name, e.Value(release.Name+"-app"), `{"memory":2}`)
	}
}

func TestNumbersRenderAsInHelmWhateverTheirSource(t *testing.T) {
	e, _ := start(t)
	chart := e.Publish("1.0.0", h.Files{"numbers.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}},
 data: {value: "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.c | int64 }} {{ toJson .Values.c }}"}}`})
	const numbers = "{a: 999999, b: 1000000, c: 9007199254740991}"
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("values"), Data: map[string]string{"values.yaml": numbers}})
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("values"), StringData: map[string]string{"values.yaml": numbers}})
	inline := e.Declare("inline", "suspend: true")
	e.Patch(inline.Get(), `{"spec": {"suspend": false, "values": {"a": 999999, "b": 1000000, "c": 9007199254740991}}}`)
	for _, release := range []*h.Release{
		inline,
		e.Declare("text", "valuesYAML: "+quoted(numbers)),
		e.Declare("config", "valuesFrom: [{kind: ConfigMap, name: values}]"),
		e.Declare("secret", "valuesFrom: [{kind: Secret, name: values}]"),
	} {
		release.AwaitReady()
		h.Want(e, release.Name, storedManifest(e, release.Name), helmTemplate(e, release.Name, chart, numbers))
	}
}

func TestSecretKeyAtAPathIsTakenLiterallyAndNeverQuoted(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{
		"literal.yaml": `{{ if .Values.fail }}{{ fail (printf "bad %s and %s" .Values.auth.list (b64enc .Values.json)) }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: out},
  stringData: {list: {{ quote .Values.auth.list }}, json: {{ quote .Values.json }}, dotted: {{ index .Values "a.b" | quote }}}}`,
	})
	const list, object = "a:1,b:2", `{"user": "x", "n": [1, 2]}`
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("in"), StringData: map[string]string{"list": list, "json": object}})
	web := e.Declare("web", `valuesFrom:
- {kind: Secret, name: in, key: list, targetPath: auth.list}
- {kind: Secret, name: in, key: json, targetPath: json}
- {kind: Secret, name: in, key: list, targetPath: 'a\.b'}`).AwaitReady()
	out := h.Read[corev1.Secret](e, "out").Data
	h.Want(e, "values", string(out["list"])+" "+string(out["json"])+" "+string(out["dotted"]), list+" "+object+" "+list)
	e.WantText(web.Edit("values: {fail: true}").AwaitStalled("TemplateFailed"), "bad [redacted] and [redacted]")
}

func TestEditsMadeTogetherGiveOneUpgrade(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Publish("2.0.0", h.ConfigMap("settings"))
	values := &corev1.ConfigMap{ObjectMeta: e.Meta("values"), Data: map[string]string{"values.yaml": "value: one"}}
	e.Create(values)
	web := e.Declare("web", "valuesFrom: [{kind: ConfigMap, name: values}]").AwaitReady()
	e.Patch(values, `{"data": {"values.yaml": "value: two"}}`)
	clock.Elapse(200 * time.Millisecond) // The gap between two objects of one kubectl apply.
	web.Edit("chart: {version: 2.0.0}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "two")
}

func TestValueSourcesMergeInOrderAndAreWatched(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"all.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: all},
  data: {value: '{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }}'}}`})
	web := e.Declare("web", `
valuesFrom: [{kind: ConfigMap, name: first}, {kind: Secret, name: second, optional: true}]
valuesYAML: "{c: text, d: text}"
values: {d: inline}`)
	e.WantText(web.AwaitStalled("ReferenceMissing"), "ConfigMap "+e.Namespace+"/first", "optional")
	e.Create(&corev1.ConfigMap{
		ObjectMeta: e.Meta("first"), Data: map[string]string{"values.yaml": "{a: first, b: first, c: first, d: first}"},
	})
	web.AwaitRevision(1)
	h.Want(e, "values", e.Value("all"), "first first text inline")
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("second"), StringData: map[string]string{"values.yaml": "{b: second, c: second}"}})
	web.AwaitRevision(2)
	h.Want(e, "values", e.Value("all"), "first second text inline")
}
