package generator

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Queue holds the objects that are due for a pass.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options has a pass that failed run again after a delay, which doubles from first to longest.
func Options(workers int, first, longest time.Duration) controller.Options {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](first, longest)
	return controller.Options{MaxConcurrentReconciles: workers, RateLimiter: limiter}
}

// WakeAfter wakes what a change affects once a delay has passed, so that changes that come together cost one pass.
func WakeAfter(delay time.Duration, affects func(changed client.Object) []client.ObjectKey) handler.EventHandler {
	wake := func(queue Queue, versions ...client.Object) {
		for _, changed := range versions {
			for _, key := range affects(changed) {
				queue.AddAfter(reconcile.Request{NamespacedName: key}, delay)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, queue Queue) { wake(queue, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue Queue) { wake(queue, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue Queue) { wake(queue, e.Object) },
	}
}
