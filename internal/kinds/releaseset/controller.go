// Package releaseset turns each ReleaseSet into one Release for each of its Clusters, and changes those in stages.
package releaseset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/webhook"
)

const (
	workers = 8
	// settle joins events that come together into one pass, and follows a write that lost to another.
	settle = 100 * time.Millisecond
	// recheck covers what raises no event: a refusal that ends, or a Release that is still in another shard.
	recheck       = 20 * time.Second
	maxErrorDelay = 30 * time.Second
)

// Add serves ReleaseSets and Clusters while the manager leads.
func Add(mgr manager.Manager, shared generator.Shared) error {
	for _, kind := range []string{"ReleaseSet", "Cluster"} {
		if _, err := mgr.GetRESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(kind).GroupKind()); meta.IsNoMatchError(err) {
			return errors.New("the cluster lacks the CRD of Pawl's " + kind + "; update the CRDs, " +
				"with the same --compat if any: pawl manifests --crds-only | kubectl apply --server-side -f -")
		}
	}
	for _, label := range []string{v1alpha1.ReleaseSetLabel, v1alpha1.ClusterLabel} {
		index := func(release client.Object) []string { return []string{release.GetLabels()[label]} }
		if err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.Release{}, label, index); err != nil {
			return err
		}
	}
	r := &reconciler{shared: shared, cache: mgr.GetCache(), known: map[reconcile.Request]*memory{}}
	edited := predicate.GenerationChangedPredicate{}
	redeclared := predicate.Or[client.Object](edited, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	err := builder.ControllerManagedBy(mgr).
		Named("releaseset").
		WithOptions(generator.Options(workers, settle, maxErrorDelay)).
		WatchesRawSource(source.Func(func(_ context.Context, wakes generator.Queue) error {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			r.queue = wakes
			return nil
		})).
		Watches(&v1alpha1.ReleaseSet{}, generator.WakeAfter(settle, itself)).
		Watches(&v1alpha1.Release{}, r.tellOwner()).
		Watches(&v1alpha1.Release{}, r.tellNearby((*memory).hearOfEdit), builder.WithPredicates(edited)).
		Watches(&v1alpha1.Cluster{}, r.tellNearby((*memory).hearOfCluster), builder.WithPredicates(redeclared)).
		Complete(r)
	return errors.Join(err, addClusterReporter(mgr, shared))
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
	queue generator.Queue
	known map[reconcile.Request]*memory
}

