package fleet_test

import (
	"fmt"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/test/internal/harness"
)

// helmOp is a handle on a HelmOp.
type helmOp struct {
	w      *world
	object client.Object
}

// helmOp declares one for all Clusters. helm holds the keys of spec.helm, which name the test's chart unless they name another.
func (w *world) helmOp(name, helm, spec string) *helmOp {
	w.T.Helper()
	if !strings.Contains(helm, "repo:") && !strings.Contains(helm, "chart:") {
		helm = fmt.Sprintf("repo: %q, chart: app, %s", w.Repo.URL, helm)
	}
	if !strings.Contains(spec, "targets:") {
		spec = "targets: [{clusterSelector: {}}], " + spec
	}
	return &helmOp{w, w.declare("HelmOp", name, "", "defaultNamespace: $NS, helm: {"+helm+"}, "+spec)}
}

// echo is a chart with one ConfigMap, which has the release's name and tells the chart's version and the value v.
var echo = harness.Files{"0.yaml": configMap("'{{ .Release.Name }}'", "at: '{{ .Chart.Version }}', v: '{{ .Values.v }}'")}

func (h *helmOp) get() *fleetv1.HelmOp {
	h.w.T.Helper()
	if object := (&fleetv1.HelmOp{}); h.w.home.get(h.object.GetName(), object) {
		return object
	}
	return nil
}

func (h *helmOp) edit(spec string) *helmOp {
	h.w.T.Helper()
	(&repo{h.w, h.object}).edit(spec)
	return h
}

// await waits for a status about the present generation.
func (h *helmOp) await(what string, done func(fleetv1.HelmOpStatus) bool) {
	h.w.T.Helper()
	var last *fleetv1.HelmOp
	if !harness.Poll(func() bool {
		last = h.get()
		observed := condition(last.Status.Conditions, fleetv1.ConditionObserved).Message
		return observed == fmt.Sprint("generation ", last.Generation) && done(last.Status)
	}) {
		status, _ := yaml.Marshal(last.Status)
		h.w.T.Fatalf("gave up waiting for HelmOp %s: %s; status:\n%s", last.Name, what, status)
	}
}

// awaitReady waits for its one release.
func (h *helmOp) awaitReady(version string) {
	h.w.T.Helper()
	h.await("to be ready at "+version, func(status fleetv1.HelmOpStatus) bool {
		return status.Version == version && status.Summary.Ready == 1 &&
			condition(status.Conditions, fleetv1.ConditionReady).Status == metav1.ConditionTrue
	})
}

func (h *helmOp) awaitMessage(conditionType, part string) {
	h.w.T.Helper()
	h.await(conditionType+" to say "+part, func(status fleetv1.HelmOpStatus) bool {
		return strings.Contains(condition(status.Conditions, conditionType).Message, part)
	})
}

func (h *helmOp) awaitGone() {
	h.w.T.Helper()
	h.w.Eventually("the HelmOp to go", func() bool { return h.get() == nil })
}

func TestHelmOpFollowsARangeOnlyWithAnInterval(t *testing.T) {
	w := newWorld(t)
	local := w.local("env: test")
	w.Publish("1.0.0", echo)
	controller := w.start()
	polled := w.helmOp("polled", "version: 1.x", "pollingInterval: 1s")
	custom := w.helmOp("custom", "version: 1.x",
		"pollingInterval: 1s, targets: [{clusterName: local, helm: {values: {v: '${ .ClusterLabels.env }'}}}]")
	still := w.helmOp("still", "", "")
	for _, op := range []*helmOp{polled, custom, still} {
		op.awaitReady("1.0.0")
	}

	// Nor is a restart a reason to look.
	controller.Kill()
	w.Publish("1.1.0", echo)
	w.Publish("2.0.0", echo)
	w.start()
	polled.awaitReady("1.1.0")
	custom.awaitReady("1.1.0")
	local.wantData("polled", "at=1.1.0 v=")
	local.wantData("custom", "at=1.1.0 v=test")
	local.wantRevision("custom", 2)
	local.wantData("still", "at=1.0.0 v=")
	w.WantText(strings.Join(strings.Fields(w.Kubectl("", "get", "helmop/still")), " "),
		"NAME REPO CHART VERSION BUNDLEDEPLOYMENTS-READY STATUS still "+w.Repo.URL+" app 1.0.0 1/1")

	// An edit is, and both changes make one revision.
	still.edit("helm: {values: {v: edited}}")
	w.Pawl("wait", "still")
	local.wantData("still", "at=2.0.0 v=edited")
	local.wantRevision("still", 2)
	w.WantText(w.Pawl("why", "still"), "HelmOp "+w.Namespace+"/still is Ready", "2.0.0")
	w.Eventually("the Cluster to count them", func() bool {
		status := harness.Read[fleetv1.Cluster](w.Env, "local").Status
		return status.ReadyHelmOps == 3 && status.DesiredReadyGitRepos == 0
	})

	w.Pawl("suspend", "polled")
	w.Publish("1.2.0", echo)
	polled.await("the change to be held", func(s fleetv1.HelmOpStatus) bool {
		return s.Version == "1.2.0" && s.Summary.OutOfSync == 1
	})
	local.wantData("polled", "at=1.1.0 v=")
	w.Pawl("resume", "helmop/polled")
	polled.awaitReady("1.2.0")

	polled.edit("helm: {version: 3.x}").awaitMessage(fleetv1.ConditionPolled, "the HelmOp's helm.version")
	local.wantData("polled", "at=1.2.0 v=")
}

