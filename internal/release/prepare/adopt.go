package prepare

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
	"pawl.dev/pawl/internal/release/resolve"
)

// clockShifts move every field of a date, so that whatever a chart takes from the clock shows.
// The second is a further chance for a value with few possibilities to differ.
var clockShifts = []time.Duration{
	400*24*time.Hour + 13*time.Hour + 31*time.Minute + 17*time.Second,
	-(801*24*time.Hour + 5*time.Hour + 7*time.Minute + 41*time.Second),
}

// Adoption returns the operation that adopts a revision, with its objects, or nil if the
// declaration would not reproduce it. inputs are the declaration's.
func (d *Drafter) Adoption(
	ctx context.Context, entry records.Entry, chart *resolve.Chart, inputs records.Inputs, others release.Controllers,
) (*records.Operation, release.Inventory, error) {
	stored, err := d.LoadRevision(ctx, entry)
	if err != nil {
		return nil, release.Inventory{}, err
	}
	if !entry.Stamped() || !entry.Stamp.Inputs.SameContent(inputs) {
		if same, err := d.reproduces(ctx, chart, stored, others.Made(stored.Record)); !same || err != nil {
			return nil, release.Inventory{}, err
		}
	}
	return &records.Operation{
		Verb: records.Adopt, Step: records.Finish, Chart: chart.Chart, Resolved: chart.Resolved, Objects: stored.Inventory.Digest(),
		ReusesValues: d.Charts.Inputs.Reuses(d.View), SecretValues: d.Intent.HasSecretValues(),
	}, stored.Inventory, nil
}

// reproduces renders as stored was rendered, and compares the objects.
func (d *Drafter) reproduces(
	ctx context.Context, chart *resolve.Chart, stored *release.Revision, like release.Likeness,
) (bool, error) {
	if was := stored.Record.ChartMetadata(); !like.AnyChart && (was.Name != chart.Name || was.Version != chart.Version) {
		return false, nil
	}
	matches := func(first, second *release.Revision) bool {
		return like.Equivalent(stored.Objects, first.Objects, second.Objects)
	}
	var request render.Request
	storedValues := stored.Record.Values()
	var err error
	if request.Revision, request.IsInstall, err = d.renderedAs(ctx, stored.Record); err != nil {
		return false, err
	}
	if request.Values, err = d.Charts.Inputs.ToDeploy(ctx, d.View); err != nil {
		return false, err
	}
	if stored.Record.Revision == d.Intent.LastTry.Revision && reflect.DeepEqual(storedValues, values.AsStored(request.Values)) {
		return true, nil
	}
	if d.Charts.Inputs.Watched != nil && manifest.Contains(storedValues, values.AsStored(d.Charts.Inputs.Watched)) {
		request.Values = storedValues // What differs came from a layer whose changes cause no upgrade.
	}
	same, err := d.matchesObjects(ctx, chart, request, matches)
	// That render may have been Helm 3's, and its lookups may have come before the release's objects existed.
	for _, then := range []struct {
		asHelm3 bool
		lookup  render.LookupFunc
	}{{true, nil}, {false, d.lookupOthers}, {true, d.lookupOthers}} {
		if same || err != nil {
			break
		}
		earlier := request
		earlier.AsHelm3, earlier.Lookup = then.asHelm3, then.lookup
		same, err = d.matchesObjects(ctx, chart, earlier, matches)
		err = release.Ignore(err, fault.IsPermanent)
	}
	if !same || reflect.DeepEqual(storedValues, values.AsStored(request.Values)) {
		return same, err
	}
	return d.valuesMakeNoDifference(ctx, chart, request, storedValues)
}

// matcher reports whether two renders, where they agree, give the stored objects.
type matcher func(first, second *release.Revision) bool

// matchesObjects leaves out hooks, which Helm 3 does not patch, and whatever is random or follows the clock.
func (d *Drafter) matchesObjects(ctx context.Context, chart *resolve.Chart, request render.Request, matches matcher) (bool, error) {
	first, err := d.renderRevision(ctx, chart, request)
	if err != nil || matches(first, first) {
		return err == nil, err
	}
	for _, request.ClockShift = range clockShifts {
		second, err := d.renderRevision(ctx, chart, request)
		if err != nil || matches(first, second) {
			return err == nil, err
		}
	}
	return false, nil
}

// valuesMakeNoDifference finds a changed value that matchesObjects cannot: one in
// a hook, or in a field that also holds something random, such as a salted hash.
func (d *Drafter) valuesMakeNoDifference(
	ctx context.Context, chart *resolve.Chart, request render.Request, stored values.Values,
) (bool, error) {
	request.Repeatable, request.Values = true, values.AsStored(request.Values)
	declared, err := d.renderRevision(ctx, chart, request)
	if err == nil {
		var before *release.Revision
		request.Values = stored
		if before, err = d.renderRevision(ctx, chart, request); err == nil {
			return slices.EqualFunc(before.Everything(), declared.Everything(), manifest.Equal), nil
		}
	}
	return false, release.Ignore(err, fault.IsPermanent) // What cannot be shown to be equal is upgraded.
}

// renderedAs returns the revision number and kind of operation that a record's
// templates saw. A rollback was never rendered: it is a copy of its target.
func (d *Drafter) renderedAs(ctx context.Context, record *records.Record) (revision int, isInstall bool, err error) {
	var target int
	if _, err := fmt.Sscanf(record.Info.Description, "Rollback to %d", &target); err != nil || target >= record.Revision {
		if strings.HasPrefix(record.Info.Description, release.WordingOf(records.Install).Complete) {
			return 1, true, nil // Even when it reuses a name, Helm's install renders as revision 1.
		}
		return record.Revision, record.Revision == 1, nil
	}
	for _, entry := range d.History {
		if entry.Revision == target {
			if record, err = d.Load(ctx, entry); err != nil {
				return 0, false, err
			}
			return d.renderedAs(ctx, record)
		}
	}
	return target, target == 1, nil
}
