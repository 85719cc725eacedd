package rollout

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/harness"
)

const threeWaves = `rollout:
  maxUnavailable: 2
  waves:
    - {name: canary, clusters: [{names: [a1]}]}
    - {name: early, clusters: [{selector: {matchLabels: {wave: b}}}]}
`

func TestWavesKeepTheirOrderAndLimitThroughKills(t *testing.T) {
	s := newScene(t, "a1", "b1", "b2", "b3", "b4", "c1")
	controller := s.StartController()
	web := s.declare("web", threeWaves)
	web.await("RolledOut")
	web.wantRunning("one@1 one@1 one@1 one@1 one@1 one@1")

	tracker := web.track()
	commit := web.push("two")
	for _, started := range []int{1, 2, 4} {
		tracker.await("the rollout to go on", func() bool { return len(tracker.taken) >= started })
		controller.Kill()
		s.Must(harness.Client.Status().Patch(context.Background(), web.stub(),
			client.RawPatch(types.MergePatchType, []byte(`{"status":null}`))))
		controller = s.StartController()
	}
	status := web.await("RolledOut")
	harness.Want(s.Env, "the report",
		fmt.Sprint(status.Desired, status.Updated, status.Ready, status.Failed, " ", status.Sources[0].Resolved),
		"6 6 6 0 "+commit)
	web.wantRunning("two@2 two@2 two@2 two@2 two@2 two@2")
	tracker.wantStages(2, s.names...)
}

func TestABadCommitStopsAtTheFirstWaveAndItsFixWaitsForNoTimeout(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	s.StartController()
	web := s.declare("web", threeWaves).edit("rollout: {maxUnavailable: 1}")
	web.await("RolledOut")
	tracker := web.track()

	web.push("bad")
	status := web.await("RolloutStopped a1=TemplateFailed b1=RolloutStopped c1=RolloutStopped")
	s.WantText(readyOf(status.Conditions).Message, "stopped at wave canary", "the value is bad")
	harness.Want(s.Env, "Stalled", meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled), true)
	s.WantText(s.Pawl("get", "releasesets"), "web", "Stalled", "0/3", "canary")
	s.WantText(s.Pawl("get", "releaseset/web", "-o", "json"), `"state": "Stalled"`, `"failed": 1`)

	web.push("stuck")
	web.await("RollingOut a1=Upgrading b1=WaitingForWave c1=WaitingForWave")
	s.Eventually("the stuck upgrade", func() bool { return s.data("a1", "web", "value") == "stuck" })
	web.wantRunning("stuck@2 one@1 one@1")

	// A canary that is Ready again because it was rolled back has not finished its wave.
	s.Pawl("rollback", "web.a1")
	web.await("RolledBack a1=RolledBack b1=WaitingForWave c1=WaitingForWave")
	web.wantRunning("one@3 one@1 one@1")
	tracker.wantStages(1, "a1")

	web.push("two")
	web.await("RolledOut")
	s.Kubectl("", "wait", "--for=condition=Ready", "--timeout=90s", "releaseset/web")
	web.wantRunning("two@4 two@2 two@2")
	tracker.wantStages(1, s.names...)
}

func TestATemplateErrorInTheFirstWaveStopsTheRest(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.editCluster("b1", "spec: {values: {size: two}}")
	s.StartController()
	web := s.declare("web", threeWaves)
	web.await("RolledOut")

	status := web.edit(`templating: {enabled: true, values: {value: "${ .ClusterValues.size }"}}`).
		await("RolloutStopped a1=TemplateFailed b1=RolloutStopped")
	s.WantText(readyOf(status.Conditions).Message, "stopped at wave canary", `no entry for key "size"`)
	web.wantRunning("one@1 one@1")

	s.editCluster("a1", "spec: {paused: true}")
	web.await("ClusterPaused a1=ClusterPaused")
	web.wantRunning("one@1 two@2")
}

func TestAForceTokenAndANewNameGoInStages(t *testing.T) {
	s := newScene(t, "a1", "b1", "b2")
	s.StartController()
	web := s.declare("web", threeWaves).edit("rollout: {maxUnavailable: 50%}")
	web.await("RolledOut")
	tracker := web.track()

	web.edit("template: {metadata: {annotations: {pawl.dev/force: again}}}").await("RolledOut")
	tracker.wantStages(1, s.names...)
	web.wantRunning("one@2 one@2 one@2")

	// A name that would be refused uninstalls nothing.
	web.edit("overrides: [{clusters: [{names: [b1]}], spec: {releaseName: Not_Valid}}]").await("ReleaseRefused b1=ReleaseRefused")
	web.wantRunning("one@2 one@2 one@2")

	web.edit("overrides: null\ntemplate: {spec: {releaseName: site}}").await("RolledOut")
	tracker.wantStages(1, s.names...)
	web.wantRunning("-@0 -@0 -@0")
	set{s, "site"}.wantRunning("one@1 one@1 one@1")
}

