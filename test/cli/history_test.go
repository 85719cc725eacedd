package cli

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestHistoryNamesTheCauseOfEachRevision(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Publish("1.1.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
	web := e.Declare("web", "{onFailure: {action: Rollback}, values: {value: one, old: {a.b: 1}}}").AwaitReady()
	// Neither a new generation nor an annotation may let an earlier verdict end a wait.
	web.Edit("values: {value: inline-password, old: null}")
	exits(e, 0, "wait", "web")
	web.Annotate(v1alpha1.ForceAnnotation, "again")
	exits(e, 0, "wait", "web")
	stop := fail(e, "migrate")
	web.Edit("chart: {version: 1.1.0}")
	e.WantText(exits(e, 3, "wait", "web"), "is Stalled", "pawl why release/web")
	e.WantText(exits(e, 0, "why", "web"), "Revision 4: failed", "Revision 5: deployed", "Blocked by pre-upgrade hook")
	stop()
	exits(e, 0, "retry", "web")
	exits(e, 0, "wait", "web")
	e.Helm("rollback", "web", "1")

	var lines []string
	revisions := decoded[struct{ Items []revision }](e, 0, "history", "web").Items
	for _, r := range revisions {
		lines = append(lines, fmt.Sprint(r.Revision, r.Triggers, r.Changes))
	}
	h.Want(e, "the causes", strings.Join(lines, "\n"), `1 [install] []
2 [values] [{old."a.b" removed} {value changed}]
3 [settings] []
4 [chart] []
5 [rollback] []
6 [retry] []
7 [outside] [{old."a.b" added} {value changed}]`)
	h.Want(e, "the steps", fmt.Sprint(revisions[3].Steps),
		"[{pre-upgrade failed} {apply not-started} {prune not-started} {wait not-started}]")
	table := exits(e, 0, "history", "web")
	e.WantText(table, "the chart changed from 1.0.0 to 1.1.0; pre-upgrade hook", "revision 4 failed, and was rolled back to 3")
	wantNoText(e, table, "inline-password")
}

func TestHistoryWithholdsHelmsWordsWhileTheSecretsAreUnknown(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Helm("install", "web", e.Publish("1.0.0", h.ConfigMap("settings")), "--description=cannot patch hunter2-hunter2")
	e.Declare("web", "valuesFrom: [{kind: Secret, name: absent}]")
	text := exits(e, 0, "history", "web", "-o", "json")
	e.WantText(text, "description is withheld")
	wantNoText(e, text, "hunter2")
}
