package decide

import (
	"slices"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release/records"
)

// tidy returns the next part of the work that follows an operation, if there is any.
// None of it changes what runs, so a crash before it harms nothing.
func (f Facts) tidy() Decision {
	head := f.History.Head()
	d := do(Tidy, "revision %d has ended", head.Revision)
	d.Records = surplus(f.History, f.Intent.MaxHistory)
	switch behind, found := overtaken(f.History); {
	case f.SkipChores:
	case found && behind.Unconfirmed():
		return do(Tidy, "a later revision exists").by(Withdraw).on(behind)
	case found && behind.Resumable():
		return d.by(FailOvertaken).on(behind)
	case found:
		return d.by(Supersede).on(behind)
	case f.inventoryIsOff():
		return d.by(SyncInventory)
	case len(d.Records) > 0:
		return d.by(TrimHistory)
	case head.Stamped() && head.Status == records.Deployed && f.Intent.AsksForRetry(head.Stamp):
		head.Stamp = new(*head.Stamp)
		head.Stamp.Retry = f.Intent.RetryToken() // It had nothing to retry, and must not fire later.
		return d.by(Restamp).on(head)
	}
	return Decision{}
}

// afterTidying holds a report back until nothing is left to tidy.
func (f Facts) afterTidying(report Decision) Decision {
	if chore := f.tidy(); chore.Goal != "" {
		return chore
	}
	return report
}

// overtaken finds a revision behind the head that still claims to be deployed, or to be run by Pawl.
func overtaken(history records.History) (records.Entry, bool) {
	current, _ := history.LastDeployed()
	for _, entry := range history.BeforeHead() {
		if entry.Resumable() || (entry.Status == records.Deployed && entry.UID != current.UID) {
			return entry, true
		}
	}
	return records.Entry{}, false
}

// inventoryIsOff reports whether the declaration lacks its finalizer, or lists other objects than a settled head.
func (f Facts) inventoryIsOff() bool {
	head, inventory := f.History.Head(), f.Intent.Inventory
	return !f.Intent.HasFinalizer || !inventory.Stored() || (head.HasPrunedAll() && head.Operation.Objects != inventory.Digest())
}

// notesAreDue brings up to date what the declaration and the records must say for later accidents to be recognised.
func notesAreDue(f Facts) Decision {
	d, head := do(Note, "a note is out of date"), f.History.Head()
	// A failed install would be taken for the last word if the head were deleted.
	failed := slices.IndexFunc(f.History, func(e records.Entry) bool { return e.Status == records.Failed && !e.Followed })
	switch {
	case f.SkipChores || !f.owned() || !f.Intent.HasFinalizer:
	case failed >= 0 && head.Status == records.Deployed && head.Operation != nil && head.Operation.Verb == records.Install:
		return d.by(MarkFollowed).on(f.History[failed])
	case f.Intent.RecordsLost != "" && len(f.History.Live()) > 0 && !f.History.LacksHead():
		return d.annotating(v1alpha1.RecordsLostAnnotation, "")
	case f.Intent.ClusterID != f.ClusterID():
		return d.annotating(v1alpha1.ClusterIDAnnotation, f.ClusterID())
	case f.Clusters.Hub != "" && !f.Intent.InFile() && f.History.LastStamp().Hub.UID != f.Clusters.Hub:
		return d.by(Restamp).on(f.restamped())
	case head.LacksSummary:
		return d.by(Restamp).on(head)
	}
	return Decision{}
}

// surplus returns the oldest revisions beyond the limit. Those that say what is
// in the cluster, and the failure that a rollback answers, stay whatever the limit.
func surplus(history records.History, limit int) records.History {
	if limit == 0 || !history.Head().Stamped() { // Under a person's revision, the last stamp must stay.
		return nil
	}
	needed := len(history.Live())
	if head := history.Head(); head.Stamp.IsRollback() {
		needed = max(needed, 2)
	}
	excess := len(history) - limit
	old := history[:max(0, min(excess, len(history)-max(needed, 1)))]
	// A long run of failures must not grow without end. The inventory remembers their objects.
	failures := history[len(history)-min(needed, len(history)):].BeforeHead().BeforeHead()
	if _, deployed := history.LastDeployed(); deployed && len(failures) > 0 {
		failures = failures[1:]
	}
	return slices.Concat(old, failures[:max(0, min(excess-len(old), len(failures)))])
}
