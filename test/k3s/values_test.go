package k3s

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	h "pawl.dev/pawl/test/internal/harness"
)

func configure(e *h.Env, name, spec string) *helmv1.HelmChartConfig {
	config := &helmv1.HelmChartConfig{ObjectMeta: e.Meta(name)}
	e.Must(yaml.UnmarshalStrict([]byte(spec), &config.Spec))
	e.Create(config)
	return config
}

func TestValuesPrecedence(t *testing.T) {
	e := start(t)
	// Layer n sets the keys from n on, so each key shows the last layer that should reach it.
	layer := func(n int) string {
		var entries []string
		for key := n; key <= 9; key++ {
			entries = append(entries, fmt.Sprintf("k%d: %d", key, n))
		}
		return "{in: {" + strings.Join(entries, ", ") + "}}"
	}
	e.Publish("1.0.0", h.Files{"values.yaml": layer(0), "all.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: web},
  data: {value: "{{ range .Values.in }}{{ . }}{{ end }} {{ kindOf .Values.in.k9 }}"}}`})
	createSecret(e, "second", map[string]string{"z": layer(3), "a": layer(4)})
	createSecret(e, "first", map[string]string{"file": layer(5)})
	createSecret(e, "config", map[string]string{"file": layer(8)})
	web := declare(e, "web", fmt.Sprintf(`{valuesContent: %q, values: %s, set: {in.k9: 9}, valuesSecrets: [
  {name: second, keys: [z, a]}, {name: first, keys: [file]}, {name: no-keys},
    {name: chart-values-web, keys: [any]}]}`, layer(1), layer(2))).awaitReady()
	h.Want(e, "values", e.Value("web"), "0123455559 int64")

	config := configure(e, "web",
		fmt.Sprintf("{valuesContent: %q, values: %s, valuesSecrets: [{name: config, keys: [file]}]}", layer(6), layer(7)))
	web.awaitRevision(2)
	h.Want(e, "values with a config", e.Value("web"), "0123456789 int64")
	e.Patch(config, `{"spec":{"values":null}}`)
	web.awaitRevision(3)
	h.Want(e, "values with an edited config", e.Value("web"), "0123456689 int64")
	e.Delete(config)
	web.awaitRevision(4)
	h.Want(e, "values without the config", e.Value("web"), "0123455559 int64")
}

func TestValuesSecretsBlockAndUpgradeUnlessUpdatesAreIgnored(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own)
	web := declare(e, "web", "valuesSecrets: [{name: watched, keys: [file]}, {name: quiet, keys: [file], ignoreUpdates: true}]")
	e.WantText(web.awaitFailed("ReferenceMissing"), "spec.valuesSecrets[0]", "watched")
	watched := createSecret(e, "watched", map[string]string{"file": "value: first"})
	web.awaitRevision(1)

	createSecret(e, "quiet", map[string]string{"file": "value: unwatched"})
	web.edit("timeout: 9m").awaitReady().wantHistory("1 deployed")
	e.Patch(watched, `{"stringData":{"file":"value: second"}}`)
	web.awaitRevision(2)
	h.Want(e, "value", e.Value("web"), "unwatched")
}

func TestInvalidValuesStopTheChartWithTheLine(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own)
	web := declare(e, "web", `valuesContent: "\ufeff# ours\r\nvalue: lost\r\n---\r\nvalue: good\r\n"`).awaitReady()
	const broken = `valuesContent: "value: bad\nother: 1\n  stray: 2\n"`
	config := configure(e, "web", broken)
	e.WantText(web.awaitFailed("ValuesInvalid"), "HelmChartConfig's spec.valuesContent", "line 3")
	e.Delete(config)
	web.awaitReady()
	e.WantText(web.edit(broken).awaitFailed("ValuesInvalid"), "correct spec.valuesContent", "line 3")
	e.WantText(web.edit("{valuesContent: null, set: {'a[x]': b}}").awaitFailed("ValuesInvalid"), "spec.set[a[x]]")
	web.wantHistory("1 deployed")
	h.Want(e, "value", e.Value("web"), "good")

	web.edit("set: null").awaitRevision(2)
	h.Want(e, "the value once none is declared", e.Value("web"), "none")
}
