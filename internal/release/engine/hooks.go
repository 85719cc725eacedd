package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// runHooks runs the hooks of the current step, one at a time.
func (o *operation) runHooks(ctx context.Context) error {
	event := eventOf(o.journal.Verb, o.journal.Step)
	hooks := o.plan.hooksFor(event)
	if len(hooks) == 0 || (o.journal.Step == records.Test && !o.journal.Options.Test) {
		return nil
	}
	o.plan.seen = nil // Hooks may change anything.
	for i, hook := range hooks {
		if err := o.client.Place(ctx, hook.object, o.intent.Release.Namespace); err != nil {
			return err
		}
		run := records.Run{Step: o.journal.Step, Index: i, Object: manifest.KeyOf(hook.object), Content: hook.digest(event), State: records.RunDue}
		if saved := o.journal.FindRun(run.Step, i, run.Object); saved != nil {
			run = *saved
		}
		if run.State.Open() {
			if err := o.advanceHook(ctx, hook, &run); err != nil {
				return err
			}
		}
		if needsPerson(run) {
			if err := o.hookWentWrong(ctx, run); err != nil {
				return err
			}
			break
		}
	}
	return o.cleanUpRuns(ctx)
}

// advanceHook returns nil once the run has a result on the record.
func (o *operation) advanceHook(ctx context.Context, hook hook, run *records.Run) error {
	var err error
	switch {
	case run.State != records.RunDue:
		err = o.followJob(ctx, hook.object, run, nil)
	case slices.Contains(o.journal.SkipHooks, run.Object.Name):
		run.State = records.RunSkipped
		return o.record(ctx, *run)
	case run.Object.RunsToCompletion() && slices.Contains(o.journal.Inherited, run.Content):
		run.State = records.RunSucceeded
		return o.record(ctx, *run)
	case o.cut:
		err = o.stopBefore(ctx, hook, run)
	default:
		err = o.beginHook(ctx, hook, run)
	}
	if _, waiting := errors.AsType[*pause](err); err == nil || waiting || errors.Is(err, records.ErrStale) || errors.Is(err, errCutShort) {
		return err
	}
	if o.uninstalling() && cluster.IsNamespaceTerminating(err) {
		o.warn(release.EventUninstallIncomplete, "%s could not run, because its namespace is being deleted", o.nameOf(*run))
		run.State = records.RunSkipped
		return o.record(ctx, *run)
	}
	// A lack of rights in an uninstall has its own way out, and a started hook has its own deadline.
	if (o.uninstalling() && cluster.IsUnauthorized(err)) || run.State == records.RunChosen {
		return err
	}
	if err = o.fatal(ctx, err); !fault.IsPermanent(err) {
		return err
	}
	run.State, run.Detail, run.Ended = records.RunFailed, o.printable(o.secrets.Error(err.Error())), time.Now().UTC()
	return o.record(ctx, *run)
}

// stopBefore cuts the operation short, unless a crash came between creating this
// hook's object and recording it. Only a recorded object gets its delete policy.
func (o *operation) stopBefore(ctx context.Context, hook hook, run *records.Run) error {
	live, err := o.read(ctx, hook.object)
	switch {
	case err != nil:
		return err
	case live == nil || markOf(live) != o.markFor(*run) || run.Object.RunsToCompletion(): // The sweeper sees to those.
		return errCutShort
	}
	run.State, run.UID, run.Started, run.Ended = records.RunSucceeded, live.GetUID(), live.GetCreationTimestamp().UTC(), time.Now().UTC()
	return o.record(ctx, *run)
}

