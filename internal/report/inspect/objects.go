package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// maxChildren bounds the pods that are kept of a large workload. The unhealthy ones come first.
const maxChildren = 50

// Object is one of a release's objects, or one that Kubernetes made for it.
type Object struct {
	manifest.Key
	Health   Health   `json:"health"`
	Detail   string   `json:"detail,omitempty"`
	Children []Object `json:"children,omitempty"`

	// live is nil if the object is missing or unknown.
	live *manifest.Object
}

// Health is how far an object is from working.
type Health string

// The states of an object.
const (
	Healthy     Health = "Healthy"
	Progressing Health = "Progressing"
	Broken      Health = "Broken"
	Terminating Health = "Terminating"
	Missing     Health = "Missing"
	// Unknown means that the object could not be read.
	Unknown Health = "Unknown"
)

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

// Objects reads the objects of the newest revision, in the manifest's order.
func (r *Release) Objects(ctx context.Context) ([]Object, error) {
	// Objects of the last deployed revision may still run, and tell of its secrets.
	if err := r.loadAll(ctx, r.History.Live()); err != nil || len(r.History) == 0 {
		return nil, err
	}
	declared, err := r.Manifest(ctx, r.History.Head().Revision)
	if err != nil {
		return nil, err
	}
	objects := make([]Object, len(declared))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, object := range declared {
		reads.Go(func() error {
			objects[i] = r.readObject(ctx, manifest.KeyOf(object))
			return ctx.Err()
		})
	}
	err = reads.Wait()
	r.redactObjects(objects)
	return objects, err
}

// readObject leaves the redacting to its caller, who may have more Secrets to read.
func (r *Release) readObject(ctx context.Context, key manifest.Key) Object {
	live, err := r.target.Get(ctx, key)
	switch {
	case err != nil:
		return Object{Key: key, Health: Unknown, Detail: err.Error()}
	case live == nil:
		return Object{Key: key, Health: Missing, Detail: "it does not exist"}
	}
	r.secrets.AddObject(live.Object)
	return r.withChildren(ctx, assess(live))
}

func (r *Release) redactObjects(objects []Object) {
	for i := range objects {
		object := &objects[i]
		object.Key, object.Detail = r.redactKey(object.Key), r.secrets.Error(object.Detail)
		r.redactObjects(object.Children)
	}
}

func (r *Release) withChildren(ctx context.Context, parent Object) Object {
	kind, hasChildren := childKinds[parent.GroupKind()]
	if !hasChildren {
		return parent
	}
	err := r.target.Each(ctx, kind.WithVersion("v1"), parent.Namespace, selectorOf(parent.live), func(child *manifest.Object) error {
		retired := kind == replicaSet && manifest.Field(child, "spec", "replicas") == int64(0)
		if metav1.IsControlledBy(child, parent.live) && !retired {
			parent.Children = append(parent.Children, assess(child))
		}
		return nil
	})
	if err != nil {
		parent.Detail = strings.TrimPrefix(parent.Detail+"; cannot "+err.Error(), "; ")
	}
	worstFirst := []Health{Broken, Progressing, Terminating, Healthy}
	slices.SortStableFunc(parent.Children, func(a, b Object) int {
		return cmp.Or(slices.Index(worstFirst, a.Health)-slices.Index(worstFirst, b.Health), b.live.GetCreationTimestamp().Compare(a.live.GetCreationTimestamp().Time))
	})
	parent.Children = parent.Children[:min(len(parent.Children), maxChildren)]
	for i, child := range parent.Children {
		parent.Children[i] = r.withChildren(ctx, child)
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
func assess(live *manifest.Object) Object {
	object := Object{Key: manifest.KeyOf(live), live: live}
	health, detail := cluster.Assess(live)
	if object.GroupKind() == manifest.Job || (object.GroupKind() == manifest.Pod && manifest.Text(live, "status", "phase") == string(corev1.PodFailed)) {
		health, detail = cluster.Completion(live)
	}
	if pod := asPod(live); pod != nil && health != cluster.Healthy {
		_, trouble := troubledContainer(pod)
		detail = cmp.Or(trouble, whyUnscheduled(pod), detail)
	}
	switch {
	case live.GetDeletionTimestamp() != nil && len(live.GetFinalizers()) > 0:
		object.Health, object.Detail = Terminating, "held by "+strings.Join(live.GetFinalizers(), ", ")
	case live.GetDeletionTimestamp() != nil:
		object.Health, object.Detail = Terminating, "it is being deleted"
	case health == cluster.Healthy:
		object.Health = Healthy
	case health == cluster.Broken:
		object.Health, object.Detail = Broken, detail
	default:
		object.Health, object.Detail = Progressing, cmp.Or(detail, "it has not ended")
	}
	return object
}

// asPod returns nil for any other object.
func asPod(live *manifest.Object) *corev1.Pod {
	pod := &corev1.Pod{}
	if live == nil || manifest.KindOf(live) != manifest.Pod || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, pod) != nil {
		return nil
	}
	return pod
}

// troubledContainer returns the container that best explains a pod that is not ready, or "".
func troubledContainer(pod *corev1.Pod) (name, trouble string) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := status.State; {
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			return status.Name, fmt.Sprintf("container %s exited with code %d (%s)", status.Name, state.Terminated.ExitCode, state.Terminated.Reason)
		case state.Waiting != nil && state.Waiting.Reason != "PodInitializing":
			return status.Name, strings.TrimSuffix(fmt.Sprintf("container %s is in %s: %s", status.Name, state.Waiting.Reason, state.Waiting.Message), ": ")
		case state.Running != nil && !status.Ready && name == "":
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
