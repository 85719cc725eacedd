package rollout

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/test/internal/faultproxy"
	"pawl.dev/pawl/test/internal/harness"
)

// addBystanders makes the namespace so large that most steps look only at the clusters that have changed.
func (s *scene) addBystanders(count int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error {
			return harness.Client.Create(s.T.Context(), &v1alpha1.Cluster{ObjectMeta: s.Meta(fmt.Sprint("bystander-", i))})
		})
	}
	s.Must(group.Wait())
}

func TestARolloutAmongManyClustersKeepsItsStagesAndSeldomLooksAtAll(t *testing.T) {
	const bystanders = 750
	s := newScene(t, "a1", "b1", "b2", "b3", "b4", "b5", "b6", "b7")
	s.addBystanders(bystanders)
	proxy, flag := s.Proxy()
	s.StartController(flag, "--rename-window=0s")
	web := s.declare("web", `clusters: [{selector: {matchExpressions: [{key: wave, operator: Exists}]}}]
rollout: {maxUnavailable: 1, waves: [{name: canary, clusters: [{names: [a1]}]}]}`)
	web.await("RolledOut")
	tracker := web.track()

	inStages := func(what string, change func()) {
		t.Helper()
		began, before := time.Now(), len(proxy.Requests())
		change()
		count := func(verb, resource string) int {
			return len(slices.DeleteFunc(proxy.Requests()[before:], func(r faultproxy.Request) bool {
				return r.Verb != verb || r.Resource != resource
			}))
		}
		// A few come with the change, each wave and the end. A write that loses a race, or a slow cache, costs a list.
		reports, pauses := count("update", "releasesets"), int(time.Since(began)/generator.ReportPause(bystanders))
		lists := count("list", "clusters")
		if t.Logf("%s: %d reports in %d pauses, and %d lists", what, reports, pauses, lists); reports > pauses+6 || lists > 5 {
			t.Error("that is too many")
		}
	}
	inStages("an upgrade", func() { web.edit("template: {spec: {values: {value: two}}}").await("RolledOut") })
	tracker.wantStages(1, s.names...)

	// A failure in the middle of a wave is reported, and stops the rest of it.
	web.edit(`templating: {enabled: true}
template: {spec: {values: {value: '${ if eq .ClusterName "b3" }bad${ else }three${ end }'}}}`).
		await("RolloutStopped b3=TemplateFailed b4=RolloutStopped b5=RolloutStopped b6=RolloutStopped b7=RolloutStopped")
	web.wantRunning("three@3 three@3 three@3 two@2 two@2 two@2 two@2 two@2")
	web.edit("template: {spec: {values: {value: three}}}").await("RolledOut")
	tracker.wantStages(1, s.names...)

	inStages("a new namespace", func() {
		web.edit("template: {spec: {createNamespace: true, targetNamespace: " + s.Namespace + "-new}}").await("RolledOut")
	})
	tracker.wantStages(1, s.names...)
	web.wantRunning("-@0 -@0 -@0 -@0 -@0 -@0 -@0 -@0")

	tracker.expectRemovals()
	inStages("a deletion", func() {
		s.Delete(web.stub())
		s.Eventually("the set to go", func() bool { return web.get() == nil })
	})
	tracker.wantStages(1, s.names...)
}
