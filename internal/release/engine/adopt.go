package engine

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// clockShifts move every field of a date, so that whatever a chart takes from the clock shows.
// The second is a further chance for a value with few possibilities to differ.
var clockShifts = []time.Duration{
	400*24*time.Hour + 13*time.Hour + 31*time.Minute + 17*time.Second,
	-(801*24*time.Hour + 5*time.Hour + 7*time.Minute + 41*time.Second),
}

const (
	// fleetBundleAnnotation is on the stored chart of each revision that Fleet made.
	fleetBundleAnnotation = "fleet.cattle.io/bundle-id"
	// fleetWrapperVersion starts the version of the chart that Fleet makes up for a bundle with none.
	// The rest names a commit, and says nothing about the objects.
	fleetWrapperVersion = "v0.0.0+"
)

// adopt stamps a deployed head that the declaration would reproduce, and upgrades any other.
func (p *pass) adopt(ctx context.Context) error {
	if err := p.settle(); err != nil {
		return err
	}
	chart, err := p.chartToDeploy(ctx)
	if err != nil {
		return err
	}
	head := p.history.Head()
	stored, err := p.planOf(ctx, head)
	if err != nil {
		return err
	}
	p.memory.plan = nil
	same, err := p.reproduces(ctx, chart, stored)
	if err != nil {
		return err
	}
	if !same {
		return p.deployChart(ctx, chart, do(actDeploy, "revision %d differs from the declaration", head.Revision))
	}
	if err := p.hold(ctx, p.intent.Inventory.With(stored.inventory)); err != nil {
		return err
	}
	head.Stamp = new(p.newStamp(head.Revision, chart))
	head.Operation = &records.Operation{
		Verb: records.Adopt, Step: records.Finish, Chart: chart.Chart, Resolved: chart.resolved, Objects: stored.inventory.Digest(),
		ReusesValues: p.reusesValues(), SecretValues: p.intent.HasSecretValues(),
	}
	if err := p.wrote(p.store.Save(ctx, head)); err != nil {
		return err
	}
	p.rival, p.rivalIsElsewhere = "", false
	p.announce(release.EventAdopted, "adopted revision %d, which is as declared", head.Revision)
	return nil
}

// reproduces renders as stored was rendered, and compares the objects.
func (p *pass) reproduces(ctx context.Context, chart *chart, stored *plan) (bool, error) {
	if head := p.history.Head(); head.Stamped() && sameContent(head.Stamp.Inputs, p.newStamp(head.Revision, chart).Inputs) {
		return true, nil
	}
	was, byFleet := stored.record.ChartMetadata(), madeByFleet(stored.record)
	wrapper := byFleet && strings.HasPrefix(was.Version, fleetWrapperVersion)
	if !wrapper && (was.Name != chart.Name || was.Version != chart.Version) {
		return false, nil
	}
	equivalent := manifest.Equivalent
	if byFleet {
		equivalent = manifest.EquivalentToFleets
	}
	matches := func(first, second *plan) bool { return equivalent(stored.objects, first.objects, second.objects) }
	var request render.Request
	storedValues := stored.record.Values()
	var err error
	if request.Revision, request.IsInstall, err = p.renderedAs(ctx, stored.record); err != nil {
		return false, err
	}
	if request.Values, err = p.valuesToDeploy(ctx); err != nil {
		return false, err
	}
	if p.inputs.watched != nil && manifest.Contains(storedValues, values.AsStored(p.inputs.watched)) {
		request.Values = storedValues // What differs came from a layer whose changes cause no upgrade.
	}
	same, err := p.matchesObjects(ctx, chart, request, matches)
	if !same && err == nil {
		// The lookups of that render may have come before the release's objects existed.
		before := request
		before.Lookup = p.lookupOthers
		same, err = p.matchesObjects(ctx, chart, before, matches)
		err = ignore(err, fault.IsPermanent)
	}
	if !same || reflect.DeepEqual(storedValues, values.AsStored(request.Values)) {
		return same, err
	}
	return p.valuesMakeNoDifference(ctx, chart, request, storedValues)
}

func madeByFleet(record *records.Record) bool {
	return chartAnnotations(record)[fleetBundleAnnotation] != ""
}

func (p *pass) renderPlan(ctx context.Context, chart *chart, request render.Request) (*plan, error) {
	rendered, err := p.render(ctx, chart, request)
	if err != nil {
		return nil, err
	}
	return p.newPlan(&records.Record{Manifest: rendered.Manifest, Hooks: rendered.Hooks})
}

// matchesObjects leaves out hooks, which Helm 3 does not patch, and whatever is random or follows the clock.
func (p *pass) matchesObjects(ctx context.Context, chart *chart, request render.Request, matches func(first, second *plan) bool) (bool, error) {
	first, err := p.renderPlan(ctx, chart, request)
	if err != nil || matches(first, first) {
		return err == nil, err
	}
	for _, request.ClockShift = range clockShifts {
		second, err := p.renderPlan(ctx, chart, request)
		if err != nil || matches(first, second) {
			return err == nil, err
		}
	}
	return false, nil
}

// valuesMakeNoDifference finds a changed value that matchesObjects cannot: one in
// a hook, or in a field that also holds something random, such as a salted hash.
func (p *pass) valuesMakeNoDifference(ctx context.Context, chart *chart, request render.Request, storedValues values.Values) (bool, error) {
	request.Repeatable, request.Values = true, values.AsStored(request.Values)
	declared, err := p.renderPlan(ctx, chart, request)
	if err == nil {
		var before *plan
		request.Values = storedValues
		if before, err = p.renderPlan(ctx, chart, request); err == nil {
			return slices.EqualFunc(before.everything(), declared.everything(), manifest.Equal), nil
		}
	}
	return false, ignore(err, fault.IsPermanent) // What cannot be shown to be equal is upgraded.
}

// renderedAs returns the revision number and kind of operation that a record's
// templates saw. A rollback was never rendered: it is a copy of its target.
func (p *pass) renderedAs(ctx context.Context, record *records.Record) (revision int, isInstall bool, err error) {
	var target int
	if _, err := fmt.Sscanf(record.Info.Description, "Rollback to %d", &target); err != nil || target >= record.Revision {
		if strings.HasPrefix(record.Info.Description, wordings[records.Install].complete) {
			return 1, true, nil // Even when it reuses a name, Helm's install renders as revision 1.
		}
		return record.Revision, record.Revision == 1, nil
	}
	for _, entry := range p.history {
		if entry.Revision == target {
			if record, err = p.load(ctx, entry); err != nil {
				return 0, false, err
			}
			return p.renderedAs(ctx, record)
		}
	}
	return target, target == 1, nil
}

// failForeign ends someone else's operation that has gone quiet.
func (p *pass) failForeign(ctx context.Context, why string) error {
	head := p.history.Head()
	if err := p.confirm(ctx); err != nil {
		return err
	}
	if err := p.restate(ctx, head, records.Failed, "Marked as failed by Pawl: "+why); err != nil {
		return err
	}
	p.warn(release.ReasonForeignOperation, "%s, and is now marked as failed", why)
	return nil
}
