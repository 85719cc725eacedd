package engine

import (
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// finish commits the operation with one write. Superseding the previous revision
// follows as tidying, so that a stale replica cannot do it for an operation that failed.
func (o *operation) finish(ctx context.Context) error {
	if o.uninstalling() {
		return o.purge(ctx)
	}
	words := wordings[o.journal.Verb]
	record := o.recordWithHookResults()
	record.Info.Status, record.Info.Description = records.Deployed, describe(words.complete, record)
	if err := o.end(ctx, record); err != nil {
		return err
	}
	o.announce(words.done, "revision %d is deployed, with chart %s %s", record.Revision, o.journal.Chart.Name, o.journal.Chart.Version)
	return o.keepCreated(ctx, o.confirmWrite)
}

func (o *operation) end(ctx context.Context, record *records.Record) error {
	if err := o.rewrite(ctx, o.head(), record); err != nil {
		return err
	}
	o.memory.plan = nil
	o.noteEnd(record.Info.LastDeployed)
	return nil
}

// abandon fails the head's operation to make way for a newer intent.
func (p *pass) abandon(ctx context.Context, why string) error {
	o, err := p.openOperation(ctx)
	if err != nil {
		return err
	}
	return o.fail(ctx, release.ReasonSuperseded, "superseded: "+why)
}

// fail saves the verdict before it cleans up, since cleaning up destroys the evidence.
func (o *operation) fail(ctx context.Context, reason fault.Reason, message string) error {
	o.journal.Failure = &records.Failure{Reason: reason, Message: o.printable(message)}
	if len(o.journal.Runs) > 0 {
		if err := o.save(ctx); err != nil {
			return err
		}
	}
	return o.concludeFailure(ctx)
}

func (o *operation) concludeFailure(ctx context.Context) error {
	// What may not be cleaned up is left to the sweeper, or the failure could never be recorded.
	if err := o.cleanUpRuns(ctx); err != nil && fault.ReasonOf(o.diagnose(err)) == release.ReasonClusterUnavailable {
		return err
	}
	words, failure := wordings[o.journal.Verb], o.journal.Failure
	record := o.recordWithHookResults()
	record.Info.Status, record.Info.Description = records.Failed, describe(words.failed, record)+failure.Message
	if err := o.end(ctx, record); err != nil {
		return err
	}
	if failure.Reason == release.ReasonSuperseded {
		o.announce(release.ReasonSuperseded, "revision %d was %s", record.Revision, failure.Message)
	} else {
		o.warn(words.undone, "revision %d failed: %s", record.Revision, failure.Message)
	}
	return nil
}

// recordWithHookResults returns a copy of the record with each hook's last run filled in as Helm would.
func (o *operation) recordWithHookResults() *records.Record {
	record := *o.plan.record
	record.Hooks = slices.Clone(record.Hooks)
	for _, run := range o.journal.Runs {
		hooks := o.plan.hooksFor(eventOf(o.journal.Verb, run.Step))
		if run.Index >= len(hooks) || run.State == records.RunSkipped || run.State == records.RunDue {
			continue
		}
		ran := *hooks[run.Index].Hook
		ran.LastRun = releasev1.HookExecution{StartedAt: run.Started, CompletedAt: run.Ended, Phase: phaseOf(run.State)}
		if len(ran.DeletePolicies) == 0 {
			ran.DeletePolicies = []releasev1.HookDeletePolicy{releasev1.HookBeforeHookCreation}
		}
		record.Hooks[slices.Index(o.plan.record.Hooks, hooks[run.Index].Hook)] = &ran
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
