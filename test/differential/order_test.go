package differential

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

// barrierLabel marks the objects by which a trace knows that its watches have caught up.
const barrierLabel = "test.pawl.dev/barrier"

// trace follows the ConfigMaps, Jobs and Pods of a namespace. The test cluster
// has one etcd, so resource versions order events across kinds.
type trace struct {
	env      *h.Env
	barriers map[string]client.Object
	watches  map[string]watch.Interface
	// contents holds what each manifest ConfigMap last said.
	contents map[string]string
	reads    int
	starts   int
}

func newTrace(e *h.Env) *trace {
	meta := e.Meta("barrier")
	meta.Labels = map[string]string{barrierLabel: "0"}
	idle := corev1.PodSpec{
		RestartPolicy:   corev1.RestartPolicyNever,
		Containers:      []corev1.Container{{Name: "main", Image: "none"}},
		SchedulingGates: []corev1.PodSchedulingGate{{Name: barrierLabel}},
	}
	t := &trace{env: e, contents: map[string]string{}, watches: map[string]watch.Interface{}, barriers: map[string]client.Object{
		"ConfigMap": &corev1.ConfigMap{ObjectMeta: *meta.DeepCopy()},
		"Pod":       &corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: *idle.DeepCopy()},
		"Job": &batchv1.Job{
			ObjectMeta: *meta.DeepCopy(), Spec: batchv1.JobSpec{Suspend: new(true), Template: corev1.PodTemplateSpec{Spec: idle}},
		},
	}}
	for kind, barrier := range t.barriers {
		e.Create(barrier)
		gvk, err := h.Client.GroupVersionKindFor(barrier)
		e.Must(err)
		all := &unstructured.UnstructuredList{}
		all.SetGroupVersionKind(gvk.GroupVersion().WithKind(kind + "List"))
		// Nothing reads during a step, and the API server ends a watch that falls far behind.
		t.watches[kind], err = watchtools.NewRetryWatcherWithContext(context.Background(), barrier.GetResourceVersion(),
			&cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
				return h.Client.Watch(ctx, all, &client.ListOptions{Namespace: e.Namespace, Raw: &from})
			}})
		e.Must(err)
		e.T.Cleanup(t.watches[kind].Stop)
	}
	return t
}

// addOrder adds what has happened since the last call.
func (f facts) addOrder(t *trace) {
	started := t.env.Started()
	f["starts"], t.starts = strings.Join(started[t.starts:], " "), len(started)

	t.reads++
	actions := map[int]string{}
	for kind := range t.watches {
		t.drain(kind, actions)
	}
	var ordered []string
	for _, version := range slices.Sorted(maps.Keys(actions)) {
		ordered = append(ordered, actions[version])
	}
	f["order"] = strings.Join(slices.Compact(ordered), ", ")
}

// drain moves a kind's barrier and files the events before it by resource version.
func (t *trace) drain(kind string, actions map[int]string) {
	token := strconv.Itoa(t.reads)
	t.env.Patch(t.barriers[kind], `{"metadata":{"labels":{"`+barrierLabel+`":"`+token+`"}}}`)
	for event := range t.watches[kind].ResultChan() {
		changed, isObject := event.Object.(*object)
		if !isObject {
			t.env.T.Fatalf("the watch of %ss failed: %v", kind, event.Object)
		}
		if changed.GetLabels()[barrierLabel] == token {
			return
		}
		version, err := strconv.Atoi(changed.GetResourceVersion())
		t.env.Must(err)
		switch isHook := changed.GetAnnotations()["helm.sh/hook"] != ""; {
		case isHook && event.Type == watch.Added:
			actions[version] = "create " + kind + " " + changed.GetName()
		case isHook && event.Type == watch.Deleted:
			actions[version] = "delete " + kind + " " + changed.GetName()
		case kind == "ConfigMap" && changed.GetAnnotations()["meta.helm.sh/release-name"] != "":
			// Nothing but the installer writes these, though in no fixed order.
			content := fmt.Sprint(withoutAssignedFields(*changed))
			if event.Type != watch.Modified || content != t.contents[changed.GetName()] {
				actions[version] = "manifest"
			}
			t.contents[changed.GetName()] = content
		}
	}
	t.env.T.Fatalf("the watch of %ss ended early", kind)
}
