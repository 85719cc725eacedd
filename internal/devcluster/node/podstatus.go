package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const exitCodeKilled = 137

// podStatus returns what a kubelet would report for a pod at a stage. It sets
// no pod IP, so that no Service ever has an address to dial.
func podStatus(pod *corev1.Pod, at stage, message string, now metav1.Time) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	// The scheduler may have set it, and health checks wait while it is behind.
	status.ObservedGeneration = pod.Generation
	if status.StartTime == nil {
		status.StartTime = &now
	}
	neverRan := pod.Status.Phase == corev1.PodPending && (at == misconfigured || at == killed)
	switch at {
	case misconfigured: // It stays Pending, or Running if the annotation was spoilt later.
	case succeeded:
		status.Phase = corev1.PodSucceeded
	case failed, killed:
		status.Phase = corev1.PodFailed
	default:
		status.Phase = corev1.PodRunning
	}

	describe := func(container corev1.Container, at stage) corev1.ContainerStatus {
		return containerStatus(pod, container, at, message, *status.StartTime, now)
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, container := range pod.Spec.InitContainers {
		initAt := at
		if !neverRan {
			initAt = initStage(container, status.Phase)
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, describe(container, initAt))
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, describe(container, at))
	}

	gateClosed := slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !hasCondition(status, gate.ConditionType)
	})
	setCondition(&status, corev1.PodScheduled, true, now)
	setCondition(&status, corev1.PodReadyToStartContainers, status.Phase == corev1.PodRunning, now)
	setCondition(&status, corev1.PodInitialized, !neverRan, now)
	setCondition(&status, corev1.ContainersReady, at == ready, now)
	setCondition(&status, corev1.PodReady, at == ready && !gateClosed, now)
	return status
}

// initStage is the stage of an init container in a pod that has started.
func initStage(container corev1.Container, phase corev1.PodPhase) stage {
	sidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
	if sidecar && phase == corev1.PodRunning {
		return ready
	}
	return succeeded
}

func containerStatus(
	pod *corev1.Pod, container corev1.Container, at stage, message string, started, now metav1.Time,
) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name:        container.Name,
		Image:       container.Image,
		ImageID:     container.Image,
		ContainerID: "simulated://" + string(pod.UID) + "-" + container.Name,
		Started:     new(at == working || at == ready),
		Ready:       at == ready,
	}
	for _, previous := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if previous.Name != container.Name {
			continue
		}
		if previous.State.Terminated != nil {
			return previous
		}
		status.RestartCount, status.LastTerminationState = previous.RestartCount, previous.LastTerminationState
	}
	exit := func(code int32, reason string) *corev1.ContainerStateTerminated {
		return &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: started, FinishedAt: now}
	}
	switch at {
	case misconfigured:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: message}
	case working, ready:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: started}
	case crashLooping:
		status.State.Waiting = &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "the simulated node was told to fail this pod",
		}
		if status.RestartCount == 0 {
			status.RestartCount, status.LastTerminationState.Terminated = 1, exit(1, "Error")
		}
	case succeeded:
		status.State.Terminated = exit(0, "Completed")
		// A kubelet reports a finished init container as ready.
		status.Ready = container.RestartPolicy == nil &&
			slices.ContainsFunc(pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == container.Name })
	case failed:
		status.State.Terminated = exit(1, "Error")
	case killed:
		status.State.Terminated = exit(exitCodeKilled, "Error")
	}
	return status
}

func hasCondition(status corev1.PodStatus, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == kind && condition.Status == corev1.ConditionTrue
	})
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, now metav1.Time) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	index := slices.IndexFunc(status.Conditions, func(other corev1.PodCondition) bool { return other.Type == kind })
	switch {
	case index < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[index].Status != condition.Status:
		status.Conditions[index] = condition
	}
}
