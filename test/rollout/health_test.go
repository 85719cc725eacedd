package rollout

import (
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/faultproxy"
	"pawl.dev/pawl/test/internal/harness"
)

// addDeployment gives the chart a Deployment whose pods are replaced by each new value.
func (s *scene) addDeployment() {
	for name, text := range harness.Deployment("web") {
		s.git.Commit(map[string]string{"templates/" + name: `{{ $_ := set .Values "image" .Values.value }}` + "\n" + text})
	}
}

func TestAnUnhealthyCanaryHoldsTheLaterWavesAndTakesItsFix(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.addDeployment()
	s.StartController()
	web := s.declare("web", threeWaves).edit("rollout: {maxUnavailable: 1}")
	web.await("RolledOut")
	web.edit("rollout: {waitForPaused: true}")
	s.editCluster("b1", "spec: {paused: true}")
	web.push("two")
	web.await("ClusterPaused b1=ClusterPaused")
	s.Eventually("the old pod to go", func() bool {
		return len(s.Kubectl("", "get", "pods", "-o=jsonpath={.items[*].spec.containers[0].image}")) == len("two")
	})

	s.Crash("web")
	web.await("Unhealthy a1=Unhealthy b1=ClusterPaused")
	s.editCluster("b1", "spec: {paused: false}")
	status := web.await("Unhealthy a1=Unhealthy b1=WaitingForWave")
	harness.Want(s.Env, "unhealthy", status.Unhealthy, 1)
	s.WantText(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionHealthy).Message, "cluster a1", "Deployment")
	web.wantRunning("two@2 one@1")

	web.push("three")
	harness.Want(s.Env, "Healthy", meta.IsStatusConditionTrue(web.await("RolledOut").Conditions, v1alpha1.ConditionHealthy), true)
	web.wantRunning("three@3 three@2")
}

func TestAnUnhealthyClusterOfALaterWaveNeitherSkipsNorBlocksTheCanary(t *testing.T) {
	s := newScene(t, "b1", "a1")
	s.addDeployment()
	s.StartController()
	web := s.declare("web", threeWaves).edit("rollout: {maxUnavailable: 1}")
	web.await("RolledOut")
	s.Crash("web")
	web.await("Unhealthy b1=Unhealthy")

	web.push("bad")
	web.await("RolloutStopped a1=TemplateFailed b1=RolloutStopped")
	web.push("two")
	web.await("RolledOut")
	web.wantRunning("two@2 two@2")
}

func TestACanaryThatTheChangeCutsOffStopsTheRollout(t *testing.T) {
	s := newScene(t, "b1", "a1")
	proxy, kubeconfig := s.ProxyTo(harness.Remote(t, 0).Config)
	s.StoreKubeconfig("a1", kubeconfig)
	s.StartController()
	web := s.declare("web", threeWaves)
	web.await("RolledOut")

	var cut atomic.Bool
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if cut.Load() {
			return faultproxy.Drop()
		}
		cut.Store(request.Verb == "apply" && !request.DryRun)
		return nil
	})
	web.push("two")
	web.awaitStatus("the loss of the canary", func(status v1alpha1.ReleaseSetStatus) bool {
		return len(status.Lagging) > 0 && status.Lagging[0].Reason == "ClusterUnreachable"
	})
	harness.Want(s.Env, "the reason", readyOf(web.get().Status.Conditions).Reason, "RolloutStopped")

	// The next commit holds the same change.
	web.push("three")
	web.await("RolloutStopped a1=ClusterUnreachable b1=RolloutStopped")
	web.wantRunning("one@1 two@2")

	s.StoreKubeconfig("a1", harness.Remote(t, 0).Kubeconfig)
	web.await("RolledOut")
	harness.Want(s.Env, "what b1 runs", s.data("b1", "web", "value"), "three")
}
