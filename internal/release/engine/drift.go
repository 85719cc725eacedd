package engine

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/drift"
	"pawl.dev/pawl/internal/release/records"
)

// vigil is what a process remembers of the head's objects: a fingerprint of each, and no manifest.
type vigil struct {
	basis   driftBasis
	tracker *cluster.Tracker
	// complete is set once each object has been applied or read.
	complete bool
	// findings has an entry for each object that is not known to be as declared.
	findings map[manifest.Key]finding
	// obstacle is what kept the last comparison from starting, if anything.
	obstacle finding
	fights   map[manifest.Key]*drift.Fight
	// rest puts off the next comparison after one that a change prompted in vain.
	rest time.Time
}

// driftBasis is all that a vigil rests on. The client stands for the cluster and the account.
type driftBasis struct {
	head   types.UID
	rules  records.Digest
	client *cluster.Client
}

// finding is the last word on one object. Its text has been redacted.
type finding struct {
	reason fault.Reason
	text   string
	// repairable is set if a repair has not been tried, and may work.
	repairable bool
	// unread is set while the object is to be read at once, and again for a later look.
	unread bool
	again  time.Time
	tries  int
}

func (f finding) isDue(now time.Time) bool {
	return f.unread || (!f.again.IsZero() && !f.again.After(now))
}

func (m *Memory) endVigil() {
	if m.vigil != nil {
		m.vigil.tracker.Close()
		m.vigil = nil
	}
}

func (p *pass) driftBasis() driftBasis { return p.basisFor(p.history.Head()) }

func (p *pass) basisFor(revision records.Entry) driftBasis {
	options := p.intent.Drift
	options.Mode = ""
	encoded, _ := json.Marshal(options) // It holds only plain values.
	return driftBasis{head: revision.UID, rules: records.DigestOf(string(encoded), p.intent.Retry), client: p.client}
}

// vigil returns the one that is about the head, or nil.
func (p *pass) vigil() *vigil {
	if v := p.memory.vigil; v != nil && v.basis == p.driftBasis() {
		return v
	}
	return nil
}

func (p *pass) beginVigil() *vigil {
	p.memory.endVigil()
	p.memory.vigil = &vigil{
		basis: p.driftBasis(), tracker: p.Watcher.Track(p.memory.waiter.Wake),
		findings: map[manifest.Key]finding{}, fights: map[manifest.Key]*drift.Fight{},
	}
	return p.memory.vigil
}

// watchApplied starts the vigil and the watch of health from what the apply step returned, so that a new revision is not read again.
func (o *operation) watchApplied(ctx context.Context) {
	o.noteHealth(o.applied)
	rules, err := drift.Compile(o.intent.Drift)
	if !o.intent.WatchesDrift() || err != nil {
		return
	}
	v := o.beginVigil()
	for i, object := range o.plan.objects {
		scope, applied := rules.For(object), o.applied[i]
		if !scope.Exempt && (v.tracker.Expect(ctx, object, applied, scope.Attention(object)) != nil || scope.MayFindAdditions(applied)) {
			v.findings[manifest.KeyOf(object)] = finding{unread: true}
		}
	}
	v.complete = true
}

// driftFacts tells whether there are objects to compare, and findings to repair.
func (p *pass) driftFacts() (due, repairable bool) {
	if p.compared || !p.intent.WatchesDrift() {
		return false, false
	}
	v := p.vigil()
	switch {
	case v == nil:
		return true, false
	case v.obstacle.text != "":
		return v.obstacle.isDue(p.began), false
	}
	due = !v.complete || (!v.rest.After(p.began) && len(v.tracker.News()) > 0)
	for _, found := range v.findings {
		due, repairable = due || found.isDue(p.began), repairable || found.repairable
	}
	return due, repairable
}

// reportDrift returns what is known of drift, and when to look again. It ends a vigil that no longer applies.
func (p *pass) reportDrift(chosen decision) (release.Drift, time.Duration) {
	if p.observed && (p.vigil() == nil || !p.intent.WatchesDrift() || p.intent.Deleting() || p.rival != "") {
		p.memory.endVigil()
	}
	var report release.Drift
	var after time.Duration
	if v := p.memory.vigil; v != nil && (!p.observed || p.facts().comparable()) {
		report, after = v.report(), v.untilDue(p.began)
	}
	if failing := chosen.state == release.Retrying || chosen.state == release.Stalled; failing && !p.observed && p.intent.WatchesDrift() && !report.Found() {
		report = release.Drift{Reason: release.ReasonNotCompared, Message: "the release cannot be read; see the Ready condition"}
	}
	if chosen.drift != "" {
		report = release.Drift{Reason: chosen.reason, Message: strings.TrimSuffix(chosen.drift+"; "+report.Message, "; ")}
	}
	return report, after
}

// driftReasons are in order of precedence.
var driftReasons = []fault.Reason{release.ReasonContested, release.ReasonRepairFailed, release.ReasonObjectsChanged, release.ReasonNotCompared}

func (v *vigil) report() release.Drift {
	keys := slices.SortedFunc(maps.Keys(v.findings), manifest.Key.Compare)
	report, texts := release.Drift{Reason: release.ReasonNoDrift}, []string{}
	for _, reason := range driftReasons {
		for _, key := range keys {
			if v.findings[key].reason == reason {
				texts = append(texts, v.findings[key].text)
			}
		}
		if report.Reason == release.ReasonNoDrift && len(texts) > 0 {
			report.Reason = reason
		}
	}
	if len(texts) == 0 && v.obstacle.text != "" {
		return release.Drift{Reason: release.ReasonNotCompared, Message: v.obstacle.text}
	}
	if len(texts) == 0 && !v.complete {
		return release.Drift{}
	}
	report.Message = release.Listed(texts, "; ")
	return report
}

// untilDue leaves out what was due when the pass began, which a pass that could not get to it must not spin on.
func (v *vigil) untilDue(began time.Time) (after time.Duration) {
	times := []time.Time{v.obstacle.again}
	for _, found := range v.findings {
		times = append(times, found.again)
	}
	if v.rest.After(began) && len(v.tracker.News()) > 0 {
		times = append(times, v.rest)
	}
	for _, due := range times {
		if due.After(began) {
			after = soonest(after, until(due))
		}
	}
	return after
}
