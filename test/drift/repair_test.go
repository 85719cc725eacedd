package drift

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
)

const correct = "{values: {value: one}, drift: {mode: Correct}}"

func TestRepairRestoresTheExactBytesAndShowsNone(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", password,
		h.Files{"text.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: text}, data: {value: " correct horse\t\r\n"}}`})
	web := s.Declare("web", "").AwaitReady()
	secret := func() string { return fmt.Sprintf("%q", h.Read[corev1.Secret](s.Env, "password").Data) }
	original := secret()
	s.setValue("text", "edited", "someone")
	s.Kubectl("", "patch", "secret/password", "-p", `{"stringData":{"password":"tr0ub4dor","key":"tr0ub4dor"}}`)
	shown := awaitChanged(web, "/data/key was changed by kubectl-patch",
		"/data/password was changed", "/data/value was changed by someone")

	web.Edit("drift: {mode: Correct}")
	awaitNoDrift(web)
	h.Want(s.Env, "the Secret", secret(), original)
	h.Want(s.Env, "the ConfigMap", s.Value("text"), " correct horse\t\r\n")
	s.Kubectl("", "delete", "secret/password")
	s.Eventually("the Secret", func() bool { return h.Read[corev1.Secret](s.Env, "password") != nil })
	h.Want(s.Env, "the new Secret", secret(), original)

	web.Edit("values: {next: true}").AwaitRevision(2)
	h.Want(s.Env, "the Secret after an upgrade", secret(), original)

	shown += fmt.Sprint(web.Events()) + s.controller.Log()
	s.WantText(shown, "DriftCorrected")
	for _, value := range []string{"tr0ub4dor", "correct horse", "AP+Afw=="} {
		if strings.Contains(shown, value) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(value))[:8]) {
			t.Errorf("%q is in: %s", value, shown)
		}
	}
}

func TestFiftyEditsAddNoRevisionAndRunNoHook(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"), h.Job("seed", nil),
		h.Job("migrate", h.Hook("pre-install,pre-upgrade,pre-rollback")))
	web := s.Declare("web", "{values: {value: one}, waitForJobs: true, drift: {mode: Correct}}").AwaitReady()
	record := web.Records()[0].ResourceVersion
	for range 50 {
		s.setValue("settings", "mine", "kubectl-edit")
		s.awaitValue("settings", "one")
	}
	h.Want(s.Env, "events", fmt.Sprint(web.Events()[1:]),
		"[DriftCorrected: put back as in revision 1: ConfigMap "+s.Namespace+
			"/settings: /data/value was changed by kubectl-edit]")
	for i := range 50 {
		s.setValue("settings", fmt.Sprint(i), "script")
	}
	s.awaitValue("settings", "one")
	awaitNoDrift(web)
	h.Want(s.Env, "the record's version", web.WantHistory("1 deployed").Records()[0].ResourceVersion, record)
	s.WantStarted("migrate seed")
}

func TestRepairBacksOffFromAnotherWriter(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("contested"), h.ConfigMap("quiet"))
	web := s.Declare("web", correct).AwaitReady()
	mark := s.mark()
	var done atomic.Bool
	stopped := make(chan error, 1)
	t.Cleanup(func() { done.Store(true) })
	go func() {
		var err error
		for ; err == nil && !done.Load(); clock.Elapse(20 * time.Millisecond) {
			err = setValue(s.Meta("contested"), "theirs", "other-operator")
		}
		stopped <- err
	}()
	awaitDrift(web, metav1.ConditionTrue, "Contested", "/contested: /data/value", "other-operator keeps", "drift.ignore")
	s.setValue("quiet", "two", "someone")
	s.awaitValue("quiet", "one")
	// Six at once, then pauses that double from a second, and one for the other object.
	if clock.Poll(2*time.Second, func() bool { return len(s.since(mark, writesObjects)) > 16 }) {
		t.Errorf("too many repairs: %v", s.since(mark, writesObjects))
	}
	done.Store(true)
	s.Must(<-stopped)
	s.awaitValue("contested", "one")
	awaitNoDrift(web)
	web.AwaitReady().WantHistory("1 deployed")
}

