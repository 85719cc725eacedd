package k3s

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/kinds"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestTargetNamespaceAndDriver(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own)
	first := e.Namespace + "-a"
	exists := func(namespace, name string) bool {
		return e.Get(client.ObjectKey{Namespace: namespace, Name: name}, &corev1.ConfigMap{})
	}
	web := declare(e, "web", "{driver: configmap, targetNamespace: "+first+"}").awaitMessage(first)
	web.edit("createNamespace: true").awaitReady()
	h.Want(e, "the record is a ConfigMap", exists(first, "sh.helm.release.v1.web.v1"), true)
	err := h.Client.Patch(context.Background(), web.stub(),
		client.RawPatch(types.MergePatchType, []byte(`{"spec":{"driver":"secret"}}`)))
	e.WantText(fmt.Sprint(err), "driver cannot change")
	web.remove()
	h.Want(e, "the release", exists(first, "web") || exists(first, "sh.helm.release.v1.web.v1"), false)
}

func TestStatusEventsAndIgnoredCharts(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Deployment("{{ .Release.Name }}"))
	ignored := []chart{
		declare(e, "unmanaged", "", annotated(helmv1.UnmanagedAnnotation, "")),
		declare(e, "foreign", "", annotated(helmv1.ManagedByAnnotation, "other")),
		declare(e, "empty", "chart: ''"),
	}
	// Its pods never turn ready, and nothing waits for them.
	web := declare(e, "web", "{set: {image: broken}, bootstrap: true, jobImage: any, "+
		"podSecurityContext: {runAsUser: 1}, securityContext: {privileged: false}}").awaitReady()
	web.patchStatus("null").awaitReady().edit("jobImage: another").awaitReady().wantHistory("1 deployed")
	h.Want(e, "events", strings.Join(web.events("FieldsIgnored"), "\n"),
		"Pawl runs Helm in no Job, so it ignores bootstrap, jobImage, podSecurityContext, securityContext")
	h.Want(e, "JobCreated", condition(web.get(), helmv1.ConditionJobCreated).Status, metav1.ConditionTrue)
	h.Want(e, "Failed", condition(web.get(), helmv1.ConditionFailed).Status, metav1.ConditionFalse)
	e.Kubectl("", "wait", "--for=condition=Ready", "hc/web")
	e.WantText(e.Kubectl("", "get", "hc", "web"), "FAILED   READY", "False    True")

	e.WantText(web.edit("helmVersion: v2").awaitFailed("UnsupportedVersion"), "remove the field")
	h.Want(e, "JobCreated", condition(web.get(), helmv1.ConditionJobCreated).Status, metav1.ConditionFalse)
	web.annotate(helmv1.UnmanagedAnnotation, "true").remove().wantHistory("1 deployed")
	for _, one := range ignored {
		object := one.wantHistory("").get()
		h.Want(e, one.name+": marks", len(object.Finalizers)+len(object.Status.Conditions), 0)
	}
	e.WantText(e.Pawl("get", "helmchart/foreign"), "Pawl leaves it alone")
	for _, length := range []int{54, 70} {
		long := declare(e, strings.Repeat("n", length), "")
		e.WantText(long.awaitFailed("SpecInvalid"), "at most 53 characters")
		long.remove()
	}
}

func TestConflictsAreForcedOnlyWhereUpstreamWouldWin(t *testing.T) {
	e := start(t)
	archive := e.Publish("1.0.0", own)
	e.Helm3("install", "helm3", archive)
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("taken")})
	charts := map[string]chart{}
	for name, spec := range map[string]string{
		"auto": "failurePolicy: abort", "forced": "forceConflicts: true", "client": `serverSide: "false"`, "helm3": "",
	} {
		charts[name] = declare(e, name, spec)
	}
	for name, one := range charts {
		one.awaitRevision(1)
		e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta(name)}, `{"data":{"value":"by hand"}}`)
		one.edit("set: {value: declared}")
	}
	for name, one := range charts {
		want := "declared"
		if name == "auto" {
			one.awaitFailed("FieldConflict")
			want = "by hand"
		} else {
			one.awaitRevision(2)
		}
		h.Want(e, name, e.Value(name), want)
	}
	taken := declare(e, "taken", "")
	taken.awaitMessage("takeOwnership").edit("takeOwnership: true").awaitRevision(1)
}

