package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

// keyed is refused by the API server unless .Values.key is a valid key.
var keyed = h.Files{
	"keyed.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: keyed}, data: { {{- .Values.key | quote }}: x}}",
}

func TestFailedInstallConvergesWithoutDeletingAnything(t *testing.T) {
	for name, history := range map[string]string{
		"new name": "1 failed, 2 deployed", "uninstalled name": "1 uninstalled, 2 failed, 3 deployed",
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			chart := e.Publish("1.0.0", h.ConfigMap("good"), keyed, h.Job("before", h.Hook("pre-install")),
				h.Job("after", h.Hook("post-install")))
			if strings.Contains(history, "uninstalled") {
				e.Helm("install", "web", chart, "--set=key=fine", "--no-hooks")
				e.Helm("uninstall", "web", "--keep-history")
			}
			web := e.Declare("web", "{preflight: false, values: {key: 'not a key'}}")
			e.WantText(web.AwaitStalled("ObjectRejected"), "ConfigMap "+e.Namespace+"/keyed", "not a key")
			good := h.Read[corev1.ConfigMap](e, "good").UID
			e.WantStarted("before")

			web.Edit("values: {key: fine}").AwaitReady().WantHistory(history)
			h.Want(e, "the good ConfigMap's UID", h.Read[corev1.ConfigMap](e, "good").UID, good)
			e.WantStarted("before after")
		})
	}
}

func TestFixReplacesAStuckRolloutAtOnce(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("web"), h.Job("migrate", h.Hook("pre-upgrade")), h.Job("undo", h.Hook("pre-rollback")))
	web := e.Declare("web", "{timeout: 30m, onFailure: {action: Rollback}}").AwaitReady()
	web.Edit("values: {image: broken}").AwaitMessage("waiting for Deployment")
	web.Edit("values: {image: fixed}").AwaitReady().WantHistory("1 superseded, 2 failed, 3 deployed")
	e.WantStarted("migrate migrate")
}

func TestNewerIntentLetsARunningHookFinish(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate-{{ .Values.value }}", h.Hook("pre-upgrade")))
	web := e.Declare("web", "{values: {value: a}, onFailure: {action: Rollback}}").AwaitReady()
	release := hold(e, "migrate-b")
	web.Edit("values: {value: b}")
	e.AwaitStart("migrate-b", 1)
	web.Edit("values: {value: c}").AwaitMessage("migrate-b")
	web.WantHistory("1 deployed, 2 pending-upgrade")
	release()
	web.AwaitReady().WantHistory("1 superseded, 2 failed, 3 deployed")
	e.WantStarted("migrate-b migrate-c")
	h.Want(e, "the first Job's outcome", e.Kubectl("", "get", "job", "migrate-b", "-o=jsonpath={.status.succeeded}"), "1")
}

func TestBrokenEditDoesNotDisturbARunningRollout(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("web"), h.Job("after", h.Hook("post-install")))
	release := hold(e, "web")
	web := e.Declare("web", "")
	web.AwaitMessage("waiting for Deployment")
	h.Want(e, "reason", web.Edit("chart: {version: 9.9.9}").AwaitMessage("9.9.9").Reason, "ChartNotFound")
	release()
	web.AwaitHistory("1 deployed")
	web.Edit("chart: {version: 1.0.0}").AwaitReady().WantHistory("1 deployed")
	e.WantStarted("after")
}

func TestStuckReleasesHoldNoWorker(t *testing.T) {
	e, _ := start(t, "--workers=1")
	e.Publish("1.0.0", h.Deployment("{{ .Release.Name }}"))
	var stuck []*h.Release
	for i := range 25 {
		stuck = append(stuck, e.Declare(fmt.Sprint("stuck-", i), "{timeout: 30m, values: {image: broken}}"))
	}
	for _, release := range stuck {
		release.AwaitMessage("waiting for Deployment")
	}
	e.Declare("healthy", "").AwaitReady()
	stuck[0].Edit("values: {image: fixed}").AwaitReady()
	stuck[1].WantHistory("1 pending-install")
}

