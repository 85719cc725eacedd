package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestQuickEditsDuringTheFirstInstallEndAtTheLastValues(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"),
		h.Job("setup", h.Hook("pre-install")), h.Job("seed", h.Hook("post-install")))
	release := hold(e, "setup")
	web := e.Declare("web", "values: {value: v0}")
	e.AwaitStart("setup", 1)
	for i := 1; i <= 5; i++ {
		web.Edit(fmt.Sprintf("values: {value: v%d}", i))
	}
	web.AwaitMessage("waiting for pre-install hook")
	release()

	web.AwaitReady().WantHistory("1 failed, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "v5")
	e.WantStarted("setup seed")
	e.WantText(e.Helm("history", "web"), "superseded: a newer declaration replaced it", "Install complete")
}

func TestEditsThatRaceWithAnInstallEndAtTheLastValues(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"))
	e.Declare("warm", "{chart: {name: absent}}").AwaitMessage("absent")
	web := e.Declare("web", "values: {value: v0}")
	for i := 1; i <= 5; i++ {
		web.Edit(fmt.Sprintf("values: {value: v%d}", i))
	}
	web.AwaitReady()
	h.Want(e, "value", e.Value("settings"), "v5")
	h.Want(e, "deployed revisions", strings.Count(web.History(), "deployed"), 1)
	h.Want(e, "a complaint about the name", strings.Contains(controller.Log(), "re-use"), false)
}

func TestOneChangeGivesOneRevisionAndOneJob(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("job-{{ .Release.Revision }}", nil))
	web := e.Declare("web", "waitForJobs: true").AwaitReady()
	web.Edit("values: {value: changed}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	e.WantStarted("job-1 job-2")
	h.Want(e, "the first Job is pruned", h.Read[batchv1.Job](e, "job-1") == nil, true)
	h.Want(e, "finalizers", len(h.Read[batchv1.Job](e, "job-2").Finalizers), 0)
	h.Want(e, "events", strings.Join(web.Events(), "\n"),
		"Installed: revision 1 is deployed, with chart app 1.0.0\nUpgraded: revision 2 is deployed, with chart app 1.0.0")
}

func TestWipedStatusAndRestartAddNoRevision(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", randomSecret, h.Job("setup", h.Hook("pre-install,pre-upgrade")))
	web := e.Declare("web", "").AwaitReady()
	password := string(h.Read[corev1.Secret](e, "password").Data["password"])
	record := web.Records()[0].ResourceVersion

	web.WipeStatus().AwaitReady()
	controller.Kill()
	downloads := len(e.Repo.Requests())
	web.WipeStatus()
	e.StartController()
	web.AwaitReady().WantHistory("1 deployed")

	h.Want(e, "the record's version", web.Records()[0].ResourceVersion, record)
	h.Want(e, "password", string(h.Read[corev1.Secret](e, "password").Data["password"]), password)
	h.Want(e, "requests to the repository", len(e.Repo.Requests()), downloads)
	h.Want(e, "chart", web.Get().Status.Chart.Version, "1.0.0")
	e.WantStarted("setup")
}