func TestWaysToAHelmOpsChart(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	w.Publish("1.0.0", echo)
	w.Repo.RequireBasicAuth("reader", "opensesame")
	secure := httptest.NewTLSServer(w.Repo)
	t.Cleanup(secure.Close)
	registry := sourcetest.NewRegistry(t)
	registry.Push("app", "1.3.0", w.Archive("1.3.0", echo))
	w.secret("login", files{"username": "reader", "password": "mistaken-password"})
	w.secret("plain", files{"basicHTTP": "true"})
	controller := w.start()

	private := w.helmOp("private", fmt.Sprintf("repo: %q, chart: app", secure.URL), "helmSecretName: login")
	archive := w.helmOp("archive", "chart: "+strconv.Quote(w.Repo.URL+"/app-1.0.0.tgz"), "")
	oci := w.helmOp("oci", fmt.Sprintf("repo: %q, version: 1.x", registry.URL+"/app"), "helmSecretName: plain")
	private.awaitMessage(fleetv1.ConditionPolled, "cacerts of the Secret that the HelmOp's helmSecretName names")
	private.edit("insecureSkipTLSVerify: true").awaitMessage(fleetv1.ConditionPolled, "401")
	archive.awaitMessage(fleetv1.ConditionReady, "name a Secret with them in the HelmOp's helmSecretName")
	if strings.Contains(fmt.Sprint(private.get().Status, controller.Log()), "mistaken-password") {
		t.Error("the password was shown")
	}
	w.Patch(&corev1.Secret{ObjectMeta: w.Meta("login")}, `{"stringData":{"password":"opensesame"}}`)
	private.awaitReady("1.0.0")
	archive.edit("helmSecretName: login").awaitReady("")
	oci.awaitReady("1.3.0")
	local.wantData("archive", "at=1.0.0 v=")
	local.wantData("oci", "at=1.3.0 v=")

	// What cannot be honoured changes nothing, and a pause does not wait for it to be mended.
	oci.edit("deleteNamespace: true, paused: true, helm: {values: {v: new}}").
		awaitMessage(fleetv1.ConditionAccepted, "spec.deleteNamespace is not supported")
	w.Eventually("the pause", func() bool { return harness.Read[v1alpha1.ReleaseSet](w.Env, "oci").Spec.Paused })
	local.wantData("oci", "at=1.3.0 v=")
}

