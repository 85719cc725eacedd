package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

// operatedCRD defines a kind of any shape, with a status subresource, in a group of the test's own.
func operatedCRD(e *h.Env) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%s.example},
  spec: {group: %[1]s.example, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true,
    storage: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		e.Namespace)
}

func operatedWidget(e *h.Env) h.Files {
	return h.Files{"widget.yaml": "{apiVersion: " + e.Namespace + ".example/v1, kind: Widget, metadata: {name: one}, spec: {size: 1}}"}
}

func widgetResource(e *h.Env) string { return "widgets." + e.Namespace + ".example" }

// reportWidget does what its operator would.
func reportWidget(e *h.Env, status string) {
	widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": e.Namespace + ".example/v1", "kind": "Widget"}}
	widget.SetNamespace(e.Namespace)
	widget.SetName("one")
	e.Must(h.Client.Status().Patch(e.T.Context(), widget, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

func TestCustomResourceIsHeardOutAndMayRecoverFromAFailure(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"crds/widgets.yaml": operatedCRD(e)}, operatedWidget(e))
	web := e.Declare("web", "")
	web.AwaitMessage("to report its status")
	reportWidget(e, `{"phase":"Failed","message":"no disk"}`)
	h.Want(e, "Ready", web.AwaitMessage("status.phase is Failed: no disk").Status, metav1.ConditionUnknown)
	reportWidget(e, `{"phase":"Running","observedGeneration":"1"}`)
	web.AwaitReady().WantHistory("1 deployed").AwaitHealth(metav1.ConditionTrue)
	reportWidget(e, `{"phase":"Failed"}`)
	e.WantText(web.AwaitHealth(metav1.ConditionFalse), "Widget "+e.Namespace+"/one has failed")
}

func TestCustomResourceThatNeverReportsIsReady(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"crds/widgets.yaml": operatedCRD(e)}, operatedWidget(e))
	e.Declare("web", "timeout: 1s").AwaitReady().WantHistory("1 deployed")
}

func TestUpgradeOfAnOnDeleteDaemonSetIsReady(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"agent.yaml": `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {
  updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: main, image: {{ .Values.image }} }]}}}}`})
	release := hold(e, "agent")
	web := e.Declare("web", "values: {image: one}")
	web.AwaitMessage("Ready: 0/1")
	release()
	web.AwaitReady().Edit("values: {image: two}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	web.AwaitHealth(metav1.ConditionTrue)
}

func TestClaimThatWaitsForAConsumerIsReadyOnceItsClassExists(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"claim.yaml": `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups},
  spec: {storageClassName: {{ .Release.Namespace }}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`})
	web := e.Declare("web", "")
	web.AwaitMessage("its StorageClass " + e.Namespace + " does not exist")
	e.Kubectl("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "+e.Namespace+"}, "+
		"provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer}", "create", "-f", "-")
	// No watch covers the class, so this spares the wait for the next look.
	e.Patch(&corev1.PersistentVolumeClaim{ObjectMeta: e.Meta("backups")}, `{"metadata":{"annotations":{"example.com/look":"now"}}}`)
	web.AwaitReady().AwaitHealth(metav1.ConditionTrue)
	h.Want(e, "phase", h.Read[corev1.PersistentVolumeClaim](e, "backups").Status.Phase, corev1.ClaimPending)
}

func TestWaitOutlastsAProgressDeadlineAndADeletion(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("web", "progressDeadlineSeconds: 1"))
	release := hold(e, "web")
	web := e.Declare("web", "")
	web.AwaitMessage("Progress deadline exceeded")
	saved := e.Kubectl("", "get", "deployment/web", "-o=yaml")
	e.Kubectl("", "delete", "deployment/web")
	web.AwaitMessage("it was deleted")
	release()
	e.Kubectl(saved, "create", "-f", "-")
	web.AwaitReady().WantHistory("1 deployed")
}

func TestPodThatHasFailedEndsTheWaitAtOnce(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Pod("seed", nil))
	fail(e, "seed")
	e.WantText(e.Declare("web", "").AwaitStalled("Unhealthy"), "Pod "+e.Namespace+"/seed")
}

// declareParent declares a release with hooks, whose chart holds a Release named child with these fields.
func declareParent(e *h.Env, parentSpec, childSpec string) (parent, child *h.Release) {
	e.Publish("2.0.0", h.ConfigMap("settings"), h.Job("setup", h.Hook("pre-install")))
	e.Publish("1.0.0", h.Job("before", h.Hook("pre-install")), h.Job("after", h.Hook("post-install")), h.Files{
		"child.yaml": fmt.Sprintf(`{apiVersion: pawl.dev/v1alpha1, kind: Release, metadata: {name: child, labels: {%s: %s}},
  spec: {chart: {repo: %q, name: app, version: 2.0.0}, %s}}`, h.ShardLabel, e.Namespace, e.Repo.URL, childSpec),
	})
	return e.Declare("parent", parentSpec), e.Release("child")
}

func TestParentWaitsForAChildThatFailsForAWhile(t *testing.T) {
	e, _ := start(t)
	stop := fail(e, "setup")
	parent, child := declareParent(e, "", "")
	h.Want(e, "Ready", parent.AwaitMessage("pre-install hook Job "+e.Namespace+"/setup").Status, metav1.ConditionUnknown)
	child.AwaitStalled("HookFailed")
	stop()
	e.Pawl("retry", "child")
	parent.AwaitReady().WantHistory("1 deployed")
	e.WantStarted("before setup setup after")
}

func TestParentThatTimedOutOnASuspendedChildGoesOnWithoutRepeatingAHook(t *testing.T) {
	e, controller := start(t)
	parent, child := declareParent(e, "", "suspend: true")
	parent.AwaitMessage("suspended")
	parent.Edit("timeout: 1s").Annotate("pawl.dev/retry", "now") // Only then does a running operation take a new timeout.
	e.WantText(parent.AwaitStalled("Timeout"), "Release "+e.Namespace+"/child", "suspended", "goes on once that is healthy")
	parent.WantHistory("1 failed")
	parent.Edit("timeout: 5m").AwaitStalled("Timeout")
	controller.Kill()
	e.StartController()
	child.Edit("suspend: false")
	parent.AwaitReady().WantHistory("1 deployed")
	e.WantStarted("before setup after")
}

func TestASealedStatefulSetIsDeployedOnceAPersonHasSeenToIt(t *testing.T) {
	e, _ := start(t)
	publish(e, "1.0.0", strings.Replace(workload(", updateStrategy: {type: OnDelete}", "", ""), "Deployment", "StatefulSet", 1))
	unseal := hold(e, "it")
	web := e.Declare("web", "timeout: 1s").AwaitHistory("1 failed")
	unseal()
	web.AwaitReady().WantHistory("1 deployed")
}
