package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// apply writes the manifest in Helm's order, each kind in parallel.
func (o *operation) apply(ctx context.Context) release.Result {
	if o.Yield {
		return yielded()
	}
	if err := o.lookAgain(ctx); err != nil {
		return release.ResultOf(err)
	}
	state := prepare.NewDesiredState(o.View, o.Revision, o.journal)
	o.applied = make([]*manifest.Object, len(o.Objects))
	var unserved error
	for _, next := range o.batches() {
		switch result := o.applyKind(ctx, state, next.objects, o.seen[next.from:], o.applied[next.from:]); {
		case cluster.IsWebhookDown(result.Err) && !manifest.IsBuiltIn(manifest.KindOf(next.objects[0])):
			unserved = cmp.Or(unserved, result.Err) // The webhook may need a later object, such as its Certificate.
		case errors.Is(result.Err, cluster.ErrUnknownKind):
			unserved = cmp.Or(unserved, result.Err) // So may the operator that registers it.
		case !result.Done():
			return result
		}
	}
	if unserved != nil {
		return release.ResultOf(unserved)
	}
	o.OnApply(ctx, o.Revision, o.applied, len(o.leftCRDs) == 0)
	if err := o.takeUp(ctx); err != nil {
		return release.ResultOf(err)
	}
	if options := o.journal.Options; !options.Wait && !options.WaitForJobs && !options.Test && !o.hasPostHooks() {
		return release.Done() // The write that ends the operation confirms as well, and spares a list.
	}
	return release.ResultOf(o.KeepCreated(ctx, o.Confirm, o.Objects))
}

// batch holds the objects of one kind, which begin at an index of the manifest.
type batch struct {
	objects []*manifest.Object
	from    int
}

// batches puts a new webhook configuration where Helm 3 has it, among the custom kinds by name. The kinds before it
// are then written without it, which charts count on: it may not answer until they exist, or a later hook has run.
func (o *operation) batches() (all []batch) {
	from := 0
	for _, sameKind := range manifest.ByKind(o.Objects) {
		all, from = append(all, batch{sameKind, from}), from+len(sameKind)
	}
	addsWebhook := func(b batch) bool {
		isNew := slices.Contains(o.seen[b.from:][:len(b.objects)], nil)
		return isNew && strings.HasSuffix(b.objects[0].GetKind(), "WebhookConfiguration")
	}
	if first := slices.IndexFunc(all, addsWebhook); first >= 0 {
		slices.SortStableFunc(all[first:], func(a, b batch) int { return cmp.Compare(a.objects[0].GetKind(), b.objects[0].GetKind()) })
	}
	return all
}

// lookAgain reads the objects, unless what the checks saw still holds.
func (o *operation) lookAgain(ctx context.Context) (err error) {
	if o.seen != nil {
		return nil
	}
	if err := o.PlaceManifest(ctx, o.Revision); err != nil {
		return err
	}
	if o.seen, err = o.ReadAll(ctx, o.Objects); err != nil {
		return err
	}
	if o.leftCRDs, err = o.crdHistory().ToLeave(ctx, o.seen); err != nil {
		return err
	}
	if o.journal.Verb == records.Rollback {
		copies := slices.Concat(prepare.StoredCRDs(o.Record), o.HookObjects())
		if err := o.returnToCRDs(ctx, o.Intent.Inventory.Objects(), copies); err != nil {
			return err
		}
	}
	return o.Confirm(ctx)
}

func (o *operation) applyKind(ctx context.Context, d *prepare.DesiredState, objects, seen, applied []*manifest.Object) release.Result {
	if err := o.Place(ctx, objects...); err != nil { // The kind's CRD may have only just arrived.
		return release.ResultOf(err)
	}
	if manifest.KindOf(objects[0]) == manifest.Job {
		for i, job := range objects {
			if result := o.applyJob(ctx, d, job, seen[i]); !result.Done() {
				return result
			}
		}
		return release.Done()
	}
	refusals := make([]error, len(objects))
	result := o.afterWrite(ctx, release.InParallel(len(objects), func(i int) error {
		applied[i], refusals[i] = o.write(ctx, d, objects[i], seen[i])
		return release.Ignore(refusals[i], cluster.IsTaken)
	}))
	if result.Done() && slices.ContainsFunc(refusals, cluster.IsTaken) {
		result = o.moveAddresses(ctx, d, objects, refusals)
	}
	for i := 0; result.Done() && i < len(objects); i++ {
		result = o.limit(ctx, o.awaitEstablished(ctx, applied[i]))
	}
	return result
}

