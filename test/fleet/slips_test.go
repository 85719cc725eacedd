package fleet_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/test/internal/harness"
)

// awaitBound returns a claim's UID.
func (s site) awaitBound(name string) types.UID {
	s.e.T.Helper()
	var claim corev1.PersistentVolumeClaim
	s.e.Eventually("claim "+name+" to be bound", func() bool {
		return s.get(name, &claim) && claim.Status.Phase == corev1.ClaimBound
	})
	return claim.UID
}

func (s site) wantClaim(name string, uid types.UID) {
	s.e.T.Helper()
	var claim corev1.PersistentVolumeClaim
	if !s.get(name, &claim) || claim.UID != uid || claim.DeletionTimestamp != nil {
		s.e.T.Fatalf("claim %s on %s was deleted", name, s.name)
	}
}

// awaitCommand waits until a GitRepo asks for a confirmation, and fails at once if a ConfigMap that should stay goes first.
func (r *repo) awaitCommand(at site, staying ...string) (command string) {
	r.w.T.Helper()
	r.await("a command to confirm with", func(status fleetv1.GitRepoStatus) bool {
		for _, name := range staying {
			if at.data(name) == "absent" {
				r.w.T.Fatalf("%s was uninstalled", name)
			}
		}
		command = regexp.MustCompile(`pawl confirm .*`).FindString(condition(status.Conditions, fleetv1.ConditionReady).Message)
		return command != ""
	})
	return command
}

func (w *world) run(command string) {
	w.T.Helper()
	w.Pawl(strings.Fields(command)[1:]...)
}

