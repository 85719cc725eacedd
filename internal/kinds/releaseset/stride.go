package releaseset

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/release"
)

// stride carries a rollout from one look at all its clusters to the next, and looks only at those that change.
// The next is due after a pause that grows with their number, so a rollout has about as many whatever its size.
// It is due at once on anything but routine progress, and only such a look writes the status.
type stride struct {
	// whole is the last look. Its view and its slots are kept up to date.
	whole  *snapshot
	roster roster
	// places finds a slot by the name of its Release, which need not exist.
	places map[string]int
	// toMark holds the places whose Releases may need an annotation.
	toMark map[int]bool
	ends   time.Time
}

// strideFrom returns nil if the next pass should look at everything.
func strideFrom(s *snapshot) *stride {
	lasts := release.Soonest(generator.ReportPause(len(s.clusters)+len(s.leftovers)), s.lasts())
	needsNoSlot := func(found *leftover) bool { return found.move != write }
	if lasts <= settle || s.invalid != nil || s.hasChores() || slices.ContainsFunc(s.dueLeftovers(), needsNoSlot) {
		return nil
	}
	st := &stride{whole: s, roster: newRoster(), places: map[string]int{}, toMark: map[int]bool{}, ends: s.now.Add(lasts)}
	for place, at := range s.slots {
		st.places[at.releaseName(s.set)] = place
		if st.roster.file(place, at.member); at.target != nil && s.isUnmarked(at.target) {
			st.toMark[place] = true
		}
	}
	if st.roster.isFinished() {
		return nil
	}
	return st
}

// strideOn takes a step, and returns how soon the next is due. That is zero if it has done nothing, and the whole must be looked at.
func (m *memory) strideOn(ctx context.Context, fresh news) (again time.Duration, err error) {
	st := m.stride
	if st == nil || fresh.sweeping || !time.Now().Before(st.ends) || !m.setIsUnchanged(ctx, st.whole.set) {
		return 0, nil
	}
	s := st.whole
	if s.now = time.Now(); !m.takeIn(ctx, fresh) {
		return 0, nil
	}
	now, writes := st.roster.next(s.policy(), maxWrites)
	// A window may have closed since these were assessed.
	changed := func(place int) bool { return m.reassess(ctx, place) }
	if now != s.plan.phase() || st.roster.isFinished() || slices.ContainsFunc(writes, changed) {
		return 0, nil
	}
	part, places := st.part(writes)
	if clear(st.toMark); !part.hasWork() {
		return max(time.Until(st.ends), settle), nil
	}
	if !m.baseline.allows(ctx, m.shared.Live, part) {
		return 0, nil
	}
	m.baseline.written = versions{}
	err = m.act(ctx, part)
	if m.baseline.at = time.Now(); err != nil {
		m.baseline.setVersion = ""
		return 0, err
	}
	for _, place := range places {
		if written := s.releases[s.slots[place].releaseName(s.set)]; written != nil {
			m.baseline.versions[written.UID] = written.Generation
		}
		m.reassess(ctx, place)
	}
	return settle, nil
}

func (m *memory) setIsUnchanged(ctx context.Context, set *v1alpha1.ReleaseSet) bool {
	cached := &v1alpha1.ReleaseSet{}
	err := m.cache.Get(ctx, client.ObjectKeyFromObject(set), cached, client.UnsafeDisableDeepCopy)
	return err == nil && isKnown(cached, set)
}

// isKnown reports whether seen is no newer than an object that is known.
func isKnown(seen, known client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), known.GetResourceVersion())
	return err == nil && order <= 0
}

// takeIn brings the stride up to date, and returns false at the first news that is not routine.
func (m *memory) takeIn(ctx context.Context, fresh news) bool {
	s := m.stride.whole
	for name, seen := range fresh.releases {
		known := s.releases[name]
		if known != nil && !seen.gone && isKnown(seen, known) {
			continue
		}
		place, takesPart := m.stride.places[name]
		if known == nil || !takesPart || !m.isRoutine(known, seen) {
			return false
		}
		if s.releases[name] = seen.Release; seen.gone {
			delete(s.releases, name)
		}
		t := s.slots[place].target
		wasUpdated := t != nil && t.updated
		// Whether a cluster was cut off depends on how long each of the others has waited.
		if m.reassess(ctx, place); t != nil && (t.updated != wasUpdated || t.reportsUnreachable()) {
			return false
		}
	}
	for cluster := range fresh.dependencies {
		if place, found := m.stride.places[ReleaseName(s.set.Name, cluster)]; found {
			// That may change who is next, which a replica that lags would not see. Only a report warns it.
			if t := s.slots[place].target; t != nil && !t.updated && m.reassess(ctx, place) {
				return false
			}
		}
	}
	return true
}

// isRoutine reports whether a Release is still the set's as the baseline has it, or has ended a deletion that the baseline has.
func (m *memory) isRoutine(known *v1alpha1.Release, seen sighting) bool {
	set := m.stride.whole.set
	generation, inBaseline := m.baseline.versions[seen.UID]
	if seen.gone {
		return seen.UID == known.UID && known.DeletionTimestamp != nil && !inBaseline
	}
	return seen.UID == known.UID && seen.Generation == known.Generation && seen.Generation == generation &&
		maps.Equal(seen.Labels, known.Labels) && metav1.IsControlledBy(seen, set) && !hasOutdatedConsent(set, seen.Release)
}

// reassess works out a slot again from the view, and reports whether its part in the rollout has changed.
func (m *memory) reassess(ctx context.Context, place int) (changed bool) {
	st, s := m.stride, m.stride.whole
	at := s.slots[place]
	declared := s.releases[at.releaseName(s.set)]
	if t := at.target; t != nil {
		*t = *newTarget(t.draft, t.clusterObject, declared)
		if m.assess(ctx, s, t); t.reportsUnreachable() {
			s.judgeCutOff(t)
		}
		st.toMark[place] = true
		return st.roster.file(place, t.member)
	}
	if declared == nil {
		st.roster.remove(place)
		return true
	}
	at.leftover.release = declared
	next, _ := at.leftover.member(m.drafter, s.now)
	return st.roster.file(place, next)
}

// part returns a snapshot of only the slots that may have work, and their places.
func (st *stride) part(writes []int) (_ *snapshot, places []int) {
	part := *st.whole
	part.targets, part.leftovers = nil, nil
	places = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(writes), maps.Keys(st.toMark)))))
	for _, place := range places {
		next := stay
		if _, found := slices.BinarySearch(writes, place); found {
			next = write
		}
		at := st.whole.slots[place]
		if at.setMove(next); at.target != nil {
			part.targets = append(part.targets, at.target)
		} else {
			part.leftovers = append(part.leftovers, at.leftover)
		}
	}
	return &part, places
}
