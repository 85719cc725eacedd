package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// Uninstall swaps the head to uninstalling. That write is the claim.
func (e *Executor) Uninstall(ctx context.Context, why string, glance gate.Glance) release.Result {
	head := e.History.Head()
	stored, err := e.Load(ctx, head)
	if err != nil {
		return release.ResultOf(err)
	}
	// A Job that never ends must not keep a deletion from finishing, so this wait has a limit.
	if startsJobs(stored, records.Uninstall) && e.Now().Sub(head.LastWrite) < e.timeout() {
		if result := e.AwaitJobs(ctx, records.Inputs{}); !result.Done() {
			return result
		}
	}
	operation := &records.Operation{
		Verb: records.Uninstall, Why: why, Step: records.PreHooks,
		PriorStatus: head.Status, PriorVersion: head.ResourceVersion, Chart: stored.ChartMetadata(), Absent: stillAbsent(head),
	}
	if operation.Options, err = prepare.Options(ctx, e.View, records.Uninstall); err != nil {
		return release.ResultOf(err)
	}
	var judged *gate.Verdict
	if head.Status == records.Uninstalled {
		operation.Step = records.Finish // A person has done the rest.
	} else if judged = e.judgeAhead(ctx, stored, glance); judged != nil {
		operation.Step = records.Delete
	}
	if e.Intent.AsksForRetry(e.History.LastStamp()) {
		operation.SkipHooks = e.Intent.SkipHooks
	}
	stamp := records.Stamp{Owner: e.Intent.Owner, Revision: head.Revision}
	if head.Stamped() {
		stamp = *head.Stamp
	}
	stamp.Retry = e.Intent.RetryToken()
	head.Stamp, head.Operation = &stamp, operation
	record := *stored
	record.Info.Status, record.Info.Deleted = records.Uninstalling, e.Now()
	record.Info.Description = release.WordingOf(records.Uninstall).Underway
	// The swap does not notice a later revision. One claimed after this look finds the deletion, and is withdrawn.
	if err = e.Confirm(ctx); err == nil {
		err = e.Records.Rewrite(ctx, head, &record)
	}
	if err != nil {
		return release.ResultOf(err)
	}
	e.Log.Info("Began to uninstall", "revision", head.Revision)
	e.judged = judged
	return release.Done()
}

// judgeAhead lets the swap itself say that deleting has begun. It returns nil unless deleting is what comes next.
func (e *Executor) judgeAhead(ctx context.Context, head *records.Record, glance gate.Glance) *gate.Verdict {
	comesFirst := func(hook *releasev1.Hook) bool { return slices.Contains(hook.Events, releasev1.HookPreDelete) }
	if slices.ContainsFunc(head.Hooks, comesFirst) {
		return nil
	}
	objects, err := gate.ToUninstall(ctx, e.View)
	if err != nil {
		return nil // The operation meets that again, and tells of it.
	}
	judged, err := gate.ForUninstall(e.View).JudgeAtAGlance(ctx, objects, glance)
	if err != nil || len(judged.Delete) == 0 {
		return nil
	}
	return &judged
}

// DeleteInventory uninstalls a release whose records are gone, as when its namespace was deleted first.
func (e *Executor) DeleteInventory(ctx context.Context) release.Result {
	if result := e.removeAll(ctx, holdWhatMayServe, e.ConfirmIntent); !result.Done() {
		return result
	}
	return e.LetGo(ctx, "")
}

// deleteBeforeHooks is done even if an object is stuck, where post-delete hooks follow: clearing it may be their
// very task. They must find no workload running, so then nothing is held back any longer.
func (o *operation) deleteBeforeHooks(ctx context.Context) release.Result {
	for _, hold := range []holding{holdWhatMayServe, holdNothing} {
		if result := o.deleteObjects(ctx, hold); !result.WaitsFor(release.ReasonDeletionBlocked) || !o.hasPostHooks() {
			return result
		}
	}
	return release.Done()
}

// deleteObjects deletes the release's objects and waits until they are gone.
func (o *operation) deleteObjects(ctx context.Context, hold holding) release.Result {
	judged, isFirst := o.judged, true
	confirm := func(ctx context.Context) error {
		switch {
		case judged != nil && isFirst: // The swap came after the gate's reads.
			isFirst = false
			return o.ConfirmWrite(ctx)
		case o.History.HasBegunDeleting():
			return o.Confirm(ctx)
		}
		// From the first delete on, calling the uninstall off cannot restore the release.
		if err := o.save(ctx); err != nil {
			return err
		}
		return o.ConfirmWrite(ctx)
	}
	if o.judged = nil; judged != nil {
		return o.removeJudged(ctx, hold, confirm, *judged)
	}
	return o.removeAll(ctx, hold, confirm)
}

// removeAll has no timeout: giving up would leave objects behind in silence.
func (e *Executor) removeAll(ctx context.Context, hold holding, confirm release.Confirmer) release.Result {
	objects, err := gate.ToUninstall(ctx, e.View)
	if err != nil {
		return release.ResultOf(err)
	}
	judged, err := gate.ForUninstall(e.View).JudgeDue(ctx, objects)
	if fault.ReasonOf(err) == release.ReasonCRDInUse {
		const recheck = 5 * time.Second // No watch covers the objects that use it.
		return release.Wait(release.Stalled, release.ReasonCRDInUse, recheck, "%s", err)
	} else if err != nil {
		return release.ResultOf(err)
	}
	return e.removeJudged(ctx, hold, confirm, judged)
}

