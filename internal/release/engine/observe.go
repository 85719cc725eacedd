package engine

import (
	"cmp"
	"context"
	"time"

	"k8s.io/utils/ptr"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

const (
	// successorPatience bounds the wait for a successor that exists, and has not had its turn.
	successorPatience = 2 * time.Minute
	successorRecheck  = time.Second
)

// observeAfter reads the history before the declaration. In the other order, an old intent could meet a newer head and undo it.
func (p *pass) observeAfter(ctx context.Context, connected release.Result) release.Result {
	p.startOver()
	if p.observation = (decide.Observation{}); !connected.Done() {
		if err := p.spareIfKindGoes(ctx, nil); err != nil {
			return release.ResultOf(err)
		}
		return connected
	}
	history, freshness, historyErr := p.readHistory(ctx)
	intent, err := p.readDeclaration(ctx, history, freshness)
	if err != nil {
		return release.ResultOf(err)
	} else if intent == nil {
		return release.Wait(release.Gone, "", 0, "")
	}
	// The hint's verdict holds for the whole pass, since a front end's own work was skipped on its word.
	hint := p.Intent
	intent.OtherWriter, p.Intent = cmp.Or(intent.OtherWriter, hint.OtherWriter), intent
	p.Vocabulary = intent.Vocabulary
	if intent.Location() != hint.Location() || intent.Account != hint.Account || intent.Target != hint.Target ||
		!ptr.Equal(intent.Remote, hint.Remote) {
		return release.Stale()
	}
	if err := cmp.Or(p.spareIfKindGoes(ctx, history), historyErr); err != nil {
		return release.ResultOf(err)
	}
	if err := p.lookAround(ctx, history); err != nil {
		return release.ResultOf(err)
	}
	p.readInputs(ctx)
	if err := p.confirmRemote(ctx); err != nil {
		return release.ResultOf(err)
	}
	p.History, p.observation.Freshness = history, freshness
	p.awaitSuccessor(ctx)
	return release.Done()
}

// readHistory lists the records, unless the mirror's head is still as it was.
func (p *pass) readHistory(ctx context.Context) (records.History, decide.Freshness, error) {
	mirrored := p.memory.mirrored
	p.memory.mirrored = nil
	switch {
	case mirrored == nil || mirrored.intent != p.Intent:
	// With no head to read, nothing would show that a tenant may know of these records.
	case len(mirrored.history) == 0 && p.Intent.Trusted && !p.Intent.HasFinalizer,
		len(mirrored.history) > 0 && p.IsUnchanged(ctx, mirrored.history.Head()):
		return mirrored.history, decide.Mirrored, nil
	}
	history, err := p.List(ctx)
	return history, decide.Live, err
}

// readDeclaration believes a cache whose declaration is later than the one that made the mirrored head, and so cannot
// undo that. A claim is confirmed only once the declaration has been written or identified, which shows a later change.
func (p *pass) readDeclaration(ctx context.Context, history records.History, freshness decide.Freshness) (*release.Intent, error) {
	hint, made := p.Intent, history.Head().Operation
	isLater := len(history) == 0 || (made != nil && made.Generation > 0 && made.Generation < hint.Generation && hint.Owns(history))
	if cached, ok := p.Declaration.(release.Recaller); ok && freshness == decide.Mirrored && isLater && !hint.Deleting() {
		return cached.Recall(ctx)
	}
	return p.Declaration.Read(ctx)
}

func (p *pass) readInputs(ctx context.Context) {
	p.charts.Inputs = resolve.Read(ctx, p.Intent, p.inHub, p.Cluster, &p.Secrets)
	for _, read := range p.charts.Inputs.RemoteSources {
		// If the watch does not have it yet, its arrival wakes the release, unless the kubeconfig may not watch.
		if !p.site.Watcher.Notify(ctx, p.memory.waiter, read, "") && read.GetResourceVersion() != "" {
			p.recheck = release.Soonest(p.recheck, release.MaxWait)
		}
	}
}

// lookAround finds out where the release is, and who else has a hand in it. For a settled one it sends no request.
func (p *pass) lookAround(ctx context.Context, history records.History) (err error) {
	found := &p.observation
	if found.Clusters, err = p.identifyClusters(ctx, history); err != nil {
		return err
	}
	if found.OtherOwner, found.OwnerIsElsewhere, err = p.findOtherOwner(ctx, history.LastStamp()); err != nil {
		return err
	}
	// Whoever else writes leaves a head that is not this declaration's, so an ordinary upgrade need not look.
	if head := history.Head(); found.OtherOwner == "" && (!head.Stamped() || head.Stamp.Owner != p.Intent.Owner) {
		hub, err := p.engine.Hub.Cluster.As(cluster.Account{})
		if err == nil {
			found.OtherWriter, err = p.engine.Others.Keeping(ctx, p.View, history, hub, p.began)
		}
		if err != nil {
			return err
		}
	}
	return p.spareIfOwn(ctx, history)
}

// identifyClusters asks again whenever the records are another's, since an address may come to serve another cluster.
func (p *pass) identifyClusters(ctx context.Context, history records.History) (found decide.Clusters, err error) {
	m := p.memory
	if p.Intent.Remote == nil {
		return found, nil
	}
	if m.identified != m.remote || !p.Intent.Owns(history) {
		uid, err := m.remote.UID(ctx)
		if err != nil {
			return found, err
		}
		m.identified, m.remoteUID = m.remote, uid
	}
	found.UID, found.Address = m.remoteUID, decide.AddressPrefix+string(records.DigestOf(m.remote.Address()))
	found.Hub, err = p.engine.identifyHub(ctx)
	return found, err
}

// identifyHub returns "" if the hub's UID may not be read.
func (e *Engine) identifyHub(ctx context.Context) (_ string, err error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.hubUID == "" {
		e.hubUID, err = e.Hub.Cluster.UID(ctx)
	}
	return e.hubUID, err
}

// findOtherOwner looks for the declaration that a stamp names. One in another hub cannot be seen, and counts as living.
func (p *pass) findOtherOwner(ctx context.Context, stamp *records.Stamp) (name string, elsewhere bool, err error) {
	if stamp == nil || stamp.Owner == p.Intent.Owner || stamp.Owner.Kind == records.FileOwner {
		return "", false, nil
	}
	if name, err = p.engine.FindOwner(ctx, stamp.Owner); name != "" || err != nil {
		return name, false, err
	}
	if stamp.Hub.UID != "" {
		if own, err := p.engine.identifyHub(ctx); err != nil || own == stamp.Hub.UID {
			return "", false, err
		}
		return cmp.Or(stamp.Hub.Declaration, "with UID "+string(stamp.Owner.UID)), true, nil
	}
	if p.Intent.Remote != nil {
		name, err = p.engine.Others.FindOwner(ctx, p.Own, stamp.Owner)
	}
	return name, name != "", err
}

// awaitSuccessor counts from when this process first saw the offer, so that no clock but its own matters,
// and a controller that was down gives both halves of a rename their turn.
func (p *pass) awaitSuccessor(ctx context.Context) {
	m, found, uid := p.memory, &p.observation, p.Intent.Owner.UID
	if found.Successor, found.SuccessorWait = "", 0; !p.Intent.Deleting() || p.History.Head().Offer.By != uid {
		return
	}
	if m.offeredBy != uid {
		m.offeredBy, m.offerSeen = uid, p.Now()
	}
	if waited := p.Now().Sub(m.offerSeen); waited < p.engine.RenameWindow {
		found.SuccessorWait = p.engine.RenameWindow - waited
	} else if p.engine.FindSuccessor != nil && waited < successorPatience {
		if found.Successor = p.engine.FindSuccessor(ctx, p.Intent); found.Successor != "" {
			found.SuccessorWait = successorRecheck
		}
	}
}
