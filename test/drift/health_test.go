package drift

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestHealthFollowsACrashAndARecoveryWithNoRead(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.Deployment("web"))
	web := s.Declare("web", `drift: {mode: "Off"}`).AwaitReady()
	h.Want(s.Env, "Healthy comes with Ready", h.Current(web.Get(), v1alpha1.ConditionHealthy) != nil, true)
	web.AwaitHealth(metav1.ConditionTrue)
	mark := s.settle()

	mend := s.Crash("web")
	h.Want(s.Env, "the message", web.AwaitHealth(metav1.ConditionFalse), "Deployment "+s.Namespace+"/web is not ready")
	web.AwaitReady()
	s.WantText(s.Pawl("get"), "Ready", "unhealthy: Deployment")

	// A new process finds the same, and goes on watching.
	version := web.Get().ResourceVersion
	s.restart()
	s.Eventually("the record to be read", func() bool { return len(s.since(mark, isRecord)) > 0 })
	s.settle()
	h.Want(s.Env, "the Release's version", web.Get().ResourceVersion, version)
	mend()
	web.AwaitHealth(metav1.ConditionTrue)
	s.wantNone("requests for objects",
		s.since(mark, func(r faultproxy.Request) bool { return r.Resource == "deployments" || r.Resource == "pods" }))
	web.WantHistory("1 deployed")
}

func TestHealthTellsAMissingObjectFromOneWithoutMarks(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.Deployment("web"))
	web := s.Declare("web", `drift: {mode: "Off"}`).AwaitReady()
	s.Kubectl("", "label", "deployment/web", "app.kubernetes.io/managed-by-")
	s.Crash("web")
	s.WantText(web.AwaitHealth(metav1.ConditionFalse), "is not ready")

	s.Kubectl("", "delete", "deployment/web")
	s.Eventually("the loss to be reported", func() bool {
		return web.AwaitHealth(metav1.ConditionFalse) == "Deployment "+s.Namespace+"/web is missing"
	})
	web.Edit("drift: {ignore: [{missing: true}]}").AwaitHealth(metav1.ConditionTrue)
}

func TestOnlyAReleaseThatWaitsForHealthHoldsItsDependentsBack(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.Deployment("{{ .Release.Name }}"))
	db := s.Declare("db", "").AwaitReady()
	mend := s.Crash("db")
	db.AwaitHealth(metav1.ConditionFalse)
	web := s.Declare("web", "dependsOn: [{name: db}]")
	web.AwaitMessage("Release db, which is not healthy: Deployment")
	mend()
	web.AwaitReady()

	s.Declare("cache", "{wait: false, values: {image: broken}}").AwaitHealth(metav1.ConditionFalse)
	s.Declare("shop", "dependsOn: [{name: cache}]").AwaitReady()
}

func TestObjectsThatWereNotComparedAreNeverReportedAsUnchanged(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"), h.Job("migrate", h.Hook("pre-upgrade")))
	defer h.Cluster.Node.Fail(s.Namespace, "migrate")()
	off, failed := s.Declare("unwatched", `drift: {mode: "Off"}`).AwaitReady(), s.Declare("failed", "").AwaitReady()
	failed.Edit("values: {value: two}").AwaitStalled("HookFailed")
	for _, release := range []*h.Release{off, failed} {
		h.Want(s.Env, "Drifted of "+release.Name, h.Current(release.Get(), v1alpha1.ConditionDrifted).Status,
			metav1.ConditionUnknown)
	}
}