func TestOneCommitReachesADependencyFirst(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.StartController()
	db := s.declare("db", "")
	web := s.declare("web", "template: {spec: {dependsOn: [{name: db}]}}")
	web.await("RolledOut")

	web.push("two")
	s.WantText(web.await("RollingOut a1=DependencyNotReady b1=DependencyNotReady").Lagging[0].Message,
		"Release db.a1", "must first take")
	// The dependency passes over that commit, and reaches only one cluster.
	db.edit("overrides: [{clusters: [{names: [b1]}], valuesYAML: 'a: ['}]").push("three")
	s.Eventually("the later commit", func() bool { return s.data("a1", "web", "value") == "three" })
	web.await("RollingOut b1=DependencyNotReady")
	web.wantRunning("three@2 one@1")

	db.edit("overrides: null")
	web.await("RolledOut")
	web.wantRunning("three@2 three@2")
}

func TestOneCommitReachesADependencyInAnotherShardFirst(t *testing.T) {
	s := newScene(t, "a1")
	db := s.declare("db", "paused: true")
	s.merge(db.stub(), "metadata: {labels: {"+harness.ShardLabel+": "+s.Namespace+"-b}}\nspec: {paused: false}")
	s.StartController()
	s.StartController("--shard-selector=" + harness.ShardLabel + "=" + s.Namespace + "-b")
	db.await("RolledOut")
	web := s.declare("web", "template: {spec: {dependsOn: [{name: db}]}}")
	web.await("RolledOut")

	commit := web.push("two")
	s.WantText(web.await("RollingOut a1=DependencyNotReady").Lagging[0].Message, "Release db.a1", "must first take")
	db.refresh(commit)
	db.await("RolledOut")
	web.refresh("again")
	web.await("RolledOut")
	web.wantRunning("two@2")
}

func TestAnAnnotatedCommitOrdersSetsOfAnyChart(t *testing.T) {
	s := newScene(t, "a1")
	s.Publish("1.0.0", harness.ConfigMap("{{ .Release.Name }}"))
	s.StartController()
	at := func(commit string) string {
		return fmt.Sprintf("template: {metadata: {annotations: {%s: apps@%s}}, "+
			"spec: {values: {value: %[2]s}, chart: {git: null, repo: %q, name: app, version: 1.0.0}}}",
			v1alpha1.CommitAnnotation, commit, s.Repo.URL)
	}
	db := s.declare("db", at("one"))
	web := s.declare("web", at("one")).
		edit("template: {spec: {dependsOn: [{selector: {matchLabels: {pawl.dev/release-set: db}}}]}}")
	db.await("RolledOut")
	web.await("RolledOut")

	web.edit(at("two")).await("RollingOut a1=DependencyNotReady")
	web.wantRunning("one@1")
	db.edit(at("two"))
	web.await("RolledOut")
	web.wantRunning("two@2")
}

func TestOneCommitReachesADependencyInAnotherNamespaceFirst(t *testing.T) {
	s := newScene(t, "a1")
	s.Publish("1.0.0", harness.ConfigMap("{{ .Release.Name }}"))
	other := s.Namespace + "-o"
	s.CreateNamespace(other)
	s.StartController("--trusted-namespaces=" + s.Namespace + "," + other)
	db := s.DeclareIn(other, "db.a1", "").Annotate(v1alpha1.CommitAnnotation, "apps@one")
	web := s.declare("web", fmt.Sprintf("template: {metadata: {annotations: {%s: apps@two}}, spec: {"+
		"dependsOn: [{namespace: %s, name: db}], chart: {git: null, repo: %q, name: app, version: 1.0.0}}}",
		v1alpha1.CommitAnnotation, other, s.Repo.URL))
	s.WantText(web.await("RollingOut a1=DependencyNotReady").Lagging[0].Message, "Release "+other+"/db.a1", "must first take")
	db.Annotate(v1alpha1.CommitAnnotation, "apps@two").Edit("values: {value: two}")
	web.await("RolledOut")
}

