package releaseset

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"pawl.dev/pawl/api/v1alpha1"
)

// health is what a rollout needs to know of a Release.
type health int

const (
	absent health = iota
	ready
	// suspended has work that it may not do, or a revision that a person chose. It is taken to be running.
	suspended
	// unsure may be working well: it has not reported, or is only connecting or fetching, as after a restart.
	unsure
	progressing
	// outsideWindow has work that it will begin by itself when its window opens.
	outsideWindow
	// unhealthy is as declared, and has an object that has since stopped working, perhaps only for a moment.
	unhealthy
	failed
	unreachable
)

// member is one cluster's part in a rollout.
type member struct {
	// wave indexes the rollout's waves. One past them is the rest.
	wave   int
	health health
	// updated means that the Release is declared as wanted.
	updated bool
	// replaced means that writing it begins with deleting its Release.
	replaced bool
	// leaving means that nothing follows that.
	leaving bool
	// skipped is neither written nor waited for.
	skipped bool
	// busy cannot be written yet, and is waited for.
	busy bool
	// broken cannot be given this change at all, which counts against the change.
	broken bool
	// closed is outside its windows.
	closed bool
	// soakLeft is how long one that is updated and ready must still stay so.
	soakLeft time.Duration
	// others is how many more it stands for. They are just like it, come later, and are given no move.
	others int
}

func (m member) weight() int { return 1 + m.others }

// move is what a rollout does with one member.
type move int

const (
	stay move = iota
	write
	waitForWave
	waitForBudget
	waitForFix
	waitForWindow
)

// plan is the next step of a rollout.
type plan struct {
	// moves has an entry for each member.
	moves []move
	// wave is the last that may take the change, or noWave if all may and none is waited for.
	wave int
	// stopped means that this wave is one failing wave too many.
	stopped bool
	// soakLeft is set if this wave has finished, and must stay healthy for so long.
	soakLeft time.Duration
}

const noWave = -1

// tally counts the members of a wave, or of all waves.
type tally struct {
	size, unfinished, failed, broken, unavailable int
	// budget is the most that may be unavailable.
	budget int
	// lacking counts those that are still to be given the change, and soaking those that have a soakLeft, which soaks holds.
	lacking, soaking int
	soaks            []time.Duration
}

func (t tally) hasRoom() bool { return t.unavailable < t.budget }

func (t tally) lacksChange() bool { return t.lacking > 0 }

// soakLeft is how soon no more than tolerance are unfinished or soaking, in a wave that has finished.
func (t tally) soakLeft(tolerance int) time.Duration {
	if needed := t.unfinished + t.soaking - tolerance; needed > 0 {
		return slices.Sorted(slices.Values(t.soaks))[min(needed, len(t.soaks))-1]
	}
	return 0
}

// rollout is the working state of decide.
type rollout struct {
	plan
	policy v1alpha1.Rollout
	waves  []tally
	all    tally
}

// decide plans the next step from the present state alone, so a rollout resumes wherever it
// was cut off. Members are ordered by wave, and earlier ones get the budget first.
func decide(policy v1alpha1.Rollout, members []member) plan {
	r := rollout{policy: policy, plan: plan{moves: make([]move, len(members))}, waves: make([]tally, len(policy.Waves)+1)}
	r.countProgress(members)
	r.findCurrentWave()
	r.countUnavailable(members)
	var starved, underWay bool
	for i, m := range members {
		r.moves[i] = r.moveOf(m)
		starved = starved || (r.moves[i] == waitForBudget && m.health != unsure && !r.all.hasRoom())
		changing := r.moves[i] == write || (m.updated && (m.health == progressing || m.health == unsure))
		underWay = underWay || (r.counts(m) && r.reached(m) && changing)
	}
	if starved && !underWay {
		// Later waves hold the budget with an earlier change, which may be stuck until its timeout.
		for i, m := range members {
			if r.moves[i] == waitForWave && m.health == progressing && !m.replaced {
				r.moves[i] = write
			}
		}
	}
	return r.plan
}

// counts reports whether a member can hold others back.
func (r *rollout) counts(m member) bool {
	return !m.skipped && (m.health != unreachable || r.policy.OnUnreachable == v1alpha1.UnreachableWait)
}

func (r *rollout) reached(m member) bool { return r.wave == noWave || m.wave <= r.wave }

func (r *rollout) countProgress(members []member) {
	for _, m := range members {
		wave, weight := &r.waves[m.wave], m.weight()
		r.all.size += weight
		if wave.size += weight; !m.updated && !m.skipped {
			wave.lacking += weight
		} else if r.counts(m) && m.soakLeft > 0 {
			wave.soaking, wave.soaks = wave.soaking+weight, append(wave.soaks, m.soakLeft)
		}
		if m.broken && !m.skipped {
			wave.unfinished += weight
			wave.broken += weight
			continue
		}
		if !r.counts(m) || (m.updated && m.health == ready) {
			continue
		}
		wave.unfinished += weight
		// The failure of an earlier change says nothing against this one.
		if m.updated && m.health == failed {
			wave.failed += weight
		}
	}
}

