package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// doubtPatience is how long an object that may never show whether it works is given to do so.
	doubtPatience = 5 * time.Second
	// maxLate keeps the list of the objects that a failed operation looks out for small.
	maxLate = 20
)

// awaitHealth is done once everything that the options wait for is healthy.
// Only an object that has ended in failure ends the wait before its timeout, and as in Helm, when the others have settled.
// One that fails by the declaration's own rule does not wait for them.
func (o *operation) awaitHealth(ctx context.Context) release.Result {
	options, declared := &o.journal.Options, o.Intent.PolicyFor(o.journal.Verb).Options
	if o.Intent.Deleting() && o.Intent.Orphan && (options.WaitAfterHooks || !o.hasPostHooks()) {
		return release.Done() // Nothing depends on the answer, and no one will be left to act on it.
	}
	// An operation keeps its options, but one that has no end of its own gets the timeout once that is no longer declared.
	dropped := !declared.WaitWithoutLimit || (options.Wait && !declared.Wait) || (options.WaitForJobs && !declared.WaitForJobs)
	if options.WaitWithoutLimit && (dropped || o.Intent.Deleting()) {
		options.WaitWithoutLimit, options.Timeout = false, declared.Timeout
	}
	var found readiness
	if options.WaitForJobs {
		if result := o.checkJobs(ctx, &found); !result.Done() {
			return result
		}
	}
	if options.Wait {
		if err := o.checkObjects(ctx, &found); err != nil {
			return release.ResultOf(err)
		}
	}
	if len(found.condemned) > 0 {
		return o.failByRule(ctx, found)
	}
	if len(found.pending) == 0 {
		if o.blocker = found.broken; found.failure != nil {
			return release.ResultOf(found.failure)
		}
		return o.awaitDoubtful(ctx, found.doubtful)
	}
	o.Memory.doubt, o.blocker, o.late = doubt{}, &found.pending[0].key, found.pending.worthWatching()
	if !options.WaitWithoutLimit || o.Yield {
		return o.limit(ctx, found.pending.wait())
	}
	return o.waitPastTimeout(ctx, o.Now().Add(release.MaxWait), found.pending)
}

// failByRule first gives a moment to a controller whose status may still be about the spec that this operation has replaced.
func (o *operation) failByRule(ctx context.Context, found readiness) release.Result {
	first := found.condemned[0]
	if o.mayYetAnswer(ctx, first.live) {
		if result := o.awaitDoubtful(ctx, found.condemned); !result.Done() {
			return result
		}
	}
	o.blocker, o.late = &first.key, slices.Concat(found.condemned, found.pending).worthWatching()
	return release.ResultOf(fault.Permanent(release.ReasonUnhealthy, "%s has failed %s", first.key, first.what))
}

// checkHook is done once a hook that is no Job or Pod passes the declaration's rule for its kind, if there is one.
func (o *operation) checkHook(ctx context.Context, live *manifest.Object) release.Result {
	if !o.Intent.Checks.Cover(manifest.KindOf(live)) {
		return o.awaitEstablished(ctx, live)
	}
	switch state, detail := o.Intent.Checks.Of(live); state {
	case health.Healthy:
		return o.awaitEstablished(ctx, live)
	case health.Failed:
		return release.ResultOf(fault.Permanent(release.ReasonUnhealthy, "%s", detail))
	default:
		return waitFor(live, "waiting for hook %s (%s)", manifest.KeyOf(live), detail)
	}
}

// doubt says since when an operation has had only doubtful objects to wait for.
type doubt struct {
	operation types.UID
	since     time.Time
}

// awaitDoubtful gives a moment to the objects that may never show whether they work, and then passes them.
// It begins when all else is healthy, since that may include their controller.
func (o *operation) awaitDoubtful(ctx context.Context, doubtful awaited) release.Result {
	if len(doubtful) == 0 {
		return release.Done()
	}
	if o.Memory.doubt.operation != o.uid {
		o.Memory.doubt = doubt{o.uid, o.Now()}
	}
	switch end := o.Memory.doubt.since.Add(min(doubtPatience, o.journal.Options.Timeout)); {
	case !o.Now().Before(end):
		return release.Done()
	case o.Yield:
		return yielded()
	default:
		return o.waitPastTimeout(ctx, end, doubtful)
	}
}

func (o *operation) waitPastTimeout(ctx context.Context, until time.Time, objects awaited) release.Result {
	// That also saves the step, so a later pass does not apply again.
	if _, err := o.blockedSince(ctx); err != nil {
		return release.ResultOf(err)
	}
	result := objects.wait()
	return o.waitUntil(until, "%s", result.Wait.Message).On(result.Objects...)
}

// readiness is what one look at the awaited objects has found.
type readiness struct {
	// pending has those that are not ready, the failing ones first.
	pending, doubtful awaited
	// condemned has those that have failed by the declaration's own rules.
	condemned awaited
	// failure is about broken, which is the first that will not get ready.
	broken  *manifest.Key
	failure error
}

type awaitedObject struct {
	key manifest.Key
	// live is nil if it does not exist.
	live *manifest.Object
	what string
}

type awaited []awaitedObject

func (all awaited) wait() release.Result {
	message := fmt.Sprintf("waiting for %s %s", all[0].key, all[0].what)
	if more := len(all) - 1; more > 0 {
		message += fmt.Sprintf(", and %d more", more)
	}
	result := waitFor(all[0].live, "%s", message)
	for _, object := range all[1:] {
		result = result.On(object.live)
	}
	return result
}

