package devcluster

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/devcluster/node"
)

func TestHeldJobRunsUntilReleased(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	release := shared.Node.Hold(s.namespace, "migrate")
	create(s, s.jobs(), newJob("migrate"))
	s.eventually("the Job to start", func() bool { return s.startsOf("migrate") > 0 })
	s.runBystander()
	await(s, s.pods(), shared.Node.Starts(s.namespace)[0].Pod, "still run", inPhase(corev1.PodRunning))

	release()
	s.awaitJob("migrate", batchv1.JobComplete)
	s.wantStarts("migrate", 1)
}

func TestFailedJobFails(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	defer shared.Node.Fail(s.namespace, "migrate")()
	create(s, s.jobs(), newJob("migrate"))
	s.awaitJob("migrate", batchv1.JobFailed)
	s.wantStarts("migrate", 1)
}

func TestFailSparesReadyPodsAndLetsNewOnesRecover(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	create(s, s.pods(), newPod("web-old", corev1.RestartPolicyAlways))
	await(s, s.pods(), "web-old", "be ready", isReady)

	stop := shared.Node.Fail(s.namespace, "web")
	create(s, s.pods(), newPod("web-new", corev1.RestartPolicyAlways))
	await(s, s.pods(), "web-new", "crash", waitsWith("CrashLoopBackOff"))
	await(s, s.pods(), "web-old", "still be ready", isReady)

	stop()
	await(s, s.pods(), "web-new", "recover", isReady)
	s.wantStarts("web-new", 1)
}

func TestAnnotationsSteerAPod(t *testing.T) {
	t.Parallel()
	type annotations = map[string]string
	for name, test := range map[string]struct {
		waiting, ending annotations
		want            corev1.PodPhase
	}{
		"hold, then fail": {
			annotations{node.BehaviorAnnotation: "hold"}, annotations{node.BehaviorAnnotation: "fail"}, corev1.PodFailed,
		},
		"a long run, cut off": {
			annotations{node.RunForAnnotation: "24h"}, annotations{node.RunForAnnotation: "1s"}, corev1.PodSucceeded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			pod := newPod("hook", corev1.RestartPolicyNever)
			pod.Annotations = test.waiting
			create(s, s.pods(), pod)
			s.runBystander()
			await(s, s.pods(), "hook", "still run", inPhase(corev1.PodRunning))
			edit(s, s.pods(), "hook", func(pod *corev1.Pod) { pod.Annotations = test.ending })
			await(s, s.pods(), "hook", "end", inPhase(test.want))
		})
	}
}

func TestBadAnnotationIsExplainedAndStartsNothing(t *testing.T) {
	t.Parallel()
	for _, annotation := range []string{node.BehaviorAnnotation, node.RunForAnnotation} {
		s := newScene(t)
		pod := newPod("hook", corev1.RestartPolicyNever)
		pod.Annotations = map[string]string{annotation: "soon"}
		create(s, s.pods(), pod)
		pod = await(s, s.pods(), "hook", "be refused", waitsWith("CreateContainerConfigError"))
		message := pod.Status.ContainerStatuses[0].State.Waiting.Message
		if !strings.Contains(message, annotation+` is "soon"; set it to`) {
			t.Errorf("message = %q", message)
		}
		s.wantStarts("hook", 0)
	}
}
