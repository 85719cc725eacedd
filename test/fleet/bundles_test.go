package fleet_test

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/test/internal/harness"
)

func TestEachKindOfBundle(t *testing.T) {
	w := newWorld(t)
	local, edge := w.local("env: test"), w.edge(0, "env: prod", "templateValues: {region: north}")
	w.declare("ClusterGroup", "default", "", "selector: {}")
	w.declare("ClusterGroup", "prod", "", "selector: {matchLabels: {env: prod}}")
	w.Publish("1.2.0", harness.ConfigMap("remote"))
	w.Repo.RequireBasicAuth("reader", "opensesame")
	w.secret("charts", files{"username": "reader", "password": "opensesame"})
	for _, s := range []site{local, edge} {
		w.Must(s.client.Create(context.Background(),
			&corev1.ConfigMap{ObjectMeta: w.Meta("settings"), Data: files{"values.yaml": "from: " + s.name}}))
	}
	commit := w.commit(
		chart("chart", `helm:
  chart: .
  values: {from: inline, file: inline, size: small, who: "${ .ClusterName }-${ .ClusterLabels.env }"}
  valuesFiles: [more.yaml]
  valuesFrom: [{configMapKeyRef: {name: settings}}]
targetCustomizations:
  - clusterGroup: prod
    helm: {values: {size: "large-${ .ClusterValues.region }"}}`,
			harness.Files{"map.yaml": configMap("chart",
				"from: {{ .Values.from }}, file: {{ .Values.file }}, size: {{ .Values.size }}, who: {{ .Values.who }} ")}),
		plain("raw", "base", "targetCustomizations: [{clusterName: edge-0, yaml: {overlays: [prod]}}]"),
		plain("prodonly", "one", "targetCustomizations: [{clusterName: local, doNotDeploy: true}]"),
		files{
			"chart/more.yaml":                  "file: more\n",
			"raw/overlays/prod/map_patch.yaml": "data: {v: patched}\n",
			"raw/.fleetignore":                 "draft*\n",
			"raw/draft.yaml":                   configMap("draft", "v: one"),
			"kustom/fleet.yaml":                "\ufeffnamespace: $NS\r\n",
			"kustom/kustomization.yaml":        "resources: [map.yaml]\nnameSuffix: -built\n",
			"kustom/map.yaml":                  configMap("kustom", "v: one"),
			"remote/fleet.yaml": "defaultNamespace: $NS\nhelm: {repo: '" + w.Repo.URL +
				"', chart: app, version: 1.x, releaseName: mine, values: {value: given}}\n",
		})
	w.start()
	apps := w.gitRepo("apps", "targets: [], helmSecretName: charts, helmRepoURLRegex: 'http://127'")
	status := apps.awaitReady(commit, 9)

	local.wantData("chart", "file=more from=local size=small who=local-test")
	edge.wantData("chart", "file=more from=edge-0 size=large-north who=edge-0-prod")
	local.wantData("raw", "v=base")
	edge.wantData("raw", "v=patched")
	local.wantData("prodonly", "absent")
	edge.wantData("prodonly", "v=one")
	edge.wantData("draft", "absent")
	edge.wantData("kustom-built", "v=one")
	edge.wantData("remote", "value=given")
	harness.Want(w.Env, "clusters", [2]int{status.ReadyClusters, status.DesiredReadyClusters}, [2]int{2, 2})
	harness.Want(w.Env, "what is not supported", condition(status.Conditions, fleetv1.ConditionSupported).Message, "")
	w.Eventually("the columns", func() bool {
		table := strings.Join(strings.Fields(w.Kubectl("", "get", "gitrepos,clusters.fleet.cattle.io,clustergroups")), " ")
		return strings.Contains(table, commit+" 9/9") &&
			strings.Contains(table, "/edge-0 5/5") && strings.Contains(table, "/prod 1/1 5/5")
	})

	// A commit upgrades only the releases whose inputs it changes.
	apps.awaitReady(w.commit(files{"raw/overlays/prod/map_patch.yaml": "data: {v: again}\n", "README.md": "Hello\n"}), 9)
	edge.wantData("raw", "v=again")
	edge.wantRevision("apps-raw", 2)
	for _, release := range []string{"apps-chart", "apps-kustom", "mine"} {
		edge.wantRevision(release, 1)
		local.wantRevision(release, 1)
	}
	local.wantRevision("apps-raw", 1)
}