func TestIgnoredFieldsAndObjectsStayAsTheyAre(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.Deployment("web", "replicas: 1", "minReadySeconds: 1"),
		h.ConfigMap("cache-a"), h.ConfigMap("optional"), h.ConfigMap("settings"), password)
	web := s.Declare("web", `
wait: false
drift:
  mode: Correct
  ignore:
    - {target: {kind: Deployment}, paths: [/spec/replicas, /spec/template/spec/containers/0/image]}
    - {target: {kind: ConfigMap, name: "cache-.*"}}
    - {target: {name: optional}, missing: true}
    - paths: [/stringData/password]
`).AwaitReady()
	s.Kubectl("", "patch", "deployment/web",
		"-p", `{"spec":{"replicas":2,"template":{"spec":{"containers":[{"name":"main","image":"pinned"}]}}}}`)
	s.Kubectl("", "patch", "secret/password", "-p", `{"stringData":{"password":"rotated"}}`)
	s.setValue("cache-a", "warm", "someone")
	s.setValue("optional", "two", "someone")
	s.awaitValue("optional", "none")
	s.Kubectl("", "delete", "configmap/optional")
	h.Want(s.Env, "verdict", compareAll(web), "NoDrift")

	s.Kubectl("", "patch", "deployment/web", "-p", `{"spec":{"minReadySeconds":9}}`)
	s.Kubectl("", "patch", "secret/password", "-p", `{"data":{"key":null}}`)
	s.Eventually("the repairs", func() bool {
		return h.Read[appsv1.Deployment](s.Env, "web").Spec.MinReadySeconds == 1 &&
			h.Read[corev1.Secret](s.Env, "password").Data["key"] != nil
	})
	spec := h.Read[appsv1.Deployment](s.Env, "web").Spec
	h.Want(s.Env, "what is ignored",
		fmt.Sprintln(*spec.Replicas, spec.Template.Spec.Containers[0].Image, s.Value("cache-a"), s.Value("optional"),
			string(h.Read[corev1.Secret](s.Env, "password").Data["password"])), "2 pinned warm absent rotated\n")
}

func TestStrictSeesAndRemovesAdditions(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.Deployment("web"))
	web := s.Declare("web", "wait: false").AwaitReady()
	add := func(manager, pod string) {
		s.Kubectl("", "patch", "deployment/web", "--field-manager="+manager, "-p", `{"spec":{"template":{"spec":`+pod+`}}}`)
	}
	add("meddler", `{"hostAliases":[{"ip":"192.0.2.1","hostnames":["db"]}],`+
		`"containers":[{"name":"main","env":[{"name":"DEBUG","value":"1"}]}]}`)
	add("mesh", `{"containers":[{"name":"main","env":[{"name":"PROXY","value":"on"}]}]}`)
	h.Want(s.Env, "verdict", compareAll(web), "NoDrift")

	web.Edit("drift: {strict: true, allowManagers: [mesh]}")
	report := awaitChanged(web, "/spec/template/spec/hostAliases/0 was added by meddler", "/spec/template/spec/containers/0/env/")
	h.Want(s.Env, "additions", strings.Count(report, "was added"), 2)

	pod := func() string {
		return s.Kubectl("", "get", "deployment/web", "-o=jsonpath={..env[*].name} {..hostAliases} {..spec.nodeSelector}")
	}
	web.Edit("drift: {mode: Correct}")
	awaitNoDrift(web)
	h.Want(s.Env, "the pod", pod(), "PROXY  ")
	add("meddler", `{"nodeSelector":{"disk":"ssd"}}`)
	s.Eventually("the selector to go", func() bool { return pod() == "PROXY  " })
	s.Kubectl("", "label", "deployment/web", "team=a")
	s.Kubectl("", "annotate", "deployment/web", "helm.sh/resource-policy=keep")
	s.Eventually("the label to go", func() bool { return h.Read[appsv1.Deployment](s.Env, "web").Labels["team"] == "" })
	h.Want(s.Env, "verdict", compareAll(web), "NoDrift")
	h.Want(s.Env, "policy", h.Read[appsv1.Deployment](s.Env, "web").Annotations["helm.sh/resource-policy"], "keep")
	web.WantHistory("1 deployed")
}

func TestAnAdditionThatCannotGoStaysWithItsManager(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", "drift: {mode: Correct, strict: true}").AwaitReady()
	s.Kubectl("", "patch", "configmap/settings", "-p", `{"immutable":true}`)
	awaitDrift(web, metav1.ConditionTrue, "RepairFailed", "/immutable was added by kubectl-patch")
	s.settle()
	web.Edit("drift: {allowManagers: [kubectl-patch]}")
	awaitNoDrift(web)
}

func TestFieldsAppliedInHelmsNameAreRemoved(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", correct).AwaitReady()
	live := h.Read[corev1.ConfigMap](s.Env, "settings")
	live.APIVersion, live.Kind, live.ManagedFields = "v1", "ConfigMap", nil
	live.Data["added"] = "more"
	edited, err := json.Marshal(live)
	s.Must(err)
	s.Kubectl(string(edited), "apply", "--server-side", "--field-manager=helm", "-f", "-")
	s.WantText(web.AwaitEvent("DriftCorrected"), "/data/added")
	h.Want(s.Env, "the added value", h.Read[corev1.ConfigMap](s.Env, "settings").Data["added"], "")
}

