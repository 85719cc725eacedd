package k3s

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestEditsDuringTheInstallEndAtTheLastValues(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Job("setup", h.Hook("pre-install")))
	release := h.Cluster.Node.Hold(e.Namespace, "setup")
	web := declare(e, "web", "set: {value: v0}")
	e.AwaitStart("setup", 1)
	for i := 1; i <= 5; i++ {
		web.edit(fmt.Sprintf("set: {value: v%d}", i))
	}
	web.awaitMessage("waiting for pre-install hook")
	release()
	web.awaitReady().wantHistory("1 failed, 2 deployed")
	h.Want(e, "value", e.Value("web"), "v5")
	e.WantStarted("setup")
}

func TestOneChangeGivesOneRevisionAndOneJobDespiteACrash(t *testing.T) {
	e := prepare(t)
	controller := e.StartController(k3s)
	e.Publish("1.0.0", own, h.Job("migrate", h.Hook("pre-upgrade")), h.Job("job-{{ .Release.Revision }}", nil))
	web := declare(e, "web", "").awaitReady()
	e.AwaitStart("job-1", 1)
	release := h.Cluster.Node.Hold(e.Namespace, "migrate")
	web.edit("set: {value: changed}")
	e.AwaitStart("migrate", 1)
	controller.Kill()
	web.patchStatus("null")
	e.StartController(k3s)
	release()

	web.awaitRevision(2).patchStatus("null").awaitReady().wantHistory("1 superseded, 2 deployed")
	e.AwaitStart("job-2", 1)
	e.WantStarted("job-1 migrate job-2")
	h.Want(e, "the Job exists", h.Read[batchv1.Job](e, "job-2") != nil, true)
}

func TestALeftoverDeleteJobSkipsNoUninstall(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Job("backup", h.Hook("pre-delete")))
	for cycle := 1; cycle <= 2; cycle++ {
		// One is there before the chart, and another when it is deleted.
		leaveFinishedJob(e, "helm-delete-web")
		web := declare(e, "web", "").awaitReady().wantHistory("1 deployed")
		h.Want(e, "the leftover is gone", h.Read[batchv1.Job](e, "helm-delete-web") == nil, true)
		leftover := leaveFinishedJob(e, "helm-delete-web")
		web.remove().wantHistory("")
		h.Want(e, "value", e.Value("web"), "absent")
		e.AwaitStart("backup", cycle)
		e.Delete(leftover)
	}
}

func TestAForcedUpgradeKeepsABoundClaim(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Claim("data"))
	web := declare(e, "web", "forceConflicts: true").awaitReady()
	var before *corev1.PersistentVolumeClaim
	e.Eventually("the claim to be bound", func() bool {
		before = h.Read[corev1.PersistentVolumeClaim](e, "data")
		return before.Status.Phase == corev1.ClaimBound
	})
	web.edit("set: {value: a}").awaitRevision(2).edit(`{serverSide: "false", set: {value: b}}`).awaitRevision(3)
	after := h.Read[corev1.PersistentVolumeClaim](e, "data")
	h.Want(e, "UID", after.UID, before.UID)
	h.Want(e, "volume", after.Spec.VolumeName, before.Spec.VolumeName)
}
