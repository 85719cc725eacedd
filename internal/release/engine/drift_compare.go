package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/drift"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// driftRest bounds how often an object that never stops changing is read.
	driftRest        = 500 * time.Millisecond
	firstDriftRetry  = 500 * time.Millisecond
	firstRightsRetry = 5 * time.Second
)

// inspection is one manifest object as a comparison finds it.
type inspection struct {
	object *manifest.Object
	scope  drift.Scope
	// live is nil if the object does not exist.
	live       *manifest.Object
	comparison *drift.Comparison
	changes    []drift.Change
	// standoff says why the object is not Pawl's to write to.
	standoff string
	err      error
}

func (i *inspection) drifted() bool {
	return i.err == nil && (len(i.changes) > 0 || i.standoff != "" || (i.live == nil && !i.scope.MayBeMissing))
}

func (i *inspection) String() string {
	key := manifest.KeyOf(i.object)
	switch {
	case i.live == nil:
		return key.String() + " is missing"
	case i.standoff != "":
		return key.String() + " " + i.standoff
	}
	texts := make([]string, len(i.changes))
	for n, change := range i.changes {
		texts[n] = change.String()
	}
	return fmt.Sprintf("%s: %s", key, release.Listed(texts, ", "))
}

// compare looks at those of the head's objects that may have changed, and repairs
// them if asked to. Trouble is a finding, and no failure of the release: the only error is records.ErrStale.
func (p *pass) compare(ctx context.Context, repair bool) error {
	v := p.vigil()
	if v == nil {
		v = p.beginVigil()
	}
	before, prompted, events := v.report(), v.complete, len(p.events)
	rules, err := drift.Compile(p.intent.Drift)
	if err != nil {
		v.obstacle = finding{text: p.printable(err.Error())}
	} else if err = p.compareObjects(ctx, v, rules, repair); errors.Is(err, records.ErrStale) {
		return err
	} else if err != nil {
		v.obstacle = p.setBack(v.obstacle, release.ReasonNotCompared, "the objects cannot be compared", err)
	} else {
		v.obstacle = finding{}
	}
	p.compared = true
	maps.DeleteFunc(v.fights, func(_ manifest.Key, fight *drift.Fight) bool { return fight.Over(time.Now()) })
	if after := v.report(); after != before && after.Found() {
		p.warn(release.EventDriftDetected, "%s", after.Message)
		p.events[len(p.events)-1].Standing = true
	} else if prompted && after == before && len(p.events) == events {
		v.rest = time.Now().Add(driftRest)
	}
	return nil
}

func (p *pass) compareObjects(ctx context.Context, v *vigil, rules *drift.Rules, repair bool) error {
	record, err := p.load(ctx, p.history.Head())
	if err != nil {
		return err
	}
	stored, err := p.newPlan(record)
	if err == nil {
		err = p.place(ctx, stored.objects)
	}
	if err != nil {
		return err
	}
	inspections := v.choose(stored.objects, rules, p.began, repair)
	writer := p.newWriter(stored.objects, records.Options{})
	_ = inParallel(len(inspections), func(n int) error { // Each keeps its own error.
		found := inspections[n]
		var live *manifest.Object
		if live, found.err = p.read(ctx, found.object); found.err == nil {
			found.err = p.fenced(ctx, func(context.Context) error { return nil }, found.object, live, func(live *manifest.Object) error {
				return p.inspect(ctx, writer, found, live)
			})
		}
		return nil
	})
	// What looks like drift may be the work of a later revision, or of an uninstall.
	if slices.ContainsFunc(inspections, (*inspection).drifted) {
		if err := p.confirmIntent(ctx); err != nil {
			return err
		}
	}
	if repair {
		return p.repairAll(ctx, v, writer, inspections)
	}
	for _, found := range inspections {
		p.note(ctx, v, found)
	}
	return nil
}

