package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// maxChildren bounds the pods that are kept of a large workload. The unhealthy ones come first.
const maxChildren = 50

// Object is one of a release's objects, or one that Kubernetes made for it.
type Object struct {
	records.ObjectHealth
	Children []Object `json:"children,omitempty"`
	// UID finds its events. Whoever knows that of a missing object may set it.
	UID types.UID `json:"-"`

	// live is nil if the object is missing or unknown.
	live *manifest.Object
}

// Exists reports whether the object was there to be read.
func (o Object) Exists() bool { return o.live != nil }

var (
	replicaSet = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	childKinds = map[schema.GroupKind]schema.GroupKind{
		{Group: "apps", Kind: "Deployment"}: replicaSet,
		{Group: "apps", Kind: "DaemonSet"}:  manifest.Pod,
		{Group: "batch", Kind: "CronJob"}:   manifest.Job,
		replicaSet:                          manifest.Pod,
		manifest.StatefulSet:                manifest.Pod,
		manifest.Job:                        manifest.Pod,
	}
)

// Read returns an object with its children, worst first. It is not redacted, since the caller may have more Secrets to read.
func (s Source) Read(ctx context.Context, key manifest.Key) Object {
	live, err := s.Reader.Get(ctx, key)
	switch {
	case err != nil:
		return Object{ObjectHealth: records.ObjectHealth{Key: key, Health: records.Unreadable, Detail: err.Error()}}
	case live == nil:
		return Object{ObjectHealth: records.ObjectHealth{Key: key, Health: records.Missing, Detail: "it does not exist"}}
	}
	s.Secrets.AddObject(live.Object)
	object := assess(live, s.Checks)
	if state, _, _ := cluster.Assess(ctx, s.Reader, s.Checks, live); state == health.Healthy { // A claim may wait to be used.
		object.Health, object.Detail = records.Healthy, ""
	}
	return s.withChildren(ctx, object)
}

func (s Source) withChildren(ctx context.Context, parent Object) Object {
	kind, hasChildren := childKinds[parent.GroupKind()]
	if !hasChildren {
		return parent
	}
	selector := selectorOf(parent.live)
	err := s.Reader.Each(ctx, kind.WithVersion("v1"), parent.Namespace, selector, func(child *manifest.Object) error {
		retired := kind == replicaSet && manifest.Field(child, "spec", "replicas") == int64(0)
		if metav1.IsControlledBy(child, parent.live) && !retired {
			parent.Children = append(parent.Children, assess(child, health.Checks{}))
		}
		return nil
	})
	if err != nil {
		parent.Detail = strings.TrimPrefix(parent.Detail+"; cannot "+err.Error(), "; ")
	}
	worstFirst := []records.Health{records.Broken, records.Progressing, records.Terminating, records.Healthy}
	slices.SortStableFunc(parent.Children, func(a, b Object) int {
		newestFirst := b.live.GetCreationTimestamp().Compare(a.live.GetCreationTimestamp().Time)
		return cmp.Or(slices.Index(worstFirst, a.Health)-slices.Index(worstFirst, b.Health), newestFirst)
	})
	parent.Children = parent.Children[:min(len(parent.Children), maxChildren)]
	for i, child := range parent.Children {
		parent.Children[i] = s.withChildren(ctx, child)
	}
	return parent
}

// selectorOf only narrows a list, so one that cannot be read may select everything.
func selectorOf(workload *manifest.Object) string {
	fields, _ := manifest.Field(workload, "spec", "selector").(map[string]any)
	var declared metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &declared) != nil {
		return ""
	}
	selector, err := metav1.LabelSelectorAsSelector(&declared)
	if err != nil {
		return ""
	}
	return selector.String()
}

// assess judges as the engine does, except that it looks into pods, where the cause usually shows.
func assess(live *manifest.Object, checks health.Checks) Object {
	object := Object{ObjectHealth: records.ObjectHealth{Key: manifest.KeyOf(live)}, UID: live.GetUID(), live: live}
	state, detail := checks.Of(live)
	pod := asPod(live)
	if pod != nil && state != health.Healthy {
		_, trouble := troubledContainer(pod)
		detail = cmp.Or(trouble, whyUnscheduled(pod), detail)
	}
	switch {
	case live.GetDeletionTimestamp() != nil && len(live.GetFinalizers()) > 0:
		object.Health, object.Detail = records.Terminating, "held by "+strings.Join(live.GetFinalizers(), ", ")
	case live.GetDeletionTimestamp() != nil:
		object.Health, object.Detail = records.Terminating, "it is being deleted"
	case state == health.Healthy:
		object.Health = records.Healthy
	case state == health.Failed || state == health.Failing:
		object.Health, object.Detail = records.Broken, detail
	default:
		object.Health, object.Detail = records.Progressing, cmp.Or(detail, "it has not ended")
	}
	return object
}

// asPod returns nil for any other object.
func asPod(live *manifest.Object) *corev1.Pod {
	if live == nil || manifest.KindOf(live) != manifest.Pod {
		return nil
	}
	pod := &corev1.Pod{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, pod) != nil {
		return nil
	}
	return pod
}

// troubledContainer returns the container that best explains a pod that is not ready, or "".
func troubledContainer(pod *corev1.Pod) (name, trouble string) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ended, waiting := status.State.Terminated, status.State.Waiting
		switch {
		case ended != nil && ended.ExitCode != 0:
			return status.Name, fmt.Sprintf("container %s exited with code %d (%s)", status.Name, ended.ExitCode, ended.Reason)
		case waiting != nil && waiting.Reason != "PodInitializing":
			trouble = fmt.Sprintf("container %s is in %s: %s", status.Name, waiting.Reason, waiting.Message)
			return status.Name, strings.TrimSuffix(trouble, ": ")
		case status.State.Running != nil && !status.Ready && name == "":
			name, trouble = status.Name, fmt.Sprintf("container %s is running and not ready", status.Name)
		}
	}
	return name, trouble
}

func whyUnscheduled(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "it is not scheduled: " + cmp.Or(condition.Message, condition.Reason)
		}
	}
	return ""
}
