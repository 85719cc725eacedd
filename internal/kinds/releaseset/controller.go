// Package releaseset turns each ReleaseSet into one Release for each of its Clusters, and changes those in stages.
package releaseset

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/generator"
)

const (
	workers = 8
	// settle joins events that come together into one pass, and follows a write that lost to another.
	settle = 100 * time.Millisecond
	// recheck covers what raises no event: a refusal that ends, or a Release that is still in another shard.
	recheck       = 20 * time.Second
	maxErrorDelay = 30 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Add serves ReleaseSets and Clusters while the manager leads.
func Add(mgr manager.Manager, shared generator.Shared) error {
	for _, kind := range []string{"ReleaseSet", "Cluster"} {
		if _, err := mgr.GetRESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(kind).GroupKind()); meta.IsNoMatchError(err) {
			return errors.New("the cluster lacks the CRD of Pawl's " + kind + "; update the CRDs, with the same --compat if any: pawl manifests --crds-only | kubectl apply --server-side -f -")
		}
	}
	for _, label := range []string{v1alpha1.ReleaseSetLabel, v1alpha1.ClusterLabel} {
		err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.Release{}, label, func(release client.Object) []string {
			return []string{release.GetLabels()[label]}
		})
		if err != nil {
			return err
		}
	}
	r := &reconciler{shared: shared, cache: mgr.GetCache(), known: map[reconcile.Request]*memory{}}
	err := builder.ControllerManagedBy(mgr).
		Named("releaseset").
		WithOptions(controllerOptions()).
		WatchesRawSource(source.Func(func(_ context.Context, wakes queue) error {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			r.queue = wakes
			return nil
		})).
		Watches(&v1alpha1.ReleaseSet{}, after(settle, itself)).
		Watches(&v1alpha1.Release{}, after(settle, namedBy(v1alpha1.ReleaseSetLabel))).
		Watches(&v1alpha1.Release{}, after(settle, r.setsWaitingBeside), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.Cluster{}, after(settle, r.setsBeside), builder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Complete(r)
	return errors.Join(err, addClusterReporter(mgr, shared))
}

func controllerOptions() controller.Options {
	return controller.Options{MaxConcurrentReconciles: workers, RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](settle, maxErrorDelay)}
}

// after wakes what a change affects once a delay has passed.
func after(delay time.Duration, affects func(changed client.Object) []client.ObjectKey) handler.EventHandler {
	wake := func(wakes queue, changed client.Object) {
		for _, key := range affects(changed) {
			wakes.AddAfter(reconcile.Request{NamespacedName: key}, delay)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, wakes queue) { wake(wakes, e.Object) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, wakes queue) { wake(wakes, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, wakes queue) {
			wake(wakes, e.ObjectOld)
			wake(wakes, e.ObjectNew)
		},
	}
}

func itself(changed client.Object) []client.ObjectKey {
	return []client.ObjectKey{client.ObjectKeyFromObject(changed)}
}

func namedBy(label string) func(client.Object) []client.ObjectKey {
	return func(release client.Object) []client.ObjectKey {
		if name := release.GetLabels()[label]; name != "" {
			return []client.ObjectKey{{Namespace: release.GetNamespace(), Name: name}}
		}
		return nil
	}
}

type reconciler struct {
	shared generator.Shared
	cache  client.Reader

	mutex sync.Mutex
	queue queue
	known map[reconcile.Request]*memory
}

// setsBeside need not find a set that has had no pass: its first is still to come.
func (r *reconciler) setsBeside(cluster client.Object) []client.ObjectKey {
	return r.setsIn(cluster.GetNamespace(), func(*memory) bool { return true })
}

func (r *reconciler) setsWaitingBeside(release client.Object) []client.ObjectKey {
	return r.setsIn(release.GetNamespace(), func(m *memory) bool { return m.watchesOthers.Load() })
}

func (r *reconciler) setsIn(namespace string, concerned func(*memory) bool) (sets []client.ObjectKey) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for request, m := range r.known {
		if request.Namespace == namespace && concerned(m) {
			sets = append(sets, request.NamespacedName)
		}
	}
	return sets
}

