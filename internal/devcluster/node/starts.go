package node

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Start records that a pod began to run. Each pod starts at most once.
type Start struct {
	Namespace string
	Pod       string
	PodUID    types.UID
	// OwnerKind, Owner and OwnerUID name the pod's controller, and are empty for a bare pod.
	OwnerKind string
	Owner     string
	OwnerUID  types.UID
	Labels    map[string]string
	Time      time.Time
}

// Starts returns the starts in a namespace, or in all of them for "", oldest
// first. It includes pods that are gone. A start is listed before the pod's
// status shows it.
func (n *Node) Starts(namespace string) []Start {
	n.history.mutex.Lock()
	defer n.history.mutex.Unlock()
	var starts []Start
	for _, start := range n.history.starts {
		if namespace == "" || start.Namespace == namespace {
			start.Labels = maps.Clone(start.Labels)
			starts = append(starts, start)
		}
	}
	return starts
}

type history struct {
	mutex  sync.Mutex
	starts []Start
	times  map[types.UID]time.Time
}

// record notes the start of pod unless that is known already, and returns its time.
func (h *history) record(pod *corev1.Pod) time.Time {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if started, known := h.times[pod.UID]; known {
		return started
	}
	start := Start{Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Labels: pod.Labels, Time: time.Now()}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		start.OwnerKind, start.Owner, start.OwnerUID = owner.Kind, owner.Name, owner.UID
	}
	if h.times == nil {
		h.times = map[types.UID]time.Time{}
	}
	h.times[pod.UID] = start.Time
	h.starts = append(h.starts, start)
	return start.Time
}

// announceStart writes the pod's Started event. Its name comes from the pod's
// UID, so a retry adds no second one.
func (n *Node) announceStart(ctx context.Context, pod *corev1.Pod, started time.Time) error {
	_, err := n.client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "started." + string(pod.UID), Labels: pod.Labels},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		},
		Type:           corev1.EventTypeNormal,
		Reason:         "Started",
		Message:        "Started pod " + pod.Name,
		Source:         corev1.EventSource{Component: "devcluster", Host: Name},
		FirstTimestamp: metav1.NewTime(started),
		LastTimestamp:  metav1.NewTime(started),
		Count:          1,
	}, metav1.CreateOptions{})
	// A namespace that is being deleted forbids new events, but its pods still run.
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
