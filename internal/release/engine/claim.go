package engine

import (
	"context"
	"errors"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// claim creates the record that follows the head. The claim binds only once
// confirmClaim has passed, which is the first step of running it.
func (p *pass) claim(ctx context.Context, prepared *plan, encoded records.Encoded, stamp records.Stamp, operation *records.Operation, why string) error {
	operation.Absent = p.absentees(prepared)
	if err := p.hold(ctx, p.intent.Inventory.With(prepared.inventory)); err != nil {
		return err
	}
	base := p.history.Head()
	operation.Step, operation.Base, operation.Objects = records.Claimed, base.UID, prepared.inventory.Digest()
	claimed, err := p.store.Create(ctx, encoded, base, stamp, operation)
	if err := p.wrote(claimed, err); err != nil {
		return err
	}
	p.log().Info("Claimed a revision", "operation", operation.Verb, "revision", claimed.Revision, "why", why)
	prepared.uid, prepared.parsed = claimed.UID, nil
	p.memory.plan = prepared
	p.claimed, p.unconfirmed = claimed.UID, false
	p.rival, p.rivalIsElsewhere = "", false
	return nil
}

// confirmClaim checks that, after the claim was made, the head is still the highest revision and
// has the base and the owner that it was made for.
func (p *pass) confirmClaim(ctx context.Context) error {
	claimed := p.history.Head()
	if claimed.UID != p.claimed {
		return nil // This pass found it, and so read the history and the owner after it was made.
	}
	if claimed.Operation.TakesUp {
		p.claimed = "" // One loss of records looks like the next, so the whole declaration must be read again.
		return records.ErrStale
	}
	live, err := p.historySinceWrite(ctx)
	if err != nil {
		return err
	}
	owner, err := p.declaration.Identify(ctx)
	if err != nil {
		return err
	}
	now := p.facts()
	now.history = live
	if live.Head().UID != claimed.UID || owner.Owner != p.intent.Owner || owner.Deleting() || claimIsVoid(now).action != "" {
		return p.withdraw(ctx, claimed, "the release changed while it was being claimed")
	}
	if !live.SameHead(p.history) {
		return records.ErrStale
	}
	p.history = live
	return nil
}

// withdraw deletes a claim that no one has confirmed, and so has had no effect.
// It fails if someone confirms it first, since that is a write to the record.
func (p *pass) withdraw(ctx context.Context, claimed records.Entry, why string) error {
	if err := p.store.Delete(ctx, claimed); err != nil {
		return err
	}
	p.log().Info("Withdrew a claim", "revision", claimed.Revision, "why", why)
	return records.ErrStale
}

// hold gives the declaration its finalizer and inventory, before anything exists that would need them.
func (p *pass) hold(ctx context.Context, inventory release.Inventory) error {
	if err := p.noteCluster(ctx); err != nil {
		return err
	}
	if p.intent.HasFinalizer && p.intent.Inventory.Stored() && p.intent.Inventory.Digest() == inventory.Digest() {
		return nil
	}
	if err := p.declaration.Hold(ctx, inventory); err != nil {
		return err
	}
	p.intent.HasFinalizer, p.intent.Inventory = true, inventory
	return nil
}

// passingTries is how often the API server may fail a newer intent before the running operation goes on without it.
const passingTries = 3

// resume carries on the head's operation, whoever began it, and gives way to a newer intent.
func (p *pass) resume(ctx context.Context) error {
	if err := p.pollWhileRunning(ctx); err != nil {
		return err
	}
	head := p.history.Head()
	if p.intent.Deleting() && head.Operation.Verb != records.Uninstall {
		// A release that is to stay is finished first, unless that needs a person.
		err := p.run(ctx, !p.intent.Orphan)
		if wait, _ := errors.AsType[*pause](err); !errors.Is(err, errCutShort) && (wait == nil || wait.state != release.Stalled) {
			return err
		}
		return p.abandon(ctx, "the declaration was deleted")
	}
	change, rollsBack := p.facts().change(head.Stamp.Tried()), p.facts().asksForRollback()
	if rollsBack && !p.intent.Suspend && !p.intent.Deleting() {
		if err := p.run(ctx, true); !errors.Is(err, errCutShort) {
			return err
		}
		return p.abandon(ctx, "a rollback was asked for")
	}
	if p.intent.Deleting() || change == "" {
		return p.run(ctx, false)
	}
	// The newer intent takes over only once it is known to be sound. Until then the running release is left alone.
	obstacle := p.inputs.err
	if obstacle == nil && !p.intent.Suspend {
		if err := p.run(ctx, true); !errors.Is(err, errCutShort) {
			return err
		}
		obstacle = p.withBackoff(func() error { return p.deploy(ctx, do(actDeploy, "%s", change)) })
		if obstacle == nil || errors.Is(obstacle, records.ErrStale) || !p.history.Head().Resumable() {
			return obstacle
		}
		wait, _ := errors.AsType[*pause](obstacle)
		preparing := wait.state == release.Progressing && wait.reason != release.ReasonDependencyNotReady && wait.reason != release.ReasonAwaitingApproval
		// One failed request is no reason to go on with what is no longer declared.
		if preparing || (wait.reason == release.ReasonClusterUnavailable && p.memory.setback.tries <= passingTries) {
			return obstacle
		}
	}
	err := p.run(ctx, false)
	running, waiting := errors.AsType[*pause](err)
	if !waiting || obstacle == nil {
		return err
	}
	p.recheck = soonest(p.recheck, running.after)
	return obstacle
}
