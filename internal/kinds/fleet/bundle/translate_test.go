package bundle

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestCustomizations(t *testing.T) {
	const (
		all  = "targetCustomizationMode: AllMatches\n"
		repo = "repo: 'https://example.com', chart: web, version: 1.0.0"
	)
	for _, test := range []struct{ name, top, first, second, want string }{
		{
			"only the first match applies", "", "namespace: a", "helm: {releaseName: b}",
			"{targetNamespace: a, releaseName: shop-web}",
		},
		{"AllMatches folds in order", all, "namespace: a, helm: {releaseName: a, values: {a: 1}}",
			"helm: {releaseName: b, values: {b: 2}}",
			"{targetNamespace: a, releaseName: b, merged: {a: 1, b: 2}}"},
		{"empty and false undo nothing", "defaultNamespace: a\nkeepResources: true\n" +
			"helm: {takeOwnership: true, timeoutSeconds: 5}",
			"defaultNamespace: '', keepResources: false, helm: {takeOwnership: false, timeoutSeconds: 0}", "",
			"{targetNamespace: a, deletionPolicy: Orphan, takeOwnership: true, timeout: 5s}"},
		{
			"a negative timeout is none", "helm: {timeoutSeconds: 5}", "helm: {timeoutSeconds: -1}", "",
			"{timeout: 15m0s, waitAfterHooks: true}",
		},
		{
			"some keys cannot be customized", "", "createNamespace: false, helm: {maxHistory: 9}", "",
			"{createNamespace: true, maxHistory: 2}",
		},
		{"correctDrift is replaced whole", "correctDrift: {enabled: true}", "correctDrift: {}", "", "drift: null"},
		{"a version alone", "helm: {" + repo + "}", "helm: {version: 2.0.0}", "",
			"chart: {repo: 'https://example.com', name: web, version: 2.0.0, interval: 87600h0m0s}"},
		{"a later helm block restores the version", all + "helm: {" + repo + "}", "helm: {version: 2.0.0}", "helm: {force: true}",
			"chart: {repo: 'https://example.com', name: web, version: 1.0.0, interval: 87600h0m0s}"},
		{"valuesFrom is appended once", "helm: {valuesFrom: [{secretKeyRef: {name: a}}]}",
			"namespace: x, helm: {valuesFrom: [{configMapKeyRef: {name: a}}, {secretKeyRef: {name: a}}]}", "",
			"valuesFrom: [{kind: Secret, name: a, targetClusterNamespace: x, overrides: true}, {kind: ConfigMap, name: a, " +
				"targetClusterNamespace: x, overrides: true}]"},
		{"comparePatches go by identity", "diff: {comparePatches: [{kind: A, jsonPointers: [/a]}, {kind: B, " +
			"jsonPointers: [/b]}]}",
			"diff: {comparePatches: [{kind: A, jsonPointers: [/c]}]}", "",
			"drift: {ignore: [{target: {kind: A}, paths: [/c]}, {target: {kind: B}, paths: [/b]}]}"},
		{"values keep nulls and types", "helm: {values: {map: {a: 1, b: 2}, list: [1, 2], tag: 2004, text: '2004', " +
			"big: 10000000, flag: yes, gone: null}}",
			"helm: {values: {map: {b: null}, list: [3]}}", "",
			"{merged: {map: {a: 1, b: null}, list: [3], tag: 2004, text: '2004', big: 10000000, flag: true, gone: null}, " +
				"templated: false}"},
		{
			"a template turns templating on", "", "helm: {values: {a: '${ .ClusterName }'}}", "",
			"{merged: {a: '${ .ClusterName }'}, templated: true}",
		},
		{
			"templateValues go by key", "helm: {templateValues: {a: one, b: two}}", "helm: {templateValues: {b: three}}", "",
			"{templates: {a: one, b: three}, templated: true}",
		},
		{"disablePreProcess spares the older form", "helm: {values: {a: '${VAR}', " +
			"b: global.fleet.clusterLabels.env}}", "helm: {disablePreProcess: true}", "",
			"{merged: {a: '${VAR}', b: dev}, templated: false}"},
	} {
		t.Run(test.name, func(t *testing.T) {
			config := test.top + "\ntargetCustomizations:\n- {clusterName: dev, " + test.first + "}\n" +
				"- {clusterName: dev, " + test.second + "}"
			set, _ := translate(t, config, nil, input(""))
			hasFields(t, on(set, "dev"), test.want)

			uncustomized, _ := translate(t, test.top, nil, input(""))
			equal(t, on(set, "prod-eu"), on(uncustomized, "prod-eu"))
		})
	}
}

func TestValuesPrecedence(t *testing.T) {
	set, warnings := translate(t, `
helm:
  chart: .
  valuesFiles: [one.yaml, ../shared/two.yaml]
  values: {a: 0, b: 0, c: 0, d: 0, e: 0}
targetCustomizations:
- clusterName: dev
  helm:
    valuesFiles: [four.yaml]
    values: {d: 3, e: 3}
`, files{
		"Chart.yaml": chartFile, "one.yaml": "{b: 1, c: 1, d: 1, e: 1}", "../shared/two.yaml": "{c: 2, d: 2, e: 2}",
		"four.yaml": "e: 4",
	}, input(""))
	hasFields(t, on(set, "dev"), "merged: {a: 0, b: 1, c: 2, d: 3, e: 4}")
	warnsOnce(t, warnings, "")

	set, _ = translate(t, "helm: {valuesFiles: [one.yaml]}", files{"Chart.yaml": chartFile, "one.yaml": "a: 1"}, input(""))
	hasFields(t, on(set, "dev"), "merged: {}")
}

