package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

func (o *operation) markFor(run records.Run) mark.Run {
	marked := mark.ForRun(o.Intent.Location(), o.head(), run)
	if target := o.Intent.Release.Namespace; target != marked.Namespace {
		marked.Target = target
	}
	return marked
}

// hookWentWrong says what a failed or lost hook means for the operation.
func (o *operation) hookWentWrong(ctx context.Context, run records.Run) release.Result {
	if run.Step == records.Test && o.journal.Options.Tests.IgnoreFailures {
		o.Warn(release.EventTestFailed, "%s", o.describeProblem(run))
		return release.Done()
	}
	if run.State != records.RunLost && !o.uninstalling() {
		return release.ResultOf(fault.Permanent(release.ReasonHookFailed, "%s", o.describeProblem(run)))
	}
	if !o.uninstalling() || run.Step != records.PostHooks {
		return o.stallOn(ctx, run)
	}
	// The objects are gone, so only a later release of this name is left to protect.
	result := o.stop(ctx, run)
	if result.Done() {
		o.Warn(release.ReasonHookFailed, "%s", o.describeProblem(run))
	}
	return result
}

// stallOn keeps the operation open until a person repeats or skips a run.
func (o *operation) stallOn(ctx context.Context, run records.Run) release.Result {
	if o.Yield {
		return yielded()
	}
	if err := o.cleanUp(ctx, run); err != nil {
		return release.ResultOf(err)
	}
	reason := release.ReasonHookFailed
	if run.State == records.RunLost {
		reason = release.ReasonOutcomeUnknown
	}
	return release.Wait(release.Stalled, reason, 0, "%s; run it again with `%s`, or pass over it with `%[2]s --skip-hook %s`",
		o.describeProblem(run), o.Intent.RetryCommand(), run.Object.Name)
}

func (o *operation) nameOf(run records.Run) string {
	if event := release.EventOf(o.journal.Verb, run.Step); event != "" {
		return fmt.Sprintf("%s hook %s", event, run.Object)
	}
	return run.Object.String()
}

func (o *operation) describeProblem(run records.Run) string {
	switch run.State {
	case records.RunLost:
		return o.nameOf(run) + " was deleted before it ended, so its outcome is unknown"
	case records.RunTimedOut:
		return fmt.Sprintf("%s timed out after %s", o.nameOf(run), o.journal.Timeout())
	}
	return fmt.Sprintf("%s failed: %s", o.nameOf(run), run.Detail)
}

// honourRetry lets a person repeat or skip the run on which the operation has stalled.
func (o *operation) honourRetry(ctx context.Context) error {
	if o.journal.Step == records.Claimed || !o.Intent.AsksForRetry(&o.stamp) {
		return nil
	}
	if o.Yield && !o.Intent.Deleting() && slices.ContainsFunc(o.journal.Runs, records.Run.NeedsPerson) {
		return nil // The token is for the operation that replaces this one.
	}
	o.stamp.Retry, o.journal.Options.Timeout = o.Intent.RetryToken(), o.Intent.PolicyFor(o.journal.Verb).Options.Timeout
	o.journal.SkipHooks = slices.Concat(o.journal.SkipHooks, o.Intent.SkipHooks)
	for i := range o.journal.Runs {
		run := &o.journal.Runs[i]
		hook, isHook := o.hookOf(*run)
		skip := slices.Contains(o.journal.SkipHooks, run.Object.Name) || (isHook && hook.IsAmong(o.journal.SkipHooks))
		switch {
		case skip && (run.NeedsPerson() || (run.State.Open() && run.Step != records.Apply)):
			run.State, o.journal.Evidence = records.RunSkipped, nil
		case run.State == records.RunLost || (run.NeedsPerson() && o.uninstalling()):
			o.journal.Step, o.journal.BlockedSince, o.journal.Evidence = run.Step, time.Time{}, nil
			if err := o.reopen(ctx, run); err != nil {
				return err
			}
		}
	}
	return o.save(ctx)
}

// reopen has a run repeated, unless it has only been slow: then it gets more time.
func (o *operation) reopen(ctx context.Context, run *records.Run) error {
	if run.State == records.RunTimedOut {
		live, err := objectOf(ctx, o.Cluster, *run)
		if err != nil {
			return err
		}
		if live != nil && live.GetDeletionTimestamp() == nil {
			running, err := stillRuns(ctx, o.Cluster, run.Object, run.UID, live)
			if state, _ := health.Completion(live); err != nil || running || state == health.Healthy {
				run.State, run.Started = records.RunChosen, o.Now().UTC()
				return err
			}
		}
	}
	run.State, run.Detail = records.RunDue, ""
	run.Try++
	return nil
}

// cleanUpRuns lets go of the current step's objects and applies their delete policies, last hook first.
func (o *operation) cleanUpRuns(ctx context.Context) error {
	for _, run := range slices.Backward(o.journal.Runs) {
		if run.Step == o.journal.Step || (run.Step == records.Apply && o.journal.Failure != nil) {
			if err := o.cleanUp(ctx, run); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *operation) cleanUp(ctx context.Context, run records.Run) error {
	var due bool
	if hook, isHook := o.hookOf(run); isHook {
		switch run.State {
		case records.RunSucceeded:
			due = hook.HasPolicy(releasev1.HookSucceeded)
		case records.RunFailed, records.RunTimedOut:
			due = hook.HasPolicy(releasev1.HookFailed)
		}
	}
	if run.UID == "" || (!due && !run.Object.RunsToCompletion()) {
		return nil
	}
	live, err := objectOf(ctx, o.Cluster, run)
	switch {
	case live == nil || mark.RunOf(live).Operation != mark.OperationID(o.head()):
		return err
	case due:
		return discard(ctx, o.Client, live)
	}
	return dismiss(ctx, o.Client, live)
}
