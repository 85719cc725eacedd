package engine

import (
	"cmp"
	"context"
	"slices"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// needsTidying reports whether the work that follows an operation is still to do.
// None of it changes what runs, so a crash before it harms nothing.
func needsTidying(f facts) bool {
	head := f.history.Head()
	return !f.tidied && (len(overtaken(f.history)) > 0 || len(surplus(f.history, f.intent.MaxHistory)) > 0 ||
		inventoryIsOff(f.intent, head) || hasUnusedRetry(f.intent, head))
}

// overtaken returns the revisions behind the head that still claim to be deployed, or to be run by Pawl.
func overtaken(history records.History) records.History {
	current, _ := history.LastDeployed()
	return slices.DeleteFunc(slices.Clone(history.BeforeHead()), func(entry records.Entry) bool {
		return !entry.Resumable() && (entry.Status != records.Deployed || entry.UID == current.UID)
	})
}

// surplus returns the oldest revisions beyond the limit. Those that say what is
// in the cluster, and the failure that a rollback answers, stay whatever the limit.
func surplus(history records.History, limit int) records.History {
	if limit == 0 || !history.Head().Stamped() { // Under a person's revision, the last stamp must stay.
		return nil
	}
	needed := len(history.Live())
	if head := history.Head(); head.Stamp.IsRollback() {
		needed = max(needed, 2)
	}
	excess := len(history) - limit
	old := history[:max(0, min(excess, len(history)-max(needed, 1)))]
	// A long run of failures must not grow without end. The inventory remembers their objects.
	failures := history[len(history)-min(needed, len(history)):].BeforeHead().BeforeHead()
	if _, deployed := history.LastDeployed(); deployed && len(failures) > 0 {
		failures = failures[1:]
	}
	return slices.Concat(old, failures[:max(0, min(excess-len(old), len(failures)))])
}

// inventoryIsOff reports whether the declaration lacks its finalizer, or lists other objects than a settled head.
func inventoryIsOff(intent *release.Intent, head records.Entry) bool {
	if !intent.HasFinalizer || !intent.Inventory.Stored() {
		return true
	}
	return settlesInventory(head) && head.Operation.Objects != intent.Inventory.Digest()
}

// settlesInventory reports whether a revision has pruned all that earlier ones left. A rollback leaves data behind.
func settlesInventory(head records.Entry) bool {
	return head.Status == records.Deployed && head.Operation != nil && head.Operation.Objects != "" && head.Operation.Verb != records.Rollback
}

// hasUnusedRetry finds a token that had nothing to retry, and must not fire later.
func hasUnusedRetry(intent *release.Intent, head records.Entry) bool {
	return head.Stamped() && head.Status == records.Deployed && intent.AsksForRetry(head.Stamp)
}

func (p *pass) tidy(ctx context.Context) error {
	for _, entry := range overtaken(p.history) {
		var err error
		switch {
		case entry.Unconfirmed():
			err = p.withdraw(ctx, entry, "a later revision exists")
		case entry.Resumable():
			err = p.restate(ctx, entry, records.Failed, "Abandoned: a later revision was made outside Pawl")
		default:
			err = p.restate(ctx, entry, records.Superseded, "")
		}
		if err != nil {
			return err
		}
	}
	head := p.history.Head()
	if inventoryIsOff(p.intent, head) {
		if err := p.rebuildInventory(ctx); err != nil {
			return err
		}
	}
	for _, entry := range surplus(p.history, p.intent.MaxHistory) {
		if err := p.store.Delete(ctx, entry); err != nil {
			return err
		}
		p.history = slices.DeleteFunc(slices.Clone(p.history), func(other records.Entry) bool { return other.UID == entry.UID })
	}
	if !hasUnusedRetry(p.intent, head) {
		return nil
	}
	stamp := *head.Stamp
	stamp.Retry, head.Stamp = p.intent.RetryToken(), &stamp
	return p.wrote(p.store.Save(ctx, head))
}

func (p *pass) rebuildInventory(ctx context.Context) error {
	objects, err := p.objectsOf(ctx, p.history.Live())
	if err != nil {
		return err
	}
	inventory := release.InventoryOf(objects).Keeping(p.intent.Inventory.Kept())
	if !settlesInventory(p.history.Head()) {
		inventory = inventory.With(p.intent.Inventory)
	}
	return p.hold(ctx, inventory)
}

// restate changes a revision's status, and its description unless that is "".
func (p *pass) restate(ctx context.Context, entry records.Entry, status records.Status, description string) error {
	stored, err := p.load(ctx, entry)
	if err != nil {
		return err
	}
	record := *stored
	record.Info.Status, record.Info.Description = status, cmp.Or(description, record.Info.Description)
	return p.rewrite(ctx, entry, &record)
}
