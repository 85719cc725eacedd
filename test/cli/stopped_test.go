package cli

import (
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// stopInHook kills pawl apply once a hook, which the test must hold, has started.
func stopInHook(e *h.Env, file, hook string) {
	e.T.Helper()
	run, err := child.Start(h.Command(h.Pawl, "apply", "-n", e.Namespace, "-f", file))
	e.Must(err)
	e.T.Cleanup(run.Kill)
	e.AwaitStart(hook, 1)
	run.Kill()
}

func TestApplyStoppedInAHookBlocksNoDeletion(t *testing.T) {
	t.Parallel()
	for name, hook := range map[string]h.Files{
		"Job": h.Job("setup", h.Hook("pre-install")), "Pod": h.Pod("setup", h.Hook("pre-install")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			e.Publish("1.0.0", hook)
			defer hold(e, "setup")()
			stopInHook(e, saved(e, releaseFile(e, "web", "1.0.0", "")), "setup")
			// The controller of another test would remove a finalizer once the release is gone.
			h.Want(e, "finalizers", e.Kubectl("", "get", name, "setup", "-o=jsonpath={.metadata.finalizers}"), "")
			e.Helm("uninstall", "web")
			e.Kubectl("", "delete", "namespace", e.Namespace, "--wait=false")
			e.Eventually("the namespace to go", func() bool {
				return !e.Get(client.ObjectKey{Name: e.Namespace}, &corev1.Namespace{})
			})
		})
	}
}

func TestOutcomeOfAJobOutlastsItsTTLWhileApplyIsStopped(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Job("setup", h.Hook("pre-install"), "ttlSecondsAfterFinished: 0"))
	file, finish := saved(e, releaseFile(e, "web", "1.0.0", "")), hold(e, "setup")
	stopInHook(e, file, "setup")
	finish()
	e.Kubectl("", "wait", "--for=condition=Complete", "job/setup")
	exits(e, 0, "apply", "-f", file)
	e.WantStarted("setup")
	e.Eventually("the chart's TTL to take effect", func() bool { return h.Read[batchv1.Job](e, "setup") == nil })
}

func TestJobDeletedWhileApplyIsStoppedWaitsForAPerson(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Job("setup", h.Hook("pre-install")))
	defer hold(e, "setup")()
	file := saved(e, releaseFile(e, "web", "1.0.0", ""))
	stopInHook(e, file, "setup")
	e.Delete(&batchv1.Job{ObjectMeta: e.Meta("setup")})
	e.WantText(exits(e, 3, "apply", "-f", file), "OutcomeUnknown")
	e.WantStarted("setup")
}

func TestApplyRemovesACreateThatOutlivedAnEarlierRun(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("page"), h.ConfigMap("late"))
	e.Publish("2.0.0", h.ConfigMap("page"))
	proxy, flag := e.Proxy()
	var sent atomic.Bool
	due := make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.IsWrite() && request.Name == "late" && !sent.Swap(true) {
			return faultproxy.Late(due)
		}
		return nil
	})
	exits(e, 0, "apply", "-f", saved(e, releaseFile(e, "web", "1.0.0", "")), flag)
	without := saved(e, releaseFile(e, "web", "2.0.0", ""))
	exits(e, 0, "apply", "-f", without)
	close(due)
	e.Must(proxy.Drain(t.Context()))
	h.Want(e, "the object once it has landed", e.Value("late"), "none")
	exits(e, 0, "apply", "-f", without)
	h.Want(e, "the object", e.Value("late"), "absent")
}
