package rollout

import (
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/harness"
)

// tracker follows every change to the Releases of a set that is ready, in the API server's order.
type tracker struct {
	set
	mutex sync.Mutex
	// down holds the clusters that are unavailable now, and moments what it held after each change.
	down    map[string]bool
	moments [][]string
	// taken lists the clusters in the order in which they became unavailable.
	taken   []string
	commits map[string]bool
	// served is the generation at which each cluster was last ready.
	served map[string]int64
	// removing is set if a Release that has gone is finished, and not about to be replaced.
	removing bool
}

func (s set) track() *tracker {
	s.T.Helper()
	w := &tracker{set: s, down: map[string]bool{}, commits: map[string]bool{}, served: map[string]int64{}}
	var list v1alpha1.ReleaseList
	s.Must(harness.Client.List(s.T.Context(), &list, client.InNamespace(s.Namespace)))
	for _, release := range list.Items {
		w.served[release.Labels[v1alpha1.ClusterLabel]] = release.Generation
	}
	changes, err := harness.Client.Watch(s.T.Context(), &list,
		&client.ListOptions{Namespace: s.Namespace, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	s.Must(err)
	go func() {
		for change := range changes.ResultChan() {
			if release, ok := change.Object.(*v1alpha1.Release); ok {
				w.note(release, change.Type == watch.Deleted)
			}
		}
	}()
	return w
}

func (w *tracker) note(release *v1alpha1.Release, deleted bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	cluster := release.Labels[v1alpha1.ClusterLabel]
	ready := harness.Current(release, v1alpha1.ConditionReady)
	if (deleted && w.removing) || (!deleted && ready != nil && ready.Status == metav1.ConditionTrue) {
		delete(w.down, cluster)
		w.served[cluster] = release.Generation
	} else if !w.down[cluster] && release.Generation != w.served[cluster] {
		w.down[cluster], w.taken = true, append(w.taken, cluster)
	}
	w.commits[release.Spec.Chart.Git.Ref.Commit] = true
	w.moments = append(w.moments, slices.Sorted(maps.Keys(w.down)))
}

func (w *tracker) expectRemovals() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.removing = true
}

func (w *tracker) await(what string, done func() bool) {
	w.T.Helper()
	w.Eventually(what, func() bool {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		return done()
	})
}

// wantStages waits until the clusters have been down and come back, in that order.
// No more than limit may have been down at once, and never two of different waves.
func (w *tracker) wantStages(limit int, order ...string) {
	w.T.Helper()
	w.await("the end of the rollout", func() bool { return len(w.taken) >= len(order) && len(w.down) == 0 })
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !slices.Equal(w.taken, order) {
		w.T.Fatalf("the clusters changed in the order %v, want %v", w.taken, order)
	}
	for _, down := range w.moments {
		if len(down) > limit || (len(down) > 0 && down[0][0] != down[len(down)-1][0]) {
			w.T.Fatalf("%v were unavailable together; all moments: %v", down, w.moments)
		}
	}
	w.taken, w.moments = nil, nil
}
