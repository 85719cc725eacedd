package k0s

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/install"
	h "pawl.dev/pawl/test/internal/harness"
)

const (
	crd = "crd/charts.helm.k0sproject.io"
	// stackMarks is the patch by which k0s takes an object back into its stack, if its manifest is as it last was.
	stackMarks = `{"metadata":{"labels":{"` + v1beta1.StackLabel + `":"helm"},` +
		`"annotations":{"` + v1beta1.ChecksumAnnotation + `":"0f"}}}`
	timeOfK0s = "2026-01-02 03:04:05.6 +0000 UTC m=+7.8"
)

// startK0s does what an idle Helm controller of k0s can be seen to do: it applies the CRD, and refuses a
// chartName without a repository.
func startK0s(e *h.Env) (stop func()) {
	e.Kubectl("", "patch", crd, "--type=merge", "-p", stackMarks)
	ctx, cancel := context.WithCancel(context.Background())
	events, err := h.Client.Watch(ctx, &v1beta1.ChartList{}, client.InNamespace(v1beta1.Namespace))
	e.Must(err)
	var running sync.WaitGroup
	running.Go(func() {
		for event := range events.ResultChan() {
			chart, ok := event.Object.(*v1beta1.Chart)
			if ok && event.Type == watch.Added && !strings.Contains(chart.Spec.ChartName, "/") {
				refusal := fmt.Sprintf(`{"status":{"error":"invalid chart name","updated":%q}}`, timeOfK0s)
				_ = h.Client.Status().Patch(ctx, chart, client.RawPatch(types.MergePatchType, []byte(refusal))) // It may be gone.
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	e.T.Cleanup(func() {
		stop()
		e.Kubectl("", "patch", crd, "--type=merge", "-p", `{"metadata":{"labels":null,"annotations":null}}`)
	})
	return stop
}

func TestChartsAreLeftToARunningK0sUntilItStops(t *testing.T) {
	e := alone(t)
	archive := e.Publish("1.0.0", namedSettings)
	e.StartController(compat)
	web := declare(e, "web", "").ready()

	stop := startK0s(e)
	e.WantText(web.awaitReport("Stalled (OtherWriter)").Status, "controller of k0s is still running", "--disable-components=helm")
	before := web.get().Status
	after := web.edit("values: 'value: two'").awaitReport("OtherWriter")
	h.Want(e, "what k0s decides from", fmt.Sprint(after.ValuesHash, after.Error), before.ValuesHash)
	fresh := declare(e, "fresh", "")
	fresh.awaitReport("OtherWriter")
	fresh.wantHistory("")
	web.wantHistory("1 deployed")
	advice, _ := h.Run("", h.Pawl, "doctor", "--namespace="+e.Namespace)
	e.WantText(advice, "other-writer", "--disable-components=helm")
	asK0s(e, "upgrade", "web", archive, "--set=value=two")
	web.patchStatus(fmt.Sprintf(`{"revision":2,"updated":%q}`, timeOfK0s))

	stop()
	web.ready().wantHistory("1 superseded, 2 deployed")
	fresh.ready().wantHistory("1 deployed")
	h.Want(e, "the CRD's labels, by which k0s would prune it", e.Kubectl("", "get", crd, "-o=jsonpath={.metadata.labels}"), "")
	h.Want(e, "the probe is left", strings.Contains(e.Kubectl("", "get", "charts", "-A", "-o=name"), "probe"), false)
}

// k0s before 1.36 does this if manifests/helm is removed just after it has started.
func TestACRDThatK0sPrunesGoesAndLeavesEveryRelease(t *testing.T) {
	e := alone(t)
	e.Publish("1.0.0", namedSettings)
	e.StartController(compat, "--shard-selector=")
	web := create(e, withFinalizer(draft(e, "web", ""))).ready()
	t.Cleanup(func() { e.Must(applyCRD(install.CRDs(v1beta1.GroupVersion.Group))) })

	e.Kubectl("", "patch", crd, "--type=merge", "-p", stackMarks)
	e.Kubectl("", "delete", crd, "--timeout="+h.Patience.String())
	web.wantHistory("1 deployed")
	h.Want(e, "value", e.Value("web"), "none")
}
