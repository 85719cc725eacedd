package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func widgetRule(e *h.Env, expressions string) string {
	return fmt.Sprintf("healthChecks: [{apiVersion: %s.example/v1, kind: Widget, %s}]", e.Namespace, expressions)
}

func TestHealthRuleDecidesTheWaitAndHealthAndItsChangeAddsNoRevision(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"crds/widgets.yaml": operatedCRD(e)}, operatedWidget(e))
	web := e.Declare("web", widgetRule(e, `current: "status.disks = 2"`))
	e.WantText(web.AwaitStalled("HealthCheckInvalid"), "spec.healthChecks[0].current: line 1, column 14")
	web.WantHistory("")

	web.Edit(widgetRule(e, `current: "status.disk == 2"`)).AwaitMessage("status.disk is not set")
	reportWidget(e, `{"observedGeneration":1,"disks":2,"phase":"Failed"}`)
	web.AwaitMessage(": disk is not set")
	e.WantText(e.Pawl("why", "web"), "spec.healthChecks[0].current cannot be evaluated")
	web.Edit(widgetRule(e, `current: "status.disks == 2"`)).AwaitReady().AwaitHealth(metav1.ConditionTrue)

	reportWidget(e, `{"disks":1,"phase":"Running"}`)
	e.WantText(web.AwaitHealth(metav1.ConditionFalse), "Widget "+e.Namespace+"/one is not ready")
	web.Edit(widgetRule(e, `current: "status.disks >= 1"`)).AwaitReady().AwaitHealth(metav1.ConditionTrue)
	web.WantHistory("1 deployed")
}

func TestFailureByAHealthRuleEndsTheWaitAtOnceAndACorrectedRuleResumesIt(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("before", h.Hook("pre-install")), h.Job("after", h.Hook("post-install")),
		h.ConfigMap("settings"), h.Deployment("web"))
	release := hold(e, "web")
	const rule = `healthChecks: [{apiVersion: v1, kind: ConfigMap, failed: "%s", current: "!has(data.broken)"}]`
	web := e.Declare("web", fmt.Sprintf(rule, "has(data.value)"))
	e.WantText(web.AwaitStalled("Unhealthy"), "ConfigMap "+e.Namespace+"/settings has failed", "spec.healthChecks[0].failed is true")
	release()
	web.Edit(fmt.Sprintf(rule, "has(data.broken)")).AwaitReady().WantHistory("1 deployed").AwaitHealth(metav1.ConditionTrue)
	e.WantStarted("before after")
	e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta("settings")}, `{"data":{"broken":"yes"}}`)
	e.WantText(web.AwaitHealth(metav1.ConditionFalse), "ConfigMap "+e.Namespace+"/settings has failed")
}

func TestHealthRuleHoldsForAHookAndAJobAndQuotesNoSecret(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("daemon", nil), h.Files{"secret.yaml": `{apiVersion: v1, kind: Secret,
  metadata: {name: login, annotations: {helm.sh/hook: pre-install}}, stringData: {expires: hunter2}}`})
	defer hold(e, "daemon")()
	web := e.Declare("web", `{waitForJobs: true, healthChecks: [{apiVersion: batch/v1, current: "status.active == 1"},
  {apiVersion: v1, kind: Secret,
    current: "duration(string(base64.decode(data.expires)) + '!') > duration('1h') || has(data.issued)"}]}`)
	message := web.AwaitMessage("waiting for hook Secret " + e.Namespace + "/login").Message
	h.Want(e, message+" quotes the Secret", strings.Contains(message, "hunter"), false)
	e.Patch(&corev1.Secret{ObjectMeta: e.Meta("login")}, `{"stringData":{"issued":"yes"}}`)
	web.AwaitReady().WantHistory("1 deployed")
}

func TestCustomResourceThatFailedByAHealthRuleMayRecover(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"crds/widgets.yaml": operatedCRD(e)}, operatedWidget(e))
	web := e.Declare("web", widgetRule(e, `failed: "status.disks == 0", current: "status.disks > 0"`))
	web.AwaitMessage("status.disks is not set")
	reportWidget(e, `{"observedGeneration":1,"disks":0}`)
	e.WantText(web.AwaitStalled("Unhealthy"), "goes on once that is healthy")
	reportWidget(e, `{"disks":1}`)
	web.AwaitReady().WantHistory("1 deployed")
}

func TestApplyGoesByAHealthRuleAndByItsCorrection(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	apply := func(failed string) error {
		_, err := h.Run(fmt.Sprintf(`{apiVersion: pawl.dev/v1alpha1, kind: Release, metadata: {name: web}, spec: {
  chart: {repo: %q, name: app, version: 1.0.0}, healthChecks: [{apiVersion: v1, failed: %q, current: "true"}]}}`, e.Repo.URL, failed),
			h.Pawl, "apply", "-n", e.Namespace, "-f", "-")
		return err
	}
	e.WantText(fmt.Sprint(apply("has(")), "correct spec.healthChecks[0].failed: line 1")
	e.Release("web").WantHistory("")
	e.WantText(fmt.Sprint(apply("has(data.value)")), "spec.healthChecks[0].failed is true")
	e.Must(apply("has(data.broken)"))
	e.Release("web").WantHistory("1 deployed")
}
