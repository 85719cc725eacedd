package cluster

import (
	"context"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Sight returns the resourceVersion at which the shared watch for selector has an object, or "" if it has none.
// waiter is woken, until Forget, when that changes. A key's namespace is ignored if its kind has none.
func (w *Watcher) Sight(ctx context.Context, waiter *Waiter, key manifest.Key, selector string) string {
	// A kind that is not served has no objects, and is no reason to ask the cluster again.
	snapshot, err := w.catalog.current(ctx, math.MaxInt64)
	if err != nil {
		return ""
	}
	resource, served := snapshot.resources[key.GroupKind().WithVersion("")]
	if !served {
		return ""
	}
	name := cache.ObjectName{Name: key.Name}
	if resource.Namespaced {
		name.Namespace = key.Namespace
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	watched := w.stream(streamKey{resource: resource.GroupVersionResource, selector: selector})
	if watched.waiters[name] == nil {
		watched.waiters[name] = map[*Waiter]bool{}
	}
	if !watched.waiters[name][waiter] {
		watched.waiters[name][waiter] = true
		w.interests[waiter] = append(w.interests[waiter], interest{watched, name})
	}
	if cached, found, _ := watched.informer.GetStore().GetByKey(name.String()); found {
		return cached.(metav1.Object).GetResourceVersion()
	}
	return ""
}
