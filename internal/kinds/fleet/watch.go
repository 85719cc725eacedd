package fleet

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
)

var (
	declared   = builder.WithPredicates(predicate.Funcs{UpdateFunc: changesDeclaration})
	notUpdated = builder.WithPredicates(predicate.Funcs{UpdateFunc: never[event.UpdateEvent]})
	deleted    = builder.WithPredicates(predicate.Funcs{
		CreateFunc: never[event.CreateEvent], UpdateFunc: never[event.UpdateEvent],
	})

	itsNamespace = generator.WakeAfter(reportDelay, func(changed client.Object) []client.ObjectKey {
		return []client.ObjectKey{{Namespace: changed.GetNamespace()}}
	})
)

func never[E any](E) bool { return false }

func changesDeclaration(update event.UpdateEvent) bool {
	return !sameDeclaration(update.ObjectOld, update.ObjectNew)
}

func (s *service) watchForGenerate(b *builder.Builder) *builder.Builder {
	declaredOrPolled := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		return changesDeclaration(update) || PolledByFleet(update.ObjectNew.(*fleetv1.GitRepo), time.Now())
	}})
	all := s.wakeInNamespace(&fleetv1.GitRepoList{}, nil)
	owner := s.wakeInNamespace(&fleetv1.GitRepoList{}, func(repo, set client.Object) bool {
		return set.GetLabels()[bundle.RepoLabel] == repo.GetName()
	})
	b.For(&fleetv1.GitRepo{}, declaredOrPolled).
		Watches(&fleetv1.Cluster{}, all, declared).
		Watches(&fleetv1.ClusterGroup{}, all, declared).
		Watches(&v1alpha1.Cluster{}, all, declared).
		Watches(&v1alpha1.ReleaseSet{}, owner, declared).
		Watches(&v1alpha1.ReleaseSet{}, all, deleted) // A set that goes frees its name for another GitRepo's bundle.
	return s.watchFleet(s.watchAccess(b), &fleetv1.GitRepoList{})
}

func (s *service) watchForMirror(b *builder.Builder) *builder.Builder {
	all := s.wakeInNamespace(&fleetv1.ClusterList{}, nil)
	return s.watchFleet(b, &fleetv1.ClusterList{}).For(&fleetv1.Cluster{}, declared).
		Watches(&v1alpha1.Cluster{}, &handler.EnqueueRequestForObject{}, declared).
		Watches(&fleetv1.ClusterGroup{}, all, declared).
		WatchesRawSource(s.onceInstalled(scheduleKind, &fleetv1.Schedule{}, all, predicate.GenerationChangedPredicate{}))
}

func (s *service) watchForSchedule(b *builder.Builder) *builder.Builder {
	return b.Watches(&v1alpha1.Release{}, itsNamespace, notUpdated).
		Watches(&fleetv1.Cluster{}, itsNamespace, declared).
		Watches(&fleetv1.ClusterGroup{}, itsNamespace, declared).
		WatchesRawSource(s.onceInstalled(scheduleKind, &fleetv1.Schedule{}, itsNamespace))
}

func (s *service) watchForReport(b *builder.Builder) *builder.Builder {
	for _, object := range []client.Object{
		&fleetv1.GitRepo{}, &fleetv1.Cluster{}, &fleetv1.ClusterGroup{},
		&v1alpha1.Cluster{}, &v1alpha1.ReleaseSet{}, &v1alpha1.Release{},
	} {
		b.Watches(object, itsNamespace)
	}
	for _, kind := range unservedKinds {
		b.WatchesRawSource(s.onceInstalled(kind, kind.metadata(), itsNamespace))
	}
	return s.watchRules(b, itsNamespace).
		WatchesRawSource(source.Func(s.notes.wakeReports)).
		WatchesRawSource(s.onceInstalled(scheduleKind, &fleetv1.Schedule{}, itsNamespace))
}

// watchAccess wakes a GitRepo when its Secrets or its namespace's rules change.
func (s *service) watchAccess(b *builder.Builder) *builder.Builder {
	secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	readers := s.wakeInNamespace(&fleetv1.GitRepoList{}, func(repo, secret client.Object) bool {
		return readsSecret(repo.(*fleetv1.GitRepo), secret.GetName())
	})
	return s.watchRules(b, s.wakeInNamespace(&fleetv1.GitRepoList{}, nil)).WatchesMetadata(secret, readers)
}

func (s *service) watchRules(b *builder.Builder, wakes handler.EventHandler) *builder.Builder {
	return b.WatchesRawSource(s.onceInstalled(restrictionKind, &fleetv1.GitRepoRestriction{}, wakes)).
		WatchesRawSource(s.onceInstalled(policyKind, &fleetv1.Policy{}, wakes))
}

// watchFleet wakes every object of a kind when a sign shows that Fleet runs. Each then looks again until it has stopped.
func (s *service) watchFleet(b *builder.Builder, kind client.ObjectList) *builder.Builder {
	wakes := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		if fleet, _ := s.presence(ctx); fleet == "" {
			return nil
		}
		return s.requests(ctx, kind, metav1.NamespaceAll, everything)
	})
	return b.WatchesRawSource(source.Kind[client.Object](s.system, &appsv1.Deployment{}, wakes)).
		WatchesRawSource(source.Kind[client.Object](s.system, &coordinationv1.Lease{}, wakes))
}

// wakeInNamespace wakes the objects of a kind in a changed object's namespace: all, unless picks is set.
func (s *service) wakeInNamespace(kind client.ObjectList, picks func(object, changed client.Object) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []reconcile.Request {
		return s.requests(ctx, kind, changed.GetNamespace(), func(object client.Object) bool {
			return picks == nil || picks(object, changed)
		})
	})
}

type filter = func(client.Object) bool

func everything(client.Object) bool { return true }

func (s *service) requests(ctx context.Context, kind client.ObjectList, in string, picks filter) []reconcile.Request {
	var picked []reconcile.Request
	list := kind.DeepCopyObject().(client.ObjectList)
	_ = kinds.ListShared(ctx, s.cache, list, in) // Only an ending manager has no cache.
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		if object := item.(client.Object); picks(object) {
			picked = append(picked, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		}
		return nil
	})
	return picked
}
