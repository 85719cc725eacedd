package k3s

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestANewTargetNamespaceIsRefusedAndDeletionLeavesNothing(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own)
	elsewhere := e.Namespace + "-b"
	e.CreateNamespace(elsewhere)
	web := declare(e, "web", "").awaitRevision(1)

	e.WantText(web.edit("targetNamespace: "+elsewhere).awaitFailed("ReleaseMoved"), "back to "+e.Namespace)
	web.edit("targetNamespace: null").awaitRevision(1)
	// This is what kubectl replace does to the metadata.
	e.Patch(web.stub(), `{"metadata":{"annotations":null,"finalizers":null},"spec":{"timeout":"9m"}}`)
	web.awaitRevision(1).edit("targetNamespace: " + elsewhere).awaitFailed("ReleaseMoved")
	web.patchStatus("null").awaitFailed("ReleaseMoved")

	web.remove().wantHistory("")
	h.Want(e, "value", e.Value("web"), "absent")
	h.Want(e, "a second release", e.Get(client.ObjectKey{Namespace: elsewhere, Name: "web"}, &corev1.ConfigMap{}), false)
}

func awaitBound(e *h.Env, name string) (claim *corev1.PersistentVolumeClaim) {
	e.T.Helper()
	e.Eventually("claim "+name+" to be bound", func() bool {
		claim = h.Read[corev1.PersistentVolumeClaim](e, name)
		return claim != nil && claim.Status.Phase == corev1.ClaimBound
	})
	return claim
}

func wantKept(e *h.Env, claim *corev1.PersistentVolumeClaim) {
	e.T.Helper()
	live := h.Read[corev1.PersistentVolumeClaim](e, claim.Name)
	h.Want(e, "claim "+claim.Name+" is kept", live != nil && live.UID == claim.UID && live.DeletionTimestamp == nil, true)
}

func TestAHelmChartsClaimGoesOnlyWithConsent(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own, h.Claim("data"), h.Job("migrate", h.Hook("pre-upgrade")))
	e.Publish("2.0.0", own)
	web := declare(e, "web", "{failurePolicy: reinstall, backOffLimit: 1}").awaitRevision(1)
	claim := awaitBound(e, "data")

	repair := h.Cluster.Node.Fail(e.Namespace, "migrate")
	web.edit("set: {value: new}").awaitFailed("HookFailed")
	wantKept(e, claim)
	repair()
	web.edit("version: 2.0.0").awaitReady()
	wantKept(e, claim)
	web.remove().wantHistory("")
	wantKept(e, claim)

	web = declare(e, "web", "", annotated(v1alpha1.DeleteDataAnnotation, "true")).awaitRevision(1)
	wantKept(e, claim)
	web.remove()
	h.Want(e, "the claim exists", h.Read[corev1.PersistentVolumeClaim](e, "data") != nil, false)
}

func TestAHelmChartShowsHealthAfterItsOperation(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", h.Deployment("server"))
	awaitHealth := func(web chart, want metav1.ConditionStatus) {
		web.await(fmt.Sprint("Healthy=", want), func(object *helmv1.HelmChart) bool {
			return condition(object, v1alpha1.ConditionHealthy).Status == want
		})
	}
	web := declare(e, "web", "").awaitRevision(1)
	awaitHealth(web, metav1.ConditionTrue)
	e.Kubectl("", "patch", "deployment/server", "-p",
		`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},`+
			`"template":{"metadata":{"annotations":{"devcluster.pawl.dev/behavior":"hold"}}}}}`)
	awaitHealth(web, metav1.ConditionFalse)
	e.WantText(e.Pawl("get", "helmchart/web", "-o=json"), `"unhealthy"`, "server")
}

func TestAHelmChartThatMovesToAnotherNamespaceKeepsItsRelease(t *testing.T) {
	e := prepare(t)
	e.StartController(k3s, h.RealRenameWindow)
	e.Publish("1.0.0", own, h.Claim("data"), h.Job("setup", h.Hook("pre-install,pre-delete")))
	old := declare(e, "web", "").awaitRevision(1)
	claim := awaitBound(e, "data")
	other := &h.Env{T: t, Namespace: e.Namespace + "-addons", Repo: e.Repo}
	e.CreateNamespace(other.Namespace)

	e.Delete(old.stub())
	moved := declare(other, "web", "targetNamespace: "+e.Namespace, func(object *helmv1.HelmChart) {
		object.Labels[h.ShardLabel] = e.Namespace
	})
	moved.awaitRevision(1)
	old.awaitGone().wantHistory("1 deployed")
	wantKept(e, claim)
	e.WantStarted("setup")
}
