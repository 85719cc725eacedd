package e2e

import (
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// awaitMissingRecords fails at once if the release writes a new record instead.
func awaitMissingRecords(e *h.Env, release *h.Release, history string) (message string) {
	e.T.Helper()
	release.Await("RecordsMissing", func(object *v1alpha1.Release) bool {
		release.WantHistory(history)
		stalled := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionStalled)
		return stalled != nil && stalled.Reason == "RecordsMissing"
	})
	return release.AwaitStalled("RecordsMissing")
}

func TestDeletedRecordsRunNoInstallHook(t *testing.T) {
	e, _ := start(t)
	publishWithEveryHook(e)
	web := e.Declare("web", "").Annotate(v1alpha1.RetryAnnotation, "from before the loss").AwaitReady()
	before := uidOfSettings(e)
	for _, started := range []string{"setup migrate", "setup migrate migrate"} {
		e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
		e.WantText(awaitMissingRecords(e, web, ""), "ConfigMap "+e.Namespace+"/settings", "pawl retry -n "+e.Namespace+" web")
		e.Pawl("retry", "web")
		web.AwaitReady().WantHistory("1 deployed")
		e.WantStarted(started)
	}
	h.Want(e, "the ConfigMap's UID", uidOfSettings(e), before)
}

func TestOneRetryAnswersOneLossOfRecords(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	publishWithEveryHook(e)
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()
	loseRecords := func() {
		e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
		awaitMissingRecords(e, web, "")
	}
	loseRecords()

	var held, withdrawn atomic.Bool
	deliver := make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		switch {
		case request.Resource != "secrets":
		case request.Verb == "create" && !held.Swap(true):
			return faultproxy.Hold(deliver)
		case request.Verb == "delete":
			withdrawn.Store(true)
		}
		return nil
	})
	e.Pawl("retry", "web")
	e.Eventually("the first replica's claim", held.Load)
	other := e.StartController()
	web.AwaitReady().WantHistory("1 deployed")
	loseRecords()
	other.Kill()

	close(deliver)
	e.Eventually("the late claim to end", func() bool { return withdrawn.Load() || web.History() == "1 deployed" })
	e.WantStarted("setup migrate")
	web.AwaitHistory("")
}

func TestNewDeclarationDoesNotInstallOverAReleaseWithoutRecords(t *testing.T) {
	e, _ := start(t)
	e.Helm("install", "web", publishWithEveryHook(e))
	e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
	web := e.Declare("web", "")
	awaitMissingRecords(e, web, "")
	web.Delete().AwaitGone()
	h.Want(e, "the value", e.Value("settings"), "none")
	e.WantStarted("setup")
}

func TestChartOfOnlyAClaimIsRunningUnlessTheClaimWasKept(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Claim("data"), h.Job("format", h.Hook("post-install")))
	e.Declare("web", "").AwaitReady().Delete().AwaitGone()
	web := e.Declare("web", "").AwaitReady()
	h.Want(e, "the mark of the first install",
		e.Kubectl("", "get", "pvc/data", `-o=jsonpath={.metadata.annotations.pawl\.dev/created-under}`), "")
	e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
	awaitMissingRecords(e, web, "")
	e.WantStarted("format format")
}

func TestDeletedHeadRunsNoInstallHook(t *testing.T) {
	for _, first := range []string{"superseded", "failed"} {
		t.Run(first, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("setup-{{ .Values.value }}", h.Hook("pre-install")))
			defer fail(e, "setup-failed")()
			web := e.Declare("web", "values: {value: "+first+"}")
			web.Await("the install to end", func(*v1alpha1.Release) bool {
				return web.History() == "1 deployed" || web.History() == "1 failed"
			})
			web.Edit("values: {value: second}").AwaitReady().WantHistory("1 " + first + ", 2 deployed")
			started := len(e.Started())

			e.Kubectl("", "delete", "secret", "sh.helm.release.v1.web.v2")
			e.WantText(awaitMissingRecords(e, web, "1 "+first), "after revision 1", "pawl retry")
			e.Pawl("retry", "web")
			web.AwaitReady().WantHistory("1 " + first + ", 2 deployed")
			h.Want(e, "starts", len(e.Started()), started)
		})
	}
}

func TestWhatOutlivesAReleaseDoesNotHoldItsReinstallBack(t *testing.T) {
	e, _ := start(t)
	target := e.Namespace + "-target"
	e.Publish("1.0.0", h.ConfigMap("settings"), h.ConfigMap("kept", "helm.sh/resource-policy: keep"),
		h.Files{"role.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + target + "}}"})
	web := e.Declare("web", "{targetNamespace: "+target+", createNamespace: true}").AwaitReady()
	for _, remove := range []func(){
		func() { e.Helm("uninstall", "web", "--namespace="+target) },
		func() { e.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: target}}) },
	} {
		before := web.Records()[0].UID
		remove()
		web.Await("another install", func(*v1alpha1.Release) bool {
			records := web.Records()
			return len(records) == 1 && records[0].UID != before && records[0].Labels["status"] == "deployed"
		})
	}
}

func TestAStaleHistoryDoesNotUseUpTheRetryForLostRecords(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()

	var held, listed atomic.Bool
	deliver := make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.Resource == "secrets" && request.Verb == "list" && request.Namespace == e.Namespace && !held.Swap(true) {
			return faultproxy.After(func() { listed.Store(true); <-deliver })
		}
		return nil
	})
	web.WipeStatus()
	e.Eventually("the first replica to have read the records", listed.Load)
	other := e.StartController()
	e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
	awaitMissingRecords(e, web, "")
	other.Kill()
	e.Pawl("retry", "web")

	close(deliver)
	web.AwaitHistory("1 deployed")
}