func TestHelmOpsAndGitReposShareANamespace(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	w.Publish("1.0.0", echo)
	moving := files{"moving/fleet.yaml": fmt.Sprintf(
		"{name: moving, defaultNamespace: $NS, helm: {repo: %q, chart: app, version: 1.0.0}}", w.Repo.URL)}
	w.commit(plain("db", "one"), plain("web", "one", "dependsOn: [{selector: {matchLabels: {tier: cache}}}]"), moving)
	w.start()

	// One has the GitRepo's name, which no bundle has.
	cache := w.helmOp("apps", "", "labels: {tier: cache}, dependsOn: [{name: apps-db}]")
	cache.awaitMessage(fleetv1.ConditionReady, "apps-db")
	apps := w.gitRepo("apps", "paths: [web, moving]")
	apps.await("web to wait", func(s fleetv1.GitRepoStatus) bool { return s.Summary.Ready == 1 && s.Summary.DesiredReady == 2 })
	local.wantData("apps", "absent")
	local.wantData("web", "absent")
	apps.edit("paths: [db, web, moving]")
	cache.awaitReady("1.0.0")
	local.awaitData("web", "v=one")

	// A chart moves from Git to a HelmOp of its bundle's name, and that is renamed, with no revision.
	moved := w.helmOp("moving", "version: 1.0.0", "")
	moved.awaitMessage(fleetv1.ConditionStalled, "the bundle name moving is taken by GitRepo apps")
	apps.edit("paths: [db, web]")
	moved.awaitReady("1.0.0")
	w.Delete(moved.object)
	renamed := w.helmOp("renamed", "version: 1.0.0, releaseName: moving", "")
	moved.awaitGone()
	renamed.awaitReady("1.0.0")
	local.wantRevision("moving", 1)
}

func TestReleaseWaitsForAHelmOpThatCannotTakeItYet(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	w.Publish("1.0.0", echo)
	w.commit(plain("db", "one"), files{"moving/fleet.yaml": fmt.Sprintf(
		"{name: moving, defaultNamespace: $NS, helm: {repo: %q, chart: app, version: 1.0.0}}", w.Repo.URL)})
	w.start()
	apps := w.gitRepo("apps", "paths: [db, moving]")
	apps.await("both bundles", func(s fleetv1.GitRepoStatus) bool { return s.Summary.Ready == 2 })
	next := w.helmOp("next", "version: 1.0.0, releaseName: moving", "deleteNamespace: true, helmSecretName: login")
	next.awaitMessage(fleetv1.ConditionAccepted, "deleteNamespace")
	apps.edit("paths: [db]")
	apps.await("the removal to wait", func(s fleetv1.GitRepoStatus) bool {
		return strings.Contains(s.Display.Message, "HelmOp next names that release")
	})
	next.edit("deleteNamespace: false").awaitMessage(fleetv1.ConditionStalled, "spec.helmSecretName")
	w.secret("login", files{})
	next.awaitReady("1.0.0")
	local.wantRevision("moving", 1)
}

func TestHeldReleaseKeepsTheLoginOfItsRepository(t *testing.T) {
	w := newWorld(t)
	w.local("")
	w.Publish("1.0.0", echo)
	w.secret("old", files{"username": "reader", "password": "old"})
	w.secret("new", files{"username": "reader", "password": "new"})
	w.start()
	web := w.helmOp("web", "version: 1.0.0", "helmSecretName: old")
	web.awaitReady("1.0.0")
	password := func() string {
		name := w.Kubectl("", "get", "releases.pawl.dev", "-o=jsonpath={.items[0].spec.chart.secretRef.name}")
		return string(harness.Read[corev1.Secret](w.Env, name).Data["password"])
	}
	web.edit(fmt.Sprintf("paused: true, helmSecretName: new, helm: {repo: %q}", w.Repo.URL+"/")).
		await("the change to be held", func(s fleetv1.HelmOpStatus) bool { return s.Summary.OutOfSync == 1 })
	harness.Want(w.Env, "the held Release's password", password(), "old")
	web.edit("paused: false").awaitReady("1.0.0")
	harness.Want(w.Env, "the password", password(), "new")
}

