package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/engine"
)

// known is what this process keeps about a name between passes.
type known struct {
	memory *engine.Memory
	since  time.Time
	// intent is the last that was seen, and reads its entries in readers.
	intent *release.Intent
	reads  []manifest.Key
	// routineAt is the version of the declaration when this process found it reported as settled. It
	// is "" once it has been looked at or has had news, and is guarded by the reconciler's mutex.
	routineAt string
	// latest is the declaration as the last pass left it, until the cache has caught up. ended is set if that pass found it gone.
	latest client.Object
	ended  bool
	// outdated is set if the last write of status met a later declaration, which a stalled cache would go on hiding.
	outdated bool
}

// newest returns the later of a cached declaration and the one that the last pass left.
func (k *known) newest(cached client.Object) client.Object {
	if k.latest == nil {
		return cached
	}
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), k.latest.GetResourceVersion())
	if err == nil && order < 0 {
		return k.latest
	}
	if k.ended = k.ended && order == 0; !k.ended {
		k.latest = nil
	}
	return cached
}

// recall takes a nil object for one that does not exist.
func (r *reconciler) recall(request reconcile.Request, object client.Object) (state *known, routine bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.known[request] == nil {
		queue := r.queue
		r.known[request] = &known{since: time.Now(), memory: engine.NewMemory(func() { queue.Add(request) })}
		// Status decides only which lane is taken.
		if object != nil && object.GetDeletionTimestamp() == nil && r.front.Summarize(object).State == kinds.StateReady {
			r.known[request].routineAt = object.GetResourceVersion()
		}
	}
	state = r.known[request]
	return state, object != nil && state.routineAt == object.GetResourceVersion()
}

func (r *reconciler) forget(request reconcile.Request, state *known) {
	r.follow(request, state, nil)
	r.engine.Forget(state.memory)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.known, request)
}
