package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// watchFallback bounds a wait in case its watch is broken.
	watchFallback = 30 * time.Second
	// unwatchedPause is used until the watch has seen the object that is waited on.
	unwatchedPause = 250 * time.Millisecond
	// refusalPatience lets new rights, quotas and service accounts reach the API server's caches.
	refusalPatience = 10 * time.Second
)

// errCutShort means that the operation has reached a point where a newer intent may replace it.
var errCutShort = errors.New("the operation was cut short")

var (
	deploySteps     = []records.Step{records.Claimed, records.PreHooks, records.Apply, records.Prune, records.Wait, records.PostHooks, records.Test, records.Finish}
	hooksFirstSteps = []records.Step{records.Claimed, records.PreHooks, records.Apply, records.Prune, records.PostHooks, records.Wait, records.Test, records.Finish}
	uninstallSteps  = []records.Step{records.PreHooks, records.Delete, records.PostHooks, records.Finish}
)

// operation is the head's operation while this pass works on it.
type operation struct {
	*pass
	// journal is ahead of the record until save. Losing the difference only repeats steps.
	journal *records.Operation
	stamp   records.Stamp
	plan    *plan
	// cut asks the operation to stop wherever that interrupts no hook.
	cut bool
	// savedIn is the step in which this pass last saved.
	savedIn records.Step
	// applied holds the objects as this pass's apply step left them.
	applied []*manifest.Object
}

func (p *pass) openOperation(ctx context.Context) (*operation, error) {
	head := p.history.Head()
	stored, err := p.planOf(ctx, head)
	if err != nil {
		return nil, err
	}
	return &operation{pass: p, journal: head.Operation.Clone(), stamp: *head.Stamp, plan: stored}, nil
}

// run takes the head's operation as far as it can go. A first run and a resumed one are the same.
func (p *pass) run(ctx context.Context, cut bool) error {
	o, err := p.openOperation(ctx)
	if err != nil {
		return err
	}
	o.cut, p.fresh, p.memory.intent = cut, false, p.intent
	p.endOutdatedHealthWatch()
	if p.vigil() == nil || o.uninstalling() {
		p.memory.endVigil() // The operation's own writes are no reason to wake it.
	}
	defer func() { o.plan.seen = nil }()
	if o.journal.Failure != nil {
		return o.concludeFailure(ctx)
	}
	if err := o.honourRetry(ctx); err != nil {
		return err
	}
	steps := deploySteps
	if o.uninstalling() {
		steps = uninstallSteps
	} else if o.journal.Options.WaitAfterHooks {
		steps = hooksFirstSteps
	}
	for _, step := range steps[max(0, slices.Index(steps, o.journal.Step)):] {
		if step != o.journal.Step {
			o.journal.Step, o.journal.BlockedSince = step, time.Time{}
		}
		if err := o.useApproval(ctx); err != nil {
			return err
		}
		if err := o.take(ctx, step); err != nil {
			return o.handle(ctx, err)
		}
	}
	return nil
}

func (o *operation) take(ctx context.Context, step records.Step) error {
	switch step {
	case records.Claimed:
		if err := o.confirmClaim(ctx); err != nil {
			return err
		}
		o.journal.Step = records.PreHooks
		return o.save(ctx)
	case records.Apply:
		return o.apply(ctx)
	case records.Prune:
		return o.prune(ctx)
	case records.Delete:
		err := o.deleteObjects(ctx)
		if wait, _ := errors.AsType[*pause](err); wait != nil && wait.reason == release.ReasonDeletionBlocked && o.hasPostHooks() {
			return nil // Clearing what is stuck may be their very task.
		}
		return err
	case records.Wait:
		return o.awaitHealth(ctx)
	case records.Finish:
		return o.finish(ctx)
	default:
		return o.runHooks(ctx)
	}
}

func (o *operation) uninstalling() bool { return o.journal.Verb == records.Uninstall }

func (o *operation) hasPostHooks() bool {
	return len(o.plan.hooksFor(eventOf(o.journal.Verb, records.PostHooks))) > 0
}

// head returns the head with this operation's progress.
func (o *operation) head() records.Entry {
	head := o.history.Head()
	head.Stamp, head.Operation = new(o.stamp), o.journal
	return head
}

func (o *operation) save(ctx context.Context) error {
	err := o.wrote(o.store.Save(ctx, o.head()))
	if err == nil {
		o.savedIn = o.journal.Step
	}
	return err
}

// record saves the state of a run.
func (o *operation) record(ctx context.Context, run records.Run) error {
	o.journal.SetRun(run)
	o.journal.BlockedSince = time.Time{}
	if needsPerson(run) {
		o.stamp.Retry = o.intent.RetryToken() // Only a token given from now on is an answer to this.
	}
	return o.save(ctx)
}

func needsPerson(run records.Run) bool {
	return run.State == records.RunFailed || run.State == records.RunTimedOut || run.State == records.RunLost
}

