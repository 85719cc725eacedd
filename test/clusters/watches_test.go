package clusters

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

var otherKinds = h.Files{"templates/others.yaml": `
{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {key: declared}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
`}

func awaitWatches(e *h.Env, proxy *faultproxy.Proxy, want string) {
	e.T.Helper()
	var open []string
	if !h.Poll(func() bool {
		open = nil
		for _, watch := range proxy.OpenWatches() {
			open = append(open, watch.Resource)
		}
		slices.Sort(open)
		return strings.Join(open, " ") == want
	}) {
		e.T.Fatalf("the open watches are %v, want %s", open, want)
	}
}

func TestAClusterAtRestHasOneWatchForEachKindOfItsReleases(t *testing.T) {
	const fiveKinds = "configmaps deployments secrets serviceaccounts services"
	e, _ := start(t)
	edge := h.Remote(t, 0).Join(e, "edge")
	proxy := behindProxy(e, edge, "edge")
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), otherKinds, h.Job("migrate", h.Hook("pre-upgrade")))
	web := declareIn(e, edge, "edge", "web", "drift: {mode: Correct}").AwaitReady()
	awaitWatches(e, proxy, fiveKinds)

	finish := edge.Node.Hold(e.Namespace, "migrate")
	web.Edit("values: {value: two}")
	e.Eventually("a watch of the hook", func() bool {
		return slices.ContainsFunc(proxy.OpenWatches(), func(watch faultproxy.Request) bool { return watch.Resource == "jobs" })
	})
	finish()
	web.AwaitRevision(2)
	awaitWatches(e, proxy, fiveKinds)

	// The one watch of Secrets shows both the release's own and its records.
	e.Must(edge.Client.Delete(t.Context(), &corev1.Secret{ObjectMeta: e.Meta("web")}))
	e.WantText(web.AwaitEvent("DriftCorrected"), "Secret")
	web.Edit("drift: {mode: 'Off'}").AwaitReady()
	edge.Run(e, edge.Tools.Helm4, "rollback", "web", "1")
	web.AwaitCondition("Drifted", "ForeignRevision")
}

func TestAChartSeesACRDThatHasJustArrivedInItsCluster(t *testing.T) {
	e, _ := start(t)
	edge := h.Remote(t, 0).Join(e, "edge")
	proxy, group := behindProxy(e, edge, "edge"), e.Namespace+".example.com"
	e.Publish("1.0.0", h.Files{"templates/settings.yaml": fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"+
		"data: {value: '{{ .Values.value }} {{ .Capabilities.APIVersions.Has %q }}'}", group+"/v1/Widget")})
	web := declareIn(e, edge, "edge", "web", "values: {value: one}").AwaitReady()
	discoveries := func() int {
		isOther := func(request faultproxy.Request) bool { return request.Name != "/api" }
		return len(slices.DeleteFunc(proxy.Requests(), isOther))
	}
	revision := int32(1)
	e.Eventually("an upgrade with no discovery", func() bool { // Another test's CRD may come or go meanwhile.
		before := discoveries()
		revision++
		web.Edit(fmt.Sprintf("values: {value: v%d}", revision)).AwaitRevision(revision).AwaitReady()
		return discoveries() == before
	})
	h.Want(e, "the value", settingIn(e, edge), fmt.Sprintf("v%d false", revision))

	path := filepath.Join(t.TempDir(), "crd.yaml")
	e.Must(os.WriteFile(path, []byte(h.CRD(group, "v1")), 0o600))
	edge.Run(e, edge.Tools.Kubectl, "create", "--filename", path)
	e.Eventually("the kind to be served", func() bool {
		return strings.Contains(edge.Run(e, edge.Tools.Kubectl, "api-versions"), group)
	})
	web.Edit("values: {value: last}").AwaitRevision(revision + 1).AwaitReady()
	h.Want(e, "the value", settingIn(e, edge), "last true")
}

func TestAKindThatHasGoneFromItsClusterIsNoLongerWatched(t *testing.T) {
	e, _ := start(t)
	edge := h.Remote(t, 0).Join(e, "edge")
	proxy, group := behindProxy(e, edge, "edge"), e.Namespace+".example.com"
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Files{
		"crds/widget.yaml": h.CRD(group, "v1"),
		"widget.yaml":      "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: one}}",
	})
	declareIn(e, edge, "edge", "web", "wait: false").AwaitReady().Delete().AwaitGone()
	clock.Elapse(3 * time.Second) // By then its tombstone looks out for a late Widget.
	before := len(proxy.Requests())
	tries := func() int {
		isOther := func(request faultproxy.Request) bool { return request.Resource != "widgets" }
		return len(slices.DeleteFunc(proxy.Requests()[before:], isOther))
	}
	edge.Run(e, edge.Tools.Kubectl, "delete", "crd", "widgets."+group)
	e.Eventually("the watch to be tried again", func() bool { return tries() > 0 })
	clock.Elapse(4 * time.Second) // The watch may pause once before it finds the kind gone.
	if count := tries(); count > 20 {
		t.Errorf("it was tried %d times", count)
	}
}

func TestAJobThatNoOperationNeedsIsFreedInAnotherCluster(t *testing.T) {
	e, controller := start(t)
	edge := h.Remote(t, 0).Join(e, "edge")
	e.Publish("1.0.0", h.ConfigMap("settings"))
	declareIn(e, edge, "edge", "stays", "").AwaitReady()
	e.Publish("2.0.0", h.Job("work", h.Hook("pre-install")))
	t.Cleanup(edge.Node.Hold(e.Namespace, "work"))
	web := declareIn(e, edge, "edge", "web", "chart: {version: 2.0.0}")
	e.Eventually("the hook", func() bool { return len(edge.Started(e.Namespace)) > 0 })
	controller.Kill()
	e.Patch(web.Get(), `{"metadata":{"finalizers":null}}`)
	web.Delete().AwaitGone()
	e.StartController()
	e.Must(edge.Client.Delete(t.Context(), &web.Records()[0]))
	e.Eventually("the finalizer to go", func() bool {
		job := &batchv1.Job{}
		e.Must(edge.Client.Get(t.Context(), client.ObjectKey{Namespace: e.Namespace, Name: "work"}, job))
		return len(job.Finalizers) == 0
	})
}
