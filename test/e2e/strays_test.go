package e2e

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// dieWhileCreating has a replica die with the creates of the named objects in flight, and returns what delivers them.
func dieWhileCreating(e *h.Env, begin func(), names ...string) (deliver func()) {
	proxy, replica := startBehindProxy(e)
	var sent sync.WaitGroup
	sent.Add(len(names))
	due := make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.IsWrite() && request.Verb == "apply" && slices.Contains(names, request.Name) {
			sent.Done()
			return faultproxy.Hold(due)
		}
		return nil
	})
	begin()
	sent.Wait()
	replica.Kill()
	return func() {
		close(due)
		e.Must(proxy.Drain(e.T.Context()))
	}
}

func TestCreateOfADeadReplicaIsRemoved(t *testing.T) {
	dropIt := func(web *h.Release) {
		web.Edit("chart: {version: 2.0.0}").AwaitReady()
		for _, value := range []string{"a", "b"} { // These push the revision that had it out of the history.
			web.Edit("values: {value: " + value + "}").AwaitReady()
		}
	}
	uninstall := func(web *h.Release) { web.Delete().AwaitGone() }
	hook := h.ConfigMap("late", h.Hook("pre-install", "hook-delete-policy: hook-succeeded")...)
	for name, c := range map[string]struct {
		late      h.Files
		meanwhile func(*h.Release)
		unwatched bool
	}{
		"pruned":                             {late: h.ConfigMap("late"), meanwhile: dropIt},
		"pruned, with no controller running": {late: h.ConfigMap("late"), meanwhile: dropIt, unwatched: true},
		"uninstalled":                        {late: h.ConfigMap("late"), meanwhile: uninstall},
		"uninstalled, with none running":     {late: h.ConfigMap("late"), meanwhile: uninstall, unwatched: true},
		"hook":                               {late: hook, meanwhile: dropIt, unwatched: true},
		"hook of an uninstalled release":     {late: hook, meanwhile: uninstall, unwatched: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			e.Publish("1.0.0", h.ConfigMap("settings"), c.late)
			e.Publish("2.0.0", h.ConfigMap("settings"))
			deliver := dieWhileCreating(e, func() { e.Declare("web", "maxHistory: 1") }, "late")
			second := e.StartController()
			c.meanwhile(e.Release("web").AwaitReady())
			h.Want(e, "the object before the create lands", e.Value("late"), "absent")
			if c.unwatched {
				second.Kill()
				deliver()
				h.Want(e, "the object once it has landed", e.Value("late"), "none")
				second = e.StartController()
			} else {
				deliver()
			}
			e.Eventually("its removal", func() bool {
				return strings.Contains(second.Log(), "Undoing a create") && e.Value("late") == "absent"
			})
		})
	}
}

func TestLateCreateInAnotherClusterIsRemovedAfterAnUninstall(t *testing.T) {
	e, first := start(t)
	e.Publish("1.0.0", h.ConfigMap("late"))
	proxy, kubeconfig := e.ProxyTo(h.Cluster.Config)
	e.StoreKubeconfig("edge", kubeconfig)
	var sent atomic.Bool
	due := make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.IsWrite() && request.Name == "late" && !sent.Swap(true) {
			return faultproxy.Late(due)
		}
		return nil
	})
	e.Declare("web", "kubeConfig: {secretRef: {name: edge}}").AwaitReady().Delete().AwaitGone()
	first.Kill()
	close(due)
	e.Eventually("the create to land", func() bool { return e.Value("late") == "none" })
	e.StartController()
	e.Eventually("its removal", func() bool { return e.Value("late") == "absent" })
}

func TestWhatOnlyResemblesALateCreateStays(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("late"), h.ConfigMap("reused"), h.ConfigMap("restored"), h.ConfigMap("forged"),
		h.ConfigMap("precious", "helm.sh/resource-policy: keep"))
	e.Publish("2.0.0", h.ConfigMap("reused"))
	deliver := dieWhileCreating(e, func() { e.Declare("web", "") }, "late")
	second := e.StartController()
	e.Release("web").AwaitReady()
	backup := e.Kubectl("", "get", "configmap", "restored", "-o=yaml")
	marks := h.Read[corev1.ConfigMap](e, "forged").ObjectMeta
	e.Release("web").Delete().AwaitGone()

	// A later release of that name is orphaned, and loses its records.
	successor := e.Declare("web", "{chart: {version: 2.0.0}, deletionPolicy: Orphan}").AwaitReady()
	successor.Delete().AwaitGone()
	second.Kill()
	e.Delete(&successor.Records()[0])
	e.Kubectl(backup, "create", "-f", "-")
	theirs := &corev1.ConfigMap{ObjectMeta: e.Meta("theirs")}
	theirs.Labels, theirs.Annotations = marks.Labels, marks.Annotations
	e.Create(theirs)
	deliver()

	e.StartController()
	e.Eventually("the late create to be removed", func() bool { return e.Value("late") == "absent" })
	h.Want(e, "what is left", strings.Join(strings.Fields(e.Kubectl("", "get", "configmaps", "-o=name")), " "),
		"configmap/kube-root-ca.crt configmap/precious configmap/restored configmap/reused configmap/theirs")
}

func TestLateCreateOfAClaimThatGotBoundIsKept(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Claim("data"))
	deliver := dieWhileCreating(e, func() { e.Declare("web", "deleteData: true") }, "data")
	second := e.StartController()
	e.Release("web").AwaitReady().Delete().AwaitGone()
	second.Kill()
	deliver()
	claim := func() *corev1.PersistentVolumeClaim { return h.Read[corev1.PersistentVolumeClaim](e, "data") }
	e.Eventually("the claim to be bound", func() bool { return claim().Status.Phase == corev1.ClaimBound })
	e.StartController()
	e.Eventually("the claim to be marked as kept", func() bool { return claim().Labels["pawl.dev/kept"] != "" })
	h.Want(e, "it is being deleted", claim().DeletionTimestamp != nil, false)
}
