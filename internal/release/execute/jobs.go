package execute

import (
	"cmp"
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// creationDoubt is how long a Pod that another process set out to create may take to appear.
const creationDoubt = 10 * time.Second

// beginJob takes a Job or hook Pod through the steps that start it exactly once:
// create it unable to start, write its UID to the record, and start that UID.
// The record takes only one UID, so any other copy never starts. live is nil,
// or a copy that was made for this very run.
func (o *operation) beginJob(ctx context.Context, declared *manifest.Object, run *records.Run, live *manifest.Object) release.Result {
	run.Started = o.Now().UTC()
	if live == nil {
		desired := declared.DeepCopy()
		keepDefaultLabels(desired)
		o.markHeld(desired, *run)
		var err error
		if mark.CanGate(desired) {
			mark.Gate(desired)
		} else if err = o.announceUngated(ctx, desired, run); err != nil {
			return release.ResultOf(err)
		}
		if live, err = o.createMarked(ctx, desired, nil); err != nil {
			return release.ResultOf(err)
		}
	}
	run.State, run.UID = records.RunChosen, live.GetUID()
	if err := o.saveCreated(ctx, *run); err != nil {
		return release.ResultOf(err)
	}
	return o.followJob(ctx, declared, run, live)
}

// markHeld marks a Job or Pod as a run's, and keeps it until its outcome is on the record.
func (o *operation) markHeld(object *manifest.Object, run records.Run) {
	o.markFor(run).Put(object)
	mark.Hold(object, o.Intent.InFile(), o.journal.Step != records.Apply || o.journal.Options.WaitForJobs)
}

// followJob starts the chosen object if that is still to do, and is done once
// there is nothing more to wait for. chosen is set if this pass has just chosen it.
func (o *operation) followJob(
	ctx context.Context, declared *manifest.Object, run *records.Run, chosen *manifest.Object,
) release.Result {
	live := chosen
	var err error
	if live == nil {
		if live, err = o.Cluster.Get(ctx, run.Object); err != nil {
			return release.ResultOf(err)
		}
	}
	switch {
	case run.State != records.RunCreating:
	case live != nil && mark.RunOf(live) == o.markFor(*run):
		return o.beginJob(ctx, declared, run, live)
	case o.Now().Before(run.Started.Add(creationDoubt)):
		return o.waitUntil(run.Started.Add(creationDoubt), "waiting for %s to appear", o.nameOf(*run)).On(nil)
	default:
		return release.ResultOf(o.conclude(ctx, run, records.RunLost, "", nil))
	}
	if live != nil && live.GetUID() != run.UID {
		live = nil
	}
	if live != nil && mark.IsGated(live) {
		if live, err = o.start(ctx, declared, run, live, chosen != nil); err != nil {
			return release.ResultOf(err)
		}
		return o.followJob(ctx, declared, run, live)
	}
	if run.Step == records.Apply {
		return release.Done() // Its outcome is the wait step's concern.
	}
	if err := o.takeOutcome(ctx, run, live); err != nil || !run.State.Open() {
		return release.ResultOf(err)
	}
	deadline := run.Started.Add(o.journal.Timeout())
	if o.Now().After(deadline) {
		return release.ResultOf(o.conclude(ctx, run, records.RunTimedOut, "", live))
	}
	return o.waitUntil(deadline, "waiting for %s", o.nameOf(*run)).On(live)
}

func (o *operation) start(
	ctx context.Context, declared *manifest.Object, run *records.Run, live *manifest.Object, justChosen bool,
) (started *manifest.Object, err error) {
	if live.GetDeletionTimestamp() != nil {
		// It never started, so another can take its place.
		run.State = records.RunDue
		run.Try++
		return nil, errors.Join(o.saveRun(ctx, *run), records.ErrStale)
	}
	if !justChosen {
		// Time in which nobody started it does not count against it.
		run.Started = o.Now().UTC()
		if err := o.saveRun(ctx, *run); err != nil {
			return nil, err
		}
	}
	err = withObject(ctx, o.Client, live, func(live *manifest.Object) (err error) {
		if live.GetDeletionTimestamp() != nil {
			return records.ErrStale
		}
		started, err = o.Client.Amend(ctx, live, func(live *manifest.Object) {
			if !mark.IsGated(live) {
				return
			}
			if mark.Ungate(live, declared); run.Step == records.Apply && !o.journal.Options.WaitForJobs {
				mark.Unhold(live)
			}
		})
		return err
	})
	if err != nil || started == nil || started.GetUID() != run.UID {
		return nil, cmp.Or(err, records.ErrStale)
	}
	o.Log.Info("Started", "object", o.Printable(o.nameOf(*run)), "revision", o.stamp.Revision)
	return started, nil
}

// keepDefaultLabels gives a Job with no labels those that the API server would,
// which it no longer does once Pawl has added its own.
func keepDefaultLabels(job *manifest.Object) {
	if manifest.KindOf(job) != manifest.Job || len(job.GetLabels()) > 0 {
		return
	}
	labels, _, _ := unstructured.NestedStringMap(job.Object, "spec", "template", "metadata", "labels")
	job.SetLabels(labels)
	manifest.SetLabel(job, "job-name", job.GetName())
	manifest.SetLabel(job, batchv1.JobNameLabel, job.GetName())
}

// announceUngated records the intent to create a Pod that starts at once. Only
// the process that wins this write creates it, and only this one time.
func (o *operation) announceUngated(ctx context.Context, desired *manifest.Object, run *records.Run) error {
	if _, err := o.Cluster.DryRun(ctx, desired, nil, cluster.ApplyOptions{}); err != nil {
		return release.StaleIfRaced(err)
	}
	run.State = records.RunCreating
	return o.saveRun(ctx, *run)
}

// createMarked writes a hook or Job. If the reply is lost, the object may exist for a claim that is lost too.
func (o *operation) createMarked(ctx context.Context, desired, live *manifest.Object) (*manifest.Object, error) {
	var err error
	if live != nil {
		live, err = o.Client.TakeOverFields(ctx, live, cluster.Takeover{Predecessor: o.journal.Options.Predecessor})
	} else {
		o.beginCreate(desired)
	}
	if err == nil {
		how := cluster.ApplyOptions{Force: true, OnUnknown: prepare.NewDesiredState(o.View, o.Revision, o.journal).LeaveUnknown}
		live, err = o.Client.Apply(ctx, desired, live, how)
	}
	return live, release.StaleIfRaced(err)
}

// saveCreated saves a run with its object, which confirms that object's creation.
func (o *operation) saveCreated(ctx context.Context, run records.Run) error {
	err := o.saveRun(ctx, run)
	if err == nil {
		o.Memory.Creates.forget(run.Object)
	}
	return err
}

// takeOutcome records how a started Job or Pod ended, if it has. live is nil if it is gone.
func (o *operation) takeOutcome(ctx context.Context, run *records.Run, live *manifest.Object) error {
	if live == nil {
		return o.conclude(ctx, run, records.RunLost, "", nil)
	}
	state, detail := health.Completion(live)
	// A Pod that is deleted while it runs is killed, and then reports that as its result.
	killed := state == health.Failed && manifest.KindOf(live) == manifest.Pod && endedAfterDeletion(live)
	switch {
	case state == health.Healthy:
		return o.conclude(ctx, run, records.RunSucceeded, "", live)
	case state == health.Failed && !killed:
		return o.conclude(ctx, run, records.RunFailed, detail, live)
	case live.GetDeletionTimestamp() != nil:
		return o.conclude(ctx, run, records.RunLost, "", live)
	}
	return nil
}

// endedAfterDeletion reports whether a signal ended one of a deleted Pod's containers.
func endedAfterDeletion(pod *manifest.Object) bool {
	if pod.GetDeletionTimestamp() == nil {
		return false
	}
	const signalExitBase = 128
	for _, container := range manifest.Items(pod, "status", "containerStatuses") {
		if code, _ := manifest.Field(container, "state", "terminated", "exitCode").(int64); code > signalExitBase {
			return true
		}
	}
	return false
}

// conclude puts an outcome on the record, and only then lets the object go.
func (o *operation) conclude(ctx context.Context, run *records.Run, as records.RunState, detail string, live *manifest.Object) error {
	concluded := *run
	concluded.State, concluded.Detail, concluded.Ended = as, o.Printable(detail), o.Now().UTC()
	if live != nil && as != records.RunSucceeded { // Its TTL runs from the moment when it is let go.
		o.collectEvidence(ctx, run.Object)
	}
	if err := o.saveRun(ctx, concluded); err != nil {
		return err
	}
	if *run = concluded; live != nil {
		o.copyLogs(ctx, concluded)
		// The end of the step tries again, and after that the sweeper.
		_ = dismiss(ctx, o.Client, live)
	}
	return nil
}
