package bundle

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
)

const inRepository = "helm: {repo: 'https://charts.example.com', chart: web}"

func helmOp(spec string) *fleetv1.HelmOp {
	return &fleetv1.HelmOp{
		ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: namespace}, Spec: fromYAML[fleetv1.HelmOpSpec]("{" + spec + "}"),
	}
}

// translateHelmOp has the clusters of input, of which dev is in the group default.
func translateHelmOp(t *testing.T, spec, version string) *v1alpha1.ReleaseSet {
	t.Helper()
	op := helmOp(spec)
	set, _, err := Translate(OfHelmOp(op), Input{
		HelmOp: op, Version: version, Helm: ChartAccess{Secret: "login"}, Clusters: input("").Clusters,
		Groups: []fleetv1.ClusterGroup{group("default", "", "selector: {matchLabels: {env: dev}}")},
	})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, op, helmOp(spec))
	return set
}

func TestHelmOpIsOneBundleOfItsOwnName(t *testing.T) {
	set := translateHelmOp(t, inRepository+", labels: {tier: web}, paused: true, keepResources: true, forceSyncGeneration: 3, "+
		"dependsOn: [{name: apps-db}], serviceAccount: deployer, namespace: shop, correctDrift: {enabled: true}", "1.2.0")
	equal(t, set.Labels, map[string]string{"tier": "web", HelmOpLabel: "shop", NameLabel: "shop", NamespaceLabel: namespace})
	equal(t, listedIn(set.Spec.Clusters), []string{"dev"})
	equal(t, set.Spec.Paused, true)
	equal(t, set.Spec.Template.Metadata.Annotations[v1alpha1.ForceAnnotation], "3")
	hasFields(t, on(set, "dev"), `{releaseName: shop, targetNamespace: shop, forceNamespace: true, deletionPolicy: Orphan,
  dependsOn: [{name: apps-db}], drift: {mode: Correct}, account: {namespace: cattle-fleet-system, name: deployer}}`)
	hasFields(t, on(set, "dev").Chart, "{name: web, version: 1.2.0, keepVersions: null, secretRef: {name: login}}")
}

func TestOnlyAClustersFirstTargetInAHelmOpCounts(t *testing.T) {
	set := translateHelmOp(t, `targetCustomizationMode: AllMatches,
  helm: {repo: 'oci://example.com/charts/web', version: 1.x, values: {size: 1, site: '${ .ClusterName }'}},
  targets: [
    {clusterName: prod-us, doNotDeploy: true},
    {clusterName: prod-eu, helm: {version: 2.0.0, values: {size: 3}}},
    {clusterSelector: {}, defaultNamespace: other}]`, "1.2.0")
	equal(t, listedIn(set.Spec.Clusters), []string{"dev", "prod-eu"})
	hasFields(t, on(set, "prod-eu"), "{targetNamespace: default, templated: true, merged: {size: 3, site: '${ .ClusterName }'}}")
	hasFields(t, on(set, "prod-eu").Chart, "{repo: 'oci://example.com/charts', name: web, version: 2.0.0}")
	hasFields(t, on(set, "dev"), "targetNamespace: other")
	hasFields(t, on(set, "dev").Chart, "version: 1.2.0")
}

// Fleet's agent resolves the range for such a target, so its release may be at another version than status.version.
func TestATargetWithAHelmBlockKeepsItsVersionInATakeover(t *testing.T) {
	set := translateHelmOp(t, "helm: {repo: 'https://charts.example.com', chart: web, version: 1.x}, "+
		"targets: [{clusterName: dev, helm: {values: {size: 1}}}]", "1.2.0")
	hasFields(t, on(set, "dev").Chart, "{version: 1.x, keepVersions: 1.x}")
}

