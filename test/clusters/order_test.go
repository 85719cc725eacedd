package clusters

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func publishSteps(e *h.Env) {
	e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"),
		h.Job("{{ .Release.Name }}-up", h.Hook("post-install,post-upgrade")),
		h.Job("{{ .Release.Name }}-down", h.Hook("pre-delete")))
}

func TestReleasesComeUpInOrderAndFollowTheCurrentGeneration(t *testing.T) {
	e, _ := start(t)
	publishSteps(e)
	web := e.Declare("web", "dependsOn: [{name: db}]")
	web.AwaitMessage("Release db, which does not exist")
	finish := h.Cluster.Node.Hold(e.Namespace, "db-up")
	db := e.Declare("db", "")
	e.AwaitStart("db-up", 1)
	web.AwaitMessage("Release db, which is not Ready yet")
	web.WantHistory("")
	finish()
	web.AwaitReady()

	// db is still Ready for its old generation when web is edited.
	finish = h.Cluster.Node.Hold(e.Namespace, "db-up")
	db.Edit("values: {v: 2}")
	web.Edit("values: {v: 2}").AwaitMessage("Release db, which is not Ready yet")
	web.WantHistory("1 deployed")
	finish()
	web.AwaitRevision(2)
	e.WantStarted("db-up web-up db-up web-up")

	e.Pawl("rollback", "db")
	web.Edit("values: {v: 3}").AwaitMessage("Release db, which was rolled back")
	db.Edit("values: {v: 3}")
	web.AwaitRevision(3)
}

func TestDependencyStaysUntilItsDependentIsGone(t *testing.T) {
	e, _ := start(t)
	publishSteps(e)
	db := e.Declare("db", "")
	web := e.Declare("web", "dependsOn: [{name: db}]").AwaitReady()
	never := e.Declare("never", "dependsOn: [{name: db}, {name: absent}]")
	held := &corev1.ConfigMap{ObjectMeta: e.Meta("web")}
	e.Patch(held, `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	db.Delete()
	web.Delete()
	db.AwaitMessage("no Release depends on this one: web;")
	web.AwaitMessage("example.com/hold")
	db.WantHistory("1 deployed")

	e.Patch(held, `{"metadata": {"finalizers": null}}`)
	db.AwaitGone()
	e.WantStarted("db-up web-up web-down db-down")
	never.WantHistory("")
}

func TestDroppingADependencyFreesItsDeletion(t *testing.T) {
	e, _ := start(t)
	publishSteps(e)
	db := e.Declare("db", "")
	web := e.Declare("web", "dependsOn: [{name: db}]").AwaitReady()
	db.Delete().AwaitMessage("depends on this one: web")
	web.Edit("dependsOn: null")
	db.AwaitGone()
	web.AwaitReady().WantHistory("1 deployed")
}

func TestSelectorWaitsForEveryMatch(t *testing.T) {
	e, _ := start(t)
	publishSteps(e)
	finish := h.Cluster.Node.Hold(e.Namespace, "second-up")
	web := e.Declare("web", "dependsOn: [{selector: {matchLabels: {tier: base}}}]")
	web.AwaitMessage("labels tier=base, of which there is none")
	e.Declare("first", "").AwaitReady()
	e.Declare("second", "")
	for _, name := range []string{"second", "first", "web"} {
		e.Patch(&v1alpha1.Release{ObjectMeta: e.Meta(name)}, `{"metadata": {"labels": {"tier": "base"}}}`)
	}
	web.AwaitMessage("Release second, which is not Ready yet")
	finish()
	web.AwaitReady()
	e.WantStarted("first-up second-up web-up")

	e.Release("first").Delete().AwaitGone()
	e.Release("second").Delete().AwaitMessage("depends on this one: web")
}

func TestCycleIsReportedAndCanBeDeleted(t *testing.T) {
	e, _ := start(t)
	publishSteps(e)
	a, b := e.Declare("a", "dependsOn: [{name: b}]"), e.Declare("b", "dependsOn: [{name: c}]")
	c := e.Declare("c", "dependsOn: [{name: a}]")
	e.WantText(a.AwaitStalled("DependencyInvalid"), "a -> b -> c -> a")
	e.WantText(e.Declare("self", "dependsOn: [{name: self}]").AwaitStalled("DependencyInvalid"), "self -> self")
	c.Edit("dependsOn: null")
	a.AwaitReady()
	e.WantStarted("c-up b-up a-up")

	c.Edit("dependsOn: [{name: a}]")
	for _, release := range []*h.Release{a, b, c} {
		release.Delete()
	}
	for _, release := range []*h.Release{a, b, c} {
		release.AwaitGone()
		release.WantHistory("")
	}
}

func TestFailedDependencyLeavesARunningOperationAlone(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("{{ .Release.Name }}"))
	finish := h.Cluster.Node.Hold(e.Namespace, "web")
	db := e.Declare("db", "")
	web := e.Declare("web", "dependsOn: [{name: db}]").AwaitHistory("1 pending-install")
	db.Edit("chart: {version: 9.9.9}").AwaitMessage("9.9.9")
	web.Edit("values: {v: 2}").AwaitMessage("Release db, which is not Ready: ChartNotFound")
	finish()
	web.AwaitHistory("1 deployed")
	db.Edit("chart: {version: 1.0.0}")
	web.AwaitRevision(2).WantHistory("1 superseded, 2 deployed")
}
