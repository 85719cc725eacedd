package flux

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// verdicts returns what a Kustomization's health check has made of the states, as in "1 InProgress, 1 Current".
func (w *world) verdicts(states []*helmv2.HelmRelease) string {
	w.T.Helper()
	var all []string
	for _, state := range states {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(state)
		w.Must(err)
		result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
		w.Must(err)
		all = append(all, fmt.Sprint(state.Generation, " ", result.Status))
	}
	return strings.Join(slices.Compact(all), ", ")
}

func TestStatusAndEventsAreAsFluxsToolsReadThem(t *testing.T) {
	w := parallel(t)
	origin := w.push("1.0.0", h.Files{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, appVersion: '7'}"},
		h.ConfigMap("settings"), h.Deployment("web"), hook("migrate", "pre-install,pre-upgrade"))
	version := "1.0.0+" + origin.Encoded()[:12]
	r := w.declare("app", "values: {value: one}").patch("metadata: {annotations: {event.toolkit.fluxcd.io/env: test}}")
	states, finish := r.follow(), w.hold("migrate")
	w.startController()
	r.awaitCondition("Ready=Unknown Progressing", "migrate")
	r.wantConditions("Ready=Unknown Progressing, Reconciling=True Progressing")
	finish()
	r.ready(1).wantConditions("Ready=True InstallSucceeded, Released=True InstallSucceeded")

	status, values := r.get().Status, digest.FromString("value: one\n").String()
	installed := "Helm install succeeded for release " + w.Namespace + "/app.v1 with chart app@" + version
	h.Want(w.Env, "the message", condition(r.get(), "Ready").Message, installed)
	h.Want(w.Env, "the inventory", fmt.Sprint(status.Inventory.Entries),
		fmt.Sprintf("[{%s_settings__ConfigMap v1} {%[1]s_web_apps_Deployment v1}]", w.Namespace))
	h.Want(w.Env, "the last attempt",
		fmt.Sprintln(status.LastAttemptedReleaseAction, status.LastAttemptedRevision, status.LastAttemptedRevisionDigest,
			status.LastAttemptedConfigDigest, status.LastAttemptedGeneration),
		fmt.Sprintln("install", version, origin, values, 1))

	r.edit("values: {value: two}").ready(2)
	w.fail("migrate")
	r.edit("values: {value: three}").stalled("1 superseded, 2 deployed, 3 failed")
	h.Want(w.Env, "the verdicts", w.verdicts(states()), "1 InProgress, 1 Current, 2 InProgress, 2 Current, 3 InProgress, 3 Failed")
	for _, state := range states() {
		if ready := condition(state, "Ready"); ready.Status == "True" && state.Status.ObservedGeneration == state.Generation {
			h.Want(w.Env, "the revision of a ready generation", int64(state.Status.History[0].Version), state.Generation)
		}
	}
	var history []string
	for _, snapshot := range r.get().Status.History {
		history = append(history, fmt.Sprint(snapshot.Version, " ", snapshot.Action, " ", snapshot.Status))
	}
	h.Want(w.Env, "status.history", strings.Join(history, ", "), "3 upgrade failed, 2 upgrade deployed")

	r.awaitPosted("InstallSucceeded UpgradeSucceeded UpgradeFailed")
	events := w.receiver.Events("app")
	first, last := events[0], events[2]
	h.Want(w.Env, "the first event", fmt.Sprintln(first.Severity, first.ReportingController, first.InvolvedObject.Kind, first.Message),
		fmt.Sprintln("info helm-controller HelmRelease", installed))
	h.Want(w.Env, "its object", first.InvolvedObject.UID, r.get().UID)
	h.Want(w.Env, "its metadata", fmt.Sprint(first.Metadata), fmt.Sprint(map[string]string{
		"event.toolkit.fluxcd.io/env": "test", "helm.toolkit.fluxcd.io/revision": version, "helm.toolkit.fluxcd.io/token": values,
		"helm.toolkit.fluxcd.io/app-version": "7", "helm.toolkit.fluxcd.io/oci-digest": origin.String(),
	}))
	h.Want(w.Env, "the failure", last.Severity+" "+last.Metadata["helm.toolkit.fluxcd.io/token"],
		"error "+digest.FromString("value: three\n").String())
}

