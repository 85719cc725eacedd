package ui

import (
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestReleaseShowsWhatIsKeptAndTheCommandThatDeletesIt(t *testing.T) {
	e := prepare(t)
	e.StartController()
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Claim("data"))
	e.Publish("2.0.0", h.ConfigMap("settings"))
	e.Declare("web", "").AwaitReady().Edit("chart: {version: 2.0.0}").AwaitReady()
	p := browse(serve(e, "-n", e.Namespace))
	p.visit("#/releases/Release/" + e.Namespace + "/web")
	p.awaitParts(`section[aria-label="Kept"]`, "bound to a volume", "kubectl delete persistentvolumeclaim/data -n "+e.Namespace)
}
