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
	"pawl.dev/pawl/internal/release/evidence"
	"pawl.dev/pawl/internal/release/records"
)

// finish commits the operation with one write. Superseding the previous revision
// follows as tidying, so that a stale replica cannot do it for an operation that failed.
func (o *operation) finish(ctx context.Context) error {
	words := release.WordingOf(o.journal.Verb)
	record := o.recordWithHookResults()
	record.Info.Status, record.Info.Description = records.Deployed, release.Describe(words.Complete, record)
	if err := o.end(ctx, record); err != nil {
		return err
	}
	o.Announce(words.Done, "revision %d is deployed, with chart %s %s",
		record.Revision, o.journal.Chart.Name, o.journal.Chart.Version)
	return o.KeepCreated(ctx, o.ConfirmWrite, o.Objects)
}

func (o *operation) end(ctx context.Context, record *records.Record) error {
	if err := o.Records.Rewrite(ctx, o.head(), record); err != nil {
		return err
	}
	o.noteEnd(record.Info.LastDeployed)
	return nil
}

// Abandon fails the head's operation to make way for a newer intent.
func (e *Executor) Abandon(ctx context.Context, why string) error {
	o, err := e.open(ctx)
	if err != nil {
		return err
	}
	return o.fail(ctx, release.ReasonSuperseded, "superseded: "+why)
}

// Reopen takes up the head's operation at the wait in which it failed, so no hook runs again. As with
// an uninstall, the swap is the claim, and a revision that is claimed on the head meanwhile is withdrawn.
func (e *Executor) Reopen(ctx context.Context, why string) error {
	head := e.History.Head()
	stored, err := e.Load(ctx, head)
	if err != nil {
		return err
	}
	operation, words, record := head.Operation.Clone(), release.WordingOf(head.Operation.Verb), *stored
	operation.Failure, operation.Evidence, operation.BlockedSince = nil, nil, time.Time{}
	operation.Options.Timeout = e.Intent.PolicyFor(operation.Verb).Options.Timeout
	operation.Reopened++
	record.Info.Status, record.Info.Description = words.Pending, release.Describe(words.Underway, &record)
	head.Operation, e.Memory.running = operation, nil
	if err = e.ConfirmIntent(ctx); err == nil {
		err = e.Records.Rewrite(ctx, head, &record)
	}
	if err != nil {
		return err
	}
	e.Log.Info("Reopened an operation", "revision", head.Revision, "why", why)
	return e.ConfirmWrite(ctx)
}

// fail saves the verdict before it cleans up, since cleaning up destroys the evidence.
func (o *operation) fail(ctx context.Context, reason fault.Reason, message string) error {
	o.journal.Failure = &records.Failure{Reason: reason, Message: o.Printable(message), Checks: o.Intent.ChecksDigest()}
	if (reason == release.ReasonTimeout || reason == release.ReasonUnhealthy) && !o.journal.Options.CleanUp {
		o.journal.Failure.Late = o.late
	}
	if o.journal.Evidence == nil && o.blocker != nil {
		o.collectEvidence(ctx, *o.blocker)
	}
	if len(o.journal.Runs) > 0 || o.journal.Options.CleanUp {
		if err := o.save(ctx); err != nil {
			return err
		}
	}
	return o.concludeFailure(ctx)
}

// collectEvidence first learns the secrets of the earlier revisions, whose pods may be the ones that are stuck.
func (o *operation) collectEvidence(ctx context.Context, blocker manifest.Key) {
	unknown := o.UnreadValues
	for _, entry := range o.History.BeforeHead().Live() {
		record, err := o.Reader.Load(ctx, entry) // It claims no room, since there is no later pass for the evidence.
		if err == nil {
			_, err = o.Decode(nil, record)
		}
		unknown = cmp.Or(unknown, err)
	}
	if unknown != nil {
		unknown = fmt.Errorf("it could show a value that cannot be read: %w", unknown)
	}
	// The pod's Secrets need not be the release's, and so must not reach a later record.
	source := evidence.Source{Reader: o.Cluster, Checks: o.Intent.Checks, Secrets: o.Secrets.Clone(), NoLogs: unknown}
	o.journal.Evidence = source.Collect(ctx, blocker)
}

func (o *operation) concludeFailure(ctx context.Context) error {
	// What may not be cleaned up is left to the sweeper, or the failure could never be recorded.
	err := o.cleanUpRuns(ctx)
	if err == nil {
		err = o.removeAdded(ctx)
	}
	if err != nil && fault.ReasonOf(o.Diagnose(err)) == release.ReasonClusterUnavailable {
		return err
	}
	words, failure := release.WordingOf(o.journal.Verb), o.journal.Failure
	record := o.recordWithHookResults()
	record.Info.Status, record.Info.Description = records.Failed, release.Describe(words.Failed, record)+failure.Message
	if err := o.end(ctx, record); err != nil {
		return err
	}
	if failure.Reason == release.ReasonSuperseded {
		o.Announce(release.ReasonSuperseded, "revision %d was %s", record.Revision, failure.Message)
	} else {
		o.Warn(words.Undone, "revision %d failed: %s", record.Revision, failure.Message)
	}
	return nil
}

// recordWithHookResults returns a copy of the record with each hook's last run filled in as Helm would.
func (o *operation) recordWithHookResults() *records.Record {
	record := *o.Record
	results := map[*releasev1.Hook]*releasev1.Hook{}
	for _, run := range o.journal.Runs {
		hook, isHook := o.hookOf(run)
		if !isHook || run.State == records.RunSkipped || run.State == records.RunDue {
			continue
		}
		ran := *hook.Hook
		ran.LastRun = releasev1.HookExecution{StartedAt: run.Started, CompletedAt: run.Ended, Phase: phaseOf(run.State)}
		if len(ran.DeletePolicies) == 0 {
			ran.DeletePolicies = []releasev1.HookDeletePolicy{releasev1.HookBeforeHookCreation}
		}
		results[hook.Hook] = &ran
	}
	record.Hooks = slices.Clone(record.Hooks)
	for i, hook := range record.Hooks {
		record.Hooks[i] = cmp.Or(results[hook], hook)
	}
	return &record
}

func phaseOf(state records.RunState) releasev1.HookPhase {
	switch state {
	case records.RunSucceeded:
		return releasev1.HookPhaseSucceeded
	case records.RunFailed, records.RunTimedOut:
		return releasev1.HookPhaseFailed
	}
	return releasev1.HookPhaseUnknown
}

// noteEnd follows the write that ends the operation, which only one process can make.
func (o *operation) noteEnd(began time.Time) {
	ended := release.Ended{Verb: o.journal.Verb, Result: release.Succeeded, Took: max(o.Now().Sub(began), 0)}
	if failure := o.journal.Failure; failure != nil && !o.uninstalling() {
		if ended.Result = release.Failed; failure.Reason == release.ReasonSuperseded {
			ended.Result = release.Superseded
		}
	}
	o.Memory.running, o.Ended = nil, append(o.Ended, ended)
	o.Log.Info("Ended an operation", "operation", ended.Verb, "revision", o.Record.Revision, "outcome", ended.Result,
		"seconds", ended.Took.Round(time.Millisecond).Seconds())
}