// beginHook clears the hook's name and creates it.
func (o *operation) beginHook(ctx context.Context, hook hook, run *records.Run) error {
	if err := o.awaitEarlierTry(ctx, *run); err != nil {
		return err
	}
	live, err := o.read(ctx, hook.object)
	if err != nil {
		return err
	}
	spared, err := o.sparesDataOf(ctx, hook, *run, live)
	if err != nil {
		return err
	}
	confirm := o.confirm
	if live == nil && o.savedIn == run.Step {
		confirm = o.confirmWrite // No write rests on that read, and the last hook's save has only just passed.
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	if live != nil && !spared && o.mustMakeWay(hook, *run, live) {
		if err := o.makeWay(ctx, hook, live); err != nil {
			return err
		}
		live = nil
	}
	if run.Object.RunsToCompletion() {
		return o.beginJob(ctx, hook.object, run, live)
	}
	run.Started = time.Now().UTC()
	left, err := o.leavesCRD(ctx, hook.object, live)
	if err != nil {
		return err
	}
	if !left && (live == nil || markOf(live) != o.markFor(*run)) {
		desired := hook.object.DeepCopy()
		o.markFor(*run).put(desired)
		if live, err = o.createMarked(ctx, desired, live); err != nil {
			return err
		}
	}
	if reason, err := o.awaitEstablished(ctx, live); err != nil {
		return err
	} else if reason != "" {
		return o.block(ctx, "%s", reason)
	}
	run.State, run.UID, run.Ended = records.RunSucceeded, live.GetUID(), time.Now().UTC()
	return o.recordCreated(ctx, *run)
}

// sparesDataOf reports whether the object that has a hook's name must be updated in place. A delete policy
// is the chart's consent, but only if the chart states one, and only for an object that was made as a hook.
func (o *operation) sparesDataOf(ctx context.Context, hook hook, run records.Run, live *manifest.Object) (bool, error) {
	if live == nil || run.Object.RunsToCompletion() || isCRD(live) {
		return false, nil
	}
	hasPolicy := manifest.Annotation(hook.object, releasev1.HookDeleteAnnotation) != ""
	if manifest.Annotation(live, releasev1.HookAnnotation) != "" && (hasPolicy || !o.mustMakeWay(hook, run, live)) {
		return false, nil
	}
	judged, err := o.newGate(nil).judge(ctx, []*manifest.Object{live})
	if err != nil || (len(judged.kept) == 0 && len(claimsAtRisk(live, judged.claims[live.GetUID()])) == 0) {
		return false, err
	}
	if hasPolicy {
		return false, fault.Permanent(release.ReasonOwnershipConflict,
			"%s holds data and is not a Helm hook, so a hook's delete policy may not remove it; rename the hook, or delete the object", manifest.KeyOf(live))
	}
	return true, nil
}

// mustMakeWay reports whether an existing object must go before the hook can run.
// A finished Job goes whatever the policy, since applying over it would run nothing.
func (o *operation) mustMakeWay(hook hook, run records.Run, live *manifest.Object) bool {
	switch {
	case live.GetDeletionTimestamp() != nil:
		return true
	case markOf(live) == o.markFor(run):
		return false
	case run.Object.RunsToCompletion():
		return true
	}
	// Only the first try at an upgrade is no recovery. An install that finds such an object follows a lost release.
	base := o.history.BeforeHead().Head()
	recovering := o.journal.Verb != records.Upgrade || run.Try > 0 || base.Status != records.Deployed || (base.Stamped() && base.Stamp.IsRollback())
	if slices.Contains(o.journal.Inherited, run.Content) || (recovering && isContainer(run.Object.GroupKind())) {
		return false
	}
	return hook.hasPolicy(releasev1.HookBeforeHookCreation)
}

// makeWay deletes what has the hook's name, and returns nil once it is gone.
func (o *operation) makeWay(ctx context.Context, hook hook, live *manifest.Object) error {
	key := manifest.KeyOf(live)
	if key.RunsToCompletion() && !isGated(live) && live.GetDeletionTimestamp() == nil {
		if !hook.hasPolicy(releasev1.HookBeforeHookCreation) && manifest.Annotation(live, releasev1.HookAnnotation) == "" {
			return fault.Permanent(release.ReasonOwnershipConflict, "%s exists and is not a Helm hook; remove it, or rename the hook", key)
		}
		running, err := o.stillRuns(ctx, key, live.GetUID(), live)
		if err != nil {
			return err
		}
		if running {
			o.watch(ctx, live)
			return o.block(ctx, "waiting for an earlier %s to end", key)
		}
	}
	if err := discard(ctx, o.client, live); err != nil {
		return err
	}
	return o.awaitGone(ctx, live)
}

// awaitGone returns nil if a deleted object's name is free.
func (o *operation) awaitGone(ctx context.Context, deleted *manifest.Object) error {
	live, err := o.read(ctx, deleted)
	switch {
	case err != nil || live == nil:
		return err
	case live.GetUID() != deleted.GetUID():
		return records.ErrStale // Another replica is ahead of us.
	}
	o.watch(ctx, live)
	return o.block(ctx, "waiting for the old %s to be deleted%s", manifest.KeyOf(live), heldBy(live))
}

// hookWentWrong says what a failed or lost hook means for the operation. nil lets it go on.
func (o *operation) hookWentWrong(ctx context.Context, run records.Run) error {
	problem := o.describeProblem(run)
	if run.State != records.RunLost && !o.uninstalling() {
		return fault.Permanent(release.ReasonHookFailed, "%s", problem)
	}
	if o.uninstalling() && run.Step == records.PostHooks {
		// The objects are gone, so only a later release of this name is left to protect.
		if err := o.stop(ctx, run); err != nil {
			return err
		}
		o.warn(release.ReasonHookFailed, "%s", problem)
		return nil
	}
	return o.stallOn(ctx, run)
}

// stallOn keeps the operation open until a person repeats or skips a run.
func (o *operation) stallOn(ctx context.Context, run records.Run) error {
	if o.cut {
		return errCutShort
	}
	if err := o.cleanUp(ctx, run); err != nil {
		return err
	}
	reason := release.ReasonHookFailed
	if run.State == records.RunLost {
		reason = release.ReasonOutcomeUnknown
	}
	command := o.intent.RetryCommand()
	return paused(release.Stalled, reason, 0, "%s; run it again with `%s`, or pass over it with `%s --skip-hook %s`", o.describeProblem(run), command, command, run.Object.Name)
}

func (o *operation) nameOf(run records.Run) string {
	if event := eventOf(o.journal.Verb, run.Step); event != "" {
		return fmt.Sprintf("%s hook %s", event, run.Object)
	}
	return run.Object.String()
}

func (o *operation) describeProblem(run records.Run) string {
	switch run.State {
	case records.RunLost:
		return o.nameOf(run) + " was deleted before it ended, so its outcome is unknown"
	case records.RunTimedOut:
		return fmt.Sprintf("%s timed out after %s", o.nameOf(run), o.journal.Options.Timeout)
	}
	return fmt.Sprintf("%s failed: %s", o.nameOf(run), run.Detail)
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
	var doomed bool
	if hooks := o.plan.hooksFor(eventOf(o.journal.Verb, run.Step)); run.Index < len(hooks) {
		switch run.State {
		case records.RunSucceeded:
			doomed = hooks[run.Index].hasPolicy(releasev1.HookSucceeded)
		case records.RunFailed, records.RunTimedOut:
			doomed = hooks[run.Index].hasPolicy(releasev1.HookFailed)
		}
	}
	if run.UID == "" || (!doomed && !run.Object.RunsToCompletion()) {
		return nil
	}
	live, err := o.client.Get(ctx, run.Object)
	switch {
	case err != nil || live == nil || live.GetUID() != run.UID || markOf(live).Operation != operationID(o.head()):
		return err
	case doomed:
		return discard(ctx, o.client, live)
	}
	return dismiss(ctx, o.client, live)
}
