package engine

import (
	"context"
	"slices"
	"time"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// A rename deletes one declaration and creates another, in either order. The deleted one therefore offers its
// release on the head, and waits a moment. An heir takes it by writing the stamp with its own rights, and the
// uninstall begins with a write to the same record, so only one of the two happens.

const (
	// DefaultRenameWindow is how long a deleted declaration waits for an heir that does not exist yet.
	DefaultRenameWindow = 3 * time.Second
	// heirPatience bounds the wait for one that exists, and has not had its turn.
	heirPatience = 2 * time.Minute
	heirRecheck  = time.Second
)

// HeirFinder names a declaration of the same release that may be about to take it over, or returns "".
type HeirFinder func(ctx context.Context, intent *release.Intent) string

// heirWait is how long a deleted declaration still waits, and for whom if that is known.
type heirWait struct {
	left time.Duration
	heir string
}

func (f facts) uninstalling() bool {
	head := f.history.Head()
	return head.Resumable() && head.Operation.Verb == records.Uninstall
}

func (f facts) hasOffered() bool { return f.history.Head().Offer.By == f.intent.Owner.UID }

func releaseAwaitsAnHeir(f facts) decision {
	switch head := f.history.Head(); {
	case !f.intent.Deleting() || f.tidied || len(f.history.Live()) == 0 || (!f.owned() && !f.intent.Inherited):
	case f.uninstalling() || (head.Busy() && !head.Resumable()):
	case !f.hasOffered():
		return do(actOffer, "the declaration was deleted")
	case f.intent.Orphan || f.heirWait.left == 0:
	case f.heirWait.heir != "":
		return report(release.Progressing, release.ReasonHandingOver, "waiting for %s to take the release over", f.heirWait.heir).again(f.heirWait.left)
	default:
		return report(release.Progressing, release.ReasonHandingOver, "waiting a moment before the uninstall, in case this is a rename").again(f.heirWait.left)
	}
	return decision{}
}

// inherits reports whether the release is on offer, and can be taken as it is. A person's revision
// goes on standing only if it was there when the offer was made.
func (f facts) inherits() bool {
	offer, open := f.history.Offer()
	unchanged := offer.Inventory != "" && f.change(f.history.LastStamp().Tried()) == ""
	return open && (f.history.Head().Stamped() || unchanged || (f.rival != "" && offer.Inventory != ""))
}

func (p *pass) offer(ctx context.Context) error {
	offer := records.Offer{By: p.intent.Owner.UID, Inventory: p.intent.Inventory.String()}
	if err := p.wrote(p.store.Offer(ctx, p.history.Head(), offer)); err != nil {
		return err
	}
	if err := p.confirmWrite(ctx); err != nil {
		return err
	}
	p.unconfirmed = false
	p.awaitHeir(ctx)
	return nil
}

// awaitHeir counts from when this process first saw the offer, so that no clock but its own matters,
// and a controller that was down gives both halves of a rename their turn.
func (p *pass) awaitHeir(ctx context.Context) {
	if p.heirWait = (heirWait{}); !p.intent.Deleting() || p.history.Head().Offer.By != p.intent.Owner.UID {
		return
	}
	offered := &p.memory.offered
	if offered.by != p.intent.Owner.UID {
		offered.by, offered.since = p.intent.Owner.UID, time.Now()
	}
	waited := time.Since(offered.since)
	if waited < p.RenameWindow {
		p.heirWait.left = p.RenameWindow - waited
	} else if p.FindHeir != nil && waited < heirPatience {
		if heir := p.FindHeir(ctx, p.intent); heir != "" {
			p.heirWait = heirWait{left: heirRecheck, heir: heir}
		}
	}
}

// takeOver puts this declaration's name on a release whose owner has offered it or is gone, and changes nothing else.
func (p *pass) takeOver(ctx context.Context, why string) error {
	var inherited release.Inventory
	if offer, open := p.history.Offer(); open {
		inherited = release.ParseInventory(offer.Inventory)
	}
	if err := p.hold(ctx, p.intent.Inventory.With(inherited)); err != nil {
		return err
	}
	if err := p.wrote(p.store.Save(ctx, p.restamped())); err != nil {
		return err
	}
	p.rival, p.rivalIsElsewhere = "", false
	p.announce(release.EventAdopted, "adopted revision %d, %s", p.history.Head().Revision, why)
	return nil
}

// restamped returns the record that says who owns the release, as it would be with this declaration's name.
func (p *pass) restamped() records.Entry {
	last := p.history.LastStamp()
	entry := p.history[slices.IndexFunc(p.history, func(entry records.Entry) bool { return entry.Stamp == last })]
	stamp := *last
	stamp.Owner, stamp.Hub = p.intent.Owner, p.hubToStamp()
	entry.Stamp = &stamp
	return entry
}
