package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/drift"
	"pawl.dev/pawl/internal/release/records"
)

// unwatchedHealthRecheck is for what no watch reports: the return of a kind, or of a right.
const unwatchedHealthRecheck = time.Minute

func notAssessed(why string) release.Health {
	return release.Health{Reason: release.ReasonNotAssessed, Message: why}
}

// ailments quote nothing of an object, so they hold no secret, and a pod that comes or goes causes no write of status.
var ailments = map[cluster.Verdict]string{
	cluster.NotReady: "is not ready", cluster.Failed: "has failed", cluster.Missing: "is missing", cluster.Unserved: "is missing",
}

// healthWatch follows the objects of one revision.
type healthWatch struct {
	basis   driftBasis
	monitor *cluster.Monitor
	// optional holds the objects that may be missing.
	optional map[manifest.Key]bool
}

func (m *Memory) endHealthWatch() {
	if m.health != nil {
		m.health.monitor.Close()
		m.health = nil
	}
}

// endOutdatedHealthWatch keeps an operation's own writes from waking it.
func (p *pass) endOutdatedHealthWatch() {
	if w := p.memory.health; w != nil && (w.basis != p.driftBasis() || p.intent.Deleting()) {
		p.memory.endHealthWatch()
	}
}

// watchHealth returns the watch of a revision, whose objects have been placed. A command needs none, and gets nil.
func (p *pass) watchHealth(revision records.Entry, objects []*manifest.Object) *healthWatch {
	if w := p.healthWatchOf(revision); w != nil || p.memory.command != nil {
		return w
	}
	p.memory.endHealthWatch()
	w := &healthWatch{
		basis: p.basisFor(revision), optional: map[manifest.Key]bool{},
		monitor: p.Watcher.Monitor(p.intent.Release, objects, p.memory.waiter.Wake),
	}
	rules, err := drift.Compile(p.intent.Drift)
	if err != nil { // The report of drift names the rule.
		rules, _ = drift.Compile(v1alpha1.Drift{})
	}
	for _, object := range objects {
		if scope := rules.For(object); scope.Exempt || scope.MayBeMissing {
			w.optional[manifest.KeyOf(object)] = true
		}
	}
	p.memory.health = w
	return w
}

func (p *pass) healthWatchOf(revision records.Entry) *healthWatch {
	if w := p.memory.health; w != nil && w.basis == p.basisFor(revision) {
		return w
	}
	return nil
}

// noteHealth keeps what an operation has read or written, so that a watch that lags does not contradict it.
func (o *operation) noteHealth(live []*manifest.Object) {
	w := o.watchHealth(o.history.Head(), o.plan.objects)
	for _, object := range live {
		if w != nil && object != nil {
			w.monitor.Saw(manifest.KeyOf(object), object)
		}
	}
}

// reportHealth returns what is known of health, and when to look again.
func (p *pass) reportHealth(ctx context.Context, chosen decision) (release.Health, time.Duration) {
	deployed, isDeployed := p.history.LastDeployed()
	switch {
	case p.memory.command != nil, !p.observed && chosen.state != release.Retrying && chosen.state != release.Stalled:
		return release.Health{}, 0
	case !p.observed:
		return notAssessed("the release cannot be read; see the Ready condition"), 0
	case p.history.Head().Busy():
		p.endOutdatedHealthWatch()
		return notAssessed("an operation is under way"), 0
	case !isDeployed || p.rival != "" || chosen.state == release.Gone:
		p.memory.endHealthWatch()
		return notAssessed("this declaration has no deployed revision"), 0
	}
	health, after, err := p.assessHealth(ctx, deployed)
	if errors.Is(err, records.ErrStale) {
		return release.Health{}, raceDelay
	} else if err != nil {
		return notAssessed(p.printable(p.secrets.Error(p.diagnose(err).Error()))), unwatchedHealthRecheck
	}
	return health, after
}

func (p *pass) assessHealth(ctx context.Context, deployed records.Entry) (_ release.Health, after time.Duration, _ error) {
	w := p.healthWatchOf(deployed)
	if w == nil {
		objects, err := p.objectsOf(ctx, records.History{deployed})
		if err == nil {
			err = p.place(ctx, objects)
		}
		if err != nil {
			return release.Health{}, 0, err
		}
		w = p.watchHealth(deployed, objects)
	}
	verdicts, err := w.verdicts(ctx, p.client)
	if err != nil {
		return release.Health{}, 0, err
	}
	health, unhealthy := release.Health{Reason: release.ReasonObjectsHealthy}, []string{}
	var awaited bool
	for _, key := range slices.SortedFunc(maps.Keys(verdicts), manifest.Key.Compare) {
		verdict := verdicts[key]
		if verdict == cluster.Unserved || verdict == cluster.Hidden {
			after = unwatchedHealthRecheck
		}
		switch {
		case verdict == cluster.Awaited:
			awaited = true
		case verdict == cluster.Hidden:
			health = notAssessed(fmt.Sprintf("%s cannot be watched; grant list and watch on its kind", key))
		case verdict == cluster.Working, w.optional[key] && (verdict == cluster.Missing || verdict == cluster.Unserved):
		default:
			unhealthy = append(unhealthy, key.String()+" "+ailments[verdict])
		}
	}
	switch {
	case awaited:
		health = release.Health{}
	case len(unhealthy) > 0:
		health = release.Health{Reason: release.ReasonUnhealthy, Message: p.printable(release.Listed(unhealthy, "; "))}
	}
	return health, after, nil
}

// verdicts reads an object only when it has left the watch of those with Helm's marks.
func (w *healthWatch) verdicts(ctx context.Context, client *cluster.Client) (map[manifest.Key]cluster.Verdict, error) {
	for {
		verdicts, err := w.monitor.Verdicts(ctx)
		if err != nil || !slices.Contains(slices.Collect(maps.Values(verdicts)), cluster.Unmarked) {
			return verdicts, err
		}
		for key, verdict := range verdicts {
			if verdict != cluster.Unmarked {
				continue
			}
			live, err := client.Get(ctx, key)
			if err != nil {
				return nil, err
			}
			w.monitor.Saw(key, live)
		}
	}
}
