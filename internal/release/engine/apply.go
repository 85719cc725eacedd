package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// apply writes the manifest in Helm's order, each kind in parallel.
func (o *operation) apply(ctx context.Context) error {
	if o.cut {
		return errCutShort
	}
	seen := o.plan.seen
	if seen == nil {
		err := o.placeObjects(ctx, o.plan)
		if err == nil {
			seen, err = o.readAll(ctx, o.plan.objects)
		}
		if err == nil {
			o.plan.leftCRDs, err = o.crdsToLeave(ctx, o.plan, seen, o.journal, o.history.BeforeHead())
		}
		if err == nil && o.journal.Verb == records.Rollback {
			err = o.returnToCRDs(ctx)
		}
		if err == nil {
			err = o.confirm(ctx)
		}
		if err != nil {
			return err
		}
	}
	objects := o.plan.objects
	writer := o.newWriter(objects, o.journal.Options)
	o.applied = make([]*manifest.Object, 0, len(objects))
	for _, sameKind := range manifest.ByKind(objects) {
		applied, err := o.applyKind(ctx, writer, sameKind, seen[len(o.applied):])
		if err != nil {
			return err
		}
		o.applied = append(o.applied, applied...)
	}
	o.watchApplied(ctx)
	if v := o.vigil(); v != nil && len(o.plan.leftCRDs) > 0 {
		v.complete = false // Those are not as declared.
	}
	if o.endsAfterApply() {
		return nil // The write that ends it serves as well, and spares a list.
	}
	return o.keepCreated(ctx, o.confirm)
}

func (o *operation) endsAfterApply() bool {
	options := o.journal.Options
	return !options.Wait && !options.WaitForJobs && !options.Test && !o.hasPostHooks()
}

