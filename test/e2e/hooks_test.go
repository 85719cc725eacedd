package e2e

import (
	"context"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestEachHookFiresOnItsOwnEventOnly(t *testing.T) {
	e, _ := start(t)
	var hooks []h.Files
	for _, event := range []string{
		"pre-install", "post-install", "pre-upgrade", "post-upgrade",
		"pre-rollback", "post-rollback", "pre-delete", "post-delete", "test",
	} {
		hooks = append(hooks, h.Job(event, h.Hook(event)))
	}
	e.Publish("1.0.0", append(hooks, h.ConfigMap("settings"))...)
	web := e.Declare("web", "onFailure: {action: Rollback}").AwaitReady()
	web.WipeStatus().AwaitReady()
	e.WantStarted("pre-install post-install")

	web.Edit("{test: true, values: {value: two}}").AwaitReady()
	web.WipeStatus().AwaitReady()
	e.WantStarted("pre-install post-install pre-upgrade post-upgrade test")

	fail(e, "test")
	e.WantText(web.Edit("values: {value: three}").AwaitStalled("HookFailed"), "rolled back", "test hook")
	web.Delete().AwaitGone()
	e.WantStarted("pre-install post-install pre-upgrade post-upgrade test " +
		"pre-upgrade post-upgrade test pre-rollback post-rollback pre-delete post-delete")
}

func TestHookForTwoEventsStartsOncePerOperation(t *testing.T) {
	for name, hook := range map[string]h.Files{
		"Job":                     h.Job("migrate", h.Hook("pre-install,pre-upgrade")),
		"Job that nothing clears": h.Job("migrate", h.Hook("pre-install,pre-upgrade", "hook-delete-policy: hook-failed")),
		"Pod":                     h.Pod("migrate", h.Hook("pre-install,pre-upgrade")),
		"Pod with a node name":    h.Pod("migrate", h.Hook("pre-install,pre-upgrade"), "nodeName: devcluster"),
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.ConfigMap("settings"), hook)
			web := e.Declare("web", "").AwaitReady()
			e.WantStarted("migrate")
			web.Edit("values: {value: two}").AwaitReady()
			e.WantStarted("migrate migrate")
		})
	}
}

func TestHooksRunByWeightThenName(t *testing.T) {
	e, _ := start(t)
	weighted := func(name, weight string) h.Files {
		return h.Job(name, h.Hook("pre-install", "hook-weight: '"+weight+"'"))
	}
	e.Publish("1.0.0", weighted("a", "10"), weighted("b", "-5"), weighted("d", "2"), weighted("e", "heavy"),
		h.Pod("c", h.Hook("pre-install", "hook-weight: '2'")))
	e.Declare("web", "").AwaitReady()
	e.WantStarted("b e c d a")
}

func TestDeletePoliciesFollowTheOutcome(t *testing.T) {
	e, _ := start(t)
	policy := func(name string) []string { return h.Hook("pre-install", "hook-delete-policy: "+name) }
	e.Publish("1.0.0", h.ConfigMap("a-gone", policy("hook-succeeded")...), h.Job("b-stays", policy("hook-failed")),
		h.Job("c-gone", policy("hook-succeeded")), h.Job("d-fails", policy("hook-failed")),
		h.Job("e-never", policy("hook-failed")))
	fail(e, "d-fails")
	web := e.Declare("web", "")
	e.WantText(web.AwaitStalled("HookFailed"),
		"pre-install hook Job "+e.Namespace+"/d-fails failed", "BackoffLimitExceeded", "pawl retry")
	h.Want(e, "Jobs left", e.Kubectl("", "get", "jobs", "-o", "name"), "job.batch/b-stays\n")
	h.Want(e, "the ConfigMap", e.Value("a-gone"), "absent")
	e.WantStarted("b-stays c-gone d-fails")
}

func TestAbsentHookObjectEndsTheWaitForItsDeletion(t *testing.T) {
	e, _ := start(t)
	const policy = "hook-delete-policy: before-hook-creation"
	e.Publish("1.0.0", h.Deployment("web"),
		h.ConfigMap("script", h.Hook("pre-install,pre-upgrade", policy, "hook-weight: '-1'")...),
		h.Job("migrate-{{ .Release.Revision }}", h.Hook("pre-install,pre-upgrade", policy)))
	web := e.Declare("web", "timeout: 30m").AwaitReady()
	first := h.Read[corev1.ConfigMap](e, "script").UID
	web.Edit("values: {value: two}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the hook ConfigMap was recreated", h.Read[corev1.ConfigMap](e, "script").UID != first, true)
	e.WantStarted("migrate-1 migrate-2")
}

