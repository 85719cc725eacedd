package prepare

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// The values of a record's apply_method, which the helm CLI follows.
const appliedServerSide, appliedClientSide = "ssa", "csa"

// Draft is the next revision, before its claim.
type Draft struct {
	*release.Revision
	Operation *records.Operation
	Encoded   records.Encoded
	// Warnings are the renderer's.
	Warnings []string
	// Checked is what Check has found.
	Checked

	request  render.Request
	crdFiles []render.CRDFile
	// parseCRDs returns the objects of crdFiles.
	parseCRDs func(context.Context) ([]*manifest.Object, error)
	// parsed spares the checks a second parse of what an earlier revision has too.
	parsed manifest.Parsed
}

// Drafter makes drafts that follow a release's head.
type Drafter struct {
	Renderer
	Charts *resolve.Charts
	// TakesUp has a release that runs without records upgraded, and not installed.
	TakesUp bool
}

// Draft renders an install or upgrade.
func (d *Drafter) Draft(ctx context.Context, chart *resolve.Chart) (*Draft, error) {
	return d.draft(ctx, chart, d.lookup)
}

func (d *Drafter) draft(ctx context.Context, chart *resolve.Chart, lookup render.LookupFunc) (*Draft, error) {
	operation, err := d.newOperation(ctx, chart)
	if err != nil {
		return nil, err
	}
	config, err := d.Charts.Inputs.ToDeploy(ctx, d.View)
	if err != nil {
		return nil, err
	}
	if operation.SecretValues && operation.ReusesValues {
		d.Secrets.AddValues(config) // Any of them may have come from that Secret.
	}
	request := render.Request{Revision: d.History.Head().Revision + 1, Values: config, Lookup: lookup}
	request.IsInstall = operation.Verb == records.Install
	parsed := manifest.Parsed{}
	rendered, trace, err := d.renderAndTrace(ctx, chart, request, parsed)
	if err != nil {
		return nil, err
	}
	next, err := d.followHead(ctx, d.newRecord(rendered, trace, config), operation, parsed)
	if errors.Is(err, records.ErrTooLarge) {
		var largest []string
		for _, file := range rendered.LargestFiles {
			largest = append(largest, fmt.Sprintf("%s (%d KiB)", file.Name, file.Bytes>>10))
		}
		return nil, fault.Permanent(release.ReasonRecordTooLarge,
			"%w; the largest files are %s; shrink them, leave them out with .helmignore, or split the chart",
			err, strings.Join(largest, ", "))
	} else if err != nil {
		return nil, err
	}
	next.request, next.crdFiles, next.Warnings = request, rendered.CRDs, rendered.Warnings
	next.parseCRDs = func(ctx context.Context) ([]*manifest.Object, error) { return d.parseCRDs(ctx, chart, next.crdFiles) }
	return next, next.checkCounts()
}

// checkCounts knows the exact numbers, where the renderer has had to estimate.
func (d *Draft) checkCounts() error {
	if len(d.Objects)+len(d.Hooks) > render.MaxObjects {
		return render.TooManyObjects()
	}
	for _, verb := range []records.Verb{d.Operation.Verb, records.Rollback, records.Uninstall} {
		var runs []manifest.Key
		for _, object := range d.Objects {
			if key := manifest.KeyOf(object); key.GroupKind() == manifest.Job && verb != records.Uninstall {
				runs = append(runs, key)
			}
		}
		for _, step := range hookSteps {
			for _, hook := range d.HooksFor(&records.Operation{Verb: verb, Options: d.Operation.Options}, step) {
				runs = append(runs, manifest.KeyOf(hook.Object))
			}
		}
		if !records.HoldsRuns(runs) {
			return fault.Permanent(release.ReasonRecordTooLarge,
				"the %s would have %d hooks and Jobs, which is more than its record can keep track of; split the chart",
				verb, len(runs))
		}
	}
	return nil
}

func (d *Drafter) newRecord(rendered *render.Result, trace *redact.Trace, config values.Values) *records.Record {
	record := &records.Record{Chart: rendered.StoredChart, Manifest: rendered.Manifest, Hooks: rendered.Hooks, Trace: trace}
	record.Info.Notes = rendered.Notes
	if len(config) > 0 {
		record.Config, _ = json.Marshal(config) // Their digest was made in the same way.
	}
	texts := []string{string(record.Config), record.Manifest, record.Info.Notes}
	for _, hook := range record.Hooks {
		texts = append(texts, hook.Manifest)
	}
	record.Secrets = d.Secrets.Occurring(texts)
	return record
}

// Rollback copies an earlier revision. requested says whether a person has asked for that.
func (d *Drafter) Rollback(ctx context.Context, target records.Entry, requested bool) (*Draft, error) {
	was, err := d.Load(ctx, target)
	if err != nil {
		return nil, err
	}
	record := &records.Record{
		Chart: was.Chart, Config: was.Config, Manifest: was.Manifest, Hooks: was.Hooks, Secrets: was.Secrets, Trace: was.Trace,
	}
	record.Info.Notes, record.Info.RollbackRevision = was.Info.Notes, target.Revision
	operation := &records.Operation{Verb: records.Rollback, ReusesValues: d.Charts.Inputs.Reuses(d.View), Requested: requested}
	if operation.Options, err = Options(ctx, d.View, records.Rollback); err != nil {
		return nil, err
	}
	operation.Options.Test = false
	if operation.Chart, err = d.Charts.Of(ctx, target); err != nil {
		return nil, err
	}
	return d.followHead(ctx, record, operation, manifest.Parsed{})
}

// followHead completes a record as the pending revision after the head.
func (d *Drafter) followHead(
	ctx context.Context, record *records.Record, operation *records.Operation, parsed manifest.Parsed,
) (_ *Draft, err error) {
	head, words := d.History.Head(), release.WordingOf(operation.Verb)
	record.Name, record.Namespace, record.Revision = d.Intent.Release.Name, d.Intent.Release.Namespace, head.Revision+1
	if record.ApplyMethod = appliedServerSide; operation.Options.ClientSide || d.Intent.RecordClientSide {
		record.ApplyMethod = appliedClientSide
	}
	record.Info.Status, record.Info.Description = words.Pending, release.Describe(words.Underway, record)
	record.Info.LastDeployed = d.Now()
	record.Info.FirstDeployed = record.Info.LastDeployed
	if len(d.History) > 0 && head.Status != records.Uninstalled {
		base, err := d.Load(ctx, head)
		if err != nil {
			return nil, err
		}
		record.Info.FirstDeployed = base.Info.FirstDeployed
	}
	next := &Draft{Operation: operation, parsed: parsed}
	if next.Revision, err = d.Decode(next.parsed, record); err != nil {
		return nil, err
	}
	next.Encoded, err = records.Encode(record)
	if errors.Is(err, records.ErrTooLarge) && record.Trace != nil && len(record.Trace.Objects) > 0 {
		record.Trace = &redact.Trace{Failed: true} // It hides more, and takes no room.
		next.Encoded, err = records.Encode(record)
	}
	return next, err
}

// InventoryBefore makes up for a declaration that stores no whole inventory, such as a file, from the records that have been read.
func (d *Draft) InventoryBefore(v *release.View) release.Inventory {
	inventory := v.Intent.Inventory
	if inventory.Whole() {
		return inventory
	}
	for _, entry := range v.History.Live() {
		if record := v.Loaded(entry); record != nil {
			objects, _ := record.Objects(d.parsed) // The checks have done so without an error.
			inventory = inventory.With(release.InventoryOf(objects))
		}
	}
	return inventory
}
