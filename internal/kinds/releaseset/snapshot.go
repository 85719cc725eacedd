package releaseset

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/window"
)

// renderBudget is how long one look at a set goes on starting templates.
const renderBudget = 5 * time.Second

// memory is what a process keeps about a set to save work. Losing it changes no decision.
type memory struct {
	shared generator.Shared
	cache  client.Reader
	wake   func()
	inbox  inbox
	// stride is nil unless the next pass may go on from the last.
	stride *stride

	drafter   *drafter
	followers map[records.Digest]*follower
	// refusals are keyed by cluster.
	refusals map[string]refusal
	baseline baseline
	// leftovers holds those of the last snapshot, and lastLeftover is when the newest was first seen.
	leftovers    map[types.UID]bool
	lastLeftover time.Time
	// watchesOthers is set while the set may be waiting for the Releases of another, and watchesAbroad if in another namespace.
	watchesOthers, watchesAbroad atomic.Bool
}

// refusal is the API server's answer to the Release with that digest.
type refusal struct {
	digest records.Digest
	err    error
	until  time.Time
}

// snapshot is a view with what follows from it.
type snapshot struct {
	*view
	now time.Time
	// invalid is set if it cannot be told which clusters the set is for. The rest is then empty.
	invalid error
	// targets are ordered by wave and name.
	targets []*target
	// slots has what the plan has a move for.
	slots []slot
	plan  plan
	// metadata is the digest of what all its Releases are labelled and annotated with.
	metadata records.Digest
	// longestWait is a time before the change that has waited longest for a cluster, or zero.
	longestWait time.Time
	followers   []*follower
	leftovers   []*leftover
	departure   departure
	// departureIsNews is set if the set's annotation is out of date.
	departureIsNews bool
	// outdatedConsents are the Releases that passConsent would change.
	outdatedConsents []*v1alpha1.Release
	// leftoverWait is what is left of leftoverDelay.
	leftoverWait time.Duration
	// windows holds, by cluster, those that the rollout waits for.
	windows map[string]window.State
}

// target is a cluster that should have a Release.
type target struct {
	wanted
	member
	// release may be nil. report is what it says of itself.
	release       *v1alpha1.Release
	report        kinds.Summary
	clusterObject *v1alpha1.Cluster
	move          move
	// obstacle says why it cannot be written. A permanent one is a failure of its wave.
	obstacle error
}

func newTarget(made *draft, cluster *v1alpha1.Cluster, release *v1alpha1.Release) *target {
	return &target{
		wanted: wanted{draft: made, cluster: cluster.Name}, member: member{wave: made.waveIndex},
		release: release, clusterObject: cluster,
	}
}

// slot is a place in a rollout, for a target or else for a leftover. member is as it was planned.
type slot struct {
	member
	target   *target
	leftover *leftover
}

func (s slot) releaseName(set *v1alpha1.ReleaseSet) string {
	if s.target != nil {
		return ReleaseName(set.Name, s.target.cluster)
	}
	return s.leftover.release.Name
}

func (s slot) setMove(next move) {
	if s.target != nil {
		s.target.move = next
	} else {
		s.leftover.move = next
	}
}

func (m *memory) snapshot(ctx context.Context, v *view) *snapshot {
	s := &snapshot{view: v, outdatedConsents: v.findOutdatedConsents()}
	if m.drafter == nil || m.drafter.set.UID != v.set.UID || m.drafter.set.Generation != v.set.Generation {
		var invalid error
		if m.drafter, invalid = newDrafter(v.set, m.shared); invalid != nil && !v.ending() {
			s.invalid = invalid
			return s
		}
	}
	if !v.ending() {
		s.findTargets(m.drafter.draftAll(ctx, v.clusters, time.Now().Add(renderBudget)))
		m.follow(ctx, s)
	}
	s.now, s.metadata = time.Now(), digestOf(metadataOf(v.set))
	// It is set again before those are read, so no change to them is missed.
	m.watchesOthers.Store(false)
	m.watchesAbroad.Store(false)
	for _, t := range s.targets {
		m.assess(ctx, s, t)
	}
	s.findCutOffs()
	m.findLeftovers(ctx, s)
	s.departureIsNews = !s.ending() && s.departure.Token != storedDeparture(s.set).Token
	s.schedule(m.drafter)
	s.windows = s.awaitedWindows()
	return s
}

