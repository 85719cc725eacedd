package engine

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// creationDoubt is how long a Pod that another process set out to create may take to appear.
const creationDoubt = 10 * time.Second

// beginJob takes a Job or hook Pod through the steps that start it exactly once:
// create it unable to start, write its UID to the record, and start that UID.
// The record takes only one UID, so any other copy never starts. live is nil,
// or a copy that was made for this very run.
func (o *operation) beginJob(ctx context.Context, declared *manifest.Object, run *records.Run, live *manifest.Object) error {
	run.Started = time.Now().UTC()
	if live == nil {
		desired := declared.DeepCopy()
		keepDefaultLabels(desired)
		o.markFor(*run).put(desired)
		o.holdOutcome(desired)
		if canGate(desired) {
			gate(desired)
		} else if err := o.announceUngated(ctx, desired, run); err != nil {
			return err
		}
		var err error
		if live, err = o.createMarked(ctx, desired, nil); err != nil {
			return err
		}
	}
	run.State, run.UID = records.RunChosen, live.GetUID()
	if err := o.recordCreated(ctx, *run); err != nil {
		return err
	}
	return o.followJob(ctx, declared, run, live)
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
	if _, err := o.client.Apply(ctx, desired, nil, cluster.ApplyOptions{DryRun: true, Lenient: o.journal.Options.ClientSide}); err != nil {
		return staleIfRaced(err)
	}
	run.State = records.RunCreating
	return o.record(ctx, *run)
}

func staleIfRaced(err error) error {
	if cluster.IsRace(err) {
		return records.ErrStale
	}
	return err
}

// createMarked writes a hook or Job. If the reply is lost, the object may exist for a claim that is lost too.
func (o *operation) createMarked(ctx context.Context, desired, live *manifest.Object) (*manifest.Object, error) {
	var err error
	if live != nil {
		live, err = o.client.TakeOverFields(ctx, live, cluster.Takeover{Predecessor: o.journal.Options.Predecessor})
	} else {
		o.beginCreate(desired)
	}
	if err == nil {
		live, err = o.client.Apply(ctx, desired, live, cluster.ApplyOptions{Force: true, Lenient: o.journal.Options.ClientSide})
	}
	return live, staleIfRaced(err)
}

// recordCreated saves a run with its object, which clears that object of suspicion.
func (o *operation) recordCreated(ctx context.Context, run records.Run) error {
	err := o.record(ctx, run)
	if err == nil {
		o.memory.clear(run.Object)
	}
	return err
}

// followJob starts the chosen object if that is still to do, and returns nil
// once there is nothing more to wait for. chosen is set if this pass has just chosen it.
func (o *operation) followJob(ctx context.Context, declared *manifest.Object, run *records.Run, chosen *manifest.Object) error {
	live := chosen
	if live == nil {
		var err error
		if live, err = o.client.Get(ctx, run.Object); err != nil {
			return err
		}
	}
	if run.State == records.RunCreating {
		if live != nil && markOf(live) == o.markFor(*run) {
			return o.beginJob(ctx, declared, run, live)
		}
		if deadline := run.Started.Add(creationDoubt); time.Now().Before(deadline) {
			o.recheck = soonest(o.recheck, time.Second)
			return o.waiting(deadline, "waiting for %s to appear", o.nameOf(*run))
		}
		return o.conclude(ctx, run, records.RunLost, "", nil)
	}
	if live != nil && live.GetUID() != run.UID {
		live = nil
	}
	if live != nil && isGated(live) {
		return o.start(ctx, declared, run, live, chosen != nil)
	}
	if run.Step == records.Apply {
		return nil // Its outcome is the wait step's concern.
	}
	if err := o.takeOutcome(ctx, run, live); err != nil || !run.State.Open() {
		return err
	}
	deadline := run.Started.Add(o.journal.Options.Timeout)
	if time.Now().After(deadline) {
		return o.conclude(ctx, run, records.RunTimedOut, "", live)
	}
	o.watch(ctx, live)
	return o.waiting(deadline, "waiting for %s", o.nameOf(*run))
}

func (o *operation) start(ctx context.Context, declared *manifest.Object, run *records.Run, live *manifest.Object, justChosen bool) error {
	if live.GetDeletionTimestamp() != nil {
		// It never started, so another can take its place.
		run.State = records.RunDue
		run.Try++
		return errors.Join(o.record(ctx, *run), records.ErrStale)
	}
	if !justChosen {
		// Time in which nobody started it does not count against it.
		run.Started = time.Now().UTC()
		if err := o.record(ctx, *run); err != nil {
			return err
		}
	}
	var started *manifest.Object
	err := withObject(ctx, o.client, live, func(live *manifest.Object) (err error) {
		if live.GetDeletionTimestamp() != nil {
			return records.ErrStale
		}
		started, err = o.client.Amend(ctx, live, func(live *manifest.Object) {
			if !isGated(live) {
				return
			}
			if ungate(live, declared); run.Step == records.Apply && !o.journal.Options.WaitForJobs {
				unhold(live)
			}
		})
		return err
	})
	if err != nil {
		return err
	}
	if started == nil || started.GetUID() != run.UID {
		return records.ErrStale
	}
	o.log().Info("Started", "object", o.printable(o.nameOf(*run)), "revision", o.stamp.Revision)
	return o.followJob(ctx, declared, run, started)
}

// takeOutcome records how a started Job or Pod ended, if it has. live is nil if it is gone.
func (o *operation) takeOutcome(ctx context.Context, run *records.Run, live *manifest.Object) error {
	if live == nil {
		return o.conclude(ctx, run, records.RunLost, "", nil)
	}
	health, detail := cluster.Completion(live)
	// A Pod that is deleted while it runs is killed, and then reports that as its result.
	killed := health == cluster.Broken && manifest.KindOf(live) == manifest.Pod && endedAfterDeletion(live)
	switch {
	case health == cluster.Healthy:
		return o.conclude(ctx, run, records.RunSucceeded, "", live)
	case health == cluster.Broken && !killed:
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
func (o *operation) conclude(ctx context.Context, run *records.Run, state records.RunState, detail string, live *manifest.Object) error {
	concluded := *run
	concluded.State, concluded.Detail, concluded.Ended = state, o.printable(detail), time.Now().UTC()
	if err := o.record(ctx, concluded); err != nil {
		return err
	}
	if *run = concluded; live != nil {
		o.copyLogs(ctx, concluded)
		// The end of the step tries again, and after that the sweeper.
		_ = dismiss(ctx, o.client, live)
	}
	return nil
}
