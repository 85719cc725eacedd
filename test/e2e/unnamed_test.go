package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// Clearing up comes without the records that tell which names were made from a secret, so it logs none.

const madeName = "made-5f0c81d2"

// failMade fails the first such requests for the object, each in a way whose error would name it.
func failMade(verb string) func(faultproxy.Request) faultproxy.Fault {
	codes := []int{http.StatusConflict, http.StatusMethodNotAllowed, http.StatusServiceUnavailable}
	var count atomic.Int32
	return func(request faultproxy.Request) faultproxy.Fault {
		if request.Verb == verb && request.Name == madeName {
			if n := int(count.Add(1)); n <= len(codes) {
				return faultproxy.Status(codes[n-1])
			}
		}
		return nil
	}
}

func wantUnnamed(t *testing.T, log string) {
	t.Helper()
	for line := range strings.Lines(log) {
		if strings.Contains(line, madeName) {
			t.Errorf("the log names the object: %s", line)
		}
	}
}

func TestSweeperNamesNoJobInTheLog(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job(madeName, h.Hook("pre-install")))
	hold(e, madeName)
	e.Declare("web", "")
	e.AwaitStart(madeName, 1)
	// In another shard, only the sweeper reads the Job.
	_, other := startUnderPolicy(h.New(t), failMade("get"))
	e.Eventually("the last failure", func() bool { return strings.Contains(other.Log(), "503 Service Unavailable") })
	e.WantText(other.Log(), "Cannot sweep", "Job "+e.Namespace+"/[redacted]")
	wantUnnamed(t, other.Log())
}

func TestUndoingALateCreateNamesNoObjectInTheLog(t *testing.T) {
	for name, meanwhile := range map[string]func(*h.Release){
		"pruned":      func(web *h.Release) { web.Edit("chart: {version: 2.0.0}").AwaitReady() },
		"uninstalled": func(web *h.Release) { web.Delete().AwaitGone() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			e.Publish("1.0.0", h.ConfigMap("settings"), h.ConfigMap(madeName))
			e.Publish("2.0.0", h.ConfigMap("settings"))
			deliver := dieWhileCreating(e, func() { e.Declare("web", "") }, madeName)
			second := e.StartController()
			meanwhile(e.Release("web").AwaitReady())
			second.Kill()
			deliver()
			h.Want(e, "the object once it has landed", e.Value(madeName), "none")
			_, third := startUnderPolicy(e, failMade("delete"))
			e.Eventually("its removal", func() bool { return e.Value(madeName) == "absent" })
			e.WantText(third.Log(), "Undoing a create", "ConfigMap "+e.Namespace+"/[redacted]", "503 Service Unavailable")
			wantUnnamed(t, third.Log())
		})
	}
}