// choose returns the objects that are due, in Helm's order. They stay due until they are noted.
func (v *vigil) choose(objects []*manifest.Object, rules *drift.Rules, now time.Time, repair bool) []*inspection {
	// Where a chart has an object twice, the later one was applied last.
	declared := map[manifest.Key]*manifest.Object{}
	for _, object := range objects {
		declared[manifest.KeyOf(object)] = object
	}
	news := map[manifest.Key]bool{}
	for _, key := range v.tracker.News() {
		news[key] = true
	}
	// An object whose kind has come or gone may have another key now.
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(news)), maps.Keys(v.findings)) {
		if declared[key] == nil {
			v.tracker.Drop(key)
			delete(v.findings, key)
			v.complete = false
		}
	}
	var chosen []*inspection
	for _, object := range objects {
		key, scope := manifest.KeyOf(object), rules.For(object)
		last := v.findings[key]
		if declared[key] == object && !scope.Exempt && (!v.complete || news[key] || last.isDue(now) || (repair && last.repairable)) {
			last.unread = true
			v.findings[key] = last
			v.tracker.Take(key)
			chosen = append(chosen, &inspection{object: object, scope: scope})
		}
	}
	v.complete = true
	return chosen
}

// inspect compares an object with live, with the API server's help where values alone do not tell.
func (p *pass) inspect(ctx context.Context, writer *writer, into *inspection, live *manifest.Object) error {
	into.live, into.comparison, into.changes, into.standoff = live, nil, nil, ""
	if live == nil {
		return nil
	}
	p.secrets.AddObject(live.Object)
	if owner := manifest.NamedRelease(live); owner.Name != "" && owner.Namespace != "" && owner != p.intent.Release {
		into.standoff = "belongs to Helm release " + owner.String()
		return nil
	}
	if live.GetDeletionTimestamp() != nil {
		if !into.scope.MayBeMissing {
			into.standoff = "is being deleted" + heldBy(live)
		}
		return nil
	}
	scope := into.scope
	if scope.Strict || manifest.Field(into.object, "spec", "replicas") != nil {
		if _, scaled, err := writer.desired(ctx, into.object, live); err != nil {
			return err
		} else if scaled {
			scope = scope.WithoutReplicas()
		}
	}
	comparison, err := drift.Compare(p.marked(into.object), live, scope)
	if err != nil {
		return err
	}
	var tried *manifest.Object
	if comparison.NeedsTrial() {
		tried, err = p.client.Apply(ctx, comparison.Desired, live, cluster.ApplyOptions{Force: true, DryRun: true, Lenient: true})
	}
	into.comparison, into.changes = comparison, comparison.Changes(tried)
	// A refusal itself shows a difference, and a value that an outsider has written is no normalisation.
	if err == nil || (!cluster.IsRace(err) && (len(into.changes) == 0 || (cluster.IsRejected(err) && !refusesDryRun(err)))) {
		return nil
	}
	if into.changes = slices.DeleteFunc(into.changes, func(change drift.Change) bool { return change.By == "" }); len(into.changes) > 0 && !cluster.IsRace(err) {
		return nil
	}
	return err
}

func (p *pass) marked(object *manifest.Object) *manifest.Object {
	marked := object.DeepCopy()
	p.intent.Release.Own(marked)
	return marked
}

// note keeps the result of an inspection, and has the release woken when it no longer holds.
func (p *pass) note(ctx context.Context, v *vigil, found *inspection) {
	key, err := manifest.KeyOf(found.object), found.err
	if err == nil {
		attention := cluster.ToEverything
		if found.comparison != nil && !found.drifted() {
			attention = found.comparison.Attention()
		}
		err = v.tracker.Expect(ctx, found.object, found.live, attention)
	}
	var next finding
	if err != nil {
		next = p.setBack(v.findings[key], release.ReasonNotCompared, key.String()+" cannot be compared", err)
	}
	if found.drifted() {
		next.reason, next.text, next.repairable = release.ReasonObjectsChanged, p.printable(found.String()), found.standoff == ""
	}
	if v.findings[key] = next; next.text == "" {
		delete(v.findings, key)
	}
}

// setBack returns the finding that follows last when a request has failed, with a time to try again.
func (p *pass) setBack(last finding, reason fault.Reason, what string, err error) finding {
	first := firstDriftRetry
	if cluster.IsUnauthorized(err) {
		first = firstRightsRetry
	}
	cause := p.secrets.Error(p.diagnose(err).Error())
	return finding{reason: reason, text: p.printable(what + ": " + cause), tries: last.tries + 1, again: time.Now().Add(backoff(last.tries+1, first, maxStalledDelay))}
}
