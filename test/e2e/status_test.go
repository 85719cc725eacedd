package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestKubectlWaitAndKstatusAgreeWithTheOutcome(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("check", h.Hook("post-install,post-upgrade")))
	release := hold(e, "check")
	web := e.Declare("web", "")
	expect := func(want status.Status, ready bool) {
		t.Helper()
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(web.Get())
		e.Must(err)
		result, err := status.Compute(&unstructured.Unstructured{Object: content})
		e.Must(err)
		h.Want(e, "kstatus", result.Status, want)
		_, err = h.Run("", h.Cluster.Tools.Kubectl, "wait", "-n", e.Namespace,
			"release/web", "--for=condition=Ready", "--timeout=0")
		h.Want(e, "kubectl wait passes", err == nil, ready)
	}
	expect(status.InProgressStatus, false)
	controller := e.StartController()
	web.AwaitCondition(v1alpha1.ConditionReconciling, "Installing")
	expect(status.InProgressStatus, false)
	release()
	e.Kubectl("", "wait", "release/web", "--for=condition=Ready", "--timeout=90s")
	expect(status.CurrentStatus, true)
	h.Want(e, "columns", strings.Join(strings.Fields(e.Kubectl("", "get", "releases"))[:13], " "),
		"NAME READY REASON REVISION CHART VERSION AGE web True Deployed 1 app 1.0.0")

	controller.Kill()
	fail(e, "check")
	web.Edit("values: {value: two}")
	expect(status.InProgressStatus, false)
	e.StartController()
	e.Kubectl("", "wait", "release/web", "--for=condition=Stalled", "--timeout=90s")
	expect(status.FailedStatus, false)
}

func TestEachOutcomeBelongsToItsOwnGeneration(t *testing.T) {
	e, _ := start(t)
	for _, version := range []string{"1.0.0", "3.0.0"} {
		e.Publish(version, h.Deployment("web"))
	}
	e.Publish("2.0.0", h.Deployment("web"), h.Files{"values.yaml": "image: broken"})
	writes, err := h.Client.Watch(context.Background(), &v1alpha1.ReleaseList{}, client.InNamespace(e.Namespace))
	e.Must(err)
	defer writes.Stop()

	web := e.Declare("web", "timeout: 30m").AwaitReady()
	web.Edit("chart: {version: 2.0.0}").AwaitMessage("waiting for Deployment")
	web.Edit("chart: {version: 3.0.0}").AwaitReady()

	var verdicts []string
	for write := range writes.ResultChan() {
		reported := write.Object.(*v1alpha1.Release).Status
		for _, condition := range reported.Conditions {
			h.Want(e, "the generation of "+condition.Type, condition.ObservedGeneration, reported.ObservedGeneration)
			if condition.Type == v1alpha1.ConditionReady && condition.Status != metav1.ConditionUnknown {
				verdicts = append(verdicts,
					fmt.Sprint(condition.ObservedGeneration, " ", condition.Status, " ", reported.Chart.Version))
			}
		}
		if slices.Contains(verdicts, "3 True 3.0.0") {
			break
		}
	}
	h.Want(e, "verdicts", strings.Join(slices.Compact(verdicts), ", "), "1 True 1.0.0, 3 True 3.0.0")
	e.WantText(web.AwaitEvent("Superseded"), "revision 2")
}
