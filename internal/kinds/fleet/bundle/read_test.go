package bundle

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/chart/values"
)

func TestErrorsNameTheFileAndLine(t *testing.T) {
	for _, test := range []struct{ config, want string }{
		{"a: b: c", "1: invalid YAML"},
		{"```yaml\nname: a\n```", "1: the line is a Markdown fence"},
		{"helm:\n\u00a0\u00a0chart: a", "2: the line has a no-break space"},
		{"name: a\nhelm: *gone", "2: invalid YAML: unknown anchor"},
		{"helm:\n  values:\n    a: {{ .Secret }}", "3: invalid YAML: a key is not text"},
		{"# comment\n- name: a", "2: the top level must be a map"},
		{"name: a\nhelm: chart", "2: helm must be a map"},
		{"paused: 'true'", "1: paused must be true or false"},
		{"helm:\n  timeoutSeconds: 5m", "2: helm.timeoutSeconds must be a whole number"},
		{"helm:\n  timeoutSeconds: 99999999999", "2: helm.timeoutSeconds must be at most"},
		{"helm:\n  valuesFiles: a.yaml", "2: helm.valuesFiles must be a list"},
		{"helm:\n  values: [a]", "2: helm.values must be a map"},
		{"targets:\n- name: a\n- namespace: [b]", "3: targets[1].namespace must be text"},
		{"x: &x\n  atomic: 3\nhelm:\n  <<: *x", "2: helm.atomic must be true or false"},
		{"name: Web", `1: name "Web" must be`},
		{"\nname: fleet-agent-x", "2: the bundle's name fleet-agent-x starts with"},
		{"helm:\n  releaseName: fleet-agent", "2: helm.releaseName starts with fleet-agent"},
		{"helm: {releaseName: '${ .ClusterName }'}", "1: helm.releaseName"},
		{"helm: {maxHistory: -1}", "1: helm.maxHistory must not be negative"},
		{"targetCustomizations:\n- namespace: '-'", `2: targetCustomizations[0].namespace "-" must be`},
		{"labels:\n  a: b c", "2: labels.a is not a valid label"},
		{"targetCustomizationMode: All", "1: targetCustomizationMode must be FirstMatch or AllMatches"},
		{"dependsOn:\n- title: a", "2: dependsOn[0] needs a name or a selector"},
		{"dependsOn:\n- name: a\n  acceptedStates:\n  - Fine", "4: dependsOn[0].acceptedStates[0] must be one of"},
		{
			"overrideTargets:\n- clusterSelector: {matchExpressions: [{key: a}]}",
			"2: overrideTargets[0].clusterSelector is not a valid selector",
		},
		{
			"rolloutStrategy:\n  partitions:\n  - maxUnavailable: half",
			"3: rolloutStrategy.partitions[0].maxUnavailable must be a number",
		},
		{"helm:\n  valuesFrom:\n  - secretKeyRef: {key: a}", "3: helm.valuesFrom[0].secretKeyRef needs a name"},
		{
			"targets:\n- helm:\n    valuesFiles:\n    - gone.yaml",
			"4: targets[0].helm.valuesFiles[0] names gone.yaml, which does not exist",
		},
		{
			"helm: {chart: ., valuesFiles: [../../up.yaml]}",
			"1: helm.valuesFiles[0] names ../../up.yaml: it leads out of the repository",
		},
		{"downstreamResources: [{kind: Secret, name: a}]", "1: downstreamResources is not supported"},
		{"targetRestrictions: [{clusterName: a}]", "1: targetRestrictions is Fleet's own field"},
		{"allowedTargetNamespaceSelector: {}", "1: allowedTargetNamespaceSelector is not supported"},
		{"kustomize:\n  dir: ../other", `2: kustomize.dir "../other" leaves`},
		{"helm:\n  chart: git::https://example.com/a//b?ref=v1", "2: helm.chart is a Git address"},
		{"helm:\n  chart: git@example.com:a/b", "2: helm.chart is a Git address"},
		{
			"targets:\n- helm:\n    chart: https://example.com/a.tgz//b",
			"3: helm.chart is a Git address or a folder in an archive",
		},
		{"helm:\n  chart: ../charts/web", `2: helm.chart "../charts/web" leaves the bundle's folder`},
		{"helm:\n  chart: typo", `2: helm.chart "typo" is no folder of the bundle`},
		{"helm:\n  repo: https://example.com", "2: helm.repo needs helm.chart"},
		{"helm:\n  chart: a\n  repo: example.com", "3: helm.repo must start with"},
		{"helm:\n  repo: oci://example.com", "2: an oci:// address must end in the chart's name"},
		{"helm:\n  chart: a\n  repo: https://user:hunter2@example.com", "3: the chart's address holds a login"},
	} {
		err := readOne(t, test.config, nil).Err
		failsWith(t, err, "web/fleet.yaml:"+test.want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error quotes a password: %v", err)
		}
	}
}