// keepCreated clears the manifest's objects of suspicion. A create cannot be fenced, so it counts only if the claim has outlived it.
func (o *operation) keepCreated(ctx context.Context, confirm func(context.Context) error) error {
	if !o.memory.HasSuspects() {
		return nil
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	for _, object := range o.plan.objects {
		o.memory.clear(manifest.KeyOf(object))
	}
	return nil
}

func (o *operation) applyKind(ctx context.Context, writer *writer, objects, seen []*manifest.Object) ([]*manifest.Object, error) {
	// The kind's CRD may have only just arrived.
	if err := o.place(ctx, objects); err != nil {
		return nil, err
	}
	applied := make([]*manifest.Object, len(objects))
	if manifest.KindOf(objects[0]) == manifest.Job {
		for i, job := range objects {
			if err := o.applyJob(ctx, writer, job, seen[i]); err != nil {
				return nil, err
			}
		}
		return applied, nil
	}
	err := inParallel(len(objects), func(i int) (err error) {
		applied[i], err = o.write(ctx, writer, objects[i], seen[i])
		return err
	})
	if err != nil {
		return nil, o.blockIfLeaving(ctx, err)
	}
	for _, written := range applied {
		if reason, err := o.awaitEstablished(ctx, written); err != nil {
			return nil, err
		} else if reason != "" {
			return nil, o.block(ctx, "%s", reason)
		}
	}
	return applied, nil
}

// leaving means that an object must be gone before it can be written again.
type leaving struct{ live *manifest.Object }

func (l leaving) Error() string { return manifest.KeyOf(l.live).String() + " is being deleted" }

func (o *operation) blockIfLeaving(ctx context.Context, err error) error {
	old, isLeaving := errors.AsType[leaving](err)
	if !isLeaving {
		return err
	}
	o.watch(ctx, old.live)
	return o.block(ctx, "waiting for the old %s to be deleted%s", manifest.KeyOf(old.live), heldBy(old.live))
}

// write applies one object. It returns nil for a Job that does not exist, which only beginJob may create.
func (o *operation) write(ctx context.Context, writer *writer, object, seen *manifest.Object) (applied *manifest.Object, err error) {
	err = o.fenced(ctx, o.confirm, object, seen, func(live *manifest.Object) error {
		if live != nil {
			if applied, err = o.update(ctx, writer, object, live); applied != nil || err != nil {
				return err
			}
		}
		if manifest.KindOf(object) == manifest.Job {
			return nil
		}
		desired, _, err := writer.desired(ctx, object, nil)
		if err == nil {
			applied, err = o.create(ctx, desired, o.journal.Options.ClientSide)
		}
		return err
	})
	return applied, err
}

// update returns nil if it has deleted the object so that it can be created anew.
func (o *operation) update(ctx context.Context, writer *writer, object, live *manifest.Object) (*manifest.Object, error) {
	if owner := holderOf(live); owner.Name != "" && owner != o.intent.Release && !o.journal.Options.TakeOwnership {
		return nil, ownershipConflict(live)
	}
	if isStrayCopy(live) {
		return nil, o.replace(ctx, live)
	}
	if live.GetDeletionTimestamp() != nil {
		return nil, leaving{live}
	}
	if o.plan.leftCRDs[manifest.KeyOf(object)] {
		return live, nil
	}
	options := o.journal.Options
	desired, leaveReplicas, err := writer.desired(ctx, object, live)
	if err == nil {
		live, err = o.client.TakeOverFields(ctx, live, cluster.Takeover{Predecessor: options.Predecessor, Additions: options.Replace, LeaveReplicas: leaveReplicas})
	}
	if err != nil {
		return nil, err
	}
	if o.plan.settled[manifest.KeyOf(object)] && cluster.IsAsApplied(desired, live) {
		return live, nil
	}
	applied, err := o.client.Apply(ctx, desired, live, cluster.ApplyOptions{Force: options.ForceConflicts, Lenient: options.ClientSide})
	if err == nil && applied.GetResourceVersion() == live.GetResourceVersion() && o.followsUnfinishedWork() {
		return o.client.Fence(ctx, applied, string(operationID(o.head())))
	}
	fields := cluster.ImmutableFields(err)
	if fields == nil {
		return applied, err
	}
	if err := writer.mayRecreate(ctx, desired, live, fields); err != nil {
		return nil, err
	}
	return nil, o.replace(ctx, live)
}

// followsUnfinishedWork reports whether an operation before this one stopped with writes still to
// make. One of those may yet arrive, and would land on an object that this apply left as it was.
func (o *operation) followsUnfinishedWork() bool {
	return slices.ContainsFunc(o.history.BeforeHead().Live(), func(entry records.Entry) bool { return entry.Status == records.Failed && entry.Stamped() }) ||
		o.history.BeforeHead().Head().Status == records.Uninstalled
}

// applyJob makes sure that a Job in the manifest has started, and never starts it again:
// once its run is on the record, it may be gone because it has finished.
func (o *operation) applyJob(ctx context.Context, writer *writer, job, seen *manifest.Object) error {
	run := records.Run{Step: records.Apply, Object: manifest.KeyOf(job), State: records.RunDue}
	if saved := o.journal.FindRun(run.Step, 0, run.Object); saved != nil {
		run = *saved
	}
	desired, _, err := writer.desired(ctx, job, nil)
	switch {
	case err != nil || !run.State.Open():
		return err
	case run.State != records.RunDue:
		return o.followJob(ctx, desired, &run, nil)
	case seen != nil && seen.GetDeletionTimestamp() == nil && markOf(seen) == o.markFor(run) && isGated(seen):
		return o.beginJob(ctx, desired, &run, seen)
	}
	if err := o.awaitEarlierTry(ctx, run); err != nil {
		return err
	}
	if seen != nil && isStrayCopy(seen) {
		err = o.replace(ctx, seen)
		seen = nil
	} else if seen != nil {
		seen, err = o.updateJob(ctx, writer, job, seen)
	}
	if err != nil {
		return o.blockIfLeaving(ctx, err)
	}
	if seen == nil {
		return o.beginJob(ctx, desired, &run, nil)
	}
	return o.inheritJob(ctx, run, seen)
}

// updateJob updates a Job that an earlier revision started. It returns nil if the Job is to be created.
func (o *operation) updateJob(ctx context.Context, writer *writer, job, seen *manifest.Object) (*manifest.Object, error) {
	// A failed Job that stayed in place would fail each retry without running.
	retrying := o.journal.Options.WaitForJobs && slices.ContainsFunc(o.history.BeforeHead().Live(), func(entry records.Entry) bool {
		return entry.Status == records.Failed && o.journal.Verb != records.Rollback
	})
	if health, _ := cluster.Completion(seen); retrying && health == cluster.Broken && manifest.ReleaseOf(seen) == o.intent.Release {
		return nil, staleIfRaced(o.replace(ctx, seen))
	}
	return o.write(ctx, writer, job, seen)
}

// inheritJob records an earlier revision's Job as this one's, and holds it if its outcome is still needed.
func (o *operation) inheritJob(ctx context.Context, run records.Run, live *manifest.Object) error {
	run.State, run.UID, run.Started = records.RunChosen, live.GetUID(), time.Now().UTC()
	switch health, detail := cluster.Completion(live); {
	case health == cluster.Healthy:
		run.State = records.RunSucceeded
	case health == cluster.Broken:
		run.State, run.Detail = records.RunFailed, o.printable(detail)
	case o.journal.Options.WaitForJobs:
		_, err := o.client.Amend(ctx, live, func(live *manifest.Object) { o.markFor(run).put(live); o.holdOutcome(live) })
		if err != nil {
			return staleIfRaced(err)
		}
	}
	return o.record(ctx, run)
}
