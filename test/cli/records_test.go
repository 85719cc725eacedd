package cli

import (
	"bytes"
	"sync"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestHelmTestAfterARollbackChangesNothing(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("page"), h.Pod("probe", h.Hook("test")))
	web := e.Declare("web", "{values: {value: good}, onFailure: {retries: 3}}").AwaitReady()
	web.Edit("values: {value: bad}").AwaitRevision(2)
	exits(e, 0, "rollback", "web")
	message, chart := web.AwaitCondition("Ready", "RolledBack"), web.Get().Status.Chart

	e.Helm("test", "web")
	controller.Kill()
	web.WipeStatus()
	e.StartController()
	status := web.Await("a report", func(object *v1alpha1.Release) bool { return h.Current(object, "Ready") != nil })
	h.Want(e, "the message", h.Current(status, "Ready").Message, message)
	h.Want(e, "the chart", status.Status.Chart, chart)
	web.WantHistory("1 superseded, 2 superseded, 3 deployed")
	h.Want(e, "the value", e.Value("page"), "good")
	e.WantText(exits(e, 0, "history", "web"), "a person asked for a rollback")
}

func TestApplyRunsNoInstallHookOnAReleaseWithoutRecords(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("page"), h.Job("setup", h.Hook("pre-install")))
	file := saved(e, releaseFile(e, "web", "1.0.0", ""))
	exits(e, 0, "apply", "-f", file, "--retry")
	e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
	e.WantText(exits(e, 3, "apply", "-f", file), "RecordsMissing", "pawl apply -f FILE --retry")
	e.WantText(exits(e, 3, "diff", "-f", file, "--retry"), "would upgrade")
	exits(e, 0, "apply", "-f", file, "--retry")
	e.Release("web").WantHistory("1 deployed")
	e.WantStarted("setup")
}

func TestOlderApplyDoesNotReplaceANewerOne(t *testing.T) {
	for name, isSlow := range map[string]func(faultproxy.Request) bool{
		"slow to read":  func(request faultproxy.Request) bool { return request.Resource == "secrets" && request.Verb == "list" },
		"slow to claim": func(request faultproxy.Request) bool { return request.Resource == "secrets" && request.IsWrite() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			e.Publish("1.0.0", h.ConfigMap("page"))
			with := func(value string) string {
				return saved(e, releaseFile(e, "web", "1.0.0", "values: {value: "+value+"},"))
			}
			exits(e, 0, "apply", "-f", with("first"))
			proxy, flag := e.Proxy()
			held, resume := make(chan struct{}), make(chan struct{})
			arrive := sync.OnceFunc(func() { close(held) })
			proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
				if !isSlow(request) {
					return nil
				}
				arrive()
				return faultproxy.Hold(resume)
			})
			var output bytes.Buffer
			command := h.Command(h.Pawl, "apply", "-n", e.Namespace, "-f", with("older"), flag)
			command.Stdout = &output
			older, err := child.Start(command)
			e.Must(err)
			t.Cleanup(older.Kill)
			select {
			case <-held:
			case <-older.Done():
				t.Fatalf("the older run ended: %s", &output)
			}

			exits(e, 0, "apply", "-f", with("newer"))
			close(resume)
			<-older.Done()
			h.Want(e, "the value", e.Value("page"), "newer")
			e.WantText(output.String(), "Failed (Superseded)")
			e.Release("web").WantHistory("1 superseded, 2 deployed")
		})
	}
}