// schedule plans the targets and the uninstalls as one rollout. d is nil if the set is deleted and invalid.
func (s *snapshot) schedule(d *drafter) {
	s.slots = make([]slot, 0, len(s.targets)+len(s.leftovers))
	for _, t := range s.targets {
		s.slots = append(s.slots, slot{member: t.member, target: t})
	}
	for _, found := range s.leftovers {
		if m, takesPart := found.member(d, s.now); takesPart {
			s.slots = append(s.slots, slot{member: m, leftover: found})
		}
	}
	slices.SortStableFunc(s.slots, func(a, b slot) int { return cmp.Compare(a.wave, b.wave) })
	members := make([]member, len(s.slots))
	for i := range s.slots {
		members[i] = s.slots[i].member
	}
	s.plan = decide(s.policy(), members)
	for i := range s.slots {
		s.slots[i].setMove(s.plan.moves[i])
	}
}

func (s *snapshot) policy() v1alpha1.Rollout {
	if s.ending() {
		return withRoomForOne(s.set.Spec.Rollout)
	}
	return s.set.Spec.Rollout
}

func (s *snapshot) findTargets(drafts map[string]*draft) {
	for i := range s.clusters {
		cluster := &s.clusters[i]
		if made := drafts[cluster.Name]; !made.excluded {
			s.targets = append(s.targets, newTarget(made, cluster, s.releases[ReleaseName(s.set.Name, cluster.Name)]))
		}
	}
	slices.SortFunc(s.targets, func(a, b *target) int {
		return cmp.Or(cmp.Compare(a.wave, b.wave), cmp.Compare(a.cluster, b.cluster))
	})
}

// follow advances a follower for each origin in use, and drops the others.
func (m *memory) follow(ctx context.Context, s *snapshot) {
	inUse := map[records.Digest]*follower{}
	for _, t := range s.targets {
		if t.variant == nil || t.variant.origin == nil {
			continue
		}
		used := t.variant.origin
		f := inUse[used.key]
		if f == nil {
			f = cmp.Or(m.followers[used.key], &follower{})
			f.origin, inUse[used.key], s.followers = used, f, append(s.followers, f)
		} else if used.interval < f.origin.interval {
			f.origin = used
		}
	}
	m.followers = inUse
	newest := newestPins(s.releases)
	for _, f := range s.followers {
		f.resume(newest[f.origin.key], s.set)
		f.advance(ctx, m.shared, newest[f.origin.key], s.set.Annotations[v1alpha1.RefreshAnnotation], m.wake)
	}
}

// assess completes a target.
func (m *memory) assess(ctx context.Context, s *snapshot, t *target) {
	set := s.set
	t.health, t.report = healthOf(t.release)
	if t.obstacle = t.err; t.obstacle == nil {
		if used := t.variant.origin; used != nil {
			t.pin, t.obstacle = m.followers[used.key].pinToWrite()
		}
		t.compare(s.metadata)
	}
	if refused := m.refusals[t.cluster]; refused.digest == t.digest && time.Now().Before(refused.until) {
		t.obstacle = refused.err
	}
	if t.updated {
		t.obstacle = nil
	} else if t.obstacle == nil {
		t.obstacle = m.awaitDependencies(ctx, set, t)
	}
	leaving := t.release != nil && t.release.DeletionTimestamp != nil
	if leaving && (t.health == ready || t.health == suspended || t.health == unhealthy) {
		t.health = progressing
	}
	paused := t.clusterObject.Spec.Paused
	t.skipped = paused && (t.updated || !set.Spec.Rollout.WaitForPaused)
	t.broken, t.busy = fault.IsPermanent(t.obstacle), leaving || paused || t.obstacle != nil
	t.closed = !t.updated && !t.calendar(set).IsOpen(s.now)
	t.assessSoak(set.Spec.Rollout, s.now)
}

// compare holds the Release that a target has against the one that it should have. Its draft and pin must be complete.
func (t *target) compare(metadata records.Digest) {
	t.digest = records.DigestOf(string(t.content), string(metadata), string(t.pin.source), t.pin.resolved)
	t.updated = t.release != nil && t.isDeclaredBy(t.release)
	t.replaced = t.release != nil && t.replaces(t.release)
}

func (s *snapshot) unmarked() []*target { return filter(s.targets, s.isUnmarked) }

// isUnmarked reports whether a target's failedAnnotation or soakAnnotation is out of date. Only a staged rollout needs them.
func (s *snapshot) isUnmarked(t *target) bool {
	outdated := t.updated && ((t.health == failed && !hasFailed(t.release)) || (t.health == ready && hasFailed(t.release)))
	return isStaged(s.set.Spec.Rollout) && (outdated || s.soakMark(t) != "")
}

// writes returns the targets to write now.
func (s *snapshot) writes() []*target {
	return filter(s.targets, func(t *target) bool { return t.move == write && !s.set.Spec.Paused })
}

// dueLeftovers returns those to delete or disown now.
func (s *snapshot) dueLeftovers() []*leftover { return filter(s.leftovers, (*leftover).due) }

func filter[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !wanted(item) })
}
