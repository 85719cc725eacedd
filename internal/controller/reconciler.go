package controller

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/internal/controller/metrics"
	"pawl.dev/pawl/internal/controller/notify"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/engine"
)

const (
	// conflictDelay follows a status write that lost to another write.
	conflictDelay = 50 * time.Millisecond
	// keepDelay follows the failure of a kinds.Keeper.
	keepDelay = 5 * time.Second
)

// reconciler serves the declarations of one front end.
type reconciler struct {
	front   kinds.FrontEnd
	engine  *engine.Engine
	cache   client.Reader
	live    client.Client
	lanes   *lanes
	work    *metrics.Work
	notices *notify.Service
	options Options

	mutex sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	known map[reconcile.Request]*known
	// readers finds the declarations that read a Secret, a ConfigMap or a release's records.
	readers map[manifest.Key]map[reconcile.Request]bool
}

// Reconcile runs one pass.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := r.front.Kind().NewObject()
	found := r.cache.Get(ctx, request.NamespacedName, object)
	if found != nil {
		object = nil
	}
	state, routine := r.recall(request, object)
	intent := state.intent
	var unkept error
	if found == nil {
		defer state.newest(object) // What the cache has already is not kept twice.
		if object = state.newest(object); r.front.Serves(object) {
			if keeper, ok := r.front.(kinds.Keeper); ok {
				unkept = keeper.Keep(ctx, r.cache, r.live, object)
			}
			if apierrors.IsConflict(unkept) {
				return reconcile.Result{RequeueAfter: conflictDelay}, nil
			}
			var err error
			if intent, err = kinds.IntentOf(ctx, r.front, r.cache, object, r.options.Trust); err != nil {
				return reconcile.Result{}, err
			}
			r.follow(request, state, intent)
		}
	}
	if routine = routine && intent != nil && intent.Remote == nil && !r.engine.IsMidOperation(intent); routine {
		if wait := time.Until(state.since.Add(routineDelay)); wait > 0 {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
	}
	leave, entered := r.lanes.enter(request, laneOf(intent, routine))
	if !entered {
		return reconcile.Result{}, nil
	}
	defer leave()
	r.mutex.Lock()
	state.routineAt = ""
	r.mutex.Unlock()
	if state.memory.HasLateCreates() {
		// They belong to the last intent, even if its declaration has gone or moved since.
		if err := r.engine.UndoLateCreates(ctx, state.memory); err != nil {
			return reconcile.Result{}, err
		}
	}
	if found != nil {
		r.forget(request, state)
		return reconcile.Result{}, client.IgnoreNotFound(found)
	}
	declaration := &kinds.Declaration{
		Front: r.front, Client: r.live, Cache: r.cache, Cluster: r.engine.Hub.Cluster,
		Trust: r.options.Trust, Shard: r.options.Shard, Object: object,
	}
	if !r.front.Serves(object) {
		r.forget(request, state)
		return reconcile.Result{}, declaration.HandBack(ctx)
	}
	if state.ended && !r.engine.IsMidOperation(intent) { // A stale replica's claim may land after the end.
		return reconcile.Result{}, nil
	}
	if unkept != nil && !r.engine.IsMidOperation(intent) {
		reason := cmp.Or(fault.ReasonOf(unkept), release.ReasonClusterUnavailable)
		failed := release.Status{State: release.Retrying, Reason: reason, Message: unkept.Error(), After: keepDelay}
		return r.publish(ctx, state, object, release.Outcome{Status: failed})
	}
	if outcome, idle := r.engine.FromMirror(ctx, intent, state.memory); idle && r.isReported(object, outcome) {
		r.notices.Saw(ctx, r.front, object, outcome) // The last process may have ended before a ledger was written.
		return reconcile.Result{RequeueAfter: outcome.After}, nil
	} else if idle && !state.outdated && r.isReported(object, outcome.WithoutHealth()) {
		return r.publish(ctx, state, object, outcome) // Health comes from the watches in any case.
	}
	if successor, ok := r.front.(kinds.Successor); ok {
		waitingFor, err := successor.Clear(ctx, r.cache, r.live, object)
		if err != nil {
			return reconcile.Result{}, err
		}
		if waitingFor != "" {
			waiting := release.Status{Reason: release.ReasonPreparing, Message: "waiting for " + waitingFor, After: time.Second}
			return r.publish(ctx, state, object, release.Outcome{Status: waiting})
		}
	}
	outcome := r.engine.Reconcile(ctx, witnessed{declaration, r.notices}, intent, state.memory)
	r.work.Count(intent.Owner.Kind, outcome)
	if ctx.Err() != nil {
		return reconcile.Result{}, nil // Shutting down is no failure of the release.
	}
	// After a restart, what was last reported stands until the cluster has been tried.
	if outcome.Reason == release.ReasonConnecting && r.front.Summarize(declaration.Object).State != kinds.StatePending {
		return reconcile.Result{}, nil
	}
	return r.publish(ctx, state, declaration.Object, outcome)
}

// isReported reports whether an outcome has nothing new to say.
func (r *reconciler) isReported(object client.Object, outcome release.Outcome) bool {
	reported := object.DeepCopyObject().(client.Object)
	r.front.Report(reported, outcome)
	return equality.Semantic.DeepEqual(object, reported)
}

// publish is the one place that writes status, and does so only onto the very state of the object that the outcome is about.
func (r *reconciler) publish(
	ctx context.Context, state *known, object client.Object, outcome release.Outcome,
) (reconcile.Result, error) {
	reported := object.DeepCopyObject().(client.Object)
	state.latest, state.ended = object, outcome.State == release.Gone
	events := outcome.Events
	if outcome.State != release.Gone && r.front.Report(reported, outcome) && isNews(outcome) {
		events = append(events, release.Event{Reason: outcome.Reason, Message: outcome.Message, Warning: true})
	}
	if narrator, ok := r.front.(kinds.Narrator); ok {
		events = narrator.Narrate(object, reported, outcome)
	}
	r.notices.Saw(ctx, r.front, object, outcome)
	unchanged := equality.Semantic.DeepEqual(object, reported)
	for _, event := range events {
		if !unchanged || !event.Standing {
			r.emit(ctx, reported, event)
		}
	}
	if unchanged {
		return reconcile.Result{RequeueAfter: outcome.After}, nil
	}
	err := r.live.Status().Patch(ctx, reported, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
	if state.outdated = apierrors.IsConflict(err); state.outdated {
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	}
	if err == nil {
		state.latest = reported
	}
	return reconcile.Result{RequeueAfter: outcome.After}, client.IgnoreNotFound(err)
}

// isNews reports whether an outcome is a failure that no event of the engine's has told.
func isNews(outcome release.Outcome) bool {
	retrying := outcome.State == release.Retrying && outcome.Reason != release.ReasonClusterUnavailable
	failing := outcome.State == release.Stalled || retrying
	return failing && len(outcome.Events) == 0
}