// honourRetry lets a person repeat or skip the run on which the operation has stalled.
func (o *operation) honourRetry(ctx context.Context) error {
	if o.journal.Step == records.Claimed || !o.intent.AsksForRetry(&o.stamp) {
		return nil
	}
	if o.cut && !o.intent.Deleting() && slices.ContainsFunc(o.journal.Runs, needsPerson) {
		return nil // The token is for the operation that replaces this one.
	}
	o.stamp.Retry, o.journal.Options.Timeout = o.intent.RetryToken(), o.intent.Options.Timeout
	o.journal.SkipHooks = slices.Concat(o.journal.SkipHooks, o.intent.SkipHooks)
	for i := range o.journal.Runs {
		run := &o.journal.Runs[i]
		skip := slices.Contains(o.journal.SkipHooks, run.Object.Name)
		switch {
		case skip && (needsPerson(*run) || (run.State.Open() && run.Step != records.Apply)):
			run.State = records.RunSkipped
		case run.State == records.RunLost || (needsPerson(*run) && o.uninstalling()):
			o.journal.Step, o.journal.BlockedSince = run.Step, time.Time{}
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
		live, err := o.client.Get(ctx, run.Object)
		if err != nil {
			return err
		}
		if live != nil && live.GetUID() == run.UID && live.GetDeletionTimestamp() == nil {
			running, err := o.stillRuns(ctx, run.Object, run.UID, live)
			if health, _ := cluster.Completion(live); err != nil || running || health == cluster.Healthy {
				run.State, run.Started = records.RunChosen, time.Now().UTC()
				return err
			}
		}
	}
	run.State, run.Detail = records.RunDue, ""
	run.Try++
	return nil
}

// handle decides what an error in a step means for the operation.
func (o *operation) handle(ctx context.Context, err error) error {
	_, waiting := errors.AsType[*pause](err)
	if waiting || errors.Is(err, records.ErrStale) || errors.Is(err, errCutShort) || o.uninstalling() ||
		o.history.Head().Unconfirmed() || o.journal.Step == records.Finish {
		return err
	}
	if err = o.fatal(ctx, err); !fault.IsPermanent(err) {
		return err
	}
	return o.fail(ctx, fault.ReasonOf(err), o.secrets.Error(err.Error()))
}

// fatal returns a permanent fault if err is one, or has lasted too long. For
// trouble with the API server itself it never does: that is no fault of the release.
func (o *operation) fatal(ctx context.Context, err error) error {
	if diagnosed := o.diagnose(err); fault.IsPermanent(diagnosed) {
		return diagnosed
	}
	if !cluster.IsObstructed(err) {
		return err
	}
	if o.cut {
		return errCutShort
	}
	var since time.Time
	var saveErr error
	patience := o.journal.Options.Timeout
	if apierrors.IsForbidden(err) {
		since, patience = o.refusedSince(), min(patience, refusalPatience)
	} else if since, saveErr = o.blockedSince(ctx); saveErr != nil {
		return saveErr
	}
	diagnosed := o.diagnose(err)
	if waited := time.Since(since); waited < patience {
		o.recheck = soonest(o.recheck, min(max(waited/2, unwatchedPause), watchFallback))
		return o.waiting(since.Add(patience), "trying again: %s", o.secrets.Error(diagnosed.Error()))
	}
	if reason := fault.ReasonOf(diagnosed); reason != release.ReasonClusterUnavailable {
		return fault.Permanent(reason, "%w", diagnosed)
	}
	return fault.Permanent(release.ReasonRejected, "%w", err)
}

// refusedSince returns when the passes that have each been refused began.
func (p *pass) refusedSince() time.Time {
	if p.refused = true; p.memory.refusedSince.IsZero() {
		p.memory.refusedSince = time.Now()
	}
	return p.memory.refusedSince
}

// blockedSince returns when this step first had to wait, which is saved so that a restart does not extend it.
func (o *operation) blockedSince(ctx context.Context) (time.Time, error) {
	if !o.journal.BlockedSince.IsZero() {
		return o.journal.BlockedSince, nil
	}
	o.journal.BlockedSince = time.Now().UTC()
	return o.journal.BlockedSince, o.save(ctx)
}

// block pauses the operation for at most its timeout. No hook is running, so a newer intent may cut in.
func (o *operation) block(ctx context.Context, format string, args ...any) error {
	if o.cut {
		return errCutShort
	}
	since, err := o.blockedSince(ctx)
	if err != nil {
		return err
	}
	if deadline := since.Add(o.journal.Options.Timeout); time.Now().Before(deadline) {
		return o.waiting(deadline, format, args...)
	}
	return fault.Permanent(release.ReasonTimeout, "timed out after %s %s", o.journal.Options.Timeout, fmt.Sprintf(format, args...))
}

func (o *operation) waiting(deadline time.Time, format string, args ...any) error {
	return paused(release.Progressing, wordings[o.journal.Verb].running, min(until(deadline), watchFallback),
		"%s of revision %d: %s", o.journal.Verb, o.stamp.Revision, fmt.Sprintf(format, args...))
}

// watch has the release woken when an object is no longer as it was read.
func (p *pass) watch(ctx context.Context, live *manifest.Object) {
	var selector string
	switch {
	case live == nil:
	case live.GetLabels()[operationLabel] != "":
		selector = operationLabel
	case manifest.ReleaseOf(live).Name != "":
		selector = manifest.OwnedSelector
	}
	// Only CRDs are few enough to watch without a selector.
	watchable := live != nil && (selector != "" || manifest.KindOf(live) == manifest.CRD)
	delay := time.Second
	if watchable {
		if p.Watcher.Notify(ctx, p.memory.waiter, live, selector) {
			return
		}
		delay = unwatchedPause
	}
	p.recheck = soonest(p.recheck, delay)
}