func TestLabelsInValues(t *testing.T) {
	in := input("")
	in.Clusters = append(in.Clusters, cluster("lab", "region=1,rke.cattle.io/x=secret"),
		cluster("bare", "rke.cattle.io/x=secret"))
	set, warnings := translate(t, strings.ReplaceAll(`
helm:
  values:
    name: ${ .ClusterName }
    deep: {region: @region, hidden: @rke.cattle.io/x}
    list: [@region, {region: @region, other: 1}]
`, "@", labelReference), nil, in)
	hasFields(t, on(set, "lab"), `{templated: true, merged: {name: '${ .ClusterName }', deep: {region: '1', hidden: ''},
		list: [global.fleet.clusterLabels.region, {region: '1', other: 1}]}}`)
	hasFields(t, on(set, "dev").Merged, "deep: {region: '', hidden: ''}")

	hasFields(t, on(set, "bare"), "templated: false")
	hasFields(t, on(set, "bare").Merged["deep"], "region: global.fleet.clusterLabels.region")
	warnsOnce(t, warnings, "web/fleet.yaml:2: values are not templated for cluster bare")
}

func TestHiddenLabelsAndAnnotations(t *testing.T) {
	all := map[string]string{
		"a": "", "fleet.cattle.io/a": "", "management.cattle.io/a": "", "rke.cattle.io/a": "", "kubectl.kubernetes.io/a": "",
	}
	equal(t, VisibleLabels(all), map[string]string{"a": "", "fleet.cattle.io/a": "", "management.cattle.io/a": ""})
	equal(t, VisibleAnnotations(all), map[string]string{"a": ""})
}

func TestTheSetsOwnFields(t *testing.T) {
	in := input("{paused: true, forceSyncGeneration: 3}")
	in.Repo.Labels = map[string]string{"team": "a", "tier": "a", "objectset.rio.cattle.io/hash": "a"}
	set, _ := translate(t, "labels: {tier: b, fleet.cattle.io/repo-name: other}\nhelm: {repo: 'oci://example.com/web'}", nil, in)
	hasFields(t, set.ObjectMeta, `{name: shop-web, namespace: fleet-default,
		labels: {team: a, tier: b, fleet.cattle.io/repo-name: shop, fleet.cattle.io/bundle-name: shop-web,
			fleet.cattle.io/bundle-namespace: fleet-default},
		annotations: {pawl.dev/bundle-dir: web, pawl.dev/refresh: `+commit+`/3, pawl.dev/keeps-versions: `+commit+`/3}}`)
	hasFields(t, set.Spec.Template.Metadata, "annotations: {pawl.dev/force: '3'}")
	equal(t, set.Spec.Paused, true)

	set, _ = translate(t, "paused: true", nil, input(""))
	hasFields(t, set.Spec.Template, "metadata: null")
	equal(t, set.Spec.Paused, true)
}

const regional = `
helm:
  values: {region: global.fleet.clusterLabels.region, name: '${ .ClusterName }'}
rolloutStrategy: {maxUnavailable: 10%}
targetCustomizations:
- {clusterSelector: {matchLabels: {region: r0}}, helm: {values: {replicas: 3}}}
- {clusterSelector: {matchLabels: {region: r1}}, helm: {values: {replicas: 3}}}
- {clusterSelector: {matchLabels: {region: r2}}, namespace: other}
`

func TestAThousandClustersShareOverridesInAnyOrder(t *testing.T) {
	in, bundle := many(1000), readOne(t, regional, nil)
	set, _, err := Translate(bundle, in)
	if err != nil {
		t.Fatal(err)
	}
	var sizes []int
	for _, override := range set.Spec.Overrides {
		sizes = append(sizes, len(listedIn(override.Clusters)))
	}
	equal(t, sizes, []int{500, 250, 250, 250, 250, 250})

	slices.Reverse(in.Clusters)
	again, _, _ := Translate(bundle, in)
	equal(t, string(must(json.Marshal(again))), string(must(json.Marshal(set))))
	equal(t, in.Clusters[0].Name, "c0999")
}

func TestASetThatCannotBeStoredIsRefused(t *testing.T) {
	_, _, err := Translate(readOne(t, "helm: {values: {a: "+strings.Repeat("x", maxSetSize)+"}}", nil), input(""))
	failsWith(t, err, "web/fleet.yaml: its values, customizations and Kustomize files come to")
}

func BenchmarkTranslateForAThousandClusters(b *testing.B) {
	in, bundle := many(1000), readOne(b, regional, nil)
	for b.Loop() {
		if _, _, err := Translate(bundle, in); err != nil {
			b.Fatal(err)
		}
	}
}
