package releaseset

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

// news is what has happened to a set since its last pass began.
type news struct {
	// releases holds, by name, the last event about each of its own. One handler
	// gets them all in order, so together they show a moment that there has been.
	releases map[string]sighting
	// dependencies holds the clusters on which another set's Release has been edited.
	dependencies map[string]bool
	// sweeping is set by what may concern any cluster.
	sweeping bool
}

type sighting struct {
	*v1alpha1.Release
	gone bool
}

// inbox gathers news from the handlers of events.
type inbox struct {
	mutex sync.Mutex
	news  news
}

func (i *inbox) add(note func(*news)) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if i.news.releases == nil {
		i.news.releases, i.news.dependencies = map[string]sighting{}, map[string]bool{}
	}
	note(&i.news)
}

func (i *inbox) take() (taken news) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	taken, i.news = i.news, news{}
	return taken
}

func (i *inbox) addSweeping() { i.add(func(n *news) { n.sweeping = true }) }

// tellOwner hands each event about a Release to the set that it names, or named before.
func (r *reconciler) tellOwner() handler.EventHandler {
	tell := func(queue generator.Queue, seen sighting, versions ...client.Object) {
		for _, version := range versions {
			for _, set := range namedBy(v1alpha1.ReleaseSetLabel)(version) {
				request := reconcile.Request{NamespacedName: set}
				r.mutex.Lock()
				if m := r.known[request]; m != nil {
					m.inbox.add(func(n *news) { n.releases[seen.Name] = seen })
				}
				r.mutex.Unlock()
				queue.AddAfter(request, settle)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, queue generator.Queue) {
			tell(queue, sighting{Release: e.Object.(*v1alpha1.Release)}, e.Object)
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue generator.Queue) {
			tell(queue, sighting{Release: e.ObjectNew.(*v1alpha1.Release)}, e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue generator.Queue) {
			tell(queue, sighting{Release: e.Object.(*v1alpha1.Release), gone: true}, e.Object)
		},
	}
}

// tellNearby offers a changed object to the sets in its namespace, and to those that look beyond their own.
// It need not find a set that has had no pass: its first is still to come.
func (r *reconciler) tellNearby(tell func(*memory, client.Object) (concerned bool)) handler.EventHandler {
	return generator.WakeAfter(settle, func(changed client.Object) (sets []client.ObjectKey) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		for request, m := range r.known {
			if (request.Namespace == changed.GetNamespace() || m.watchesAbroad.Load()) && tell(m, changed) {
				sets = append(sets, request.NamespacedName)
			}
		}
		return sets
	})
}

func (m *memory) hearOfCluster(client.Object) bool {
	m.inbox.addSweeping()
	return true
}

// hearOfEdit is for any Release. A set's Releases depend only on those of the same cluster.
func (m *memory) hearOfEdit(release client.Object) bool {
	if !m.watchesOthers.Load() {
		return false
	}
	if cluster := release.GetLabels()[v1alpha1.ClusterLabel]; cluster != "" {
		m.inbox.add(func(n *news) { n.dependencies[cluster] = true })
	} else {
		m.inbox.addSweeping()
	}
	return true
}
