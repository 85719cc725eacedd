package releaseset

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/api/v1alpha1"
)

// strayPatience follows the last Release that ceased to be wanted. One command or commit is many writes,
// and only the last of them shows whether every cluster has left, or another set takes over.
const strayPatience = 2 * time.Second

// stray is a Release that is no longer wanted.
type stray struct {
	release *v1alpha1.Release
	// cluster is nil if there is no such Cluster.
	cluster *v1alpha1.Cluster
	fate    fate
	// hold is what keeps it from that fate, apart from the rollout, whose word is in move.
	hold hold
	move move
}

// fate is what becomes of a stray.
type fate int

const (
	uninstalled fate = iota
	// leftInstalled loses its Release object and keeps running.
	leftInstalled
	// disowned keeps its Release object, and outlives the set.
	disowned
)

type hold int

const (
	notHeld hold = iota
	heldByPause
	heldForConfirmation
	heldForPatience
)

func (s *stray) clusterName() string { return s.release.Labels[v1alpha1.ClusterLabel] }

func (s *stray) deleted() bool { return s.release.DeletionTimestamp != nil }

// due reports whether to delete or disown it now.
func (s *stray) due() bool {
	return s.fate == disowned || (!s.deleted() && s.hold == notHeld && (s.fate == leftInstalled || s.move == write))
}

// findStrays settles the fate of each Release that no target has.
func (m *memory) findStrays(ctx context.Context, s *survey) {
	unwanted := maps.Clone(s.releases)
	for _, t := range s.targets {
		if t.release != nil {
			delete(unwanted, t.release.Name)
		}
	}
	m.noteStrays(unwanted)
	if len(unwanted) == 0 {
		return
	}
	m.watchesOthers.Store(true)
	clusters := make(map[string]*v1alpha1.Cluster, len(s.clusters))
	for i := range s.clusters {
		clusters[ReleaseName(s.set.Name, s.clusters[i].Name)] = &s.clusters[i]
	}
	others, _ := m.otherSets(ctx, m.cache, s.set) // They are read again before anything is uninstalled.
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		found := stray{release: unwanted[name], cluster: clusters[name]}
		found.fate = s.fateOf(&found, others)
		s.strays = append(s.strays, found)
	}
	s.departure = s.findDeparture()
	s.strayWait = time.Until(m.lastStray.Add(strayPatience))
	for i := range s.strays {
		s.strays[i].hold = s.holdOn(&s.strays[i])
	}
}

func (m *memory) noteStrays(unwanted map[string]*v1alpha1.Release) {
	known := m.strays
	m.strays = make(map[types.UID]bool, len(unwanted))
	for _, release := range unwanted {
		if m.strays[release.UID] = true; !known[release.UID] {
			m.lastStray = time.Now()
		}
	}
}

// fateOf uninstalls only on someone's word: the absence of a Cluster, or of the kind ReleaseSet, is no instruction.
func (s *survey) fateOf(found *stray, others otherSets) fate {
	switch {
	case s.ending() && (s.kindRemoved || slices.Contains(s.set.Finalizers, metav1.FinalizerOrphanDependents)):
		return disowned
	case found.release.Spec.DeletionPolicy == v1alpha1.DeletionOrphan:
		return leftInstalled
	case found.deleted():
		return uninstalled
	case found.cluster == nil, s.set.Spec.Template.Spec.DeletionPolicy == v1alpha1.DeletionOrphan, others.declare(found.release, found.cluster):
		return leftInstalled
	}
	return uninstalled
}

func (s *survey) holdOn(found *stray) hold {
	unresolved := slices.ContainsFunc(s.followers, func(f *follower) bool { return !f.answered() || f.err != nil })
	switch {
	case found.deleted():
		return notHeld
	case !s.ending() && (s.set.Spec.Paused || unresolved || (found.cluster != nil && found.cluster.Spec.Paused)):
		return heldByPause
	case found.fate == uninstalled && s.departure.holds(s.set, found.clusterName()):
		return heldForConfirmation
	case s.strayWait > 0:
		return heldForPatience
	}
	return notHeld
}

// member gives an uninstall its place in the rollout. It is in the wave that its Cluster's labels now match.
func (s *stray) member(d *drafter) (_ member, takesPart bool) {
	if s.fate != uninstalled || s.cluster == nil || s.hold == heldByPause || s.hold == heldForConfirmation {
		return member{}, false
	}
	m := member{replaced: true, leaving: true, updated: s.deleted(), busy: s.hold == heldForPatience}
	if d != nil {
		m.wave = d.waveOf(s.cluster)
	}
	if m.health, _ = reportedHealth(s.release); s.deleted() {
		if m.skipped = s.cluster.Spec.Paused; m.health != unreachable {
			m.health = progressing
		}
	}
	return m, true
}

// dueStrays returns those to delete or disown now.
func (s *survey) dueStrays() (due []*stray) {
	for i := range s.strays {
		if s.strays[i].due() {
			due = append(due, &s.strays[i])
		}
	}
	return due
}