func (r *reconciler) recall(request reconcile.Request) *memory {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.known[request] == nil {
		queue, m := r.queue, &memory{shared: r.shared, cache: r.cache, refusals: map[string]refusal{}}
		m.wake = func() {
			m.inbox.addSweeping()
			queue.Add(request)
		}
		r.known[request] = m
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
	fresh := m.inbox.take()
	m.baseline.forgetEnded(fresh)
	again, err := m.strideOn(ctx, fresh)
	if again == 0 {
		if m.stride = nil; err == nil {
			again, err = r.lookAtAll(ctx, m, request)
		}
	}
	if errors.Is(err, errStale) {
		return reconcile.Result{RequeueAfter: settle}, nil
	}
	return reconcile.Result{RequeueAfter: again}, err
}

// lookAtAll takes a step from a new view, and reports. It returns how soon to look again if nothing happens, or zero for never.
func (r *reconciler) lookAtAll(ctx context.Context, m *memory, request reconcile.Request) (time.Duration, error) {
	s, err := r.step(ctx, m, request.NamespacedName)
	if s != nil && ctx.Err() == nil {
		err = errors.Join(err, m.publish(ctx, s))
	}
	switch {
	case err != nil:
		return 0, err
	case s == nil:
		r.forget(request)
		return 0, nil
	}
	if m.stride = strideFrom(s); s.hasWork() {
		return settle, nil
	}
	return s.lasts(), nil
}

// step returns the snapshot to report, or nil if the set is not this controller's to serve.
// The cache is believed only once it has seen the baseline, and then only for what that allows.
func (r *reconciler) step(ctx context.Context, m *memory, key client.ObjectKey) (*snapshot, error) {
	v, err := read(ctx, r.cache, key, client.MatchingFields{v1alpha1.ReleaseSetLabel: key.Name})
	if err != nil || !r.serves(v) {
		return nil, err
	}
	if m.baseline.isAheadOf(v) {
		return nil, errStale
	}
	if maps.Equal(v.versions(), m.baseline.versions) {
		s := m.snapshot(ctx, v)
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
	s := m.snapshot(ctx, v)
	m.baseline.doomed = s.doomed()
	return m.carryOut(ctx, s)
}

// carryOut acts on a snapshot that can be relied on, and returns the one that follows.
func (m *memory) carryOut(ctx context.Context, s *snapshot) (_ *snapshot, err error) {
	m.baseline = baseline{pins: s.pins(), doomed: m.baseline.doomed, written: versions{}, at: time.Now()}
	if s.hasWork() {
		err = m.act(ctx, s)
		s, m.baseline.at = m.snapshot(ctx, s.view), time.Now()
	}
	if m.baseline.versions = s.versions(); err == nil {
		m.baseline.setVersion = s.set.ResourceVersion
	}
	return s, err
}

func (r *reconciler) serves(v *view) bool {
	return v != nil && r.shared.Shard.Matches(labels.Set(v.set.Labels))
}

func (m *memory) publish(ctx context.Context, s *snapshot) error {
	reported := s.set.DeepCopy()
	if reported.Status = s.status(); equality.Semantic.DeepEqual(reported.Status, s.set.Status) {
		return nil
	}
	err := m.shared.Live.Status().Update(ctx, reported)
	if err == nil && m.baseline.setVersion == s.set.ResourceVersion {
		m.baseline.setVersion, m.baseline.replacedVersion = reported.ResourceVersion, s.set.ResourceVersion
		m.baseline.at = time.Now()
	}
	if err == nil {
		s.set = reported
	}
	return staleIfOvertaken(err)
}

// lasts is how soon time alone may outdate a snapshot, or zero for never.
func (s *snapshot) lasts() (soonest time.Duration) {
	within := func(delay time.Duration) {
		if delay = max(delay, settle); soonest == 0 || delay < soonest {
			soonest = delay
		}
	}
	if len(s.leftovers) > 0 {
		within(recheck)
	}
	if s.leftoverWait > 0 {
		within(s.leftoverWait)
	}
	if s.plan.soakLeft > 0 {
		within(s.plan.soakLeft)
	}
	for _, awaited := range s.windows {
		within(awaited.Lasts)
	}
	for _, t := range s.targets {
		if errors.Is(t.obstacle, errNotRendered) {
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

// Kind describes ReleaseSets.
var Kind = generator.Kind{
	Name:      "ReleaseSet",
	NewObject: func() client.Object { return &v1alpha1.ReleaseSet{} },
	NewList:   func() client.ObjectList { return &v1alpha1.ReleaseSetList{} },
	Standing: func(object client.Object) generator.Standing {
		status := object.(*v1alpha1.ReleaseSet).Status
		summary := kinds.SummarizeConditions(status.Conditions, object.GetGeneration())
		return generator.Standing{
			State: summary.State, Reason: summary.Reason,
			PollFailing: slices.ContainsFunc(status.Sources, func(s v1alpha1.ResolvedSource) bool { return s.Error != "" }),
			Desired:     int(status.Desired), Ready: int(status.Ready), Failed: int(status.Failed), Drifted: int(status.Drifted),
			Unhealthy: int(status.Unhealthy),
		}
	},
}

// Webhook lets a push to the template's repository refresh a set.
var Webhook = webhook.Kind{
	NewList: Kind.NewList,
	Subscription: func(set client.Object) webhook.Subscription {
		return webhook.OfSpec(set.(*v1alpha1.ReleaseSet).Spec.Template.Spec)
	},
}
