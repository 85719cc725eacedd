package cli

import (
	"fmt"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

type states struct {
	Items []struct{ Name, State string }
}

func TestWaitTrustsNoEarlierVerdict(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.Job("{{ .Release.Name }}", h.Hook("pre-install")))
	stop := fail(e, "failed")
	edited, forced, failed := e.Declare("edited", ""), e.Declare("forced", ""), e.Declare("failed", "")
	e.Declare("blocked", "dependsOn: [{name: failed}]")
	exits(e, 0, "wait", "edited", "release/forced")
	// It does not wait for the one that is blocked.
	e.WantText(exits(e, 3, "wait", "--all"), "Release "+e.Namespace+"/failed is Stalled")

	controller.Kill()
	stop()
	edited.Edit("values: {a: b}")
	forced.Annotate(v1alpha1.ForceAnnotation, "again")
	exits(e, 0, "retry", "failed")
	got := decoded[states](e, 4, "wait", "edited", "forced", "failed", "--timeout=0")
	h.Want(e, "states", fmt.Sprint(got.Items), "[{edited Pending} {forced Pending} {failed Pending}]")
	e.WantText(exits(e, 4, "wait", "forced", "--timeout=100ms"), "still waiting after 100ms", "pawl why release/forced")

	e.StartController()
	exits(e, 0, "wait", "-A", "-l", h.ShardLabel+"="+e.Namespace)
	forced.WantHistory("1 superseded, 2 deployed")
	failed.WantHistory("1 failed, 2 deployed")
}

func TestSuspendHoldsChangesUntilResume(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "values: {value: one}").AwaitReady()
	exits(e, 1, "suspend", "web", "absent")
	e.WantText(exits(e, 0, "suspend", "web"), "is suspended. To resume: pawl resume release/web")
	h.Want(e, "a second suspend",
		fmt.Sprint(decoded[struct{ Items []struct{ Changed bool } }](e, 0, "suspend", "web").Items), "[{false}]")
	e.WantText(exits(e, 0, "get"), "(suspended)")

	web.Edit("{suspend: true, values: {value: two}}")
	e.WantText(exits(e, 3, "wait", "web"), "is Suspended")
	e.WantText(exits(e, 0, "why", "web"), "Declared, and in no revision yet", "Values: value changed", "pawl resume release/web")
	h.Want(e, "the value", e.Value("settings"), "one")

	e.WantText(exits(e, 0, "resume", "web"), "Remove spec.suspend from its file")
	exits(e, 0, "wait", "web")
	h.Want(e, "the value", e.Value("settings"), "two")
}