func TestARolloutDoesNotListEveryClusterAtEachStep(t *testing.T) {
	s := newScene(t, "a1", "b1", "b2", "b3", "b4", "b5", "b6", "b7")
	proxy, flag := s.Proxy()
	s.StartController(flag)
	web := s.declare("web", "rollout: {maxUnavailable: 1}")
	web.await("RolledOut")

	tracker, before := web.track(), len(proxy.Requests())
	web.edit("template: {spec: {values: {value: two}}}").await("RolledOut")
	tracker.wantStages(1, s.names...)
	lists := 0
	for _, request := range proxy.Requests()[before:] {
		if request.Verb == "list" && request.Resource == "clusters" {
			lists++
		}
	}
	// One is needed. A write that loses a race, or a slow cache, costs another.
	if t.Logf("%d lists", lists); lists == 0 || lists > len(s.names)/2 {
		t.Errorf("%d steps took %d lists of the Clusters", len(s.names), lists)
	}
}

func TestPause(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	s.StartController()
	web := s.declare("web", threeWaves)
	web.await("RolledOut")

	web.edit("paused: true\nclusters: [{names: [a1, b1]}]").push("two")
	web.await("Paused a1=Paused b1=Paused c1=NotPruned")
	web.wantRunning("one@1 one@1 one@1")

	s.editCluster("a1", "spec: {paused: true}")
	web.edit("paused: false\nrollout: {waitForPaused: true}").
		await("ClusterPaused a1=ClusterPaused b1=WaitingForWave c1=WaitingForWave")
	web.edit("rollout: {waitForPaused: false}").await("ClusterPaused a1=ClusterPaused")
	web.wantRunning("one@1 two@2 -@0")

	s.editCluster("a1", "spec: {paused: false}")
	web.await("RolledOut")
	web.wantRunning("two@2 two@2 -@0")
}

func TestAnUnreachableClusterDelaysNoOtherAndCatchesUp(t *testing.T) {
	s := newScene(t, "b1", "a1", "c1")
	s.StartController()
	web := s.declare("web", threeWaves).edit("rollout: {maxUnavailable: 1}")
	web.await("RolledOut")
	awaitReachable := func(want metav1.ConditionStatus) {
		s.Eventually("Reachable to be "+string(want), func() bool {
			return meta.IsStatusConditionPresentAndEqual(harness.Read[v1alpha1.Cluster](s.Env, "a1").Status.Conditions,
				v1alpha1.ConditionReachable, want)
		})
	}
	awaitReachable(metav1.ConditionTrue)

	proxy, deadEnd := s.ProxyTo(harness.Remote(t, 0).Config)
	proxy.Close()
	s.StoreKubeconfig("a1", deadEnd)
	web.await("ClusterUnreachable a1=ClusterUnreachable")
	web.push("two")
	web.await("ClusterUnreachable a1=ClusterUnreachable")
	web.wantRunning("two@2 one@1 two@2")
	awaitReachable(metav1.ConditionFalse)

	web.edit("rollout: {onUnreachable: Wait}").awaitStatus("the edit", func(v1alpha1.ReleaseSetStatus) bool { return true })
	web.push("three")
	web.await("ClusterUnreachable a1=ClusterUnreachable b1=WaitingForWave c1=WaitingForWave")

	s.StoreKubeconfig("a1", harness.Remote(t, 0).Kubeconfig)
	web.await("RolledOut")
	web.wantRunning("three@3 three@2 three@3")
	awaitReachable(metav1.ConditionTrue)

	// A failure is not forgotten when its cluster goes away.
	web.edit("rollout: {onUnreachable: Skip}").push("bad")
	web.await("RolloutStopped a1=TemplateFailed b1=RolloutStopped c1=RolloutStopped")
	s.StoreKubeconfig("a1", deadEnd)
	web.await("RolloutStopped a1=ClusterUnreachable b1=RolloutStopped c1=RolloutStopped")
}

func TestAFrozenReplicaDoesNotLeadBack(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	frozen := s.StartController()
	web := s.declare("web", threeWaves)
	first := web.await("RolledOut").Sources[0].Resolved
	frozen.Signal(syscall.SIGSTOP)

	// There is no refresh, so nothing but the Releases tells the frozen replica of this commit.
	s.git.Commit(map[string]string{"values.yaml": "value: two\n"})
	other := s.StartController()
	web.awaitStatus("the second commit", func(status v1alpha1.ReleaseSetStatus) bool {
		return status.Ready == 3 && status.Sources[0].Resolved != first
	})
	other.Kill()

	tracker := web.track()
	frozen.Signal(syscall.SIGCONT)
	web.edit("template: {spec: {values: {more: 1}}}").await("RolledOut")
	web.wantRunning("two@3 two@3 two@3")
	tracker.await("all three changes", func() bool { return len(tracker.taken) >= 3 })
	tracker.await("none to be for the first commit", func() bool { return !tracker.commits[first] })
}
