package decide

import (
	"slices"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// requestedTarget returns the revision that a person wants back, if that request still counts.
func (f Facts) requestedTarget() (records.Entry, bool) {
	request := f.Intent.Rollback
	if len(f.History.Live()) == 0 || request.From != f.History.Head().UID || !f.owned() {
		return records.Entry{}, false
	}
	i := slices.IndexFunc(f.History, func(entry records.Entry) bool {
		return entry.Revision == request.Revision && entry.Succeeded()
	})
	return f.History[max(i, 0)], i >= 0
}

func rollbackIsRequested(f Facts) Decision {
	target, requested := f.requestedTarget()
	if !requested {
		return Decision{}
	}
	d := f.rollingBackTo(target, do(Rollback, "a rollback to revision %d was asked for", target.Revision))
	d.Requested, d.Stamp.Retry = true, f.Intent.RetryToken() // Only a token given from now on ends the hold.
	return d
}

// rollingBackTo has the stamp name the inputs that were last tried, so that the rollback does not cause another try.
func (f Facts) rollingBackTo(target records.Entry, d Decision) Decision {
	d.Stamp = *f.History.LastStamp()
	d.Stamp.Revision, d.Stamp.Inputs, d.Stamp.Failed = f.History.Head().Revision+1, records.Inputs{}, d.Stamp.Tried()
	if target.Stamped() {
		d.Stamp.Inputs = target.Stamp.Inputs
	}
	return d.on(target)
}

// rollbackWasRequested allows for a head that has lost its operation. Pawl itself only rolls back from a failure.
func (f Facts) rollbackWasRequested() bool {
	if operation := f.History.Head().Operation; operation != nil {
		return operation.Requested
	}
	return f.History.BeforeHead().Head().Status != records.Failed
}

// rollbackHolds keeps the declaration's retries from undoing a person's rollback.
func rollbackHolds(f Facts) Decision {
	head, retry := f.History.Head(), f.Intent.RetryCommand()
	if !head.Stamp.IsRollback() || !f.rollbackWasRequested() || f.Intent.AsksForRetry(head.Stamp) {
		return Decision{}
	}
	if failure := failureOf(head); head.Status != records.Deployed {
		return f.afterTidying(report(release.Stalled, failure.Reason, "revision %d, a rollback that was asked for, failed: %s; "+
			"roll back again, change the declaration or run: %s", head.Revision, failure.Message, retry))
	}
	standing := report(release.Ready, release.ReasonRolledBack,
		"revision %d is a rollback that was asked for, and %s", head.Revision, f.standsUntil())
	standing.Drift = standing.Message
	return f.afterTidying(standing)
}
