package releaseset

import (
	"maps"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
)

// roster keeps a rollout's members in groups that decide cannot tell apart but by their order.
// A plan then costs as much for ten thousand members as for a hundred.
type roster struct {
	// filed has each member by its place in the order, and groups the places of those that are alike, in order.
	filed  map[int]member
	groups map[member][]int
}

func newRoster() roster { return roster{filed: map[int]member{}, groups: map[member][]int{}} }

// file adds the member at a place, or replaces it. Of a soak it keeps only that some is left.
func (r roster) file(place int, m member) (changed bool) {
	m.soakLeft = min(m.soakLeft, time.Nanosecond)
	if old, found := r.filed[place]; found && old == m {
		return false
	}
	r.remove(place)
	i, _ := slices.BinarySearch(r.groups[m], place)
	r.filed[place], r.groups[m] = m, slices.Insert(r.groups[m], i, place)
	return true
}

func (r roster) remove(place int) {
	m, found := r.filed[place]
	if !found {
		return
	}
	delete(r.filed, place)
	i, _ := slices.BinarySearch(r.groups[m], place)
	if r.groups[m] = slices.Delete(r.groups[m], i, i+1); len(r.groups[m]) == 0 {
		delete(r.groups, m)
	}
}

func (r roster) isFinished() bool {
	for m := range r.groups {
		if !m.updated || m.health != ready {
			return false
		}
	}
	return true
}

// next returns the phase of the plan for all members, and the places of its first writes, up to limit.
// Those are among the first so many of each group, since a member is never written before one that is alike and earlier.
func (r roster) next(policy v1alpha1.Rollout, limit int) (_ phase, writes []int) {
	sample := map[int]member{}
	for m, places := range r.groups {
		first := places[:min(len(places), limit)]
		for _, place := range first {
			sample[place] = m
		}
		m.others = len(places) - len(first)
		sample[first[len(first)-1]] = m
	}
	places := slices.Sorted(maps.Keys(sample))
	members := make([]member, len(places))
	for i, place := range places {
		members[i] = sample[place]
	}
	decided := decide(policy, members)
	for i, place := range places {
		if decided.moves[i] == write && len(writes) < limit {
			writes = append(writes, place)
		}
	}
	return decided.phase(), writes
}

// phase is the part of a plan that few steps change.
type phase struct {
	wave             int
	stopped, soaking bool
}

func (p plan) phase() phase { return phase{p.wave, p.stopped, p.soakLeft > 0} }
