package engine

import (
	"context"
	"time"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// mirrorPatience is how long a watch may trail this process's own writes before the API server is asked instead.
const mirrorPatience = 500 * time.Millisecond

// Glance returns the outcome for a release whose mirrored history shows nothing
// to do. A mirror may be stale, so that outcome may only confirm an earlier one.
func (e *Engine) Glance(ctx context.Context, intent *release.Intent, memory *Memory) (release.Outcome, bool) {
	memory.foreseen = nil
	mirror := e.Mirrors[intent.Driver]
	if mirror == nil || intent.Remote != nil || memory.HasSuspects() {
		return release.Outcome{}, false
	}
	history, mirrored := mirror.Await(ctx, intent.Location(), memory.position, mirrorPatience)
	p := &pass{Engine: e, memory: memory, began: time.Now(), intent: intent, history: history, observed: true}
	if !mirrored || history.Head().Busy() || p.connect(ctx) != nil {
		return release.Outcome{}, false
	}
	if p.awaitHeir(ctx); p.heirWait.left > 0 {
		if chosen := decide(p.facts()); chosen.reason == release.ReasonHandingOver {
			return p.outcome(ctx, chosen), true
		}
	}
	if len(history) == 0 || intent.Deleting() {
		memory.foreseen = &forecast{intent, history}
		return release.Outcome{}, false
	}
	if _, described := p.chartWithoutReading(history.Head()); !described || !p.facts().owned() {
		return release.Outcome{}, false
	}
	p.inputs = p.readInputs(ctx)
	switch chosen := decide(p.facts()); chosen.action {
	case actReport:
		return p.outcome(ctx, chosen), true
	case actDeploy:
		memory.foreseen = &forecast{intent, history}
	}
	return release.Outcome{}, false
}

// IsMidOperation reports whether the mirror shows an unfinished operation on a local release.
func (e *Engine) IsMidOperation(intent *release.Intent) bool {
	history, err := e.Mirrors[intent.Driver].History(intent.Location())
	return err == nil && history.Head().Busy()
}

// forecast is a mirrored history that seemed to call for a new revision or an uninstall. The pass that
// follows may begin with it, since either is confirmed before it has any effect. That spares a list
// of the records, which costs the API server a scan of the namespace's Secrets.
type forecast struct {
	intent  *release.Intent
	history records.History
}

// readHistory lists the records, unless the forecast's head is still as it was.
func (p *pass) readHistory(ctx context.Context) (records.History, error) {
	foreseen := p.memory.foreseen
	p.memory.foreseen, p.unconfirmed = nil, false
	if foreseen == nil || foreseen.intent != p.intent {
		return p.store.History(ctx)
	}
	if len(foreseen.history) == 0 {
		// With no head to read, nothing would show that a tenant may know of these records.
		if p.unconfirmed = p.intent.Trusted && !p.intent.HasFinalizer; !p.unconfirmed {
			return p.store.History(ctx)
		}
		return nil, nil
	}
	head := foreseen.history.Head()
	record, err := p.store.LoadUnchanged(ctx, head)
	if err != nil {
		return p.store.History(ctx)
	}
	p.keep(head, record)
	p.unconfirmed = true
	return foreseen.history, nil
}

// mayActOnForecast reports whether an action brings its own confirmation. A finalizer shows that
// some replica has claimed a revision, which an empty mirror then has yet to hear of.
func (p *pass) mayActOnForecast(chosen action) bool {
	if len(p.history) == 0 {
		return chosen == actDeploy && !p.intent.HasFinalizer
	}
	return chosen == actDeploy || chosen == actOffer || chosen == actUninstall
}

// historySinceWrite returns the history as it was at some moment after this pass's last write to
// the head. A watch that has delivered that write proves as much as a list made after it.
func (p *pass) historySinceWrite(ctx context.Context) (records.History, error) {
	if mirror := p.Mirrors[p.intent.Driver]; mirror != nil {
		if history, mirrored := mirror.Await(ctx, p.intent.Location(), p.history.Position(), mirrorPatience); mirrored && history.SameHead(p.history) {
			return history, nil
		}
	}
	return p.store.History(ctx)
}

// confirmWrite is confirm for what was read or created before this pass's last write to the head.
func (p *pass) confirmWrite(ctx context.Context) error {
	return p.confirmAgainst(p.historySinceWrite(ctx))
}