func TestABrokenValuesFileIsNamed(t *testing.T) {
	const config = "helm: {chart: ., valuesFiles: [v.yaml]}"
	failsWith(t, readOne(t, config, files{"v.yaml": "a: 1\nb: c: d"}).Err, "web/v.yaml:2: invalid YAML")
	failsWith(t, readOne(t, config, files{"v.yaml": strings.Repeat("#", maxFileSize+1)}).Err, "larger than 2 MiB")
}

func TestEachKeyWithoutEffectIsReported(t *testing.T) {
	const custom = "targetCustomizations:\n- clusterName: dev\n  "
	for _, test := range []struct{ config, want string }{
		{"name: a\nnamspace: b", "2: namspace is not a key of fleet.yaml"},
		{"helm:\n  value: {a: 1}", "2: helm.value is not a key"},
		{custom + "clusterSelector:\n    env: dev", "4: targetCustomizations[0].clusterSelector.env is not a key"},
		{custom + "paused: true", "3: targetCustomizations[0].paused is not a key"},
		{"name: a\nname: b", "1: name is set again on line 2"},
		{"name: a\n---\npaused: true", "2: only the first YAML document is read"},
		{"imageScans: [{image: a}]", "1: imageScans is not supported"},
		{"ignore:\n  conditions: [{type: A}]", "2: ignore.conditions is not supported"},
		{"deleteNamespace: true", "1: deleteNamespace has no effect"},
		{"forceSyncGeneration: 2", "1: forceSyncGeneration has no effect"},
		{"correctDrift: {keepFailHistory: true}", "1: correctDrift.keepFailHistory has no effect"},
		{"rolloutStrategy: {maxNew: 5}", "1: rolloutStrategy.maxNew has no effect"},
		{"labels: {pawl.dev/cluster: a}", "1: labels.pawl.dev/cluster has no effect"},
		{"helm: {valuesFiles: [gone.yaml]}", "1: helm.valuesFiles has no effect without helm.chart"},
		{"helm: {chart: .}", "1: helm.chart has no Chart.yaml"},
		{"kustomize: {dir: typo}", "1: kustomize.dir has no kustomization.yaml"},
		{"yaml: {overlays: [typo]}", "1: yaml.overlays[0] has no effect, since overlays/ has no folder typo"},
		{"targets:\n- name: all", "2: targets[0] matches no cluster"},
		{custom + "createNamespace: false", "3: targetCustomizations[0].createNamespace has no effect in a customization"},
		{custom + "deleteCRDResources: true", "3: targetCustomizations[0].deleteCRDResources has no effect in a customization"},
		{custom + "helm: {maxHistory: 3}", "3: targetCustomizations[0].helm.maxHistory has no effect in a customization"},
		{custom + "helm: {skipSchemaValidation: true}", "3: targetCustomizations[0].helm.skipSchemaValidation has no effect"},
		{
			custom + "helm: {disableDependencyUpdate: true}",
			"3: targetCustomizations[0].helm.disableDependencyUpdate has no effect",
		},
		{custom + "namespaceLabels: {a: b}", "3: targetCustomizations[0].namespaceLabels applies to all"},
		{"dependsOn: [{name: a, acceptedStates: [Ready, NotReady]}]", "1: dependsOn[0].acceptedStates is not supported"},
		{
			"namespaceLabels:\n  pod-security.kubernetes.io/enforce: privileged",
			"2: namespaceLabels.pod-security.kubernetes.io/enforce is never set",
		},
		{"diff:\n  comparePatches:\n  - name: a", "3: diff.comparePatches[0] matches nothing without a kind"},
		{
			"diff: {comparePatches: [{kind: A, jsonPointers: [spec.a]}]}",
			"1: diff.comparePatches[0].jsonPointers[0] hides nothing",
		},
		{
			"diff: {comparePatches: [{kind: A, operations: [{op: copy}]}]}",
			`1: diff.comparePatches[0].operations[0].op "copy" is not supported`,
		},
		{
			"diff: {comparePatches: [{kind: A, name: '(', operations: [{op: ignore}]}]}",
			"1: diff.comparePatches[0].name ignores nothing",
		},
	} {
		bundle := readOne(t, test.config, nil)
		if warnsOnce(t, bundle.Warnings, "web/fleet.yaml:"+test.want); bundle.Err != nil {
			t.Error(bundle.Err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "namespace: shop\nhelm:\n  releaseName: web\n  atomic: true\n  values:\n    text: |\n      one\n      two\n"
	want, _ := translate(t, plain, nil, input(""))
	for name, config := range map[string]string{
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":              "\ufeff" + plain,
		"BOM and a marker": "\ufeff---\n" + plain,
		"UTF-16":           must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)),
		"comments":         "# top\n---\n" + strings.Replace(plain, "shop", "shop # here", 1) + "---\n# end\n",
		"other case":       strings.NewReplacer("releaseName", "releasename", "helm", "Helm", "true", "yes").Replace(plain),
		"empty keys":       plain + "diff:\nlabels:\ntargetCustomizations:\nimageScans: []\n",
		"JSON":             string(must(yaml.YAMLToJSON([]byte(plain)))),
		"merge key":        strings.Replace(plain, "releaseName: web", "<<: [&a {releaseName: web}, *a]", 1),
	} {
		t.Run(name, func(t *testing.T) {
			got, warnings := translate(t, config, nil, input(""))
			equal(t, got, want)
			warnsOnce(t, warnings, "")
		})
	}
}

func TestANumberForTextIsTakenAsWritten(t *testing.T) {
	bundle := readOne(t, "labels: {tier: 1, public: no}\nhelm: {repo: 'https://example.com', chart: web, version: 1.10}", nil)
	equal(t, bundle.config.Helm.Version, "1.10")
	equal(t, bundle.config.Labels, map[string]string{"tier": "1", "public": "no"})
}

func valueOf(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Map(rapid.Int32(), func(n int32) any { return float64(n) }),
		rapid.Float64Range(-1e6, 1e6).AsAny(), rapid.StringMatching(`[ -~é\n]{0,12}`).AsAny(),
		rapid.SampledFrom([]any{"no", "1.10", "null", "2024-01-02", "0755", "1e3"}),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(valueOf(depth-1), 1, 3).AsAny(), treeOf(depth-1).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func treeOf(depth int) *rapid.Generator[values.Values] {
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "on", "1", "a.b"}), valueOf(depth), 1, 3)
}