// findCurrentWave walks the waves until one must be waited for.
func (r *rollout) findCurrentWave() {
	failing := 0
	for i, wave := range r.waves {
		tolerance := share(r.policy.Tolerance, wave.size, 0)
		if i < len(r.policy.Waves) {
			tolerance = share(r.policy.Waves[i].Tolerance, wave.size, tolerance)
		}
		if failures := wave.failed + wave.broken; failures > tolerance {
			if failing++; failing > int(r.policy.MaxFailingWaves) {
				hasLater := slices.ContainsFunc(r.waves[i+1:], func(later tally) bool { return later.size > 0 })
				r.wave, r.stopped = i, wave.failed > 0 || hasLater
				return
			} else if soakOf(r.policy, i) == 0 {
				continue
			}
			tolerance = failures // A failure must not cut short the soak of the rest.
		}
		if wave.unfinished > tolerance {
			r.wave = i
			return
		} else if left := wave.soakLeft(tolerance); left > 0 && slices.ContainsFunc(r.waves[i+1:], tally.lacksChange) {
			r.wave, r.soakLeft = i, left
			return
		}
	}
	r.wave = noWave
}

func (r *rollout) countUnavailable(members []member) {
	r.all.budget = share(r.policy.MaxUnavailable, r.all.size, r.all.size)
	for i := range r.waves {
		wave := &r.waves[i]
		if wave.budget = wave.size; i < len(r.policy.Waves) {
			wave.budget = share(r.policy.Waves[i].MaxUnavailable, wave.size, wave.size)
		}
	}
	for _, m := range members {
		// A cluster that still waits for its first Release has lost nothing.
		serving := m.health == ready || m.health == suspended || (m.health == absent && (m.broken || m.closed || !r.reached(m)))
		// These wait for their wave even when they are down, so they must not keep the change from the waves before.
		queued := !r.reached(m) && (m.health == unhealthy || m.health == outsideWindow || (m.leaving && !m.updated))
		if r.counts(m) && !serving && !queued {
			r.waves[m.wave].unavailable += m.weight()
			r.all.unavailable += m.weight()
		}
	}
}

// moveOf spends budget on a member that it takes out of service.
func (r *rollout) moveOf(m member) move {
	wave := &r.waves[m.wave]
	// A change that only could not be written has harmed nobody, so the rest of its wave may try it.
	inStoppedWave := r.stopped && m.wave == r.wave && wave.failed > 0
	switch {
	case m.updated || m.skipped || m.busy || m.broken:
		return stay
	case r.stopped && !r.reached(m), inStoppedWave && slices.Contains([]health{unreachable, unhealthy, outsideWindow}, m.health):
		return waitForFix
	case m.health == failed && !m.replaced:
		return write // It has nothing to lose, and this may be its fix.
	case !r.reached(m):
		return waitForWave
	case m.closed && m.health != progressing && m.health != outsideWindow: // Those two would go on with an older change.
		return waitForWindow
	case m.health != ready && m.health != suspended && m.health != unsure:
		return write
	case inStoppedWave && min(wave.budget, r.all.budget) < wave.size:
		return waitForFix // Only a wave that goes in steps has a point at which to stop.
	case m.health == unsure && wave.unavailable <= wave.budget && r.all.unavailable <= r.all.budget:
		return write // It has been counted already.
	case !wave.hasRoom() || !r.all.hasRoom():
		return waitForBudget
	}
	wave.unavailable++
	r.all.unavailable++
	return write
}

// withRoomForOne lifts the limits of zero, under which a deleted set would never go.
func withRoomForOne(policy v1alpha1.Rollout) v1alpha1.Rollout {
	lifted := policy.DeepCopy()
	limits := []*intstr.IntOrString{lifted.MaxUnavailable}
	for _, wave := range lifted.Waves {
		limits = append(limits, wave.MaxUnavailable)
	}
	for _, limit := range limits {
		if share(limit, 1, 1) == 0 {
			*limit = intstr.FromInt32(1)
		}
	}
	return *lifted
}

// share turns a number or percentage of total into a number. The CRD has checked its form.
func share(limit *intstr.IntOrString, total, fallback int) int {
	if limit == nil {
		return fallback
	}
	if limit.Type == intstr.Int {
		return limit.IntValue()
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(limit.StrVal, "%"))
	return max(total*percent/100, min(percent, 1))
}
