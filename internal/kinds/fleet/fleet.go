// Package fleet serves Fleet's GitRepo, Cluster and ClusterGroup by writing ReleaseSets and Pawl's own Clusters.
//
// Five controllers share the work, so that none waits for another's network: poll pins each GitRepo to a commit, generate writes
// the ReleaseSets of that commit, mirror writes the Clusters, schedule keeps to the Schedules, and report writes the other statuses.
package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
)

const (
	// gitWorkers is how many repositories can be slow before another has to wait.
	gitWorkers = 256
	// apiWorkers bounds the work that waits only for the API server.
	apiWorkers = 8

	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 15 * time.Second
	// reportDelay joins the changes that come together into one write of status.
	reportDelay = 200 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// service is what the controllers share.
type service struct {
	generator.Shared
	options Options
	cache   cache.Cache
	// system caches what shows whether Fleet runs, and the names of all CRDs.
	system cache.Cache
	notes  notebook
	// told holds, by namespace, the versions of the unserved objects that have been reported.
	told sync.Map
	// writers holds a token for each GitRepo whose sets are being written.
	writers chan struct{}
}

// Add runs the controllers while the manager leads.
func Add(mgr manager.Manager, shared generator.Shared, options Options) error {
	for _, kind := range []string{"GitRepo", "Cluster", "ClusterGroup"} {
		if _, err := mgr.GetRESTMapper().RESTMapping(fleetv1.GroupVersion.WithKind(kind).GroupKind()); meta.IsNoMatchError(err) {
			return errors.New("the cluster lacks Fleet's CRDs; install them: pawl manifests --crds-only --compat=fleet | kubectl apply --server-side -f -")
		}
	}
	system, err := addSystemCache(mgr)
	if err != nil {
		return err
	}
	s := &service{Shared: shared, options: options, cache: mgr.GetCache(), system: system, writers: make(chan struct{}, apiWorkers)}
	named := func(name string, workers int) *builder.Builder {
		return builder.ControllerManagedBy(mgr).Named("fleet-" + name).WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetryDelay, maxRetryDelay),
		})
	}
	declared := builder.WithPredicates(predicate.Funcs{UpdateFunc: changesDeclaration})
	deleted := builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false }, UpdateFunc: func(event.UpdateEvent) bool { return false },
	})
	secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	readers := s.repos(func(repo *fleetv1.GitRepo, secret client.Object) bool { return readsSecret(repo, secret.GetName()) })
	owner := s.repos(func(repo *fleetv1.GitRepo, set client.Object) bool {
		return set.GetLabels()[bundle.RepoLabel] == repo.Name
	})
	all := s.repos(func(*fleetv1.GitRepo, client.Object) bool { return true })

	polledByFleet := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		return changesDeclaration(update) || PolledByFleet(update.ObjectNew.(*fleetv1.GitRepo), time.Now())
	}})
	created := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }})
	itsNamespace := handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { wakeReport(q, e.Object.GetNamespace()) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { wakeReport(q, e.ObjectNew.GetNamespace()) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { wakeReport(q, e.Object.GetNamespace()) },
	}
	clustersBeside := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []reconcile.Request {
		return s.requests(ctx, &fleetv1.ClusterList{}, client.InNamespace(changed.GetNamespace()))
	})

	poller := named("poll", gitWorkers).For(&fleetv1.GitRepo{}, declared).WatchesMetadata(secret, readers)
	writer := named("generate", gitWorkers).For(&fleetv1.GitRepo{}, polledByFleet).WatchesMetadata(secret, readers).
		Watches(&fleetv1.Cluster{}, all, declared).Watches(&fleetv1.ClusterGroup{}, all, declared).Watches(&v1alpha1.Cluster{}, all, declared).
		// A set that goes frees its name for another GitRepo's bundle.
		Watches(&v1alpha1.ReleaseSet{}, owner, declared).Watches(&v1alpha1.ReleaseSet{}, all, deleted)
	mirrorer := named("mirror", apiWorkers).For(&fleetv1.Cluster{}, declared).
		Watches(&v1alpha1.Cluster{}, &handler.EnqueueRequestForObject{}, declared).Watches(&fleetv1.ClusterGroup{}, clustersBeside, declared).
		WatchesRawSource(s.onceInstalled(scheduleKind, &fleetv1.Schedule{}, clustersBeside, predicate.GenerationChangedPredicate{}))
	scheduler := named("schedule", apiWorkers).Watches(&v1alpha1.Release{}, itsNamespace, created).
		Watches(&fleetv1.Cluster{}, itsNamespace, declared).Watches(&fleetv1.ClusterGroup{}, itsNamespace, declared).
		WatchesRawSource(s.onceInstalled(scheduleKind, &fleetv1.Schedule{}, itsNamespace))
	reporter := named("report", apiWorkers).WatchesRawSource(source.Func(s.notes.wakeReports)).
		WatchesRawSource(s.onceInstalled(scheduleKind, &fleetv1.Schedule{}, itsNamespace))
	for _, object := range []client.Object{
		&fleetv1.GitRepo{}, &fleetv1.Cluster{}, &fleetv1.ClusterGroup{}, &v1alpha1.Cluster{}, &v1alpha1.ReleaseSet{}, &v1alpha1.Release{},
	} {
		reporter.Watches(object, itsNamespace)
	}
	for _, kind := range unservedKinds {
		reporter.WatchesRawSource(s.onceInstalled(kind, kind.metadata(), itsNamespace))
	}
	for kind, object := range map[optionalKind]client.Object{restrictionKind: &fleetv1.GitRepoRestriction{}, policyKind: &fleetv1.Policy{}} {
		poller.WatchesRawSource(s.onceInstalled(kind, object, all))
		writer.WatchesRawSource(s.onceInstalled(kind, object, all))
		reporter.WatchesRawSource(s.onceInstalled(kind, object, itsNamespace))
	}
	for _, sign := range []client.Object{&appsv1.Deployment{}, &coordinationv1.Lease{}} {
		writer.WatchesRawSource(s.whenFleetRuns(sign, &fleetv1.GitRepoList{}))
		mirrorer.WatchesRawSource(s.whenFleetRuns(sign, &fleetv1.ClusterList{}))
	}
	return errors.Join(
		mgr.Add(manager.RunnableFunc(s.guardNamespaces)),
		poller.Complete(retrying(s.poll)), writer.Complete(retrying(s.generate)), mirrorer.Complete(retrying(s.mirror)),
		scheduler.Complete(retrying(s.schedule)), reporter.Complete(retrying(s.report)),
	)
}