func TestValuesReachEachClusterUnchanged(t *testing.T) {
	trees := treeOf(2)
	rapid.Check(t, func(rt *rapid.T) {
		top, custom := trees.Draw(rt, "top"), trees.Draw(rt, "custom")
		config := must(yaml.Marshal(map[string]any{
			"helm":                 map[string]any{"values": top},
			"targetCustomizations": []any{map[string]any{"clusterName": "dev", "helm": map[string]any{"values": custom}}},
		}))
		set, _ := translate(t, string(config), nil, input(""))
		diff := cmp.Diff(top, on(set, "prod-eu").Merged) + cmp.Diff(values.Merge(top, custom), on(set, "dev").Merged)
		if diff != "" {
			rt.Fatal(diff)
		}
	})
}

func TestAnyTextGivesASetOrAProblemInTheFile(t *testing.T) {
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "  ", "  ", "    ", "- ", "  - ", "\t"}).Draw(t, "indent") +
			rapid.SampledFrom([]string{
				"helm:", "values:", "chart:", "valuesFrom:", "secretKeyRef:", "targets:", "overrideTargets:", "clusterSelector:",
				"dependsOn:", "name:",
				"rolloutStrategy:", "partitions:", "maxUnavailable:", "diff:", "comparePatches:", "labels:", "<<:",
				"other:", "---", "?",
			}).Draw(t, "key") + " " +
			rapid.SampledFrom([]string{
				"", "", "", "a", "-1", "5%", "{}", "[]", "[~]", "[{}]", "&a", "*a", "!!binary x", ".inf", "'", "|", "{{ a }}",
			}).Draw(t, "value")
	})
	rapid.Check(t, func(rt *rapid.T) {
		lines := rapid.SliceOfN(line, 0, 5).Draw(rt, "lines")
		bundle := readOne(t, strings.Join(lines, "\n"), nil)
		_, _, err := Translate(bundle, input(""))
		found := bundle.Warnings
		if problem, isProblem := errors.AsType[Problem](err); isProblem {
			found = append(found, problem)
		} else if err != nil {
			rt.Fatalf("%v names no file", err)
		}
		for _, problem := range found {
			if problem.File != "web/fleet.yaml" || problem.Line > len(lines)+1 {
				rt.Fatalf("%v is not in the file", problem)
			}
		}
	})
}