func TestWhatStopsAHelmOpIsNamed(t *testing.T) {
	for spec, want := range map[string]string{
		"":                                       "spec.helm names no chart",
		"helm: {chart: web}":                     "spec.helm.repo is needed",
		"helm: {chart: 'oci://example.com/web'}": "spec.helm.repo is needed",
		"helm: {chart: web.tgz}":                 "spec.helm.chart must start with https://",
		"helm: {repo: 'https://example.com'}":    "helm.repo needs helm.chart",
		"helm: {repo: 'oci://example.com/charts', chart: web}":                "spec.helm.chart cannot go with an oci:// repo",
		"helm: {repo: 'oci://example.com/web:latest'}":                        "spec.helm.repo ends in a tag",
		"helm: {chart: 'https://example.com/web.tgz', version: 1.0.0}":        "spec.helm.version cannot apply",
		"helm: {chart: 'https://example.com/web.tgz', repo: 'https://other'}": "spec.helm.repo cannot go with a .tgz",
		"helm: {repo: 'https://me:secret@example.com', chart: web}":           "holds a login",
	} {
		failsWith(t, OfHelmOp(helmOp(spec)).Err, want)
	}
	for spec, want := range map[string]string{
		"deleteNamespace: true":                                         "spec.deleteNamespace",
		"downstreamResources: [{}]":                                     "spec.downstreamResources",
		"allowedTargetNamespaceSelector: {}":                            "spec.allowedTargetNamespaceSelector",
		"ignore: {conditions: [{}]}":                                    "spec.ignore.conditions",
		"overwrites: [{}]":                                              "spec.overwrites",
		"targetRestrictions: [{}]":                                      "spec.targetRestrictions",
		"contentsId: a":                                                 "spec.contentsId",
		"valuesHash: a":                                                 "spec.valuesHash",
		"rolloutStrategy: {maxNew: 1}":                                  "spec.rolloutStrategy.maxNew",
		"labels: {pawl.dev/set: a}":                                     "spec.labels.pawl.dev/set",
		"labels: {fleet.cattle.io/repo-name: a}":                        "spec.labels.fleet.cattle.io/repo-name",
		"dependsOn: [{name: db, acceptedStates: [NotReady]}]":           "spec.dependsOn[0].acceptedStates",
		"diff: {comparePatches: [{kind: A, operations: [{op: move}]}]}": "spec.diff.comparePatches[0].operations[0].op",
		"targets: [{clusterName: a, forceSyncGeneration: 1}]":           "spec.targets[0].forceSyncGeneration",
		"targets: [{clusterName: a, helm: {repo: 'ftp://a'}}]":          "spec.targets[0]: helm.repo",
		"targets: [{clusterName: a, namespace: Shop}]":                  "spec.targets[0].namespace",
	} {
		failsWith(t, OfHelmOp(helmOp(inRepository+", "+spec)).Err, want)
	}
}

func TestWhatFleetIgnoresInAHelmOpIsReported(t *testing.T) {
	for spec, want := range map[string]string{
		"forceSyncGeneration: 1, targetCustomizationMode: FirstMatch": "",
		"dependsOn: [{name: db, acceptedStates: [Ready, Modified]}]":  "",
		"targetCustomizationMode: AllMatches":                         "spec.targetCustomizationMode has no effect",
		"kustomize: {dir: a}":                                         "spec.kustomize has no effect",
		"yaml: {overlays: [a]}":                                       "spec.yaml has no effect",
		"resources: [{}]":                                             "spec.resources has no effect",
		"helmOpOptions: {}":                                           "spec.helmOpOptions has no effect",
		"targets: [{clusterName: a, helm: {valuesFiles: [a]}}]":       "spec.targets[0].helm.valuesFiles has no effect",
		"targets: [{clusterName: a, createNamespace: false}]":         "spec.targets[0].createNamespace has no effect",
		"targets: [{name: a}]":                                        "spec.targets[0] matches no cluster",
	} {
		b := OfHelmOp(helmOp(inRepository + ", " + spec))
		if warnsOnce(t, b.Warnings, want); b.Err != nil {
			t.Errorf("%s: %v", spec, b.Err)
		}
	}
}