// worthWatching returns the first few keys if one of them keeps its own time, since the others may depend on it. That is
// a custom resource, or a workload that a person tends, as by unsealing it. A Job rules that out: a failed operation no
// longer keeps its outcome readable.
func (all awaited) worthWatching() (keys []manifest.Key) {
	var mayBeLate bool
	for _, object := range all {
		if object.key.GroupKind() == manifest.Job {
			return nil
		}
		keys = append(keys, object.key)
		isTended := object.live != nil && health.UpdatesOnDelete(object.live)
		mayBeLate = mayBeLate || isTended || !manifest.IsBuiltIn(object.key.GroupKind())
	}
	if !mayBeLate {
		return nil
	}
	return keys[:min(len(keys), maxLate)]
}

func (o *operation) checkJobs(ctx context.Context, into *readiness) release.Result {
	hasRule := o.journal.Options.Wait && o.Intent.Checks.Cover(manifest.Job) // Then checkObjects judges them.
	for _, run := range slices.Clone(o.journal.Runs) {
		if run.Step != records.Apply {
			continue
		}
		if run.State.Open() {
			live, err := objectOf(ctx, o.Cluster, run)
			if err == nil {
				since := o.journal.BlockedSince // One Job's end does not restart the wait's clock.
				err = o.takeOutcome(ctx, &run, live)
				o.journal.BlockedSince = since
			}
			if err != nil {
				return release.ResultOf(err)
			}
			if run.State.Open() && !hasRule {
				into.pending = append(into.pending, awaitedObject{run.Object, live, "to complete"})
			}
		}
		switch {
		case run.State == records.RunLost:
			return o.stallOn(ctx, run)
		case run.State == records.RunFailed && !hasRule:
			// Pods that wait for this Job would otherwise hide its failure until the timeout.
			o.blocker = &run.Object
			return release.ResultOf(fault.Permanent(release.ReasonJobFailed, "%s", o.describeProblem(run)))
		}
	}
	return release.Done()
}

func (o *operation) checkObjects(ctx context.Context, into *readiness) error {
	if err := o.Place(ctx, o.Objects...); err != nil {
		return err
	}
	checks := o.Intent.Checks
	var unsure []*manifest.Object
	for i, object := range o.Objects {
		switch kind := manifest.KindOf(object); {
		case checks.Cover(kind):
			object = inPreferredVersion(object)
		case !health.Matters(kind), kind == manifest.Job, o.journal.Options.WaitForBuiltIn && !manifest.IsBuiltIn(kind):
			continue
		case o.applied != nil:
			if state, _ := health.Of(o.applied[i]); state == health.Healthy && !o.mayYetAnswer(ctx, o.applied[i]) {
				continue
			}
		}
		unsure = append(unsure, object)
	}
	live, err := o.ReadAll(ctx, unsure)
	if err != nil {
		return err
	}
	o.OnRead(o.Revision, live)
	var failing awaited
	for i, object := range unsure {
		state, detail, err := cluster.Assess(ctx, o.Own, checks, live[i])
		if err != nil {
			return err
		}
		switch found := (awaitedObject{manifest.KeyOf(object), live[i], "(" + detail + ")"}); {
		case state == health.Healthy && o.mayYetAnswer(ctx, live[i]):
			into.doubtful = append(into.doubtful, awaitedObject{found.key, found.live, "to report its status"})
		case state == health.Healthy, o.isSpentJob(found):
		case state == health.Impaired, o.mayNeedHooks(live[i]) && !checks.Cover(found.key.GroupKind()):
			into.doubtful = append(into.doubtful, found)
		case state == health.Progressing:
			into.pending = append(into.pending, found)
		case state == health.Failing || o.journal.Options.WaitWithoutLimit:
			failing = append(failing, found)
		case checks.Cover(found.key.GroupKind()):
			into.condemned = append(into.condemned, found)
		case into.broken == nil:
			into.broken = &found.key
			into.failure = fault.Permanent(release.ReasonUnhealthy, "%s is not healthy: %s", found.key, detail)
		}
	}
	into.pending = append(failing, into.pending...)
	return nil
}

// inPreferredVersion names an object without a version. A rule sees it in the one that the cluster prefers, wherever it is applied.
func inPreferredVersion(object *manifest.Object) *manifest.Object {
	named := &manifest.Object{}
	named.SetGroupVersionKind(manifest.KindOf(object).WithVersion(""))
	named.SetNamespace(object.GetNamespace())
	named.SetName(object.GetName())
	return named
}

// isSpentJob reports whether a Job that a rule would judge has been cleaned up, and is not known to have failed.
func (o *operation) isSpentJob(object awaitedObject) bool {
	run := o.journal.FindRun(records.Apply, 0, object.key)
	return object.live == nil && run != nil && run.State != records.RunFailed
}

// mayYetAnswer reports whether a controller is likely to have something to say of what this operation has written.
func (o *operation) mayYetAnswer(ctx context.Context, live *manifest.Object) bool {
	if !health.IsUnanswered(live, o.History.Head().Created) {
		return false
	}
	resource, err := o.Cluster.Resource(ctx, live.GroupVersionKind())
	return err == nil && resource.HasStatus
}

// mayNeedHooks reports whether a workload's pods may get ready only through the hooks that follow, as those of a sealed vault do.
// Helm does not wait for a StatefulSet that is updated on delete, so charts rely on that.
func (o *operation) mayNeedHooks(live *manifest.Object) bool {
	return live != nil && health.UpdatesOnDelete(live) && !o.journal.Options.WaitAfterHooks && o.hasPostHooks()
}
