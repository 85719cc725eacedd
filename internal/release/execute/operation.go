package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// refusalPatience lets new rights, quotas and service accounts reach the API server's caches.
const refusalPatience = 10 * time.Second

// Options vary one call of Resume.
type Options struct {
	// Yield has the operation stop wherever that interrupts no hook. It then waits for ReasonSuperseded.
	Yield bool
	// OnApply is told how the apply step left each object, and whether all are now as declared. OnRead is told of later reads.
	OnApply func(ctx context.Context, revision *release.Revision, live []*manifest.Object, asDeclared bool)
	OnRead  func(revision *release.Revision, live []*manifest.Object)
	// UnreadValues is set if the declaration's values could not be read, so that not all secrets are known.
	UnreadValues error
	// Tombstones may be nil.
	Tombstones *Tombstones
}

// operation is the head's operation while a pass works on it.
type operation struct {
	*Executor
	*running
	Options
	// journal is ahead of the record until save. Losing the difference only repeats steps.
	journal *records.Operation
	stamp   records.Stamp
	// savedIn is the step in which this pass last saved.
	savedIn records.Step
	// applied holds the objects as this pass's apply step left them.
	applied []*manifest.Object
	// blocker is the object that the operation has last been held up by.
	blocker *manifest.Key
	// late is for the Failure, if this pass ends the health wait.
	late []manifest.Key
}

func yielded() release.Result {
	return release.Wait(release.Progressing, release.ReasonSuperseded, 0, "a newer intent is to replace the operation")
}

func (e *Executor) open(ctx context.Context) (*operation, error) {
	head := e.History.Head()
	if known := e.Memory.running; known != nil && known.uid == head.UID {
		release.LearnSecrets(&e.Secrets, e.Intent, e.History, known.Record, known.Everything())
	} else if revision, err := e.LoadRevision(ctx, head); err != nil {
		return nil, err
	} else {
		e.Memory.running = &running{uid: head.UID, Revision: revision}
	}
	return &operation{Executor: e, running: e.Memory.running, journal: head.Operation.Clone(), stamp: *head.Stamp}, nil
}

// Resume takes the head's operation as far as it can go. A first run and a resumed one are the same.
func (e *Executor) Resume(ctx context.Context, options Options) release.Result {
	o, err := e.open(ctx)
	if err != nil {
		return release.ResultOf(err)
	}
	defer func() { o.seen = nil }()
	if o.Options = options; o.journal.Failure != nil {
		return release.ResultOf(o.concludeFailure(ctx))
	}
	if err := o.honourRetry(ctx); err != nil {
		return release.ResultOf(err)
	}
	if o.uninstalling() && e.Intent.PolicyFor(records.Uninstall).Options.NoHooks { // That is how a person gets past one that fails.
		o.journal.Options.NoHooks = true
	}
	steps := o.journal.Steps()
	for _, step := range steps[max(0, slices.Index(steps, o.journal.Step)):] {
		if step != o.journal.Step {
			o.journal.Step, o.journal.BlockedSince = step, time.Time{}
		}
		if err := o.useApproval(ctx); err != nil {
			return release.ResultOf(err)
		}
		if result := o.take(ctx, step); !result.Done() {
			return o.failIfFatal(ctx, result)
		}
	}
	return release.Done()
}

func (o *operation) take(ctx context.Context, step records.Step) release.Result {
	switch step {
	case records.Claimed:
		if err := o.confirmClaim(ctx); err != nil {
			return release.ResultOf(err)
		}
		o.journal.Step = records.PreHooks
		return release.ResultOf(o.save(ctx))
	case records.Apply:
		return o.apply(ctx)
	case records.Prune:
		return o.prune(ctx)
	case records.Delete:
		return o.deleteBeforeHooks(ctx)
	case records.Wait:
		return o.awaitHealth(ctx)
	case records.Finish:
		if o.uninstalling() {
			return o.purge(ctx)
		}
		return release.ResultOf(o.finish(ctx))
	}
	return o.runHooks(ctx)
}

func (o *operation) uninstalling() bool { return o.journal.Verb == records.Uninstall }

func (o *operation) hasPostHooks() bool { return len(o.HooksFor(o.journal, records.PostHooks)) > 0 }

// hookOf returns the hook of a run, or false if that is of a Job in the manifest.
func (o *operation) hookOf(run records.Run) (release.Hook, bool) {
	if hooks := o.HooksFor(o.journal, run.Step); run.Index < len(hooks) {
		return hooks[run.Index], true
	}
	return release.Hook{}, false
}

// head returns the head with this operation's progress.
func (o *operation) head() records.Entry {
	head := o.History.Head()
	head.Stamp, head.Operation = new(o.stamp), o.journal
	return head
}

