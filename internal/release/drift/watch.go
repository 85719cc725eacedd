package drift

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
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/records"
)

// Memory is what a Checker keeps from pass to pass.
type Memory struct {
	// watch is nil unless the head's objects are watched for drift, and health unless the deployed revision's are for health.
	watch  *watch
	health *healthWatch
}

// Close ends both.
func (m *Memory) Close() {
	m.endWatch()
	m.endHealthWatch()
}

// Checker follows the objects of one release during a pass.
type Checker struct {
	*release.View
	Memory  *Memory
	Watcher *cluster.Watcher
	// Wake asks for another pass, and Began is when this one did.
	Wake  func()
	Began time.Time

	// compared is set once the pass has looked for drift. A later change wakes another.
	compared bool
}

// watch is what a process remembers of the head's objects: a fingerprint of each, and no manifest.
type watch struct {
	basis   basis
	tracker *cluster.Tracker
	// complete is set once each object has been applied or read.
	complete bool
	// findings has an entry for each object that is not known to be as declared.
	findings map[manifest.Key]finding
	// obstacle is what kept the last comparison from starting, if anything.
	obstacle finding
	fights   map[manifest.Key]*Fight
	// rest puts off the next comparison after one that a change prompted in vain.
	rest time.Time
}

// basis is all that a watch rests on. The client stands for the cluster and the account.
type basis struct {
	head   types.UID
	rules  records.Digest
	client cluster.Reader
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

func (m *Memory) endWatch() {
	if m.watch != nil {
		m.watch.tracker.Close()
		m.watch = nil
	}
}

func (c *Checker) basisFor(revision records.Entry) basis {
	options := c.Intent.Drift
	options.Mode = ""
	encoded, _ := json.Marshal(options) // It holds only plain values.
	return basis{head: revision.UID, rules: records.DigestOf(string(encoded), c.Intent.Retry), client: c.Cluster}
}

// current returns the watch that is about the head, or nil.
func (c *Checker) current() *watch {
	if w := c.Memory.watch; w != nil && w.basis == c.basisFor(c.History.Head()) {
		return w
	}
	return nil
}

func (c *Checker) beginWatch() *watch {
	c.Memory.endWatch()
	c.Memory.watch = &watch{
		basis: c.basisFor(c.History.Head()), tracker: c.Watcher.Track(c.Wake),
		findings: map[manifest.Key]finding{}, fights: map[manifest.Key]*Fight{},
	}
	return c.Memory.watch
}

// BeforeOperation keeps an operation's own writes from waking it.
func (c *Checker) BeforeOperation() {
	c.endOutdatedHealthWatch()
	if c.current() == nil || c.History.Uninstalling() {
		c.Memory.endWatch()
	}
}

// OnApply starts both watches from what the apply step returned, so that a new revision is not read again.
func (c *Checker) OnApply(ctx context.Context, revision *release.Revision, applied []*manifest.Object, asDeclared bool) {
	c.OnRead(revision, applied)
	rules, err := Compile(c.Intent.Drift)
	if !c.Intent.WatchesDrift() || err != nil {
		return
	}
	w := c.beginWatch()
	for i, object := range revision.Objects {
		scope, live := rules.For(object), applied[i]
		if !scope.Exempt && (w.tracker.Expect(ctx, object, live, scope.Attention(object)) != nil || scope.MayFindAdditions(live)) {
			w.findings[manifest.KeyOf(object)] = finding{unread: true}
		}
	}
	w.complete = asDeclared
}

// Due tells whether there are objects to compare, and findings to repair.
func (c *Checker) Due() (due, repairable bool) {
	if c.compared || !c.Intent.WatchesDrift() {
		return false, false
	}
	w := c.current()
	switch {
	case w == nil:
		return true, false
	case w.obstacle.text != "":
		return w.obstacle.isDue(c.Began), false
	}
	due = !w.complete || (!w.rest.After(c.Began) && len(w.tracker.News()) > 0)
	for _, found := range w.findings {
		due, repairable = due || found.isDue(c.Began), repairable || found.repairable
	}
	return due, repairable
}

// Report returns what is known of drift, and when to look again. It ends a watch that no longer applies.
func (c *Checker) Report(f decide.Facts, chosen decide.Decision) (release.Drift, time.Duration) {
	observed := f.Freshness != decide.Unread
	if observed && (c.current() == nil || !c.Intent.WatchesDrift() || c.Intent.Deleting() || f.OtherOwner != "") {
		c.Memory.endWatch()
	}
	var report release.Drift
	var after time.Duration
	if w := c.Memory.watch; w != nil && (!observed || f.Comparable()) {
		report, after = w.report(), w.untilDue(c.Began, c.Now())
	}
	failing := chosen.State == release.Retrying || chosen.State == release.Stalled
	if failing && !observed && c.Intent.WatchesDrift() && !report.Found() {
		report = release.Drift{Reason: release.ReasonNotCompared, Message: "the release cannot be read; see the Ready condition"}
	}
	if chosen.Drift != "" {
		report = release.Drift{Reason: chosen.Reason, Message: strings.TrimSuffix(chosen.Drift+"; "+report.Message, "; ")}
	}
	return report, after
}

// driftReasons are in order of precedence.
var driftReasons = []fault.Reason{
	release.ReasonContested, release.ReasonRepairFailed, release.ReasonObjectsChanged, release.ReasonNotCompared,
}

func (w *watch) report() release.Drift {
	keys := slices.SortedFunc(maps.Keys(w.findings), manifest.Key.Compare)
	report, texts := release.Drift{Reason: release.ReasonNoDrift}, []string{}
	for _, reason := range driftReasons {
		for _, key := range keys {
			if w.findings[key].reason == reason {
				texts = append(texts, w.findings[key].text)
			}
		}
		if report.Reason == release.ReasonNoDrift && len(texts) > 0 {
			report.Reason = reason
		}
	}
	if len(texts) == 0 && w.obstacle.text != "" {
		return release.Drift{Reason: release.ReasonNotCompared, Message: w.obstacle.text}
	}
	if len(texts) == 0 && !w.complete {
		return release.Drift{}
	}
	report.Message = release.Listed(texts, "; ")
	return report
}

// untilDue leaves out what was due when the pass began, which a pass that could not get to it must not spin on.
func (w *watch) untilDue(began, now time.Time) (after time.Duration) {
	times := []time.Time{w.obstacle.again}
	for _, found := range w.findings {
		times = append(times, found.again)
	}
	if w.rest.After(began) && len(w.tracker.News()) > 0 {
		times = append(times, w.rest)
	}
	for _, due := range times {
		if due.After(began) {
			after = release.Soonest(after, release.Until(now, due))
		}
	}
	return after
}