// retrying runs a pass again, without a word in the log, if someone else wrote first.
func retrying(pass func(context.Context, client.ObjectKey) (again time.Duration, err error)) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		again, err := pass(ctx, request.NamespacedName)
		if lostRace(err) {
			return reconcile.Result{RequeueAfter: firstRetryDelay}, nil
		} else if err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{RequeueAfter: again}, nil
	}
}

// errStale means that what a pass has read is out of date.
var errStale = errors.New("the object has changed")

func lostRace(err error) bool {
	return errors.Is(err, errStale) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func changesDeclaration(update event.UpdateEvent) bool {
	return !sameDeclaration(update.ObjectOld, update.ObjectNew)
}

// sameDeclaration reports whether two reads of an object differ in status at most.
func sameDeclaration(a, b client.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && maps.Equal(a.GetLabels(), b.GetLabels()) &&
		maps.Equal(a.GetAnnotations(), b.GetAnnotations()) && slices.Equal(a.GetFinalizers(), b.GetFinalizers())
}

// swap is a compare-and-swap that a change of status alone does not defeat.
// write gets a copy of the object, and must make its resourceVersion a precondition.
func swap[T any, P interface {
	*T
	client.Object
}](ctx context.Context, live client.Reader, read P, write func(P) error) error {
	const tries = 5
	err := write(read.DeepCopyObject().(P))
	for try := 1; try < tries && apierrors.IsConflict(err); try++ {
		current := P(new(T))
		if err = live.Get(ctx, client.ObjectKeyFromObject(read), current); err == nil {
			if !sameDeclaration(read, current) {
				return errStale
			}
			err = write(current)
		}
	}
	if apierrors.IsNotFound(err) {
		return errStale
	}
	return err
}

// edit patches an object by swap, and updates read with the result. A patch keeps the fields that Fleet's own schemas have and Pawl's types lack.
func edit[T any, P interface {
	*T
	client.Object
}](ctx context.Context, live client.Client, read P, change func(P)) error {
	return swap(ctx, live, read, func(object P) error {
		before := object.DeepCopyObject().(P)
		change(object)
		err := live.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if err == nil {
			*read = *object
		}
		return err
	})
}

// repos wakes the GitRepos that a changed object in their namespace concerns.
func (s *service) repos(concerned func(*fleetv1.GitRepo, client.Object) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
		var list fleetv1.GitRepoList
		if err := s.cache.List(ctx, &list, client.InNamespace(changed.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
			return nil // Only an ending manager has no cache.
		}
		for i := range list.Items {
			if repo := &list.Items[i]; concerned(repo, changed) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(repo)})
			}
		}
		return requests
	})
}

// requests wakes the cached objects of a kind.
func (s *service) requests(ctx context.Context, kind client.ObjectList, options ...client.ListOption) (all []reconcile.Request) {
	list := kind.DeepCopyObject().(client.ObjectList)
	// Only an ending manager has no cache.
	_ = s.cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		all = append(all, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
		return nil
	})
	return all
}

func (s *service) inShard(object client.Object) bool {
	return s.Shard == nil || s.Shard.Matches(labels.Set(object.GetLabels()))
}

// cachedRepo returns nil for a GitRepo that is gone, or in another shard.
func (s *service) cachedRepo(ctx context.Context, key client.ObjectKey) (*fleetv1.GitRepo, error) {
	repo := &fleetv1.GitRepo{}
	if err := s.cache.Get(ctx, key, repo); err != nil || !s.inShard(repo) {
		s.notes.forget(key)
		return nil, client.IgnoreNotFound(err)
	}
	return repo, nil
}
