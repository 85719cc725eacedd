package flux

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestEachVerbHasItsOwnHooksWaitAndTimeout(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.Deployment("web"), h.ConfigMap("settings"),
		hook("install", "pre-install"), hook("upgrade", "post-upgrade"),
		hook("rollback", "pre-rollback"), hook("delete", "pre-delete"))
	r := w.declare("app", `
values: {image: broken}
timeout: 1h
install: {disableHooks: true, disableWait: true}
rollback: {disableHooks: true}
uninstall: {disableHooks: true}
`).ready(1)
	r.edit("values: {image: server}").ready(2)
	w.WantStarted("upgrade")
	r.edit("{values: {value: three}, upgrade: {disableHooks: true}}").ready(3)

	r.edit("{values: {image: broken}, upgrade: {timeout: 1s, remediation: {remediateLastFailure: true}}}")
	r.stalled("1 superseded, 2 superseded, 3 superseded, 4 failed, 5 deployed")
	r.awaitCondition("Released=False UpgradeFailed", "1s", "web")
	r.remove()
	w.WantStarted("upgrade")
}

func TestCleanupOnFailSparesDataJobsAndWhatWasThere(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("old"), h.ConfigMap("staying"))
	r := w.declare("app", "upgrade: {cleanupOnFail: true}").ready(1)
	w.fail("verify")
	w.Create(&corev1.ConfigMap{ObjectMeta: w.Meta("taken")})
	w.push("2.0.0", h.ConfigMap("staying"), h.ConfigMap("added"), h.ConfigMap("taken"), h.Claim("data"), h.Job("task", nil),
		hook("verify", "post-upgrade"))
	r.stalled("1 deployed, 2 failed")
	h.Want(w.Env, "the ConfigMaps", w.Value("staying")+" "+w.Value("added")+" "+w.Value("taken"), "none absent none")
	h.Want(w.Env, "the claim's deletion", h.Read[corev1.PersistentVolumeClaim](w.Env, "data").DeletionTimestamp, nil)
	h.Want(w.Env, "the Job's deletion", h.Read[batchv1.Job](w.Env, "task").DeletionTimestamp, nil)

	// A person's rescue stands, but is not what is declared.
	w.Helm("rollback", "app", "1")
	r.awaitCondition("Ready=False ForeignRevision")
	r.awaitCondition("Stalled=True ForeignRevision")
}

func TestCRDPoliciesAreThoseOfTheVerb(t *testing.T) {
	w, _ := start(t)
	group := w.Namespace + ".test.pawl.dev"
	push := func(version string, fields ...string) {
		w.push(version, h.ConfigMap("settings"), h.Files{"crds/widgets.yaml": h.CRD(group, "v1", fields...)})
	}
	read := func(path string) string {
		return w.Kubectl("", "get", "crd", "widgets."+group, "--ignore-not-found", "--output=jsonpath={"+path+"}")
	}
	const fields = ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties"
	push("1.0.0", "one")
	r := w.declare("app", "install: {crds: Skip}").ready(1)
	h.Want(w.Env, "a skipped CRD", read(fields), "")
	push("2.0.0", "two")
	r.ready(2)
	w.WantText(read(".metadata.labels"), `"`+helmv2.NameLabel+`":"app"`)
	const updated = `{"three":{"type":"string"},"two":{"type":"string"}}`
	replaced := `{"four":{"type":"string"},` + updated[1:]
	push("3.0.0", "two", "three")
	r.ready(3)
	h.Want(w.Env, "its own CRD, server-side", read(fields), updated)
	r.edit("upgrade: {serverSideApply: disabled}").ready(3)
	push("4.0.0", "two", "three", "four")
	r.ready(4)
	h.Want(w.Env, "its own CRD, client-side", read(fields), updated)
	r.edit("{values: {value: five}, upgrade: {crds: CreateReplace}}").ready(5)
	h.Want(w.Env, "a replaced CRD", read(fields), replaced)

	w.pushAs("other", "1.0.0", h.Files{"crds/widgets.yaml": h.CRD(group, "v1", "five")})
	w.declare("other", "chartRef: {kind: OCIRepository, name: other}").ready(1)
	h.Want(w.Env, "another release's CRD", read(fields), replaced)
	r.remove()
	h.Want(w.Env, "the CRD after the uninstall", read(fields), replaced)
}

func TestDisablingHooksFreesAnUninstallThatOneHasStopped(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), hook("farewell", "pre-delete"))
	w.fail("farewell")
	r := w.declare("app", "").ready(1)
	w.Delete(r.stub())
	r.awaitCondition("Ready=False UninstallFailed", "farewell")
	r.edit("uninstall: {disableHooks: true}").await("deletion", func(object *helmv2.HelmRelease) bool { return object == nil })
	h.Want(w.Env, "the object", w.Value("settings"), "absent")
	w.WantStarted("farewell")
}