func TestDependsOn(t *testing.T) {
	w := newWorld(t)
	local, edge := w.local(""), w.edge(0, "", "")
	release := edge.cluster.Node.Hold(w.Namespace, "db")
	commit := w.commit(chart("db", "", harness.Deployment("db", "progressDeadlineSeconds: 1")),
		plain("web", "one", "dependsOn: [{name: apps-db}]"))
	w.start()
	apps := w.gitRepo("apps", "")
	status := apps.await("the local cluster", func(status fleetv1.GitRepoStatus) bool { return status.ReadyClusters == 1 })
	local.wantData("web", "v=one")
	edge.wantData("web", "absent")
	harness.Want(w.Env, "releases that lag", len(status.Summary.NonReadyResources), 2)

	// Without timeoutSeconds, a release may get healthy however late.
	w.Release("apps-db." + edge.name).AwaitMessage("Progress deadline exceeded")
	release()
	apps.awaitReady(commit, 4)
	edge.wantRevision("apps-db", 1)
	edge.wantData("web", "v=one")

	// A commit waits for the dependency to take it, though that is still Ready.
	w.commit(chart("db", "paused: true"), plain("web", "two", "dependsOn: [{name: apps-db}]"))
	w.Eventually("the set to wait", func() bool {
		lagging := harness.Read[v1alpha1.ReleaseSet](w.Env, "apps-web").Status.Lagging
		return len(lagging) == 2 && strings.Contains(lagging[0].Message, "must first take")
	})
	edge.wantData("web", "v=one")
	apps.awaitReady(w.commit(chart("db", "paused: false")), 4)
	edge.wantData("web", "v=two")
}

