package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// installAndStallWatch installs ConfigMaps, and keeps the controller from hearing of their changes from then on.
func installAndStallWatch(e *h.Env, names ...string) *h.Release {
	var files []h.Files
	for _, name := range names {
		files = append(files, h.ConfigMap(name))
	}
	e.Publish("1.0.0", files...)
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()
	clock.Elapse(time.Second) // An object that is as young as the deletion is always read.
	e.T.Cleanup(proxy.HoldWatchesOf("configmaps"))
	return web
}

func ownedBy(owner *corev1.ConfigMap) string {
	return fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q}]}}`,
		owner.Name, owner.UID)
}

func TestUninstallDeletesNothingOnTheWordOfAStalledWatch(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	web := installAndStallWatch(e, "spared", "given", "replaced", "edited", "plain")
	e.Kubectl("", "annotate", "configmap/spared", "helm.sh/resource-policy=keep")
	e.Kubectl("", "annotate", "--overwrite", "configmap/given", "meta.helm.sh/release-name=another")
	e.Kubectl("", "delete", "configmap/replaced")
	e.Kubectl("", "create", "configmap", "replaced")
	e.Kubectl("", "label", "configmap/edited", "team=shop")
	web.Delete().AwaitGone()
	h.Want(e, "what is left", e.Kubectl("", "get", "configmaps", "-o=jsonpath={.items[*].metadata.name}"),
		"given kube-root-ca.crt replaced spared")
}

func TestUninstallKeepsAnOwnerOfDataThatAStalledWatchDoesNotShow(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	web := installAndStallWatch(e, "outer", "inner")
	e.Kubectl(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, "create", "-f", "-")
	outer, inner := h.Read[corev1.ConfigMap](e, "outer"), h.Read[corev1.ConfigMap](e, "inner")
	e.Patch(inner, ownedBy(outer))
	e.Patch(&corev1.PersistentVolumeClaim{ObjectMeta: e.Meta("data")}, ownedBy(inner))
	claim := boundClaim(e, e.Key("data"), 1)
	web.Delete().AwaitGone()
	wantSame(e, outer)
	wantSame(e, inner)
	wantSame(e, claim)
}

func TestUpgradeRestoresAnObjectWhoseLossAStalledWatchDoesNotShow(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	web := installAndStallWatch(e, "settings")
	e.Kubectl("", "delete", "configmap/settings")
	web.Edit("values: {unused: true}").AwaitRevision(2).AwaitReady()
	h.Want(e, "value", e.Value("settings"), "none")
}

func TestStalledWatchOfDeclarationsHidesNeitherAFixNorAChangeOfHealth(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"))
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()
	web.Edit("chart: {version: 9.9.9}").AwaitMessage("9.9.9")
	defer proxy.HoldWatchesOf("releases")()
	web.Edit("{chart: {version: 1.0.0}, values: {value: fixed}}").AwaitRevision(2).AwaitReady()
	web.AwaitHealth(metav1.ConditionTrue)
	web.Annotate("example.com/note", "unseen")
	e.Crash("web")
	web.AwaitHealth(metav1.ConditionFalse)
}

func TestDeclarationThatIsDeletedBehindAStalledWatchCreatesNoNamespace(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	target := e.Namespace + "-target"
	// The first dry run comes once the cache has shown the declaration.
	var once sync.Once
	noticed, deleted := make(chan struct{}), make(chan struct{})
	proxy, _ := startUnderPolicy(e, func(request faultproxy.Request) faultproxy.Fault {
		if !request.DryRun {
			return nil
		}
		once.Do(func() { close(noticed) })
		return faultproxy.Hold(deleted)
	})
	web := e.Declare("web", "{createNamespace: true, targetNamespace: "+target+"}")
	<-noticed
	defer proxy.HoldWatchesOf("releases")()
	web.Delete().AwaitGone()
	close(deleted)
	e.Eventually("the controller to look for it", func() bool { return strings.Contains(sent(proxy, 0, "get"), "releases/web") })
	h.Want(e, "the namespace", e.Get(client.ObjectKey{Name: target}, &corev1.Namespace{}), false)
}

func TestSlipThatIsPutRightBehindAStalledWatchIsNotDeployed(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	proxy, controller := startBehindProxy(e)
	web := e.Declare("web", "values: {value: right}").AwaitReady()
	// The head is read first, once the cache has shown the slip.
	var once sync.Once
	noticed, corrected := make(chan struct{}), make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.Verb != "get" || !strings.HasSuffix(request.Name, ".web.v1") {
			return nil
		}
		once.Do(func() { close(noticed) })
		return faultproxy.Hold(corrected)
	})
	web.Edit("values: {value: wrong}")
	<-noticed
	defer proxy.HoldWatchesOf("releases")()
	web.Edit("values: {value: right}")
	close(corrected)
	web.AwaitReady().WantHistory("1 deployed")
	h.Want(e, "value", e.Value("settings"), "right")
	e.WantText(controller.Log(), "Withdrew a claim")
}
