package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// Deploy writes what must exist before the record of a checked draft, and claims its revision.
// Until the claim, a failure costs no revision, and leaves a running operation alone.
func (e *Executor) Deploy(ctx context.Context, next *prepare.Draft, stamp records.Stamp) release.Result {
	if err := e.writeNamespace(ctx, next.Namespace); err != nil {
		return release.ResultOf(err)
	}
	if result := e.writeCRDs(ctx, next); !result.Done() {
		return result
	}
	if result := e.finishDryRun(ctx, next); !result.Done() {
		return result
	}
	if foreign := next.Operation.ForeignCRDs; len(foreign) > 0 {
		e.Warn(release.EventForeignCRD, "%s", e.Intent.ExplainForeignCRDs(foreign))
	}
	if e.History.Head().Resumable() {
		if err := e.Abandon(ctx, "a newer declaration replaced it"); err != nil {
			return release.ResultOf(err)
		}
	}
	if err := e.claim(ctx, next, stamp); err != nil {
		return release.ResultOf(err)
	}
	for _, warning := range next.Warnings {
		e.Warn(release.EventInputWarning, "%s", warning)
	}
	return release.Done()
}

// Rollback claims a copy of an earlier revision.
func (e *Executor) Rollback(ctx context.Context, next *prepare.Draft, stamp records.Stamp) release.Result {
	if startsJobs(next.Record, records.Rollback) {
		if result := e.AwaitJobs(ctx, records.Inputs{}); !result.Done() {
			return result
		}
	}
	return release.ResultOf(e.claim(ctx, next, stamp))
}

// finishDryRun leaves a refusal to the next pass if a CRD has just been written, since the API server may still go by the old one.
func (e *Executor) finishDryRun(ctx context.Context, next *prepare.Draft) release.Result {
	const schemaLag = time.Second
	err := next.FinishDryRun(ctx)
	if cluster.IsRejected(err) && slices.Contains(next.CRDs.Write, true) {
		return release.Wait(release.Progressing, release.WordingOf(next.Operation.Verb).Running, schemaLag,
			"waiting for the chart's CRDs to take effect")
	}
	return release.ResultOf(next.Blame(e.Intent, err))
}

// writeNamespace creates the one that the records need, unless missing is nil, and gives it the declared metadata.
func (e *Executor) writeNamespace(ctx context.Context, missing *manifest.Object) error {
	if missing != nil {
		if err := e.ConfirmDeclaration(ctx); err != nil { // Nothing would remove it.
			return err
		}
		if _, err := e.Client.Apply(ctx, missing, nil, cluster.ApplyOptions{}); err != nil && !cluster.IsRace(err) {
			return err
		}
	}
	name, metadata := e.Intent.Release.Namespace, e.Intent.NamespaceMetadata
	if metadata == nil {
		return nil
	}
	// No claim protects this write, so it is made only on a namespace that was read before the intent was confirmed.
	live, err := e.Cluster.Namespace(ctx, name)
	if err == nil {
		err = e.ConfirmIntent(ctx)
	}
	if err != nil {
		return err
	}
	wanted := corev1apply.Namespace(name).WithResourceVersion(live.ResourceVersion).
		WithLabels(metadata.Labels).WithAnnotations(metadata.Annotations)
	// Each release has its own manager, so that it removes only the keys that it has set.
	asRelease := metav1.ApplyOptions{FieldManager: "pawl/" + e.Intent.Release.Name, Force: true}
	if _, err := e.Client.Core.Namespaces().Apply(ctx, wanted, asRelease); err != nil {
		return release.StaleIfRaced(fmt.Errorf("set namespaceMetadata on namespace %s: %w", name, err))
	}
	return nil
}

// claim creates the record that follows the head. The claim binds only once
// confirmClaim has passed, which is the first step of running it.
func (e *Executor) claim(ctx context.Context, next *prepare.Draft, stamp records.Stamp) error {
	operation := next.Operation
	operation.Absent = absentAfter(e.View, next) // Before the inventory takes in the revision's objects.
	if err := e.hold(ctx, e.Intent.Inventory.With(next.Inventory)); err != nil {
		return err
	}
	operation.Step, operation.Base, operation.Objects = records.Claimed, e.History.Head().UID, next.Inventory.Digest()
	operation.BaseReopened, operation.Generation = e.History.Head().Reopened(), e.Intent.Generation
	if err := e.Records.Create(ctx, next.Encoded, stamp, operation); err != nil {
		return err
	}
	e.Log.Info("Claimed a revision", "operation", operation.Verb, "revision", stamp.Revision, "why", operation.Why)
	e.claimed = e.History.Head().UID
	e.Memory.running = &running{e.claimed, next.Revision, next.Seen, next.Settled, next.LeftCRDs}
	return nil
}

// confirmClaim checks that, after the claim was made, the head is still the highest revision and
// has the base and the owner that it was made for.
func (e *Executor) confirmClaim(ctx context.Context) error {
	claimed := e.History.Head()
	if claimed.UID != e.claimed {
		return nil // It was observed, and so the history and the owner were read after it was made.
	}
	if claimed.Operation.TakesUp {
		return records.ErrStale // One loss of records looks like the next, so the whole declaration must be read again.
	}
	live, err := e.ListSinceWrite(ctx)
	if err != nil {
		return err
	}
	owner, err := e.Declaration.Identify(ctx)
	if err != nil {
		return err
	}
	if live.Head().UID != claimed.UID || owner.Owner != e.Intent.Owner || owner.Deleting() || live.HasStaleClaim() {
		return e.Withdraw(ctx, claimed, "the release changed while it was being claimed")
	}
	if !live.SameHead(e.History) {
		return records.ErrStale
	}
	e.History = live
	return nil
}

// Withdraw deletes a claim that no one has confirmed, and so has had no effect.
// It fails if someone confirms it first, since that is a write to the record.
func (e *Executor) Withdraw(ctx context.Context, claimed records.Entry, why string) error {
	if err := e.Records.Delete(ctx, claimed); err != nil {
		return err
	}
	e.Log.Info("Withdrew a claim", "revision", claimed.Revision, "why", why)
	return records.ErrStale
}

// FailForeign ends someone else's operation that has gone quiet.
func (e *Executor) FailForeign(ctx context.Context, why string) error {
	if err := e.Confirm(ctx); err != nil {
		return err
	}
	if err := e.Records.Restate(ctx, e.History.Head(), records.Failed, "Marked as failed by Pawl: "+why); err != nil {
		return err
	}
	e.Warn(release.ReasonForeignOperation, "%s, and is now marked as failed", why)
	return nil
}
