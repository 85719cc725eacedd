package ui

import (
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestReleaseShowsTheStoredReasonAndEvidence(t *testing.T) {
	e := prepare(t)
	e.StartController()
	e.Publish("1.0.0", h.ConfigMap("settings"))
	hook := h.Hook("pre-upgrade", "hook-delete-policy: hook-failed")
	e.Publish("1.1.0", h.ConfigMap("settings"), h.Job("migrate", hook))
	release := e.Declare("web", "onFailure: {action: Rollback}").AwaitReady()
	defer h.Cluster.Node.Fail(e.Namespace, "migrate")()
	release.Edit("chart: {version: 1.1.0}").AwaitStalled("HookFailed")
	e.Eventually("the Job to be gone", func() bool { return e.Kubectl("", "get", "jobs,pods", "-o", "name") == "" })

	p := browse(serve(e, "-n", e.Namespace))
	p.visit("#/releases/Release/" + e.Namespace + "/web")
	p.awaitParts(".revisions", "the chart reference changed")
	p.awaitParts(`[aria-label="Blocked by"]`, "Job migrate (pre-upgrade hook)", "what Pawl saw", "exited with code 1")
	p.press("[")
	p.awaitParts(`[aria-label="What blocked revision 2"]`, "Job migrate", "container main exited with code 1")
}
