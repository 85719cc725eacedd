package devcluster

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/devcluster/node"
)

func newDeployment(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: selector(name), Template: template(name, corev1.RestartPolicyAlways),
	}}
}

func rolledOut(d *appsv1.Deployment) bool {
	want := *d.Spec.Replicas
	return d.Status.ObservedGeneration == d.Generation &&
		d.Status.Replicas == want && d.Status.UpdatedReplicas == want && d.Status.AvailableReplicas == want
}

func newClaim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: storage("1Gi")},
	}}
}

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

func TestDeploymentRollsOutAndIsReplaced(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	deployments := client.AppsV1().Deployments(s.namespace)
	create(s, deployments, newDeployment("web", 3))
	await(s, deployments, "web", "roll out", rolledOut)
	edit(s, deployments, "web", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "app:2" })
	await(s, deployments, "web", "roll out again", rolledOut)
	if starts := shared.Node.Starts(s.namespace); len(starts) != 6 {
		t.Errorf("two rollouts of 3 pods gave %d starts: %v", len(starts), starts)
	}
}

func TestStatefulSetGetsReadyWithItsVolumes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	sets := client.AppsV1().StatefulSets(s.namespace)
	create(s, sets, &appsv1.StatefulSet{ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), Selector: selector("db"), Template: template("db", corev1.RestartPolicyAlways),
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*newClaim("data")},
	}})
	await(s, sets, "db", "be ready", func(set *appsv1.StatefulSet) bool { return set.Status.ReadyReplicas == 2 })
	s.wantStarts("db", 2)
}

func TestDaemonSetGetsReady(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	sets := client.AppsV1().DaemonSets(s.namespace)
	create(s, sets, &appsv1.DaemonSet{ObjectMeta: named("logger"), Spec: appsv1.DaemonSetSpec{
		Selector: selector("logger"), Template: template("logger", corev1.RestartPolicyAlways),
	}})
	await(s, sets, "logger", "be available", func(set *appsv1.DaemonSet) bool { return set.Status.NumberAvailable == 1 })
	s.wantStarts("logger", 1)
}

func TestStartsAreCountedAfterTheirJobsAreGone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for run := range 2 {
		job := create(s, s.jobs(), newJob("migrate"))
		s.awaitJob("migrate", batchv1.JobComplete)
		s.kubectl("delete", "job", "migrate", "--cascade=foreground")

		s.wantStarts("migrate", run+1)
		start := shared.Node.Starts(s.namespace)[run]
		if start.OwnerKind != "Job" || start.OwnerUID != job.UID || start.Labels["app"] != "migrate" {
			t.Errorf("start %+v does not describe the pod of Job %s", start, job.UID)
		}
	}
	started := metav1.ListOptions{FieldSelector: "reason=Started", LabelSelector: "app=migrate"}
	events, err := client.CoreV1().Events(s.namespace).List(t.Context(), started)
	s.check(err)
	if len(events.Items) != 2 {
		t.Errorf("got %d Started events, want 2", len(events.Items))
	}
}

func TestSuspendedJobStartsOnlyWhenResumed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	job := newJob("migrate")
	job.Spec.Suspend = new(true)
	create(s, s.jobs(), job)
	s.awaitJob("migrate", batchv1.JobSuspended)
	s.wantStarts("migrate", 0)

	edit(s, s.jobs(), "migrate", func(job *batchv1.Job) { job.Spec.Suspend = new(false) })
	s.awaitJob("migrate", batchv1.JobComplete)
	s.wantStarts("migrate", 1)
}

func TestGatedPodStartsOnlyWhenItsGateIsRemoved(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := newPod("hook", corev1.RestartPolicyNever)
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "pawl.dev/test"}}
	create(s, s.pods(), pod)
	s.runBystander()
	s.wantStarts("hook", 0)

	edit(s, s.pods(), "hook", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
	pod = await(s, s.pods(), "hook", "succeed", inPhase(corev1.PodSucceeded))
	s.wantStarts("hook", 1)
	if pod.Status.ObservedGeneration != pod.Generation {
		t.Errorf("status describes generation %d of %d", pod.Status.ObservedGeneration, pod.Generation)
	}
}

func TestClaimIsBoundExpandedAndReclaimed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	claims := client.CoreV1().PersistentVolumeClaims(s.namespace)
	create(s, claims, newClaim("data"))
	claim := await(s, claims, "data", "be bound", func(c *corev1.PersistentVolumeClaim) bool {
		return c.Status.Phase == corev1.ClaimBound
	})
	if class := *claim.Spec.StorageClassName; class != node.StorageClass {
		t.Errorf("class = %q, want %q", class, node.StorageClass)
	}
	edit(s, claims, "data", func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests = storage("2Gi") })
	await(s, claims, "data", "grow", func(c *corev1.PersistentVolumeClaim) bool {
		return c.Status.Capacity.Storage().String() == "2Gi"
	})
	s.check(claims.Delete(t.Context(), "data", metav1.DeleteOptions{}))
	awaitGone(s, client.CoreV1().PersistentVolumes(), claim.Spec.VolumeName)
}

func TestLoadBalancerGetsAnAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	services := client.CoreV1().Services(s.namespace)
	create(s, services, &corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}},
	}})
	await(s, services, "web", "have an address", func(service *corev1.Service) bool {
		return len(service.Status.LoadBalancer.Ingress) == 1
	})
}

func TestTerminatingPodGoesEvenWhileHeld(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	defer shared.Node.Hold(s.namespace, "")()
	pod := newPod("web", corev1.RestartPolicyAlways)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	create(s, s.pods(), pod)
	await(s, s.pods(), "web", "run", inPhase(corev1.PodRunning))
	s.check(s.pods().Delete(t.Context(), "web", metav1.DeleteOptions{}))
	awaitGone(s, s.pods(), "web")
}

func TestTerminatingPodWithFinalizerReachesATerminalPhase(t *testing.T) {
	t.Parallel()
	for name, grace := range map[string]int64{"graceful": 3600, "forced": 0} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			pod := newPod("web", corev1.RestartPolicyAlways)
			pod.Finalizers = []string{"pawl.dev/test"}
			create(s, s.pods(), pod)
			await(s, s.pods(), "web", "be ready", isReady)
			s.check(s.pods().Delete(t.Context(), "web", metav1.DeleteOptions{GracePeriodSeconds: &grace}))
			pod = await(s, s.pods(), "web", "fail", inPhase(corev1.PodFailed))
			if exit := pod.Status.ContainerStatuses[0].State.Terminated; exit == nil || exit.ExitCode != 137 || isReady(pod) {
				t.Errorf("status does not show a killed container: %+v", pod.Status)
			}
			edit(s, s.pods(), "web", func(pod *corev1.Pod) { pod.Finalizers = nil })
			awaitGone(s, s.pods(), "web")
		})
	}
}

func TestKubectlReadsLogs(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	job := newJob("migrate")
	job.Spec.Template.Annotations = map[string]string{node.LogAnnotation: "step 1\nstep 2"}
	create(s, s.jobs(), job)
	s.awaitJob("migrate", batchv1.JobComplete)
	outputs := map[string]string{"--tail=-1": "step 1\nstep 2\n", "--tail=1": "step 2\n", "--limit-bytes=4": "step"}
	for flag, want := range outputs {
		if got := s.kubectl("logs", "job/migrate", flag); got != want {
			t.Errorf("logs %s = %q, want %q", flag, got, want)
		}
	}
}