func TestARequestTakesEffectOnce(t *testing.T) {
	w, controller := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), hook("migrate", "pre-upgrade"))
	r := w.declare("app", "").ready(1).request("1").wantHistory("1 deployed")
	r.patch("metadata: {annotations: {" + helmv2.ForceAnnotation + ": stray}}").request("2").wantHistory("1 deployed")

	finish := w.hold("migrate")
	r.patch("metadata: {annotations: {" + helmv2.ForceAnnotation + ": '3', " + helmv2.ReconcileAnnotation + ": '3'}}")
	w.AwaitStart("migrate", 1)
	h.Want(w.Env, "the request that has been answered", r.get().Status.LastHandledReconcileAt, "2")
	controller.Kill()
	finish()
	controller = w.startController()
	status := r.ready(2).get().Status
	h.Want(w.Env, "the requests that have been answered", status.LastHandledReconcileAt+" "+status.LastHandledForceAt, "3 3")
	r.awaitPosted("InstallSucceeded UpgradeSucceeded")

	controller.Kill()
	w.startController()
	r.patch("metadata: {annotations: {" + helmv2.ForceAnnotation + ": null}}").request("4").ready(2)
	r.request("5", helmv2.ResetAnnotation).ready(2)
	r.request("6", helmv2.ForceAnnotation).wantHistory("1 superseded, 2 superseded, 3 deployed")
	r.awaitPosted("InstallSucceeded UpgradeSucceeded UpgradeSucceeded")
	w.WantStarted("migrate migrate")
}

func TestAHungReceiverDelaysNoRelease(t *testing.T) {
	w, _ := start(t)
	w.receiver.Hung.Store(true)
	w.push("1.0.0", h.ConfigMap("settings"))
	r := w.declare("app", "").ready(1).edit("values: {value: two}").ready(2)
	// Pawl is still trying to post the first event, or that would be lost.
	w.receiver.Hung.Store(false)
	r.awaitPosted("InstallSucceeded UpgradeSucceeded")
}

func TestAnIdleOrFailingHelmReleaseCausesNoWrite(t *testing.T) {
	w := parallel(t)
	proxy, throughProxy := w.Proxy()
	w.startController(throughProxy, "--no-cross-namespace-refs")
	chart := []h.Files{h.ConfigMap("{{ .Release.Name }}"), h.Job("{{ .Release.Name }}", h.Hook("pre-upgrade")), {
		"check.yaml": `{{ if .Values.broken }}{{ fail "broken" }}{{ end }}`,
	}}
	w.push("1.0.0", chart...)
	w.publish("1.0.0", chart...)
	// wantNone waits for two seconds without such a request, and then for longer than the shortest timers.
	wantNone := func(what string, matches func(faultproxy.Request) bool) {
		matching := func() []faultproxy.Request {
			return slices.DeleteFunc(proxy.Requests(), func(request faultproxy.Request) bool {
				isOthers := request.Namespace != "" && request.Namespace != w.Namespace // The sweeper looks at all tests' hooks.
				return isOthers || !matches(request)
			})
		}
		var count int
		if !h.Poll(func() bool { count = len(matching()); clock.Elapse(2 * time.Second); return len(matching()) == count }) {
			t.Fatalf("%s do not end: %v", what, matching()[count:])
		}
		clock.Elapse(6 * time.Second)
		h.Want(w.Env, what, fmt.Sprint(matching()[count:]), "[]")
	}
	oci, kept := w.declare("oci", "{interval: 1s, driftDetection: {mode: enabled}}"), w.declare("kept", fromRepository("1.0.0"))
	oci.ready(1)
	kept.ready(1)
	wantNone("requests while idle", func(faultproxy.Request) bool { return true })

	w.fail("")
	oci.edit("{values: {value: two}, upgrade: {remediation: {remediateLastFailure: true}}}")
	kept.edit("{values: {value: two}, upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1h}}}")
	w.Must(w.sources.Offer(t.Context(), "ExternalArtifact", w.Key("app"), w.sources.Store("1.0.0", []byte("no archive"))))
	states := map[string]string{
		"chartRef: {kind: OCIRepository, name: absent}":                  "Ready=False SourceNotReady",
		"chartRef: {kind: OCIRepository, name: app, namespace: default}": "Ready=False AccessDenied",
		"chartRef: {kind: ExternalArtifact, name: app}":                  "Ready=False ArtifactFailed",
		"valuesFrom: [{kind: Secret, name: absent}]":                     "Ready=False ValuesError",
		"values: {broken: true}":                                         "Ready=False InstallFailed",
		"serviceAccountName: default":                                    "Ready=False InstallFailed",
		"kubeConfig: {secretRef: {name: absent}}":                        "Ready=False InstallFailed",
		"upgrade: {preserveValues: true}":                                "Ready=False SpecInvalid",
		"suspend: true":                                                  "PawlReady=False Suspended:Suspended",
		fromRepository("9.0.0"):                                          "Ready=False SourceNotReady",

		"chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: a, namespace: default}}}": "Ready=False AccessDenied",
	}
	declared := map[helmRelease]string{oci: "Ready=False RollbackSucceeded", kept: "Ready=False UpgradeFailed"}
	for spec, state := range states {
		declared[w.declare(fmt.Sprint("failing-", len(declared)), spec)] = state
	}
	for r, state := range declared {
		r.awaitCondition(state)
	}
	wantNone("writes while failing", faultproxy.Request.IsWrite)
}
