package execute

import (
	"cmp"
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// runHooks runs the hooks of the current step, one at a time.
func (o *operation) runHooks(ctx context.Context) release.Result {
	step := o.journal.Step
	hooks := o.HooksFor(o.journal, step)
	if len(hooks) == 0 {
		return release.Done()
	}
	o.seen = nil // Hooks may change anything.
	saved := map[int]records.Run{}
	for _, run := range o.journal.Runs {
		if run.Step == step {
			saved[run.Index] = run
		}
	}
	for i, hook := range hooks {
		if err := o.Place(ctx, hook.Object); err != nil {
			return release.ResultOf(err)
		}
		run := saved[i]
		if run.Object != manifest.KeyOf(hook.Object) {
			run = o.dueRun(i, hook)
		}
		if result := o.advanceHook(ctx, hook, &run); !result.Done() {
			return result
		}
		if run.NeedsPerson() {
			if result := o.hookWentWrong(ctx, run); !result.Done() {
				return result
			}
			break
		}
	}
	return release.ResultOf(o.cleanUpRuns(ctx))
}

// dueRun returns the run of a hook of the current step that has not begun.
func (o *operation) dueRun(index int, hook release.Hook) records.Run {
	return records.Run{
		Step: o.journal.Step, Index: index, Object: manifest.KeyOf(hook.Object), State: records.RunDue,
		Content: hook.Digest(release.EventOf(o.journal.Verb, o.journal.Step)),
	}
}

// advanceHook is done once the run has a result on the record.
func (o *operation) advanceHook(ctx context.Context, hook release.Hook, run *records.Run) (result release.Result) {
	endAs := func(state records.RunState) release.Result {
		run.State = state
		return release.ResultOf(o.saveRun(ctx, *run))
	}
	switch {
	case !run.State.Open():
	case run.State != records.RunDue:
		result = o.followJob(ctx, hook.Object, run, nil)
	case hook.IsAmong(o.journal.SkipHooks):
		return endAs(records.RunSkipped)
	case hook.Flaw != nil:
		result = release.ResultOf(hook.Flaw)
	case run.Object.RunsToCompletion() && slices.Contains(o.journal.Inherited, run.Content):
		return endAs(records.RunSucceeded)
	case o.Yield:
		result = o.yieldBefore(ctx, hook, run)
	default:
		result = o.beginHook(ctx, hook, run)
	}
	switch {
	case result.Err == nil:
		return result
	case o.uninstalling() && cluster.IsNamespaceTerminating(result.Err):
		o.Warn(release.EventUninstallIncomplete, "%s could not run, because its namespace is being deleted", o.nameOf(*run))
		return endAs(records.RunSkipped)
	// A lack of rights in an uninstall has its own way out, and a started hook has its own deadline.
	case o.uninstalling() && cluster.IsUnauthorized(result.Err), run.State == records.RunChosen:
		return result
	}
	if result = o.weigh(ctx, result.Err); !fault.IsPermanent(result.Err) {
		return result
	}
	run.Detail, run.Ended = o.Printable(o.Secrets.Error(result.Err.Error())), o.Now().UTC()
	return endAs(records.RunFailed)
}

// yieldBefore yields, unless a crash came between creating this hook's
// object and recording it. Only a recorded object gets its delete policy.
func (o *operation) yieldBefore(ctx context.Context, hook release.Hook, run *records.Run) release.Result {
	live, err := o.Read(ctx, hook.Object)
	switch {
	case err != nil:
		return release.ResultOf(err)
	case live == nil || mark.RunOf(live) != o.markFor(*run) || run.Object.RunsToCompletion(): // The sweeper sees to those.
		return yielded()
	case o.Intent.Checks.Cover(manifest.KindOf(live)):
		if state, _ := o.Intent.Checks.Of(live); state != health.Healthy { // It is still at work, or has failed.
			return yielded()
		}
	}
	run.State, run.UID = records.RunSucceeded, live.GetUID()
	run.Started, run.Ended = live.GetCreationTimestamp().UTC(), o.Now().UTC()
	return release.ResultOf(o.saveRun(ctx, *run))
}

// beginHook clears the hook's name and creates it.
func (o *operation) beginHook(ctx context.Context, hook release.Hook, run *records.Run) release.Result {
	live, result := o.clearName(ctx, hook, *run)
	if kind := run.Object.GroupKind(); result.Wait != nil && (kind == manifest.Volume || kind == manifest.Claim) {
		if err := o.clearLaterNames(ctx, *run); err != nil {
			return release.ResultOf(err)
		}
	}
	if !result.Done() {
		return result
	}
	if run.Object.RunsToCompletion() {
		return o.beginJob(ctx, hook.Object, run, live)
	}
	run.Started = o.Now().UTC()
	live, err := o.writeHook(ctx, hook, *run, live)
	if err != nil {
		return release.ResultOf(err)
	}
	if result := o.limit(ctx, o.checkHook(ctx, live)); !result.Done() {
		return result
	}
	run.State, run.UID, run.Ended = records.RunSucceeded, live.GetUID(), o.Now().UTC()
	return release.ResultOf(o.saveCreated(ctx, *run))
}

// clearName deletes what has a hook's name, or returns it if it is to stay.
func (o *operation) clearName(ctx context.Context, hook release.Hook, run records.Run) (*manifest.Object, release.Result) {
	if result := o.awaitEarlierTry(ctx, run); !result.Done() {
		return nil, result
	}
	live, err := o.Read(ctx, hook.Object)
	if err != nil {
		return nil, release.ResultOf(err)
	}
	spared, err := o.sparesDataOf(ctx, hook, run, live)
	if err != nil {
		return nil, release.ResultOf(err)
	}
	confirm := o.Confirm
	if live == nil && o.savedIn == run.Step {
		confirm = o.ConfirmWrite // No write rests on that read, and the last hook's save has only just passed.
	}
	if err := confirm(ctx); err != nil || live == nil || spared || !o.mustMakeWay(hook, run, live) {
		return live, release.ResultOf(err)
	}
	return nil, o.makeWay(ctx, hook, live)
}

// clearLaterNames frees an old volume or claim, which cannot go while the old claim or pod of a later hook uses it.
func (o *operation) clearLaterNames(ctx context.Context, waiting records.Run) error {
	for i, hook := range o.HooksFor(o.journal, waiting.Step) {
		if i <= waiting.Index || hook.Flaw != nil || hook.IsAmong(o.journal.SkipHooks) {
			continue
		}
		if err := o.Place(ctx, hook.Object); err != nil {
			return err
		}
		if run := o.dueRun(i, hook); run.Object.GroupKind() == manifest.Claim || run.Object.RunsToCompletion() {
			if _, result := o.clearName(ctx, hook, run); result.Wait == nil && !result.Done() {
				return cmp.Or(result.Err, records.ErrStale)
			}
		}
	}
	return nil
}

// writeHook is for one that is no Job or Pod. It leaves what this run has written already, and a CRD that must stay.
func (o *operation) writeHook(
	ctx context.Context, hook release.Hook, run records.Run, live *manifest.Object,
) (*manifest.Object, error) {
	if live != nil && manifest.IsCRD(live) {
		if left, err := o.crdHistory().LeavesHook(ctx, hook.Object, live); left || err != nil {
			return live, err
		}
	}
	if live != nil && mark.RunOf(live) == o.markFor(run) {
		return live, nil
	}
	desired := hook.Object.DeepCopy()
	o.markFor(run).Put(desired)
	return o.createMarked(ctx, desired, live)
}

// makeWay deletes what has the hook's name, and is done once that is gone.
func (o *operation) makeWay(ctx context.Context, hook release.Hook, live *manifest.Object) release.Result {
	key := manifest.KeyOf(live)
	if key.RunsToCompletion() && !mark.IsGated(live) && live.GetDeletionTimestamp() == nil {
		isOthers := !mark.IsHook(live) && mark.OwnerOf(live) != o.Intent.Release
		if isOthers && !hook.HasPolicy(releasev1.HookBeforeHookCreation) {
			return release.ResultOf(fault.Permanent(release.ReasonOwnershipConflict,
				"%s exists and is not a Helm hook; remove it, or rename the hook", key))
		}
		if running, err := stillRuns(ctx, o.Cluster, key, live.GetUID(), live); err != nil {
			return release.ResultOf(err)
		} else if running {
			return o.limit(ctx, waitFor(live, "waiting for an earlier %s to end", key))
		}
	}
	if err := discard(ctx, o.Client, live); err != nil {
		return release.ResultOf(err)
	}
	return o.afterWrite(ctx, o.checkGone(ctx, live))
}

// sparesDataOf reports whether the object that has a hook's name must be updated in place. A delete policy
// is the chart's consent, but only if the chart states one, and only for an object that was made as a hook.
func (o *operation) sparesDataOf(ctx context.Context, hook release.Hook, run records.Run, live *manifest.Object) (bool, error) {
	if live == nil || run.Object.RunsToCompletion() || manifest.IsCRD(live) {
		return false, nil
	}
	hasPolicy := hook.StatesPolicy()
	if mark.IsHook(live) && (hasPolicy || !o.mustMakeWay(hook, run, live)) {
		return false, nil
	}
	judged, err := gate.ForUpgrade(o.View, nil).Judge(ctx, []*manifest.Object{live})
	if err != nil || (len(judged.Keep) == 0 && len(gate.ClaimsAtRisk(live, judged.Claims[live.GetUID()])) == 0) {
		return false, err
	}
	if hasPolicy {
		return false, fault.Permanent(release.ReasonOwnershipConflict,
			"%s holds data and is not a Helm hook, so a hook's delete policy may not remove it; rename the hook, or delete the object",
			manifest.KeyOf(live))
	}
	return true, nil
}

// mustMakeWay reports whether an existing object must go before the hook can run.
// A finished Job goes whatever the policy, since applying over it would run nothing.
func (o *operation) mustMakeWay(hook release.Hook, run records.Run, live *manifest.Object) bool {
	switch {
	case live.GetDeletionTimestamp() != nil:
		return true
	case mark.RunOf(live) == o.markFor(run):
		return false
	case run.Object.RunsToCompletion():
		return true
	}
	// Only the first try at an upgrade is no recovery. An install that finds such an object follows a lost release.
	base := o.History.BeforeHead().Head()
	recovering := o.journal.Verb != records.Upgrade || run.Try > 0 ||
		base.Status != records.Deployed || (base.Stamped() && base.Stamp.IsRollback())
	if slices.Contains(o.journal.Inherited, run.Content) || (recovering && gate.IsContainer(run.Object.GroupKind())) {
		return false
	}
	return hook.HasPolicy(releasev1.HookBeforeHookCreation)
}