func TestRenamedFolderKeepsItsClaimUntilTheGitRepoConsents(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	const named = "{{ .Release.Name }}"
	at := func(dir string) files {
		return chart(dir, "", harness.Claim(`"`+named+`"`), harness.ConfigMap(`"`+named+`"`))
	}
	commit := w.commit(at("before"), plain("other", "one"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 2)
	before := local.awaitBound("apps-before")

	apps.awaitReady(w.commit(at("after"), files{"before": sourcetest.Deleted()}), 2)
	w.Release("apps-before.local").AwaitGone()
	local.wantData("apps-before", "absent")
	local.wantClaim("apps-before", before)

	// The consent needs neither the repository nor a rollout.
	local.awaitBound("apps-after")
	w.git.SetDown(true)
	w.Patch(apps.object, fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}},"spec":{"paused":true}}`,
		v1alpha1.DeleteDataAnnotation))
	apps.deleteAndWait()
	w.Eventually("the claim to go", func() bool { return !local.get("apps-after", &corev1.PersistentVolumeClaim{}) })
	local.wantClaim("apps-before", before)
}

func TestLosingEveryBundleWaitsForAPerson(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	other := files{"test/fleet.yaml": "defaultNamespace: $NS\n", "test/map.yaml": configMap("test", "v: one")}
	commit := w.commit(plain("web", "one"), plain("db", "one"), other)
	controller := w.start()
	apps := w.gitRepo("apps", "paths: [web, db]")
	apps.awaitReady(commit, 2)

	// What a wrong path brings does not count as a survivor, even after a restart.
	first := apps.edit("paths: [test]").awaitCommand(local, "web", "db")
	local.awaitData("test", "v=one")
	controller.Kill()
	w.start()
	next := w.commit(files{"test/map.yaml": configMap("test", "v: two")})
	apps.await("the next commit", func(status fleetv1.GitRepoStatus) bool {
		return status.Commit == next && status.Summary.Ready == 3
	})
	local.wantData("test", "v=two")
	harness.Want(w.Env, "the command", apps.awaitCommand(local, "web", "db"), first)

	apps.edit("paths: [web, db]").awaitReady(next, 2)
	local.wantData("test", "absent")
	local.wantRevision("apps-web", 1)

	second := apps.edit("paths: [wbe]").awaitCommand(local, "web", "db")
	if second == first {
		t.Error("one confirmation would do for two occasions")
	}
	w.run(second)
	local.awaitData("web", "absent")
	local.awaitData("db", "absent")
}

func TestLosingEveryTargetWaitsForAPerson(t *testing.T) {
	w := newWorld(t)
	local := w.local("env: prod")
	commit := w.commit(plain("web", "one"), plain("db", "one"))
	w.start()
	apps := w.gitRepo("apps", "targets: [{clusterName: local}]")
	apps.awaitReady(commit, 2)

	apps.edit("targets: [{clusterName: lcoal}]").awaitCommand(local, "web", "db")
	apps.edit("targets: [{clusterSelector: {matchLabels: {env: prod}}}]").awaitReady(commit, 2)
	local.wantRevision("apps-web", 1)

	w.Patch(&fleetv1.Cluster{ObjectMeta: w.Meta("local")}, `{"metadata":{"labels":{"env":"Prod"}}}`)
	apps.awaitMessage(fleetv1.ConditionReady, "apps-db and 1 more")
	w.run(apps.awaitCommand(local, "web", "db"))
	local.awaitData("web", "absent")
	local.awaitData("db", "absent")
	apps.awaitReady(commit, 0)
}

func TestASecondSlipDoesNotEndTheWaitForAPerson(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	commit := w.commit(plain("web", "one"))
	w.start()
	apps := w.gitRepo("apps", "targets: [{clusterName: local}]")
	apps.awaitReady(commit, 1)
	apps.edit("targets: [{clusterName: lcoal}]").awaitCommand(local, "web")
	apps.edit("paths: [nowhere]")
	w.Eventually("the bundle to be missed", func() bool {
		set := harness.Read[v1alpha1.ReleaseSet](w.Env, "apps-web")
		harness.Want(w.Env, "the set is deleted", set == nil || set.DeletionTimestamp != nil, false)
		return set.Annotations["pawl.dev/vanished"] != ""
	})
	apps.edit("paths: null, targets: [{clusterName: local}]").awaitReady(commit, 1)
	local.wantRevision("apps-web", 1)
}

func TestDeletedClusterGroupUninstallsNothing(t *testing.T) {
	w := newWorld(t)
	local, edge := w.local(""), w.edge(0, "env: prod", "")
	declare := func(selector string) { w.declare("ClusterGroup", "prod", "tier: edge", selector) }
	declare("selector: {matchLabels: {env: prod}}")
	commit := w.commit(plain("web", "one"))
	w.start()
	apps := w.gitRepo("apps", "targets: [{clusterName: local}, {clusterGroupSelector: {matchLabels: {tier: edge}}}]")
	apps.awaitReady(commit, 2)

	w.Delete(&fleetv1.ClusterGroup{ObjectMeta: w.Meta("prod")})
	apps.await("the bundle to stop", func(status fleetv1.GitRepoStatus) bool {
		edge.wantData("web", "v=one")
		return strings.Contains(condition(status.Conditions, fleetv1.ConditionStalled).Message, "ClusterGroup prod is gone")
	})
	harness.Want(w.Env, "releases", apps.get().Status.Summary.Ready, 2)

	// An empty group is an instruction.
	declare("")
	edge.awaitData("web", "absent")
	apps.awaitReady(commit, 1)
	local.wantRevision("apps-web", 1)
}

func TestRenamedGitRepoTakesItsReleasesOver(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	commit := w.commit(plain("named", "one", "name: special"),
		plain("web", "one", "helm: {releaseName: web}"), plain("derived", "one"))
	w.start()
	first := w.gitRepo("first", "")
	first.awaitReady(commit, 3)
	uids := func() (all string) {
		for _, name := range []string{"named", "web"} {
			var found corev1.ConfigMap
			local.get(name, &found)
			all += string(found.UID)
		}
		return all
	}
	before := uids()

	// The deletion comes first, and the new GitRepo cannot be read for a while.
	w.git.SetDown(true)
	w.Delete(first.object)
	second := w.gitRepo("second", "")
	w.Eventually("the deletion to wait", func() bool {
		harness.Want(w.Env, "the ConfigMaps", uids(), before)
		return strings.Contains(first.get().Status.Display.Message, "until GitRepo second has been read")
	})
	w.git.SetDown(false)
	second.awaitReady(commit, 3)

	third := w.gitRepo("third", "paths: [named, web]")
	third.awaitMessage(fleetv1.ConditionStalled, "taken by GitRepo second")
	second.deleteAndWait()
	third.awaitReady(commit, 2)
	harness.Want(w.Env, "the ConfigMaps", uids(), before)
	local.wantRevision("special", 1)
	local.wantRevision("web", 1)
	local.wantData("derived", "absent")
}

func TestBundleMovesToAGitRepoThatPollsLater(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	at := func(dir, name string) files {
		return files{
			dir + "/fleet.yaml": "defaultNamespace: $NS\nhelm: {releaseName: " + name + "}\n",
			dir + "/map.yaml":   configMap(name, "v: one"),
		}
	}
	commit := w.commit(at("a/stays", "a"), at("a/web", "web"), at("b/stays", "b"))
	w.start()
	from, to := w.gitRepo("from", "paths: [a]"), w.gitRepo("to", "paths: [b], pollingInterval: 1h")
	from.awaitReady(commit, 2)
	to.awaitReady(commit, 1)
	before := harness.Read[corev1.ConfigMap](w.Env, "web").UID

	commit = w.commit(at("b/web", "web"), files{"a/web": sourcetest.Deleted()})
	from.await("the removal to wait", func(status fleetv1.GitRepoStatus) bool {
		local.wantData("web", "v=one")
		return strings.Contains(status.Display.Message, "until GitRepo to has been read")
	})
	to.edit("pollingInterval: 1s").awaitReady(commit, 2)
	from.awaitReady(commit, 1)
	harness.Want(w.Env, "the ConfigMap", harness.Read[corev1.ConfigMap](w.Env, "web").UID, before)
}

func TestCrashAfterTheRolloutIsNotReadyAndBlocksDependents(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	commit := w.commit(chart("db", "", harness.Deployment("db")))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 1)

	w.Kubectl("", "annotate", "pods", "--all", "devcluster.pawl.dev/behavior=fail")
	apps.await("the crash to show", func(status fleetv1.GitRepoStatus) bool {
		return status.Summary.NotReady == 1 &&
			condition(status.Conditions, fleetv1.ConditionReady).Status == metav1.ConditionFalse
	})
	commit = w.commit(plain("web", "one", "dependsOn: [{name: apps-db}]"))
	w.Release("apps-web.local").Await("its dependency", func(r *v1alpha1.Release) bool {
		ready := harness.Current(r, v1alpha1.ConditionReady)
		return ready != nil && strings.Contains(ready.Message, "Deployment "+w.Namespace+"/db")
	})
	local.wantData("web", "absent")

	w.Kubectl("", "delete", "pods", "--all")
	apps.awaitReady(commit, 2)
	local.wantRevision("apps-db", 1)
}

func TestTargetsOutOfReachAreNotReady(t *testing.T) {
	w := newWorld(t)
	w.local("")
	w.declare("Cluster", "shop", "", "clientID: registered-by-itself")
	commit := w.commit(plain("web", "one"))
	w.start()
	apps := w.gitRepo("apps", "targets: [{clusterName: shop}]")
	wantUnready := func(releases int) {
		t.Helper()
		status := apps.await("the scan", func(status fleetv1.GitRepoStatus) bool {
			return status.Commit == commit && status.Summary.Ready == releases
		})
		ready := condition(status.Conditions, fleetv1.ConditionReady)
		harness.Want(w.Env, "Ready", ready.Status, metav1.ConditionFalse)
		w.WantText(ready.Message, "out of reach (shop)")
	}
	wantUnready(0)
	apps.edit("targets: [{clusterSelector: {}}]")
	wantUnready(1)
	apps.edit("targets: [{clusterName: local}]").awaitReady(commit, 1)
}
