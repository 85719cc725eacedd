package releaseset

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
)

// maxCacheLag is how long the cache may take to show this process's writes before the API server is asked instead.
const maxCacheLag = 2 * time.Second

// baseline is the last live view of a set, with what this process has written since.
// It lets a rollout go on from the cache: a live list for each step would cost the square of the number of clusters.
type baseline struct {
	versions versions
	pins     []pin
	doomed   doomed
	// setVersion is the set's resourceVersion as this process left it, or "" after a write that failed.
	setVersion string
	// replacedVersion is the one that its last report replaced.
	replacedVersion string
	// written holds the Releases that the last step wrote, and at is the time of the last write.
	written versions
	at      time.Time
}

// isAheadOf reports whether a cached view is about to show this process's last writes.
func (b *baseline) isAheadOf(v *view) bool {
	if time.Since(b.at) > maxCacheLag {
		return false
	}
	if v.set.ResourceVersion == b.replacedVersion {
		return true
	}
	cached := v.versions()
	for uid, generation := range b.written {
		if cached[uid] < generation {
			return true
		}
	}
	b.written = nil
	return false
}

// allows reports whether a snapshot of a cache that has the baseline's versions may be carried out. One watch delivers all
// Releases in order, so such a cache shows them as they all were at one moment, after every write that has used budget.
// A new change, a deletion that no live view has called for, and any sign of another writer,
// who would report in the set's status, need a live view. The set, and each Cluster that is acted on, are read live.
func (b *baseline) allows(ctx context.Context, live client.Client, s *snapshot) bool {
	if s.set.ResourceVersion != b.setVersion || !slices.Equal(s.pins(), b.pins) || s.hasChores() {
		return false
	}
	writes, leftovers, clusters := s.writes(), s.dueLeftovers(), map[string]clusterVersion{}
	for _, t := range writes[:min(len(writes), maxWrites)] {
		if clusters[t.cluster] = t.from; t.replaced && !b.dooms(t.release, t.clusterObject) {
			return false
		}
	}
	for _, found := range leftovers[:min(len(leftovers), maxWrites)] {
		if found.disposal != uninstalled || !b.dooms(found.release, found.cluster) {
			return false
		}
		clusters[found.cluster.Name] = versionOf(found.cluster)
		maps.Copy(clusters, b.doomed.staying)
	}
	return b.isLive(ctx, live, s.view, clusters)
}

func (b *baseline) dooms(release *v1alpha1.Release, cluster *v1alpha1.Cluster) bool {
	version, found := b.doomed.releases[release.UID]
	return found && version.is(cluster)
}

// isLive reports whether the API server still has the set as this process left it, and some of its Clusters at their versions.
func (b *baseline) isLive(ctx context.Context, live client.Client, v *view, clusters map[string]clusterVersion) bool {
	kind := v1alpha1.GroupVersion.WithKind(Kind.Name)
	set := &metav1.PartialObjectMetadata{} // The rest grows with the number of clusters.
	set.SetGroupVersionKind(kind)
	if live.Get(ctx, client.ObjectKeyFromObject(v.set), set) != nil || set.ResourceVersion != b.setVersion {
		return false
	}
	if v.ending() {
		if removed, err := kinds.KindIsBeingRemoved(ctx, live, kind.GroupKind()); removed || err != nil {
			return false
		}
	}
	for name, version := range clusters {
		cluster := &v1alpha1.Cluster{}
		if live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, cluster) != nil || !version.is(cluster) {
			return false
		}
	}
	return true
}

// forgetEnded takes out the Releases whose deletion it knows of, and the cache has seen to its end.
func (b *baseline) forgetEnded(fresh news) {
	for _, seen := range fresh.releases {
		if seen.gone && seen.DeletionTimestamp != nil && b.versions[seen.UID] == seen.Generation {
			delete(b.versions, seen.UID)
			delete(b.written, seen.UID)
		}
	}
}

// doomed is what a live view has found waiting only for its turn to be deleted.
type doomed struct {
	// releases has the Cluster of each.
	releases map[types.UID]clusterVersion
	// staying has one Cluster that stays, if any does. Without it, the rest would need a person's confirmation.
	staying map[string]clusterVersion
}

func (s *snapshot) doomed() doomed {
	d := doomed{releases: map[types.UID]clusterVersion{}, staying: map[string]clusterVersion{}}
	for _, t := range s.targets {
		if t.replaced {
			d.releases[t.release.UID] = t.from
		}
		if t.release != nil && len(d.staying) == 0 {
			d.staying[t.cluster] = versionOf(t.clusterObject)
		}
	}
	for _, found := range s.leftovers {
		if found.disposal == uninstalled && found.hold == notHeld && found.cluster != nil {
			d.releases[found.release.UID] = versionOf(found.cluster)
		}
	}
	return d
}

func (s *snapshot) pins() (pins []pin) {
	for _, f := range s.followers {
		pins = append(pins, f.chosen)
	}
	return pins
}
