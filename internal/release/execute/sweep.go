package execute

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// SweepJob frees a Job or Pod that Pawl holds for no operation, and deletes it if it never started. It reports whether
// the object is still held. Freeing takes no more than the right to patch, which whoever forges a mark has already.
func SweepJob(ctx context.Context, client *cluster.Client, key manifest.Key) (held bool, err error) {
	live, err := client.Get(ctx, key)
	if err != nil || live == nil || live.GetLabels()[mark.HeldLabel] == "" {
		return false, err
	}
	var history records.History
	if marked := mark.RunOf(live); marked.Format > mark.Format {
		return false, nil
	} else if len(validation.IsDNS1123Label(marked.Namespace)) == 0 && len(validation.IsValidLabelValue(marked.Release)) == 0 {
		at := records.Location{Driver: marked.Driver, Namespace: marked.Namespace, Name: marked.Release}
		if history, err = records.NewStore(client.Core, client.Metadata, at).History(ctx); err != nil {
			return false, err
		}
	}
	return mark.IsNeeded(live, history), sweep(ctx, client, live, history)
}

// SweepRelease is SweepJob for all of one release's: an abandoned operation can leave a Job that never starts.
func (e *Executor) SweepRelease(ctx context.Context) error {
	var held []*manifest.Object
	for _, kind := range []schema.GroupKind{manifest.Job, manifest.Pod} {
		namespace := e.Intent.Release.Namespace
		err := e.Cluster.Each(ctx, kind.WithVersion("v1"), namespace, mark.HeldLabel, func(live *manifest.Object) error {
			if at, known := mark.LocationOf(live); known && at == e.Intent.Location() {
				held = append(held, live)
			}
			return nil
		})
		if err != nil && !cluster.IsUnauthorized(err) {
			return err
		}
	}
	history, err := e.List(ctx)
	for i := 0; err == nil && i < len(held); i++ {
		err = redact.Name(sweep(ctx, e.Client, held[i], history), held[i].GetName())
	}
	return err
}

// sweep judges an object that was read before history.
func sweep(ctx context.Context, client *cluster.Client, live *manifest.Object, history records.History) error {
	if mark.IsNeeded(live, history) {
		return nil
	}
	// A later operation may have taken the object on since, so only the state that was judged is touched.
	if mark.WasBornGated(live) {
		return dismiss(ctx, client, live)
	}
	_, err := client.Amend(ctx, live, mark.Unhold)
	return err
}

// SweepClaims withdraws the unconfirmed claims on a release whose owners are
// gone, since no declaration is left to do so. It reports whether it found any claim.
func SweepClaims(ctx context.Context, writer *records.Writer, findOwner release.OwnerFinder) (found bool, err error) {
	history, err := writer.List(ctx)
	for _, entry := range history {
		if !entry.Unconfirmed() {
			continue
		}
		owner, findErr := findOwner(ctx, entry.Stamp.Owner)
		if findErr == nil && owner == "" {
			findErr = deleteVoidClaim(ctx, writer, entry)
		}
		found, err = true, errors.Join(err, findErr)
	}
	return found, err
}

// deleteVoidClaim spares a finished revision whose labels someone has changed to those of a claim.
func deleteVoidClaim(ctx context.Context, writer *records.Writer, entry records.Entry) error {
	record, err := writer.Load(ctx, entry)
	if err != nil || !record.Info.Status.IsPending() {
		return release.Ignore(err, fault.IsPermanent)
	}
	return writer.Delete(ctx, entry)
}

// withObject repeats a write for as long as it races with changes to the very object that live is.
func withObject(ctx context.Context, client *cluster.Client, live *manifest.Object, write func(*manifest.Object) error) error {
	uid := live.GetUID()
	for race := 1; ; race++ {
		err := write(live)
		if !cluster.IsRace(err) || race == release.MaxRaces {
			return err
		}
		if live, err = client.Get(ctx, manifest.KeyOf(live)); err != nil || live == nil || live.GetUID() != uid {
			return err
		}
	}
}

// dismiss ends Pawl's interest in a Job or Pod. One that never started is
// deleted first, so that nothing can start it once its finalizer is gone.
func dismiss(ctx context.Context, client *cluster.Client, live *manifest.Object) error {
	return withObject(ctx, client, live, func(live *manifest.Object) error {
		if mark.IsGated(live) && live.GetDeletionTimestamp() == nil {
			if err := client.Delete(ctx, live, metav1.DeletePropagationBackground); err != nil {
				return err
			}
		}
		// After a delete this races with it, and is repeated on the terminating object, if a finalizer has kept that.
		_, err := client.Amend(ctx, live, mark.Unhold)
		return err
	})
}

// discard deletes the very object that live is, held or not.
func discard(ctx context.Context, client *cluster.Client, live *manifest.Object) error {
	return withObject(ctx, client, live, func(live *manifest.Object) (err error) {
		if mark.IsGated(live) {
			return dismiss(ctx, client, live)
		}
		if live, err = client.Amend(ctx, live, mark.Unhold); err != nil || live.GetDeletionTimestamp() != nil {
			return err
		}
		return client.Delete(ctx, live, metav1.DeletePropagationBackground)
	})
}