func TestOwnershipIsTakenAndForceReplaces(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"))
	w.Create(&corev1.ConfigMap{ObjectMeta: w.Meta("settings"), Data: map[string]string{"value": "theirs", "extra": "theirs"}})
	data := func() string {
		return w.Value("settings") + " " + h.Read[corev1.ConfigMap](w.Env, "settings").Data["extra"]
	}
	r := w.declare("app", "install: {disableTakeOwnership: true}")
	r.awaitCondition("Ready=False InstallFailed", "disableTakeOwnership")
	r.edit("install: null").ready(1)
	h.Want(w.Env, "the data", data(), "none theirs")
	r.edit("{values: {value: two}, upgrade: {force: true}}").ready(2)
	h.Want(w.Env, "the data after a server-side upgrade", data(), "two theirs")
	r.edit("{values: {value: three}, upgrade: {serverSideApply: disabled}}").ready(3)
	h.Want(w.Env, "the data after a client-side upgrade", data(), "three ")
}

func TestAnInstallFollowsAnUninstallThatKeptItsHistory(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"),
		hook("install", "pre-install"), hook("upgrade", "pre-upgrade"), hook("delete", "pre-delete"))
	w.fail("upgrade")
	r := w.declare("app", "uninstall: {keepHistory: true}").ready(1).edit("values: {value: two}").stalled("1 deployed, 2 failed")
	r.remove().wantHistory("1 superseded, 2 uninstalled")
	h.Want(w.Env, "the object", w.Value("settings"), "absent")
	w.WantText(w.Helm("history", "app"), "Uninstallation complete")

	// One that never installs has nothing to uninstall.
	w.declare("app", "chartRef: {kind: OCIRepository, name: absent}").awaitCondition("Ready=False SourceNotReady")
	r.remove().wantHistory("1 superseded, 2 uninstalled")

	w.declare("app", "").ready(3).wantConditions("Ready=True InstallSucceeded, Released=True InstallSucceeded")
	h.Want(w.Env, "the object", w.Value("settings"), "none")
	r.remove().wantHistory("").awaitPosted("InstallSucceeded UpgradeFailed UninstallSucceeded InstallSucceeded UninstallSucceeded")
	w.WantStarted("install upgrade delete install delete")
}

func TestAnUninstallCanOrphanDependentsAndNeedNotWait(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.Deployment("web"), h.ConfigMap("held"))
	r := w.declare("app", "uninstall: {deletionPropagation: orphan, disableWait: true}").ready(1)
	w.Patch(&corev1.ConfigMap{ObjectMeta: w.Meta("held")}, `{"metadata": {"finalizers": ["test.pawl.dev/hold"]}}`)
	r.remove().wantHistory("")
	h.Want(w.Env, "the held object is terminating", h.Read[corev1.ConfigMap](w.Env, "held").DeletionTimestamp != nil, true)
	w.Eventually("the Deployment to go", func() bool { return h.Read[appsv1.Deployment](w.Env, "web") == nil })
	sets := &appsv1.ReplicaSetList{}
	w.Must(h.Client.List(t.Context(), sets, client.InNamespace(w.Namespace)))
	h.Want(w.Env, "ReplicaSets", len(sets.Items), 1)
	h.Want(w.Env, "its owners", len(sets.Items[0].OwnerReferences), 0)
}

func TestTestsAreFilteredAndMayFail(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), h.Pod("bad", h.Hook("test")), h.Pod("good", h.Hook("test")))
	w.fail("bad")
	r := w.declare("app", "test: {enable: true, filters: [{name: bad, exclude: true}]}").ready(1)
	r.wantConditions("Ready=True TestSucceeded, Released=True InstallSucceeded, TestSuccess=True TestSucceeded")
	h.Want(w.Env, "the test's phase", r.get().Status.History[0].TestHooks["good"].Phase, "Succeeded")
	w.WantStarted("good")

	r.edit("{values: {value: two}, test: {filters: [{name: bad}], ignoreFailures: true}}").ready(2)
	r.wantConditions("Ready=True UpgradeSucceeded, Released=True UpgradeSucceeded, TestSuccess=False TestFailed")
	w.WantStarted("good bad")

	r.edit("{values: {value: three}, upgrade: {remediation: {ignoreTestFailures: false}}}")
	r.stalled("1 superseded, 2 deployed, 3 failed")
	r.wantConditions(
		"Ready=False TestFailed, Released=True UpgradeSucceeded, Stalled=True RetriesExceeded, TestSuccess=False TestFailed")
	r.awaitPosted("InstallSucceeded TestSucceeded UpgradeSucceeded TestFailed UpgradeSucceeded TestFailed")
}

func TestASuspendedHelmReleaseWaitsAndItsDeletionLeavesTheRelease(t *testing.T) {
	w, _ := start(t)
	w.publish("1.0.0", h.ConfigMap("settings"), hook("farewell", "pre-delete"))
	r := w.declare("app", fromRepository("1.0.0")).ready(1)
	r.edit("{suspend: true, values: {value: two}}").awaitCondition("PawlReady=False Suspended:Suspended")
	r.wantHistory("1 deployed").wantConditions("Ready=True InstallSucceeded, Released=True InstallSucceeded")
	r.edit("suspend: false").ready(2)
	r.edit("suspend: true").remove().wantHistory("1 superseded, 2 deployed")
	h.Want(w.Env, "the value", w.Value("settings"), "two")
	w.WantStarted("")

	w.declare("app", fromRepository("1.0.0")+"\nvalues: {value: two}").ready(2).remove().wantHistory("")
	w.WantStarted("farewell")
}