func TestJobThatIsDeletedAsItEndsKeepsItsOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		annotations []string
		fails, down bool
		history     string
	}{
		"failed":               {fails: true, history: "1 failed"},
		"succeeded":            {history: "1 deployed"},
		"failed hook":          {annotations: h.Hook("pre-install"), fails: true, history: "1 failed"},
		"succeeded hook":       {annotations: h.Hook("pre-install"), history: "1 deployed"},
		"failed while down":    {annotations: h.Hook("pre-install"), fails: true, down: true, history: "1 failed"},
		"succeeded while down": {down: true, history: "1 deployed"},
	} {
		t.Run(name, func(t *testing.T) {
			e, controller := start(t)
			e.Publish("1.0.0", h.Job("work", c.annotations, "ttlSecondsAfterFinished: 0"))
			release := hold(e, "work")
			if c.fails {
				fail(e, "work")
			}
			web := e.Declare("web", "waitForJobs: true")
			e.AwaitStart("work", 1)
			if c.down {
				controller.Kill()
			}
			release()
			if c.down {
				e.Eventually("the Job's deletion", func() bool { return h.Read[batchv1.Job](e, "work").DeletionTimestamp != nil })
				e.StartController()
			}
			web.AwaitHistory(c.history)
			e.Eventually("the Job to go", func() bool { return h.Read[batchv1.Job](e, "work") == nil })
			e.WantStarted("work")
		})
	}
}

func TestDestroyedJobWaitsForAPerson(t *testing.T) {
	for name, c := range map[string]struct {
		work   h.Files
		object client.Object
		retry  []string
		starts string
	}{
		"hook, run again": {h.Job("work", h.Hook("pre-install")), &batchv1.Job{}, nil, "first work work"},
		"hook, skipped": {
			h.Job("work", h.Hook("pre-install")), &batchv1.Job{}, []string{"--skip-hook", "work"}, "first work",
		},
		"hook Pod, run again": {h.Pod("work", h.Hook("pre-install")), &corev1.Pod{}, nil, "first work work"},
		"manifest, run again": {h.Job("work", nil), &batchv1.Job{}, nil, "first work work"},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.Job("first", h.Hook("pre-install")), c.work)
			release := hold(e, "work")
			web := e.Declare("web", "{waitForJobs: true, onFailure: {retries: 3}}")
			e.AwaitStart("work", 1)
			e.Get(e.Key("work"), c.object)
			e.Delete(c.object)

			e.WantText(web.AwaitStalled("OutcomeUnknown"), "outcome is unknown", "pawl retry", "--skip-hook work")
			web.WipeStatus().AwaitStalled("OutcomeUnknown")
			web.WantHistory("1 pending-install")
			release()
			e.WantStarted("first work")

			e.Pawl(append([]string{"retry", "web"}, c.retry...)...)
			web.AwaitReady().WantHistory("1 deployed")
			e.WantStarted(c.starts)
		})
	}
}

func TestJobWhoseFinalizerWasForcedOffIsNotAssumedToHaveSucceeded(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.Job("work", h.Hook("pre-install")))
	hold(e, "work")
	web := e.Declare("web", "")
	e.AwaitStart("work", 1)
	controller.Kill()
	job := h.Read[batchv1.Job](e, "work")
	e.Must(h.Client.Patch(context.Background(), job,
		client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	e.Delete(job)
	e.StartController()
	web.AwaitStalled("OutcomeUnknown")
	e.WantStarted("work")
}

func TestRetryDoesNotStartBesideAHookThatTimedOut(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("migrate-{{ .Release.Revision }}", h.Hook("pre-install")))
	release := hold(e, "migrate-1")
	web := e.Declare("web", "timeout: 5s")
	e.AwaitStart("migrate-1", 1)
	e.WantText(web.AwaitStalled("HookFailed"), "timed out after 5s")

	web.Edit("timeout: 5m")
	e.Pawl("retry", "web")
	h.Want(e, "reason", web.AwaitMessage("still runs").Reason, "JobStillRunning")
	web.WantHistory("1 failed")
	release()
	web.AwaitReady().WantHistory("1 failed, 2 deployed")
	e.WantStarted("migrate-1 migrate-2")
}

func TestHookThatNeverGotAPodDoesNotBlockItsFix(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Pod("migrate", h.Hook("pre-install"), "nodeSelector: {disk: absent}"))
	e.Publish("1.0.1", h.Pod("migrate", h.Hook("pre-install")))
	web := e.Declare("web", "timeout: 1s")
	web.AwaitStalled("HookFailed")
	web.Edit("{timeout: 5m, chart: {version: 1.0.1}}").AwaitReady().WantHistory("1 failed, 2 deployed")
	e.WantStarted("migrate")
}

func TestJobThatTheChartSuspendsStaysSuspended(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("later", nil, "suspend: true"), h.Job("after", h.Hook("post-install")))
	e.Declare("web", "").AwaitReady()
	job := h.Read[batchv1.Job](e, "later")
	h.Want(e, "suspended", *job.Spec.Suspend, true)
	h.Want(e, "finalizers", strings.Join(job.Finalizers, ","), "")
	e.WantStarted("after")
}

func TestSweeperFreesAJobWhoseReleaseIsGone(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.Job("work", h.Hook("pre-install")))
	hold(e, "work")
	web := e.Declare("web", "")
	e.AwaitStart("work", 1)
	controller.Kill()
	e.Patch(web.Get(), `{"metadata":{"finalizers":null}}`)
	web.Delete().AwaitGone()
	e.Delete(&web.Records()[0])
	e.StartController()
	e.Eventually("the finalizer to go", func() bool { return len(h.Read[batchv1.Job](e, "work").Finalizers) == 0 })
}