// terminatingError is the failure of a write to an object that must be gone first.
type terminatingError struct{ live *manifest.Object }

func (e terminatingError) Error() string {
	return manifest.KeyOf(e.live).String() + " is being deleted"
}

// afterWrite waits for such an object.
func (o *operation) afterWrite(ctx context.Context, err error) release.Result {
	if old, terminating := errors.AsType[terminatingError](err); terminating {
		key := manifest.KeyOf(old.live)
		return o.limit(ctx, waitFor(old.live, "waiting for the old %s to be deleted%s", key, manifest.HeldBy(old.live)))
	}
	return release.ResultOf(err)
}

// write applies one object. It returns nil for a Job that does not exist, which only beginJob may create.
func (o *operation) write(
	ctx context.Context, d *prepare.DesiredState, object, seen *manifest.Object,
) (applied *manifest.Object, err error) {
	err = o.Fenced(ctx, o.Confirm, object, seen, func(live *manifest.Object) error {
		if live != nil {
			if applied, err = o.update(ctx, d, object, live); applied != nil || err != nil {
				return err
			}
		}
		if manifest.KindOf(object) == manifest.Job {
			return nil
		}
		desired, _, err := d.Desired(ctx, object, nil)
		if err == nil {
			applied, err = o.Create(ctx, desired, cluster.ApplyOptions{OnUnknown: d.LeaveUnknown})
		}
		return err
	})
	return applied, err
}

// update returns nil if it has deleted the object so that it can be created anew.
func (o *operation) update(ctx context.Context, d *prepare.DesiredState, object, live *manifest.Object) (*manifest.Object, error) {
	key, options := manifest.KeyOf(object), o.journal.Options
	switch owner := mark.OwnerOf(live); {
	case owner.Name != "" && owner != o.Intent.Release && !options.TakeOwnership:
		return nil, mark.OwnershipConflict(live)
	case prepare.MakesWay(live):
		return nil, o.replace(ctx, live)
	case live.GetDeletionTimestamp() != nil:
		return nil, terminatingError{live}
	case o.leftCRDs[key]:
		return live, nil
	}
	desired, takeover, err := d.Desired(ctx, object, live)
	if err != nil {
		return nil, err
	}
	if live, err = o.Client.TakeOverFields(ctx, live, takeover); err != nil {
		return nil, err
	}
	if o.settled[key] && cluster.IsAsApplied(desired, live) {
		return live, nil
	}
	how := cluster.ApplyOptions{Force: options.ForceConflicts, OnUnknown: d.LeaveUnknown}
	applied, err := o.Client.Apply(ctx, desired, live, how)
	if err == nil && applied.GetResourceVersion() == live.GetResourceVersion() && o.followsUnfinishedWork() {
		return o.Client.Fence(ctx, applied, string(mark.OperationID(o.head())))
	}
	fields := cluster.ImmutableFields(err)
	if fields == nil {
		return applied, err
	}
	if err := d.MayRecreate(ctx, desired, live, fields); err != nil {
		return nil, err
	}
	return nil, o.replace(ctx, live)
}

// followsUnfinishedWork reports whether an operation before this one stopped with writes still to
// make. One of those may yet arrive, and would land on an object that this apply left as it was.
func (o *operation) followsUnfinishedWork() bool {
	before := o.History.BeforeHead()
	return before.Head().Status == records.Uninstalled ||
		slices.ContainsFunc(before.Live(), func(e records.Entry) bool { return e.Status == records.Failed && e.Stamped() })
}

// replace deletes an object, and returns nil if its name is free at once.
func (o *operation) replace(ctx context.Context, live *manifest.Object) (err error) {
	switch kind := manifest.KindOf(live); {
	case mark.IsUnstarted(live):
		err = dismiss(ctx, o.Client, live)
	case kind == manifest.StatefulSet || manifest.IsThirdParty(kind): // What it owns keeps running, and keeps its data.
		err = o.Client.Delete(ctx, live, metav1.DeletePropagationOrphan)
	case kind == manifest.Job: // The new one must not start beside its pods.
		err = o.Client.Delete(ctx, live, metav1.DeletePropagationForeground)
	default:
		err = o.Client.Delete(ctx, live, metav1.DeletePropagationBackground)
	}
	if err != nil {
		return err
	}
	return o.checkGone(ctx, live)
}