func TestDrift(t *testing.T) {
	w := newWorld(t)
	edge := w.edge(1, "", "")
	ignore := "diff: {comparePatches: [{apiVersion: v1, kind: ConfigMap, " +
		"namespace: $NS, name: fixed, operations: [{op: remove, path: /data/free}]}]}"
	commit := w.commit(plain("fixed", "one, free: one", "correctDrift: {enabled: true}", ignore), plain("watched", "one"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 2)
	change := func(name, data string) {
		w.Must(edge.client.Patch(context.Background(), &corev1.ConfigMap{ObjectMeta: w.Meta(name)},
			client.RawPatch(types.MergePatchType, []byte(`{"data":`+data+`}`))))
	}
	change("fixed", `{"v":"edited","free":"edited"}`)
	change("watched", `{"v":"edited"}`)
	edge.awaitData("fixed", "free=edited v=one")
	status := apps.await("drift", func(status fleetv1.GitRepoStatus) bool {
		return status.Summary.Modified == 1 && status.Summary.Ready == 1
	})
	harness.Want(w.Env, "state", status.Display.State, "Modified")
	harness.Want(w.Env, "what has drifted", status.Summary.NonReadyResources[0].Name, "apps-watched/edge-1")
	edge.wantData("watched", "v=edited")

	apps.edit("correctDrift: {enabled: true}")
	edge.awaitData("watched", "v=one")
	apps.awaitReady(commit, 2)
	edge.wantRevision("apps-fixed", 1)
	edge.wantRevision("apps-watched", 1)
}

func TestBadCommitStopsAtTheFirstPartition(t *testing.T) {
	w := newWorld(t)
	canary, rest := w.edge(0, "stage: canary", ""), []site{w.local("stage: main"), w.edge(1, "stage: canary", "")}
	image := func(name string) files {
		return chart("web", "helm: {values: {image: "+name+"}}\n"+`rolloutStrategy:
  partitions:
    - {name: canary, maxUnavailable: 1, clusterSelector: {matchLabels: {stage: canary}}}
    - {name: main, clusterSelector: {matchLabels: {stage: main}}}`, harness.Deployment("web"))
	}
	commit := w.commit(image("one"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 3)

	bad := w.commit(image("broken"))
	apps.await("the canary to hang", func(status fleetv1.GitRepoStatus) bool {
		return status.Commit == bad && status.Summary.OutOfSync == 2 && status.Summary.NotReady == 1
	})
	canary.wantRevision("apps-web", 2)

	// The release has no timeout, so only the fix itself can end the wait.
	apps.awaitReady(w.commit(image("two")), 3)
	canary.wantRevision("apps-web", 3)
	for _, s := range rest {
		s.wantRevision("apps-web", 2)
	}
}

func TestPause(t *testing.T) {
	w := newWorld(t)
	local, edge := w.local(""), w.edge(0, "", "")
	commit := w.commit(plain("web", "one"), plain("old", "one"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 4)

	apps.edit("paused: true").awaitReady(commit, 4)
	commit = w.commit(plain("web", "two"), files{"old": sourcetest.Deleted()})
	apps.await("the change to be held", func(status fleetv1.GitRepoStatus) bool {
		return status.Commit == commit && status.Summary.OutOfSync == 2
	})
	local.wantData("web", "v=one")
	local.wantData("old", "v=one")

	cluster := &fleetv1.Cluster{ObjectMeta: w.Meta(edge.name)}
	w.Patch(cluster, `{"spec":{"paused":true}}`)
	w.awaitUnreadyCluster(w.Key(edge.name), "the Cluster is paused")
	apps.edit("paused: false")
	local.awaitData("web", "v=two")
	local.awaitData("old", "absent")
	edge.wantData("web", "v=one")
	w.Patch(cluster, `{"spec":{"paused":false}}`)
	edge.awaitData("web", "v=two")
}

func TestOnlyWhatIsKnownToBeGoneIsUninstalled(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	commit := w.commit(plain("named", "one", "name: special"), plain("web", "one"), plain("old", "one"),
		plain("kept", "one", "keepResources: true"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 4)

	// One commit breaks a bundle, changes another and removes two.
	const broken = "defaultNamespace: $NS\nname: special\nhelm: [\n  oops: }\n"
	w.commit(files{"named/fleet.yaml": broken, "old": sourcetest.Deleted(), "kept": sourcetest.Deleted()}, plain("web", "two"))
	w.WantText(apps.awaitMessage(fleetv1.ConditionStalled, "named/fleet.yaml:"), "named/fleet.yaml:3")
	w.WantText(apps.events(), "BundleStopped: named/fleet.yaml:3")
	twoLeft := func(commit string) {
		t.Helper()
		apps.await("two releases", func(status fleetv1.GitRepoStatus) bool {
			return status.Commit == commit && status.Display.ReadyBundleDeployments == "2/2" && status.Display.Error
		})
	}
	twoLeft(w.git.Run("", "rev-parse", "main"))
	local.wantData("web", "v=two")
	local.wantData("old", "absent")
	local.wantData("kept", "v=one")

	// The broken file is moved too, and then nothing at all is left.
	twoLeft(w.commit(files{"named": sourcetest.Deleted(), "moved/fleet.yaml": broken}))
	twoLeft(w.commit(files{"moved": sourcetest.Deleted(), "web": sourcetest.Deleted(), "README.md": "Empty\n"}))
	apps.awaitMessage(fleetv1.ConditionStalled, "nothing to deploy")

	commit = w.commit(plain("named", "one", "name: special"), plain("web", "two"))
	apps.awaitReady(commit, 2)
	w.git.SetDown(true)
	apps.awaitMessage(fleetv1.ConditionGitPolling, w.git.URL)
	apps.awaitReady(commit, 2)
	w.git.SetDown(false)
	apps.edit("clientSecretName: lost, paths: [web]").awaitMessage(fleetv1.ConditionStalled, `"lost" not found`)
	apps.edit("clientSecretName: null, paths: null").awaitReady(commit, 2)
	local.wantRevision("special", 1)
	local.wantRevision("apps-web", 2)
}

func TestRenamedFolderKeepsItsRelease(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	at := func(dir string) files { return chart(dir, "helm: {releaseName: web}", harness.ConfigMap("web")) }
	commit := w.commit(at("before"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 1)
	before := harness.Read[corev1.ConfigMap](w.Env, "web")
	apps.awaitReady(w.commit(at("after"), files{"before": sourcetest.Deleted()}), 1)
	local.wantRevision("web", 1)
	harness.Want(w.Env, "the ConfigMap", harness.Read[corev1.ConfigMap](w.Env, "web").UID, before.UID)
}

func TestReportsAndDeletion(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	commit := w.commit(plain("first", "one", "name: shared", "colour: blue"), plain("second", "one", "name: shared"))
	w.start()
	first := w.gitRepo("first", "paths: [first], imageScanInterval: 5m")
	first.awaitReady(commit, 1)
	w.WantText(first.awaitMessage(fleetv1.ConditionSupported, "colour"), "spec.imageScanInterval", "first/fleet.yaml:3")
	w.WantText(first.events(), "Unsupported: spec.imageScanInterval", "Unsupported: first/fleet.yaml:3")

	second := w.gitRepo("second", "paths: [second]")
	second.awaitMessage(fleetv1.ConditionReady, "the bundle name shared is taken by GitRepo first")
	local.wantData("second", "absent")
	first.deleteAndWait()
	second.awaitReady(commit, 1)
	local.wantData("first", "absent")

	// keepResources holds even if it can no longer be rolled out.
	w.git.SetDown(true)
	second.edit("keepResources: true").deleteAndWait()
	local.wantData("second", "v=one")
	local.wantRevision("shared", 2)

	w.git.SetDown(false)
	w.gitRepo("third", "paths: [second]").awaitReady(commit, 1)
	w.Kubectl("", "delete", "gitrepo", "third", "--cascade=orphan", "--wait=false")
	w.Eventually("the set to be free", func() bool {
		return len(harness.Read[v1alpha1.ReleaseSet](w.Env, "shared").OwnerReferences) == 0
	})
	local.wantData("second", "v=one")
}