func (e *Executor) removeJudged(ctx context.Context, hold holding, confirm release.Confirmer, judged gate.Verdict) release.Result {
	if e.removal().NoWait {
		hold = max(hold, holdOperator)
	}
	if result := e.remove(ctx, confirm, judged, hold); !result.Done() {
		if result.WaitsFor(release.ReasonPreparing) {
			result.Wait.Reason = release.ReasonUninstalling
		}
		return result
	}
	remaining, err := gate.Due(ctx, e.View, slices.DeleteFunc(slices.Clone(judged.Delete), func(live *manifest.Object) bool {
		_, gone := e.gone.Load(live.GetUID())
		return gone
	}))
	if err != nil {
		return release.ResultOf(err)
	}
	// The declaration's own namespace cannot go before the declaration does.
	own := manifest.NewKey(manifest.Namespace, "", e.Intent.Owner.Namespace)
	remaining = slices.DeleteFunc(remaining, func(live *manifest.Object) bool { return manifest.KeyOf(live) == own })
	if len(remaining) > 0 && !e.removal().NoWait {
		return e.awaitDeleted(ctx, remaining[0], remaining)
	}
	e.announceKept(ctx, judged.Keep...)
	return release.Done()
}

// awaitDeleted waits until objects that have been deleted are gone. It tells of blocker, which is one of them.
func (e *Executor) awaitDeleted(ctx context.Context, blocker *manifest.Object, remaining []*manifest.Object) release.Result {
	remedy := "repair the controller behind that finalizer, or remove the finalizer"
	users, err := e.freeClaims(ctx, remaining)
	if err != nil {
		return release.ResultOf(err)
	}
	if user := users[manifest.KeyOf(blocker)]; user != "" {
		remedy = "delete pod " + user + ", which uses it"
	}
	message := fmt.Sprintf("waiting for %s to be deleted%s", manifest.KeyOf(blocker), manifest.HeldBy(blocker))
	if len(remaining) > 1 {
		message += fmt.Sprintf(", and %d more", len(remaining)-1)
	}
	if left := e.patienceLeft(blocker); left > 0 {
		left = min(left, release.MaxWait)
		return release.Wait(release.Progressing, release.ReasonUninstalling, left, "%s", message).On(remaining...)
	}
	return release.Wait(release.Stalled, release.ReasonDeletionBlocked, release.MaxWait, "%s; %s", message, remedy).On(remaining...)
}

// patienceLeft counts the timeout from an object's deletion, which a restart does not change.
func (e *Executor) patienceLeft(live *manifest.Object) time.Duration {
	if deleted := live.GetDeletionTimestamp(); deleted != nil {
		return e.timeout() - e.Now().Sub(deleted.Time)
	}
	return e.timeout()
}

// timeout is for the waits that are not timed on a record.
func (e *Executor) timeout() time.Duration {
	if e.Intent.Deleting() {
		return e.Intent.PolicyFor(records.Uninstall).Options.Timeout
	}
	return e.Intent.PolicyFor(records.Upgrade).Options.Timeout
}

// removal is zero outside an uninstall. It follows the declaration, so that an edit can free one that is stuck.
func (e *Executor) removal() (none records.Removal) {
	if !e.Intent.Deleting() {
		return none
	}
	return e.Intent.PolicyFor(records.Uninstall).Options.Removal
}

// purge deletes the records, the head last, since it alone shows that the uninstall is unfinished.
func (o *operation) purge(ctx context.Context) release.Result {
	if o.hasPostHooks() { // They may have run before the objects were gone.
		if result := o.deleteObjects(ctx, holdWhatMayServe); !result.Done() {
			return result
		}
	}
	var err error
	// Without an earlier record that has objects, deleting them could not be repeated as it was.
	if o.History.Head().Operation.Step != records.Finish && len(o.History.Live()) > 1 {
		err = o.save(ctx)
	}
	if err == nil {
		err = o.leaveTombstone(ctx)
	}
	if err == nil {
		err = o.closeHistory(ctx)
	}
	if err != nil {
		return release.ResultOf(err)
	}
	o.Announce(release.EventUninstalled, "release %s is uninstalled", o.Intent.Release)
	o.noteEnd(cmp.Or(o.Record.Info.Deleted, o.Intent.Deleted)) // The record may have been read before the swap.
	return o.DropFinalizer(ctx)
}

func (o *operation) closeHistory(ctx context.Context) error {
	if !o.removal().KeepHistory {
		return o.Records.Delete(ctx, o.History...)
	}
	if deployed, found := o.History.BeforeHead().LastDeployed(); found && deployed.Status == records.Deployed {
		if err := o.Records.Restate(ctx, deployed, records.Superseded, ""); err != nil {
			return err
		}
	}
	record := o.recordWithHookResults()
	record.Info.Status, record.Info.Description = records.Uninstalled, release.WordingOf(records.Uninstall).Complete
	record.Info.Deleted = cmp.Or(record.Info.Deleted, o.Intent.Deleted)
	return o.Records.Rewrite(ctx, o.head(), record)
}

// CancelUninstall ends an uninstall that its declaration no longer stands behind.
func (e *Executor) CancelUninstall(ctx context.Context) error {
	head := e.History.Head()
	stored, err := e.Load(ctx, head)
	if err != nil {
		return err
	}
	record := *stored
	record.Info.Status, record.Info.Description = records.Uninstalled, "Uninstall called off after objects were deleted"
	if head.Operation.Step == records.PreHooks {
		record.Info.Status, record.Info.Description = head.Operation.PriorStatus, "Uninstall called off"
		record.Info.Deleted = time.Time{}
	}
	e.Memory.running = nil
	return e.Records.Rewrite(ctx, head, &record)
}