func TestFailurePoliciesAndTheCLI(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Job("{{ .Release.Name }}-migrate", h.Hook("pre-upgrade")),
		h.Job("{{ .Release.Name }}-backup", h.Hook("pre-delete")))
	repair := h.Cluster.Node.Fail(e.Namespace, "")
	again := declare(e, "again", "{failurePolicy: reinstall, backOffLimit: 1}")
	abort := declare(e, "abort", "failurePolicy: abort")
	// A config with values only gets this policy from the distributions' schema.
	configure(e, "abort", "failurePolicy: reinstall")
	for _, one := range []chart{again, abort} {
		one.awaitReady().edit("set: {value: new}")
	}
	e.WantText(abort.awaitFailed("HookFailed"), "pawl retry -n "+e.Namespace+" helmchart/abort")
	again.awaitFailed("HookFailed")
	again.wantHistory("1 deployed, 2 failed, 3 failed")
	abort.wantHistory("1 deployed, 2 failed")
	h.Want(e, "an uninstall began", strings.Contains(fmt.Sprint(e.Started()), "backup"), false)
	e.WantText(e.Pawl("get"), "again", "abort", "Stalled")

	repair()
	e.Pawl("retry", "helmchart/abort")
	abort.awaitRevision(3)
	var summary kinds.Summary
	e.Must(json.Unmarshal([]byte(e.Pawl("get", "abort", "-o", "json")), &summary))
	h.Want(e, "summary", fmt.Sprintln(summary.Kind, summary.State, summary.Revision, summary.Chart.Version),
		"HelmChart Ready 3 1.0.0\n")
}

func TestTimeoutBoundsAHook(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Job("setup", h.Hook("pre-install")))
	defer h.Cluster.Node.Hold(e.Namespace, "setup")()
	web := declare(e, "web", "{timeout: 1s, failurePolicy: abort}")
	e.WantText(web.awaitFailed("HookFailed"), "setup timed out after 1s")
}

func TestAddOnsConvergeInAnyOrderWithOneRevisionEach(t *testing.T) {
	e := start(t)
	group, namespace := e.Namespace+".test.pawl.dev", e.Namespace+"-shared"
	e.Publish("1.0.0", h.Files{"widget.yaml": "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: first}}"})
	e.Publish("2.0.0", own)
	e.Publish("3.0.0", h.Files{
		"crd.yaml":       h.CRD(group, "v1"),
		"namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}",
	})
	user := declare(e, "user", "").awaitMessage("Widget")
	tenant := declare(e, "tenant", "{version: 2.0.0, targetNamespace: "+namespace+"}").awaitMessage(namespace)
	tenant.release.Target = namespace
	base := declare(e, "base", "version: 3.0.0")
	for _, one := range []chart{base, user, tenant} {
		one.awaitReady().wantHistory("1 deployed")
	}
	base.remove()
	e.WantText(e.Kubectl("", "get", "widgets."+group), "first")
}

func TestOnlyAConfinedControllerHoldsAChartToItsAccount(t *testing.T) {
	e := prepare(t)
	e.Publish("1.0.0", own)
	confined := e.StartController(k3s, "--compat-confined")
	untrusted := &h.Env{T: t, Namespace: e.Namespace + "-tenant", Repo: e.Repo}
	e.CreateNamespace(untrusted.Namespace)
	web := declare(untrusted, "web", "", func(object *helmv1.HelmChart) { object.Labels[h.ShardLabel] = e.Namespace })
	declare(e, "trusted", "").awaitReady()
	web.awaitMessage("acts as service account " + untrusted.Namespace + "/default").wantHistory("")
	confined.Kill()
	e.StartController(k3s)
	web.awaitReady()
}