func TestVersionOfAnotherChartIsNotInherited(t *testing.T) {
	w := newWorld(t)
	w.local("")
	w.Publish("1.0.0", echo)
	w.Publish("1.1.0", echo)
	byFleet, byPawl := w.helmOp("by-fleet", "version: 1.x", ""), w.helmOp("by-pawl", "version: 1.0.0", "")
	for op, status := range map[*helmOp]string{
		byFleet: `{"version":"1.0.7"}`,
		byPawl:  `{"version":"1.0.0","conditions":[{"type":"Observed","status":"True","message":"generation 1"}]}`,
	} {
		w.Must(harness.Client.Status().Patch(t.Context(), op.object,
			client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
	}
	byPawl.edit("helm: {version: 1.x}, helmSecretName: late")
	w.start()
	byFleet.awaitReady("1.1.0")
	// A failed poll must not make the version look like the present spec's.
	byPawl.awaitMessage(fleetv1.ConditionPolled, "spec.helmSecretName")
	w.secret("late", files{})
	byPawl.awaitReady("1.1.0")
}

func TestDeletedHelmOpKeepsData(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	w.Publish("1.0.0", echo)
	w.Publish("2.0.0", echo, harness.Claim("data"))
	w.start()
	kept, db := w.helmOp("kept", "version: 1.0.0", ""), w.helmOp("db", "version: 2.0.0", "")
	kept.awaitReady("1.0.0")
	db.awaitReady("2.0.0")
	kept.edit("targets: [{clusterName: typo}]").awaitMessage(fleetv1.ConditionStalled, "pawl confirm")
	kept.edit("keepResources: true")
	w.Delete(kept.object)
	w.Delete(db.object)
	kept.awaitGone()
	db.awaitGone()
	local.wantData("kept", "at=1.0.0 v=")
	local.wantData("db", "absent")
	var claim corev1.PersistentVolumeClaim
	harness.Want(w.Env, "the claim stays", local.get("data", &claim) && claim.DeletionTimestamp == nil, true)
}

func TestPolicyGivesAHelmOpItsAccount(t *testing.T) {
	w := newWorld(t)
	w.declare("Cluster", "local", "", "agentNamespace: $NS")
	w.Publish("1.0.0", echo)
	w.Create(&corev1.ServiceAccount{ObjectMeta: w.Meta("tenant")})
	w.Create(&fleetv1.Policy{ObjectMeta: w.Meta("limits"), RequireServiceAccount: true, HelmOp: fleetv1.HelmOpRules{
		DefaultServiceAccount: "tenant", AllowedChartPatterns: []string{"app"},
	}})
	w.start()
	web, other := w.helmOp("web", "", ""), w.helmOp("other", fmt.Sprintf("repo: %q, chart: other", w.Repo.URL), "")
	other.awaitMessage(fleetv1.ConditionAccepted, "no Policy allows spec.helm.chart")
	web.awaitMessage(fleetv1.ConditionReady, "tenant")
	w.home.wantData("web", "absent")
	w.Kubectl("", "create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--serviceaccount="+w.Namespace+":tenant")
	web.awaitReady("1.0.0")
	harness.Want(w.Env, "the stored account", web.get().Spec.ServiceAccount, "")
}

func TestTakeoverOfAHelmOp(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	local.addKinds("Bundle", "BundleDeployment")
	objects := []string{configMap("web", "v: '{{ .Chart.Version }}'"), deployment("server")}
	w.installAsFleet(local, harness.Cluster.Tools.Helm4, "web", "app", "1.0.0", objects, "--wait")
	local.giveToFleet("web", &corev1.ConfigMap{})
	local.giveToFleet("server", &appsv1.Deployment{})
	starts := len(local.cluster.Node.Starts(w.Namespace))
	for _, version := range []string{"1.0.0", "1.1.0"} {
		w.Publish(version, harness.Files{"0.yaml": objects[0], "1.yaml": objects[1]})
	}
	w.declare("Bundle", "web", "fleet.cattle.io/fleet-helm-name: web", "")
	w.declare("BundleDeployment", "web", "fleet.cattle.io/bundle-name: web, fleet.cattle.io/bundle-namespace: $NS",
		"options: {helm: {repo: old, releaseName: web}}")
	web := w.helmOp("web", "version: 1.x", "")
	w.Patch(web.object, `{"metadata":{"finalizers":["`+fleetv1.HelmOpFinalizer+`"]}}`)
	w.Must(harness.Client.Status().Patch(t.Context(), web.object,
		client.RawPatch(types.MergePatchType, []byte(`{"status":{"version":"1.0.0"}}`))))
	w.start()
	web.awaitReady("1.0.0")
	local.wantRevision("web", 1)
	harness.Want(w.Env, "pod starts", len(local.cluster.Node.Starts(w.Namespace)), starts)

	// An agent that returns must not find the chart that it last saw, nor another name for the release.
	harness.Want(w.Env, "the BundleDeployment", local.kubectl("", "get", "bundledeployment/web",
		"-o=jsonpath={.spec.paused} {.spec.options.helm.repo} {.spec.options.helm.releaseName}"), "true retired-by-pawl web")

	web.edit("forceSyncGeneration: 1").awaitReady("1.1.0")
	local.wantData("web", "v=1.1.0")
	local.wantRevision("web", 2)
	w.Delete(web.object)
	web.awaitGone()
	local.wantData("web", "absent")
}
