package drift

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// unwatchedHealthRecheck is for what no watch reports: the return of a kind, a right or a StorageClass.
	unwatchedHealthRecheck = time.Minute
	raceDelay              = 100 * time.Millisecond
	// firstLookPatience is how long a report waits for Kubernetes to look at what has just been applied.
	// That is usually a few milliseconds, and spares a status that no one would have time to see.
	firstLookPatience = 250 * time.Millisecond
)

func notAssessed(why string) release.Health {
	return release.Health{Reason: release.ReasonNotAssessed, Message: why}
}

// symptoms quote nothing of an object, so they hold no secret, and a pod that comes or goes causes no write of status.
var symptoms = map[cluster.Verdict]string{
	cluster.NotReady: "is not ready", cluster.Young: "is not ready", cluster.Unused: "is not ready",
	cluster.Failed: "has failed", cluster.Missing: "is missing", cluster.Unserved: "is missing",
}

// healthWatch follows the objects of one revision.
type healthWatch struct {
	basis   basis
	checks  records.Digest
	monitor *cluster.Monitor
	// news holds a token once the monitor has woken the release.
	news chan struct{}
	// early is set if, at the last assessment, a verdict was about to change.
	early bool
	// optional holds the objects that may be missing.
	optional map[manifest.Key]bool
	// boundOnUse holds the claims that are known to wait for a pod, which is no fault.
	boundOnUse map[manifest.Key]bool
}

func (m *Memory) endHealthWatch() {
	if m.health != nil {
		m.health.monitor.Close()
		m.health = nil
	}
}

// awaitNews returns false if ctx ends first.
func (w *healthWatch) awaitNews(ctx context.Context) bool {
	select {
	case <-w.news:
		return true
	case <-ctx.Done():
		return false
	}
}

// endOutdatedHealthWatch keeps an operation's own writes from waking it.
func (c *Checker) endOutdatedHealthWatch() {
	if c.healthWatchOf(c.History.Head()) == nil || c.Intent.Deleting() {
		c.Memory.endHealthWatch()
	}
}

// watchHealth returns the watch of a revision, whose objects have been placed. A command needs none, and gets nil.
func (c *Checker) watchHealth(revision records.Entry, objects []*manifest.Object) *healthWatch {
	if w := c.healthWatchOf(revision); w != nil || c.ForCommand {
		return w
	}
	c.Memory.endHealthWatch()
	w := &healthWatch{
		basis: c.basisFor(revision), optional: map[manifest.Key]bool{}, boundOnUse: map[manifest.Key]bool{},
		checks: c.Intent.ChecksDigest(), news: make(chan struct{}, 1),
	}
	wake := c.Wake // The watch must not keep the pass alive.
	w.monitor = c.Watcher.Monitor(c.Intent.Release, c.Intent.Checks, objects, func() {
		select {
		case w.news <- struct{}{}:
		default:
		}
		wake()
	})
	rules, err := Compile(c.Intent.Drift)
	if err != nil { // The report of drift names the rule.
		rules, _ = Compile(v1alpha1.Drift{})
	}
	for _, object := range objects {
		if scope := rules.For(object); scope.Exempt || scope.MayBeMissing {
			w.optional[manifest.KeyOf(object)] = true
		}
	}
	c.Memory.health = w
	return w
}

func (c *Checker) healthWatchOf(revision records.Entry) *healthWatch {
	if w := c.Memory.health; w != nil && w.basis == c.basisFor(revision) && w.checks == c.Intent.ChecksDigest() {
		return w
	}
	return nil
}

// OnRead keeps what an operation has read or written, so that a watch that lags does not contradict it.
func (c *Checker) OnRead(revision *release.Revision, live []*manifest.Object) {
	w := c.watchHealth(c.History.Head(), revision.Objects)
	for _, object := range live {
		if w != nil && object != nil {
			w.monitor.Saw(manifest.KeyOf(object), object)
		}
	}
}