func TestRepairNeitherRecreatesNorSteals(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("frozen"), h.ConfigMap("taken"))
	web := s.Declare("web", correct).AwaitReady()
	frozen := h.Read[corev1.ConfigMap](s.Env, "frozen")
	s.Patch(frozen, `{"immutable":true,"data":{"value":"two"}}`)
	s.Patch(h.Read[corev1.ConfigMap](s.Env, "taken"),
		`{"metadata":{"annotations":{"meta.helm.sh/release-name":"other"}},"data":{"value":"two"}}`)
	awaitDrift(web, metav1.ConditionTrue, "RepairFailed", "/frozen: /data/value was changed", "data is immutable",
		"/taken belongs to Helm release "+s.Namespace+"/other")
	s.settle()
	h.Want(s.Env, "the UID", h.Read[corev1.ConfigMap](s.Env, "frozen").UID, frozen.UID)
	h.Want(s.Env, "the other release's value", s.Value("taken"), "two")
	s.Delete(frozen)
	s.awaitValue("frozen", "one")
}

func TestADeletedCRDComesBackWithItsObjects(t *testing.T) {
	s := start(t)
	group := s.Namespace + ".example.com"
	s.Publish("1.0.0", h.Files{
		"crd.yaml":    strings.Replace(h.CRD(group, "v1", "size"), "Namespaced", "Cluster", 1),
		"widget.yaml": "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: one}, spec: {size: small}}",
	})
	web := s.Declare("web", "").AwaitReady()
	s.Kubectl("", "delete", "crd/widgets."+group)
	awaitChanged(web, "CustomResourceDefinition widgets."+group+" is missing", "one is missing")
	web.Edit("drift: {mode: Correct}")
	awaitNoDrift(web)
	widget := &manifest.Object{}
	widget.SetAPIVersion(group + "/v1")
	widget.SetKind("Widget")
	widget.SetName("one")
	s.Patch(widget, `{"spec":{"size":"large"}}`)
	s.Eventually("the size", func() bool {
		return s.Get(s.Key("one"), widget) && manifest.Text(widget, "spec", "size") == "small"
	})
}

func TestNothingIsRepairedWhileSuspendedFailedOrDeleted(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"))
	s.Publish("2.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
	s.Publish("3.0.0", h.Files{"broken.yaml": `{{ fail "no" }}`})
	web := s.Declare("web", correct).AwaitReady()
	wantOnlyAReport := func(manager string) {
		t.Helper()
		s.setValue("settings", "mine", manager)
		awaitChanged(web, manager)
		h.Want(s.Env, "value", s.Value("settings"), "mine")
	}
	web.Edit("suspend: true").AwaitReady()
	wantOnlyAReport("while-suspended")
	web.Edit("suspend: false")
	s.awaitValue("settings", "one")

	web.Edit("chart: {version: 3.0.0}").AwaitStalled("")
	wantOnlyAReport("while-unrendered")

	defer h.Cluster.Node.Fail(s.Namespace, "migrate")()
	web.Edit("{chart: {version: 2.0.0}, onFailure: {action: Rollback}}").
		AwaitHistory("1 superseded, 2 failed, 3 deployed").AwaitStalled("HookFailed")
	wantOnlyAReport("while-failed")

	web.Edit("{chart: {version: 1.0.0}}").AwaitReady()
	s.awaitValue("settings", "one")
	web.Edit("suspend: true").Delete().AwaitMessage("the declaration was deleted")
	s.setValue("settings", "mine", "while-deleted")
	s.settle()
	h.Want(s.Env, "value", s.Value("settings"), "mine")
}

func TestAPersonsRevisionIsPutBackWithOne(t *testing.T) {
	s := start(t)
	chart := s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", correct).AwaitReady()
	s.Helm("upgrade", "web", chart, "--set=value=manual")
	web.AwaitRevision(3).AwaitHistory("1 superseded, 2 superseded, 3 deployed")
	h.Want(s.Env, "value", s.Value("settings"), "one")
	s.Helm("rollback", "web", "2")
	web.AwaitRevision(5)
	awaitNoDrift(web)
	s.settle()
	web.WantHistory("1 superseded, 2 superseded, 3 superseded, 4 superseded, 5 deployed")
	h.Want(s.Env, "value", s.Value("settings"), "one")
	h.Want(s.Env, "repairs of Helm's work in progress", len(eventsOf(web, "DriftCorrected")), 0)
}