// checkGone returns nil if a deleted object's name is free.
func (o *operation) checkGone(ctx context.Context, deleted *manifest.Object) error {
	live, err := o.Read(ctx, deleted)
	switch {
	case err != nil || live == nil:
		return err
	case live.GetUID() != deleted.GetUID():
		return records.ErrStale // Another replica is ahead of us.
	}
	return terminatingError{live}
}

// applyJob makes sure that a Job in the manifest has started, and never starts it again:
// once its run is on the record, it may be gone because it has finished.
func (o *operation) applyJob(ctx context.Context, d *prepare.DesiredState, job, seen *manifest.Object) release.Result {
	run := records.Run{Step: records.Apply, Object: manifest.KeyOf(job), State: records.RunDue}
	if saved := o.journal.FindRun(run.Step, 0, run.Object); saved != nil {
		run = *saved
	}
	desired, _, err := d.Desired(ctx, job, nil)
	switch {
	case err != nil || !run.State.Open():
		return release.ResultOf(err)
	case run.State != records.RunDue:
		return o.followJob(ctx, desired, &run, nil)
	case seen != nil && seen.GetDeletionTimestamp() == nil && mark.RunOf(seen) == o.markFor(run) && mark.IsGated(seen):
		return o.beginJob(ctx, desired, &run, seen)
	}
	if result := o.awaitEarlierTry(ctx, run); !result.Done() {
		return result
	}
	if seen != nil {
		if seen, err = o.updateJob(ctx, d, job, seen); err != nil {
			return o.afterWrite(ctx, err)
		}
	}
	if seen == nil {
		return o.beginJob(ctx, desired, &run, nil)
	}
	return release.ResultOf(o.inheritJob(ctx, run, seen))
}

// updateJob updates a Job that an earlier revision started. It returns nil if the Job is to be created.
func (o *operation) updateJob(ctx context.Context, d *prepare.DesiredState, job, seen *manifest.Object) (*manifest.Object, error) {
	if mark.IsUnstarted(seen) {
		return nil, o.replace(ctx, seen)
	}
	if d.RetriesJob(seen, o.History.BeforeHead()) {
		return nil, release.StaleIfRaced(o.replace(ctx, seen))
	}
	return o.write(ctx, d, job, seen)
}

// inheritJob records an earlier revision's Job as this one's, and holds it if its outcome is still needed.
func (o *operation) inheritJob(ctx context.Context, run records.Run, live *manifest.Object) error {
	run.State, run.UID, run.Started = records.RunChosen, live.GetUID(), o.Now().UTC()
	switch state, detail := health.Completion(live); {
	case state == health.Healthy:
		run.State = records.RunSucceeded
	case state == health.Failed:
		run.State, run.Detail = records.RunFailed, o.Printable(detail)
	case o.journal.Options.WaitForJobs:
		if _, err := o.Client.Amend(ctx, live, func(live *manifest.Object) { o.markHeld(live, run) }); err != nil {
			return release.StaleIfRaced(err)
		}
	}
	return o.saveRun(ctx, run)
}

// takeUp removes the marks from the kept objects that this revision has declared again.
// It is part of the apply step, since a pass that resumes at a later one has not seen the objects.
func (o *operation) takeUp(ctx context.Context) error {
	var marked []*manifest.Object
	for _, applied := range o.applied {
		if applied == nil {
			continue
		}
		if mark.IsKept(applied) {
			marked = append(marked, applied)
		}
		if !gate.DeletesClaims(applied) || applied.GetCreationTimestamp().Time.Before(o.History.Head().Created) {
			continue
		}
		claims, err := o.Cluster.ListMetadata(ctx, manifest.Claim.WithVersion("v1"), applied.GetNamespace(), mark.KeptLabel)
		if err != nil && !cluster.IsUnauthorized(err) {
			return err
		}
		isOthers := func(claim *manifest.Object) bool { return gate.OrdinalOf(claim, applied) == "" }
		marked = append(marked, slices.DeleteFunc(claims, isOthers)...)
	}
	return release.InParallel(len(marked), func(i int) error {
		return release.Ignore(o.amend(ctx, o.Confirm, marked[i], mark.TakeUp), gate.CannotLook)
	})
}