func (o *operation) save(ctx context.Context) error {
	err := o.Records.Save(ctx, o.head())
	if err == nil {
		o.savedIn = o.journal.Step
	}
	return err
}

// saveRun saves the state of a run.
func (o *operation) saveRun(ctx context.Context, run records.Run) error {
	o.journal.SetRun(run)
	o.journal.BlockedSince = time.Time{}
	if run.NeedsPerson() {
		o.stamp.Retry = o.Intent.RetryToken() // Only a token given from now on is an answer to this.
	}
	return o.save(ctx)
}

// useApproval comes after the claim is confirmed, since a withdrawn claim must leave its approval good.
func (o *operation) useApproval(ctx context.Context) error {
	plan := o.journal.Approval
	if plan == "" || plan == o.Intent.Approval.Used || o.journal.Step == records.Claimed {
		return nil
	}
	if err := o.Declared.UseApproval(ctx, plan); err != nil {
		return err
	}
	o.Intent.Approval.Used = plan
	return nil
}

// failIfFatal ends the operation as failed if that is what a step's failure means.
func (o *operation) failIfFatal(ctx context.Context, result release.Result) release.Result {
	if result.Err == nil || o.uninstalling() || o.History.Head().Unconfirmed() || o.journal.Step == records.Finish {
		return result
	}
	if name := cluster.UnansweringWebhook(result.Err); name != "" {
		if err := o.pruneWebhook(ctx, name); err != nil && !cluster.IsObstructed(err) {
			return release.ResultOf(err)
		}
	}
	if result = o.weigh(ctx, result.Err); !fault.IsPermanent(result.Err) {
		return result
	}
	return release.ResultOf(o.fail(ctx, fault.ReasonOf(result.Err), o.Secrets.Error(result.Err.Error())))
}

// weigh returns a permanent failure if err is one, or has lasted too long. For
// trouble with the API server itself it never does: that is no fault of the release.
func (o *operation) weigh(ctx context.Context, err error) release.Result {
	diagnosed := o.Diagnose(err)
	mayLag := cluster.RestsOnCaches(err) && !fault.IsPermanent(err)
	switch {
	case fault.IsPermanent(diagnosed) && !mayLag:
		return release.ResultOf(diagnosed)
	case !cluster.IsObstructed(err) && !mayLag:
		return release.ResultOf(err)
	case o.Yield:
		return yielded()
	}
	var since time.Time
	var saveErr error
	patience := o.journal.Timeout()
	if mayLag {
		since, patience = o.Memory.Refusals.Add(o.Now()), min(patience, refusalPatience)
	} else if since, saveErr = o.blockedSince(ctx); saveErr != nil {
		return release.ResultOf(saveErr)
	}
	if waited := o.Now().Sub(since); waited < patience {
		const leastPause = 250 * time.Millisecond
		pause := min(max(waited/2, leastPause), patience-waited)
		return o.waitUntil(o.Now().Add(pause), "trying again: %s", o.Explain(err))
	}
	if reason := fault.ReasonOf(diagnosed); reason != release.ReasonClusterUnavailable {
		return release.ResultOf(fault.Permanent(reason, "%w", diagnosed))
	}
	return release.ResultOf(fault.Permanent(release.ReasonRejected, "%w", err))
}

// blockedSince returns when this step first had to wait, which is saved so that a restart does not extend it.
func (o *operation) blockedSince(ctx context.Context) (time.Time, error) {
	if !o.journal.BlockedSince.IsZero() {
		return o.journal.BlockedSince, nil
	}
	o.journal.BlockedSince = o.Now().UTC()
	return o.journal.BlockedSince, o.save(ctx)
}

// limit bounds a wait by the operation's timeout, and passes any other result on. No hook is running, so it may yield.
func (o *operation) limit(ctx context.Context, result release.Result) release.Result {
	if result.Wait == nil {
		return result
	}
	if o.Yield {
		return yielded()
	}
	since, err := o.blockedSince(ctx)
	if err != nil {
		return release.ResultOf(err)
	}
	timeout := o.journal.Timeout()
	if deadline := since.Add(timeout); o.Now().Before(deadline) {
		return o.waitUntil(deadline, "%s", result.Wait.Message).On(result.Objects...)
	}
	if first := cmp.Or(result.Objects...); o.blocker == nil && first != nil {
		o.blocker = new(manifest.KeyOf(first))
	}
	return release.ResultOf(fault.Permanent(release.ReasonTimeout, "timed out after %s %s", timeout, result.Wait.Message))
}

func (o *operation) waitUntil(deadline time.Time, format string, args ...any) release.Result {
	after := min(release.Until(o.Now(), deadline), release.MaxWait)
	return release.Wait(release.Progressing, release.WordingOf(o.journal.Verb).Running, after,
		"%s of revision %d: %s", o.journal.Verb, o.stamp.Revision, fmt.Sprintf(format, args...))
}
