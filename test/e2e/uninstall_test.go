package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestFailedPreDeleteHookKeepsTheReleaseUntilRetriedOrSkipped(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("backup", h.Hook("pre-delete")), h.Job("after", h.Hook("post-delete")))
	fail(e, "backup")
	web := e.Declare("web", "").AwaitReady()
	e.WantText(web.Delete().AwaitStalled("HookFailed"),
		"pre-delete hook Job "+e.Namespace+"/backup", "pawl retry", "--skip-hook backup")
	web.WantHistory("1 uninstalling")
	h.Want(e, "the ConfigMap", e.Value("settings"), "none")

	e.Pawl("retry", "web")
	e.AwaitStart("backup", 2)
	web.AwaitStalled("HookFailed")
	e.Pawl("retry", "web", "--skip-hook", "backup")
	web.AwaitGone()
	web.WantHistory("")
	h.Want(e, "the ConfigMap", e.Value("settings"), "absent")
	e.WantStarted("backup backup after")
}

func TestFinalizerOnAnObjectHoldsTheDeletionWithoutRepeatingHooks(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("before", h.Hook("pre-delete")), h.Job("after", h.Hook("post-delete")))
	web := e.Declare("web", "").AwaitReady()
	settings := h.Read[corev1.ConfigMap](e, "settings")
	e.Patch(settings, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	e.WantText(web.Delete().AwaitMessage("example.com/hold").Message, "ConfigMap "+e.Namespace+"/settings")

	controller.Kill()
	e.StartController()
	web.WipeStatus().AwaitMessage("example.com/hold")
	e.WantStarted("before")
	web.Edit("timeout: 1s").AwaitStalled("DeletionBlocked")
	web.WipeStatus().AwaitStalled("DeletionBlocked")
	e.Patch(settings, `{"metadata":{"finalizers":null}}`)
	web.AwaitGone()
	e.WantStarted("before after")
}

func TestDeletionDuringAnInstallLetsTheHookFinish(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("setup", h.Hook("pre-install")), h.Job("backup", h.Hook("pre-delete")))
	release := hold(e, "setup")
	web := e.Declare("web", "")
	e.AwaitStart("setup", 1)
	web.Delete().AwaitMessage("setup")
	release()
	web.AwaitGone()
	web.WantHistory("")
	h.Want(e, "the ConfigMap", e.Value("settings"), "absent")
	e.WantStarted("setup backup")
}

func TestOrphanedReleaseIsTakenOverByALaterDeclaration(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), randomSecret, h.Job("backup", h.Hook("pre-delete")))
	e.Declare("web", "deletionPolicy: Orphan").AwaitReady().Delete().AwaitGone()
	h.Want(e, "the ConfigMap", e.Value("settings"), "none")
	web := e.Declare("web", "").AwaitReady().WantHistory("1 deployed")
	e.WantStarted("")
	web.Delete().AwaitGone()
	h.Want(e, "the ConfigMap", e.Value("settings"), "absent")
}

func TestOrphanPolicyCallsOffAStalledUninstall(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("backup", h.Hook("pre-delete")))
	stop := fail(e, "backup")
	web := e.Declare("web", "").AwaitReady()
	web.Delete().AwaitStalled("HookFailed")
	web.Edit("deletionPolicy: Orphan").AwaitGone()
	web.WantHistory("1 deployed")

	stop()
	e.Declare("web", "").AwaitReady().WantHistory("1 deployed").Delete().AwaitGone()
	e.WantStarted("backup backup")
}

func TestDeletingADeclarationThatNeverAdoptedLeavesTheRelease(t *testing.T) {
	e, _ := start(t)
	e.Helm("install", "web", e.Publish("1.0.0", h.ConfigMap("settings")))
	web := e.Declare("web", "chart: {version: 9.9.9}")
	web.AwaitMessage("9.9.9")
	web.Delete().AwaitGone()
	web.WantHistory("1 deployed")
}

func TestDeletingTheNamespaceStillRemovesClusterWideObjects(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("backup", h.Hook("pre-delete")),
		h.Files{"role.yaml": `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: {{ .Release.Namespace }}}}`})
	web := e.Declare("web", "").AwaitReady()
	e.Kubectl("", "delete", "namespace", e.Namespace, "--wait=false")
	web.AwaitGone()
	h.Want(e, "the ClusterRole exists", e.Get(client.ObjectKey{Name: e.Namespace}, &rbacv1.ClusterRole{}), false)
}

func TestSuspensionHoldsUpgradesAndDeletion(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	web.Edit("suspend: true").AwaitReady()
	h.Want(e, "reason", web.Edit("values: {value: two}").AwaitMessage("suspended").Reason, "Suspended")
	web.WantHistory("1 deployed")
	web.Edit("suspend: false").AwaitReady().WantHistory("1 superseded, 2 deployed")

	web.Annotate("pawl.dev/suspend", "true").Delete().AwaitMessage("suspended, although the declaration was deleted")
	h.Want(e, "value", e.Value("settings"), "two")
	web.Annotate("pawl.dev/suspend", "false").AwaitGone()
	h.Want(e, "value", e.Value("settings"), "absent")
}