func TestCosmeticEditsAddNoRevision(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"config.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings},
  data: {value: {{ .Values.a.b.c | quote }}}}`})
	web := e.Declare("web", `valuesYAML: "a: {b: {c: one, d: 1}}\nz: true"`).AwaitReady()
	web.Edit(`valuesYAML: "a: {b: {c: two, d: 1}}\nz: true"`).AwaitReady()
	web.Edit(`valuesYAML: "\ufeff# a comment\r\nz: true\r\n---\r\na:\r\n  b:\r\n    d: 1.0\r\n    c: 'two'\r\n"`).AwaitReady()
	web.Edit(`{valuesYAML: "z: true", values: {a: {b: {c: two, d: 1}}}, timeout: 9m}`).AwaitReady()
	web.Edit("chart: {version: 1.0.x}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "two")
}

func TestForceTokenGivesOneUpgrade(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	web.Annotate(v1alpha1.ForceAnnotation, "a").AwaitRevision(2)
	web.WipeStatus().AwaitReady().WantHistory("1 superseded, 2 deployed")
}

func TestKillDuringAJobResumesTheSameRevision(t *testing.T) {
	const ttl = "ttlSecondsAfterFinished: 0"
	for name, c := range map[string]struct {
		job     h.Files
		expires bool
	}{
		"hook":                    {job: h.Job("migrate", h.Hook("pre-upgrade"))},
		"hook whose TTL expires":  {job: h.Job("migrate", h.Hook("pre-upgrade"), ttl), expires: true},
		"manifest":                {job: h.Job("migrate", nil)},
		"manifest with a TTL too": {job: h.Job("migrate", nil, ttl), expires: true},
	} {
		t.Run(name, func(t *testing.T) {
			e, controller := start(t)
			e.Publish("1.0.0", h.ConfigMap("settings"))
			e.Publish("2.0.0", h.ConfigMap("settings"), c.job)
			web := e.Declare("web", "waitForJobs: true").AwaitReady()
			release := hold(e, "migrate")
			web.Edit("chart: {version: 2.0.0}")
			e.AwaitStart("migrate", 1)
			uid := h.Read[batchv1.Job](e, "migrate").UID

			controller.Kill()
			web.WipeStatus()
			if c.expires {
				release()
				e.Eventually("the TTL to expire", func() bool {
					return h.Read[batchv1.Job](e, "migrate").DeletionTimestamp != nil
				})
			}
			e.StartController()
			if !c.expires {
				web.AwaitMessage("migrate")
				h.Want(e, "the Job's UID", h.Read[batchv1.Job](e, "migrate").UID, uid)
				release()
			}

			web.AwaitReady().WantHistory("1 superseded, 2 deployed")
			e.WantStarted("migrate")
			h.Want(e, "the Job is gone", h.Read[batchv1.Job](e, "migrate") == nil, c.expires)
		})
	}
}

func TestExpiredJobIsNotRecreatedByAResumedOperation(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.Deployment("web"), h.Job("seed", nil, "ttlSecondsAfterFinished: 0"))
	release := hold(e, "web")
	web := e.Declare("web", "")
	e.AwaitStart("seed", 1)
	controller.Kill()
	e.Eventually("the TTL to expire", func() bool { return h.Read[batchv1.Job](e, "seed") == nil })
	e.StartController()
	release()
	web.AwaitReady().WantHistory("1 deployed")
	e.WantStarted("seed")
}

func TestRestartDuringAWaitKeepsTheInstall(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.Deployment("web"), h.Job("before", h.Hook("pre-install")), h.Job("after", h.Hook("post-install")))
	release := hold(e, "web")
	web := e.Declare("web", "")
	web.AwaitMessage("waiting for Deployment")
	h.Want(e, "step", web.Get().Status.Step, "wait")
	record := web.Records()[0].UID

	e.Must(controller.Stop())
	e.StartController()
	web.WipeStatus().AwaitMessage("waiting for Deployment")
	release()

	web.AwaitReady().WantHistory("1 deployed")
	h.Want(e, "the record's UID", web.Records()[0].UID, record)
	e.WantStarted("before after")
}

func TestTwentyCreateAndDeleteCyclesEachRunThePreDeleteHook(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), h.ConfigMap("kept", "helm.sh/resource-policy: keep"),
		h.Job("backup", h.Hook("pre-delete")),
		h.ConfigMap("passing", h.Hook("pre-delete", "hook-delete-policy: hook-succeeded")...))
	for cycle := 1; cycle <= 20; cycle++ {
		web := e.Declare("web", "").AwaitReady().WantHistory("1 deployed")
		web.Delete().AwaitGone()
		web.WantHistory("")
		h.Want(e, "runs of the hook", len(e.Started()), cycle)
	}
	left := e.Kubectl("", "get", "configmaps,secrets,deployments,jobs", "-o", "name")
	h.Want(e, "objects left", strings.Join(strings.Fields(left), " "),
		"configmap/kept configmap/kube-root-ca.crt job.batch/backup")
}