func (r *reconciler) recall(request reconcile.Request) *memory {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.known[request] == nil {
		wakes := r.queue
		r.known[request] = &memory{shared: r.shared, cache: r.cache, wake: func() { wakes.Add(request) }, refusals: map[string]refusal{}}
	}
	return r.known[request]
}

func (r *reconciler) forget(request reconcile.Request) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.known, request)
}

// Reconcile runs one pass.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	m := r.recall(request)
	s, err := r.step(ctx, m, request.NamespacedName)
	if s != nil && ctx.Err() == nil {
		err = errors.Join(err, m.publish(ctx, s))
	}
	switch {
	case errors.Is(err, errStale):
		return reconcile.Result{RequeueAfter: settle}, nil
	case err != nil:
		return reconcile.Result{}, err
	case s == nil:
		r.forget(request)
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: s.nextPass()}, nil
}

// step returns the survey to report, or nil if the set is not this controller's to serve.
// The cache is believed only once it has seen the baseline, and then only for what that allows.
func (r *reconciler) step(ctx context.Context, m *memory, key client.ObjectKey) (*survey, error) {
	v, err := read(ctx, r.cache, key, client.MatchingFields{v1alpha1.ReleaseSetLabel: key.Name})
	if err != nil || !r.serves(v) {
		return nil, err
	}
	if m.baseline.isAheadOf(v) {
		return nil, errStale
	}
	if maps.Equal(v.versions(), m.baseline.versions) {
		s := m.survey(ctx, v)
		if !s.hasWork() {
			return s, nil
		}
		if m.baseline.allows(ctx, r.shared.Live, s) {
			return m.carryOut(ctx, s)
		}
	}
	if v, err = readLive(ctx, r.shared.Live, key); err != nil || !r.serves(v) {
		return nil, err
	}
	return m.carryOut(ctx, m.survey(ctx, v))
}

// carryOut acts on a survey that can be relied on, and returns the one that follows.
func (m *memory) carryOut(ctx context.Context, s *survey) (_ *survey, err error) {
	m.baseline = baseline{pins: s.pins(), written: versions{}, at: time.Now()}
	if s.hasWork() {
		err = m.act(ctx, s)
		s, m.baseline.at = m.survey(ctx, s.view), time.Now()
	}
	if m.baseline.versions = s.versions(); err == nil {
		m.baseline.setVersion = s.set.ResourceVersion
	}
	return s, err
}

func (r *reconciler) serves(v *view) bool {
	return v != nil && r.shared.Shard.Matches(labels.Set(v.set.Labels))
}

func (m *memory) publish(ctx context.Context, s *survey) error {
	reported := s.set.DeepCopy()
	if reported.Status = s.status(); equality.Semantic.DeepEqual(reported.Status, s.set.Status) {
		return nil
	}
	err := m.shared.Live.Status().Update(ctx, reported)
	if err == nil && m.baseline.setVersion == s.set.ResourceVersion {
		m.baseline.setVersion, m.baseline.replacedVersion, m.baseline.at = reported.ResourceVersion, s.set.ResourceVersion, time.Now()
	}
	return staleIfOvertaken(err)
}

// nextPass is how soon to look again if nothing happens, or zero for never.
func (s *survey) nextPass() (soonest time.Duration) {
	within := func(delay time.Duration) {
		if delay = max(delay, settle); soonest == 0 || delay < soonest {
			soonest = delay
		}
	}
	if s.hasWork() {
		within(settle)
	}
	if len(s.strays) > 0 {
		within(recheck)
	}
	if s.strayWait > 0 {
		within(s.strayWait)
	}
	for i := range s.targets {
		if t := &s.targets[i]; errors.Is(t.obstacle, errNotRendered) {
			within(settle)
		} else if fault.ReasonOf(t.obstacle) == reasonWriteFailed {
			within(failureLifetime)
		} else if !t.updated || t.health != ready {
			within(recheck)
		}
	}
	for _, f := range s.followers {
		if f.asking == nil {
			within(time.Until(f.nextPoll()))
		}
	}
	return soonest
}
