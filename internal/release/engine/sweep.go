package engine

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/validation"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// SweepJob frees a Job or Pod that Pawl holds for no operation, and deletes it if it never started. It reports whether
// the object is still held. Freeing takes no more than the right to patch, which whoever forges a mark has already.
func (e *Engine) SweepJob(ctx context.Context, key manifest.Key) (held bool, err error) {
	client, err := e.Cluster.As(cluster.Account{})
	if err != nil {
		return false, err
	}
	live, err := client.Get(ctx, key)
	if err != nil || live == nil || live.GetLabels()[HeldLabel] == "" {
		return false, err
	}
	var history records.History
	if marked := markOf(live); marked.Format > markFormat {
		return false, nil
	} else if len(validation.IsDNS1123Label(marked.Namespace)) == 0 && len(validation.IsValidLabelValue(marked.Release)) == 0 {
		at := records.Location{Driver: marked.Driver, Namespace: marked.Namespace, Name: marked.Release}
		if history, err = records.NewStore(client.Core, client.Metadata, at).History(ctx); err != nil {
			return false, err
		}
	}
	return isNeeded(live, history), sweep(ctx, client, live, history)
}

// sweep judges an object that was read before history.
func sweep(ctx context.Context, client *cluster.Client, live *manifest.Object, history records.History) error {
	if isNeeded(live, history) {
		return nil
	}
	// A later operation may have taken the object on since, so only the state that was judged is touched.
	if wasBornGated(live) {
		return dismiss(ctx, client, live)
	}
	_, err := client.Amend(ctx, live, unhold)
	return err
}

// isNeeded reports whether an operation may yet start a held object, or awaits its outcome.
func isNeeded(live *manifest.Object, history records.History) bool {
	entry, run, found := runOf(live, history)
	if !found || !isRunning(entry, history) {
		return false
	}
	if run != nil && run.UID == live.GetUID() && run.State == records.RunChosen {
		return true
	}
	return mayStillChoose(entry, run, markOf(live), history)
}

// runOf finds the operation that an object was made for, and the run if that has been saved.
func runOf(live *manifest.Object, history records.History) (records.Entry, *records.Run, bool) {
	marked := markOf(live)
	for _, entry := range history {
		if entry.Stamped() && entry.Operation != nil && operationID(entry) == marked.Operation {
			return entry, entry.Operation.FindRun(marked.Step, marked.Index, manifest.KeyOf(live)), true
		}
	}
	return records.Entry{}, nil, false
}

// isRunning allows for a void claim on top, which will be withdrawn.
func isRunning(entry records.Entry, history records.History) bool {
	for history.Head().Unconfirmed() {
		history = history.BeforeHead()
	}
	return entry.UID == history.Head().UID && entry.Resumable() && entry.Operation.Failure == nil
}

func mayStillChoose(entry records.Entry, run *records.Run, marked mark, history records.History) bool {
	undecided := run == nil || ((run.State == records.RunDue || run.State == records.RunCreating) && run.Try == marked.Try)
	return undecided && isRunning(entry, history)
}

// SweepClaims withdraws the unconfirmed claims on a release whose owners are
// gone, since no declaration is left to do so. It reports whether it found any claim.
func (e *Engine) SweepClaims(ctx context.Context, at records.Location) (found bool, err error) {
	client, err := e.Cluster.As(cluster.Account{})
	if err != nil {
		return false, err
	}
	store := records.NewStore(client.Core, client.Metadata, at)
	history, err := store.History(ctx)
	for _, entry := range history {
		if !entry.Unconfirmed() {
			continue
		}
		owner, findErr := e.FindOwner(ctx, entry.Stamp.Owner)
		if findErr == nil && owner == "" {
			findErr = deleteVoidClaim(ctx, store, entry)
		}
		found, err = true, errors.Join(err, findErr)
	}
	return found, err
}

// deleteVoidClaim spares a finished revision whose labels someone has changed to those of a claim.
func deleteVoidClaim(ctx context.Context, store *records.Store, entry records.Entry) error {
	record, err := store.Load(ctx, entry)
	if err != nil || !record.Info.Status.IsPending() {
		return ignore(err, fault.IsPermanent)
	}
	return store.Delete(ctx, entry)
}
