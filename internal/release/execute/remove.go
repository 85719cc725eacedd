package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// holding says what is held back for the sake of deleted objects that linger.
type holding int

const (
	// holdWhatMayServe holds all that they may need until the timeout, and after that their operator.
	holdWhatMayServe holding = iota
	holdOperator
	holdNothing
)

// remove carries out a verdict on objects that were read before this call. It deletes in order of need.
func (e *Executor) remove(ctx context.Context, confirm release.Confirmer, judged gate.Verdict, hold holding) release.Result {
	admission, turns := judged.Turns()
	err := e.deleteAdmission(ctx, confirm, admission)
	if err == nil {
		err = e.unmarkSpared(ctx, confirm, judged.Spared)
	}
	if err != nil {
		return release.ResultOf(err)
	}
	unmarked := slices.DeleteFunc(slices.Clone(judged.Keep), func(kept gate.Kept) bool { return mark.IsKept(kept.Live) })
	isDue := func(live *manifest.Object) bool { return live.GetDeletionTimestamp() == nil || mark.IsHeld(live) }
	if len(unmarked) == 0 && !slices.ContainsFunc(judged.Delete, isDue) {
		return release.Done()
	}
	if err = confirm(ctx); err == nil {
		err = release.InParallel(len(unmarked), func(i int) error { return e.markKept(ctx, confirm, unmarked[i], "") })
	}
	if err != nil {
		return release.ResultOf(err)
	}
	for _, live := range judged.Delete {
		if result := e.secureClaims(ctx, confirm, live, judged.Claims[live.GetUID()]); !result.Done() {
			return result
		}
	}
	for i, turn := range turns {
		if err := e.deleteAll(ctx, confirm, turn); err != nil {
			return release.ResultOf(err)
		}
		lingering := slices.DeleteFunc(turn, func(live *manifest.Object) bool { return !judged.Lingers(live) })
		if result := e.awaitFinalizers(ctx, lingering, slices.Concat(turns[i+1:]...), hold); !result.Done() {
			return result
		}
	}
	return release.Done()
}

// awaitFinalizers holds later back while the deleted objects that linger may need it. Past the timeout, only their running
// operator is a reason to: deleting that would block them for good, but otherwise they may be waiting for later to go.
func (e *Executor) awaitFinalizers(ctx context.Context, lingering, later []*manifest.Object, hold holding) release.Result {
	if hold == holdNothing || !gate.MayNeed(lingering, later) {
		return release.Done()
	}
	lingering, err := gate.Due(ctx, e.View, lingering)
	if err != nil {
		return release.ResultOf(err)
	}
	for _, live := range lingering {
		if hold == holdWhatMayServe && e.patienceLeft(live) > 0 {
			return e.awaitDeleted(ctx, live, lingering)
		}
	}
	for _, sameKind := range manifest.ByKind(lingering) {
		live := sameKind[0]
		if operator := gate.OperatorOf(live, later); operator != nil {
			result := e.awaitDeleted(ctx, live, lingering)
			if result.Wait != nil {
				result.Wait.Message += fmt.Sprintf("; %s stays until then, as its likely operator", manifest.KeyOf(operator))
			}
			return result
		}
	}
	return release.Done()
}

func (e *Executor) deleteAdmission(ctx context.Context, confirm release.Confirmer, admission []*manifest.Object) error {
	if len(admission) == 0 {
		return nil
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	return e.deleteAll(ctx, confirm, admission)
}

func (e *Executor) deleteAll(ctx context.Context, confirm release.Confirmer, objects []*manifest.Object) error {
	for _, sameKind := range manifest.ByKind(objects) {
		err := release.InParallel(len(sameKind), func(i int) error { return e.delete(ctx, confirm, sameKind[i]) })
		if err != nil && !errors.Is(err, cluster.ErrUnknownKind) { // Its CRD or APIService may have gone.
			return err
		}
	}
	return nil
}

func (e *Executor) delete(ctx context.Context, confirm release.Confirmer, judged *manifest.Object) error {
	return e.Fenced(ctx, confirm, judged, judged, func(live *manifest.Object) error {
		switch {
		case !gate.IsRemovable(e.View, live):
			return nil
		case mark.IsHeld(live):
			return discard(ctx, e.Client, live)
		case live.GetDeletionTimestamp() != nil:
			return nil
		case !gate.IsAsJudged(live, judged):
			return records.ErrStale
		}
		gone, err := e.Client.Remove(ctx, live, cmp.Or(e.removal().Propagation, metav1.DeletePropagationBackground))
		if gone {
			e.gone.Store(live.GetUID(), true)
		}
		return err
	})
}

// secureClaims is done once deleting a StatefulSet will leave its claims. Its controller would put
// a removed owner reference back, so the policy is changed first, and must be seen to have arrived.
func (e *Executor) secureClaims(
	ctx context.Context, confirm release.Confirmer, set *manifest.Object, claims []*manifest.Object,
) release.Result {
	if len(claims) == 0 {
		return release.Done()
	}
	for _, kept := range gate.ClaimsAtRisk(set, claims) {
		if !mark.IsKept(kept.Live) {
			if err := e.markKept(ctx, confirm, kept, set.GetName()); err != nil {
				return release.ResultOf(err)
			}
			e.announceKept(ctx, kept)
		}
	}
	if gate.DeletesClaims(set) {
		var err error
		if set, err = e.Client.Amend(ctx, set, gate.RetainClaims); err != nil {
			return release.ResultOf(release.StaleIfRaced(err))
		}
	}
	if observed, _ := manifest.Field(set, "status", "observedGeneration").(int64); observed < set.GetGeneration() {
		return waitFor(set, "waiting for %s to let go of its claims", manifest.KeyOf(set))
	}
	isSet := func(owner metav1.OwnerReference) bool { return owner.UID == set.GetUID() }
	// The controller sees only to the claims of pods that exist.
	return release.ResultOf(release.InParallel(len(claims), func(i int) error {
		if !gate.IsOwnedBy(claims[i], set) {
			return nil
		}
		return e.amend(ctx, confirm, claims[i], func(live *manifest.Object) {
			live.SetOwnerReferences(slices.DeleteFunc(live.GetOwnerReferences(), isSet))
		})
	}))
}

// markKept lets people find an object when its declaration has gone. One that may not be marked is kept all the same.
func (e *Executor) markKept(ctx context.Context, confirm release.Confirmer, kept gate.Kept, statefulSet string) error {
	by := e.Intent.Release
	marked := mark.Kept{Namespace: by.Namespace, Release: by.Name, Why: e.Printable(kept.Why), StatefulSet: statefulSet}
	return release.Ignore(e.amend(ctx, confirm, kept.Live, marked.Put), gate.CannotLook)
}

// unmarkSpared removes the creation mark from objects that outlive their place in the release.
// With it, one would pass for a late create as soon as someone took its keep policy off.
func (e *Executor) unmarkSpared(ctx context.Context, confirm release.Confirmer, spared []*manifest.Object) error {
	isUnmarked := func(live *manifest.Object) bool {
		return manifest.Annotation(live, manifest.CreatedUnderAnnotation) == ""
	}
	if spared = slices.DeleteFunc(spared, isUnmarked); len(spared) == 0 {
		return nil
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	return release.InParallel(len(spared), func(i int) error {
		return release.Ignore(e.amend(ctx, confirm, spared[i], mark.TakeUp), gate.CannotLook)
	})
}