func TestFailedUpgradeStaysFailedUntilAPersonRetries(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
	web := e.Declare("web", "").AwaitReady()
	stop := fail(e, "migrate")
	web.Edit("values: {value: two}").AwaitStalled("HookFailed")
	stop()
	controller.Kill()
	e.StartController()
	web.WipeStatus().AwaitStalled("HookFailed")
	web.WantHistory("1 deployed, 2 failed")
	e.WantText(e.Helm("history", "web"), `Upgrade "web" failed: pre-upgrade hook`)

	e.Pawl("retry", "web")
	web.AwaitReady().WantHistory("1 superseded, 2 failed, 3 deployed")
	e.WantStarted("migrate migrate")
}

func TestSkippedHookIsSkippedInThatRetryOnly(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-install,pre-upgrade")))
	stop := fail(e, "migrate")
	web := e.Declare("web", "")
	web.AwaitStalled("HookFailed")
	e.Pawl("retry", "web", "--skip-hook=migrate")
	web.AwaitReady()
	e.WantStarted("migrate")
	stop()
	web.Edit("values: {value: two}").AwaitReady()
	e.WantStarted("migrate migrate")
}

func TestRollbackDoesNotCauseAnotherTryAndKeepsData(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Publish("2.0.0", h.ConfigMap("settings"), h.ConfigMap("extra"), h.Claim("data"), h.Job("check", h.Hook("post-upgrade")))
	fail(e, "check")
	web := e.Declare("web", "{values: {value: one}, onFailure: {action: Rollback}}").AwaitReady()
	web.Edit("{values: {value: two}, chart: {version: 2.0.0}}").AwaitMessage("rolled back")
	controller.Kill()
	e.StartController()
	web.WipeStatus().AwaitStalled("HookFailed")

	web.WantHistory("1 superseded, 2 failed, 3 deployed")
	h.Want(e, "value", e.Value("settings"), "one")
	h.Want(e, "the added ConfigMap", e.Value("extra"), "absent")
	h.Want(e, "the added claim is kept", h.Read[corev1.PersistentVolumeClaim](e, "data").DeletionTimestamp == nil, true)
	e.WantText(e.Helm("history", "web"), "Rollback to 1")

	web.Edit("{values: {value: one}, chart: {version: 1.0.0}}").AwaitReady().WantHistory("1 superseded, 2 failed, 3 deployed")
	web.Edit("deleteData: true").Delete().AwaitGone()
	h.Want(e, "the claim is gone after an uninstall", h.Read[corev1.PersistentVolumeClaim](e, "data") == nil, true)
}

func TestRetriesAreCounted(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
	fail(e, "migrate")
	web := e.Declare("web", "onFailure: {action: Rollback, retries: 1}").AwaitReady()
	web.Edit("values: {value: two}").AwaitStalled("HookFailed")
	web.WantHistory("1 superseded, 2 failed, 3 superseded, 4 failed, 5 deployed")
	e.WantStarted("migrate migrate")
}

func TestWaitTimesOutAndNamesTheObject(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("web"))
	web := e.Declare("web", "{timeout: 1s, values: {image: broken}}")
	e.WantText(web.AwaitStalled("Timeout"), "timed out after 1s", "Deployment "+e.Namespace+"/web")
	web.WantHistory("1 failed")
}

func TestFailedManifestJobRunsAgainInARetry(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("seed", nil))
	stop := fail(e, "seed")
	web := e.Declare("web", "waitForJobs: true")
	web.AwaitStalled("JobFailed")
	stop()
	e.Pawl("retry", "web")
	web.AwaitReady()
	web.Edit("values: {value: two}").AwaitReady().WantHistory("1 failed, 2 superseded, 3 deployed")
	e.WantStarted("seed seed")
}