// Health returns what is known of health, and when to look again.
func (c *Checker) Health(ctx context.Context, f decide.Facts, state release.State) (release.Health, time.Duration) {
	observed := f.Freshness != decide.Unread
	deployed, isDeployed := c.History.LastDeployed()
	switch {
	case c.ForCommand, !observed && state != release.Retrying && state != release.Stalled:
		return release.Health{}, 0
	case !observed:
		return notAssessed("the release cannot be read; see the Ready condition"), 0
	case c.History.Head().Busy():
		c.endOutdatedHealthWatch()
		return notAssessed("an operation is under way"), 0
	case !isDeployed || f.OtherOwner != "" || state == release.Gone:
		c.Memory.endHealthWatch()
		return notAssessed("this declaration has no deployed revision"), 0
	case c.Intent.Checks.Err != nil:
		c.Memory.endHealthWatch()
		return notAssessed(c.Printable(c.Intent.Checks.Err.Error())), 0
	}
	found, after, err := c.assessHealth(ctx, deployed)
	if len(c.Ended) > 0 {
		patience, cancel := context.WithTimeout(ctx, firstLookPatience)
		defer cancel()
		for err == nil && c.Memory.health.early && c.Memory.health.awaitNews(patience) {
			found, after, err = c.assessHealth(ctx, deployed)
		}
	}
	if errors.Is(err, records.ErrStale) {
		return release.Health{}, raceDelay
	} else if err != nil {
		return notAssessed(c.Printable(c.Explain(err))), unwatchedHealthRecheck
	}
	return found, after
}

func (c *Checker) assessHealth(ctx context.Context, deployed records.Entry) (_ release.Health, after time.Duration, _ error) {
	w := c.healthWatchOf(deployed)
	if w == nil {
		objects, err := c.PlacedObjectsOf(ctx, nil, records.History{deployed})
		if err != nil {
			return release.Health{}, 0, err
		}
		w = c.watchHealth(deployed, objects)
	}
	verdicts, err := w.verdicts(ctx, c.Cluster)
	if err != nil {
		return release.Health{}, 0, err
	}
	found, unhealthy := release.Health{Reason: release.ReasonObjectsHealthy}, []string{}
	var awaited bool
	w.early = false
	for _, key := range slices.SortedFunc(maps.Keys(verdicts), manifest.Key.Compare) {
		verdict := verdicts[key]
		w.early = w.early || verdict == cluster.Awaited || verdict == cluster.Young
		if verdict == cluster.Unused {
			if verdict, err = c.judgeUnused(ctx, w, key); err != nil {
				return release.Health{}, 0, err
			}
		}
		if verdict == cluster.Unserved || verdict == cluster.Hidden || verdict == cluster.Unused {
			after = unwatchedHealthRecheck
		}
		switch {
		case verdict == cluster.Awaited:
			awaited = true
		case verdict == cluster.Hidden:
			found = notAssessed(fmt.Sprintf("%s cannot be watched; grant list and watch on its kind", key))
		case verdict == cluster.Working, w.optional[key] && (verdict == cluster.Missing || verdict == cluster.Unserved):
		default:
			unhealthy = append(unhealthy, key.String()+" "+symptoms[verdict])
		}
	}
	switch {
	case awaited:
		found = release.Health{}
	case len(unhealthy) > 0:
		found = release.Health{Reason: release.ReasonUnhealthy, Message: c.Printable(release.Listed(unhealthy, "; "))}
	}
	return found, after, nil
}

// judgeUnused returns Working for a claim whose StorageClass binds it only once a pod uses it.
func (c *Checker) judgeUnused(ctx context.Context, w *healthWatch, key manifest.Key) (cluster.Verdict, error) {
	if w.boundOnUse[key] {
		return cluster.Working, nil
	}
	live, err := c.Cluster.Get(ctx, key)
	if err != nil {
		return 0, err
	}
	if state, _, err := cluster.Assess(ctx, c.Own, c.Intent.Checks, live); state != health.Healthy {
		return cluster.Unused, err
	}
	w.boundOnUse[key] = true
	return cluster.Working, nil
}

// verdicts reads an object only when it has left the watch of those with Helm's marks, or has a rule and has changed.
func (w *healthWatch) verdicts(ctx context.Context, client cluster.Reader) (map[manifest.Key]cluster.Verdict, error) {
	needsRead := func(verdict cluster.Verdict) bool { return verdict == cluster.Unmarked || verdict == cluster.Changed }
	for range release.MaxRaces {
		verdicts, err := w.monitor.Verdicts(ctx)
		if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(verdicts)), needsRead) {
			return verdicts, err
		}
		for key, verdict := range verdicts {
			if !needsRead(verdict) {
				continue
			}
			live, err := client.Get(ctx, key)
			if err != nil {
				return nil, err
			}
			w.monitor.Saw(key, live)
		}
	}
	return nil, records.ErrStale
}
