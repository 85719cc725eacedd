package engine

import (
	"context"
	"slices"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// requestedTarget returns the revision that a person wants back, if that request still counts.
func (f facts) requestedTarget() (records.Entry, bool) {
	request := f.intent.Rollback
	if len(f.history.Live()) == 0 || request.From != f.history.Head().UID || !f.owned() {
		return records.Entry{}, false
	}
	i := slices.IndexFunc(f.history, func(entry records.Entry) bool { return entry.Revision == request.Revision && entry.Succeeded() })
	return f.history[max(i, 0)], i >= 0
}

func (f facts) asksForRollback() bool {
	_, requested := f.requestedTarget()
	return requested
}

func rollbackIsRequested(f facts) decision {
	if target, requested := f.requestedTarget(); requested {
		return do(actRollBack, "a rollback to revision %d was asked for", target.Revision)
	}
	return decision{}
}

// rollbackWasRequested allows for a head that has lost its operation. Pawl itself only rolls back from a failure.
func (f facts) rollbackWasRequested() bool {
	if operation := f.history.Head().Operation; operation != nil {
		return operation.Requested
	}
	return f.history.BeforeHead().Head().Status != records.Failed
}

// rollbackHolds keeps the declaration's retries from undoing a person's rollback.
func rollbackHolds(f facts) decision {
	head := f.history.Head()
	if !head.Stamp.IsRollback() || !f.rollbackWasRequested() || f.intent.AsksForRetry(head.Stamp) {
		return decision{}
	}
	if needsTidying(f) {
		return do(actTidy, "revision %d has ended", head.Revision)
	}
	if head.Status != records.Deployed {
		failure := failureOf(head)
		return report(release.Stalled, failure.Reason, "revision %d, a rollback that was asked for, failed: %s; roll back again, change the declaration or run: %s",
			head.Revision, failure.Message, f.intent.RetryCommand())
	}
	standing := report(release.Ready, release.ReasonRolledBack, "revision %d is a rollback that was asked for, and stands until the declaration changes or you run: %s",
		head.Revision, f.intent.RetryCommand())
	standing.drift = standing.why
	return standing
}

// rollbackDraft copies the revision that was asked for, or else the last deployed one.
func (p *pass) rollbackDraft(ctx context.Context) (next *draft, target records.Entry, err error) {
	target, requested := p.facts().requestedTarget()
	if !requested {
		target, _ = p.history.LastDeployed()
	}
	source, err := p.load(ctx, target)
	if err != nil {
		return nil, target, err
	}
	record := &records.Record{Chart: source.Chart, Config: source.Config, Manifest: source.Manifest, Hooks: source.Hooks, Secrets: source.Secrets}
	record.Info.Notes, record.Info.RollbackRevision = source.Info.Notes, target.Revision
	record.Trace = source.Trace
	operation := &records.Operation{Verb: records.Rollback, ReusesValues: p.reusesValues(), Requested: requested}
	if operation.Options, err = p.options(ctx); err != nil {
		return nil, target, err
	}
	operation.Options.Test = false
	if operation.Chart, err = p.chartOf(ctx, target); err != nil {
		return nil, target, err
	}
	next = &draft{operation: operation}
	next.plan, next.encoded, err = p.followHead(ctx, record, operation)
	return next, target, err
}

// rollBack claims a copy of an earlier revision. Its stamp names the inputs
// that were last tried, so that the rollback does not cause another try.
func (p *pass) rollBack(ctx context.Context, why string) error {
	next, target, err := p.rollbackDraft(ctx)
	if err != nil {
		return err
	}
	if err := p.checkScaleDown(ctx, next.plan, next.operation); err != nil {
		return err
	}
	if startsJobs(next.plan.record, records.Rollback) {
		if err := p.awaitEarlierJobs(ctx, records.Inputs{}); err != nil {
			return err
		}
	}
	stamp := *p.history.LastStamp()
	stamp.Revision, stamp.Inputs, stamp.Failed = next.plan.record.Revision, records.Inputs{}, stamp.Tried()
	if target.Stamped() {
		stamp.Inputs = target.Stamp.Inputs
	}
	if next.operation.Requested {
		stamp.Retry = p.intent.RetryToken() // Only a token given from now on ends the hold.
	}
	return p.claim(ctx, next.plan, next.encoded, stamp, next.operation, why)
}
