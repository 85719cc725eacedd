package engine

import (
	"context"
	"maps"
	"sync"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// suspects are the objects that may have been created for a claim that was lost. The API server cannot refuse
// such a create. They are those that this process has set out to create, until it has seen its claim
// hold afterwards, and the absentees that have appeared, whose creator may have died.
type suspects struct {
	mutex   sync.Mutex
	objects map[manifest.Key]suspect
	// intent is the one under which they came to be suspected.
	intent *release.Intent
	// sighted holds the resourceVersion at which each absentee that exists was last suspected.
	sighted map[records.Absentee]string
}

type suspect struct {
	// sent and mark are those of this process's own create. The mark is zero for an ordinary manifest object.
	sent time.Time
	mark mark
	// warrant is set for an absentee.
	warrant *warrant
}

func (s suspect) is(live *manifest.Object, release records.Location) bool {
	if s.warrant != nil {
		return s.warrant.covers(live, release)
	}
	return markOf(live) == s.mark
}

func (s *suspects) add(key manifest.Key, added suspect) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.objects == nil {
		s.objects = map[manifest.Key]suspect{}
	}
	s.objects[key] = added
}

func (s *suspects) clear(key manifest.Key) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.objects, key)
}

func (s *suspects) list() map[manifest.Key]suspect {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return maps.Clone(s.objects)
}

// HasSuspects reports whether Undo has work to do.
func (s *suspects) HasSuspects() bool { return len(s.list()) > 0 }

// create writes an object of the manifest that does not exist.
func (p *pass) create(ctx context.Context, desired *manifest.Object, lenient bool) (*manifest.Object, error) {
	p.beginCreate(desired)
	return p.client.Apply(ctx, desired, nil, cluster.ApplyOptions{Lenient: lenient})
}

// beginCreate remembers an object and marks it, so that this process or any other can undo its creation.
func (p *pass) beginCreate(desired *manifest.Object) {
	p.memory.add(manifest.KeyOf(desired), suspect{sent: time.Now(), mark: markOf(desired)})
	if !isGated(desired) {
		manifest.SetAnnotation(desired, manifest.CreatedUnderAnnotation, p.history.Head().ResourceVersion)
	}
}

// Undo deals with the suspects of an earlier pass, whose declaration may be gone.
func (e *Engine) Undo(ctx context.Context, memory *Memory) error {
	p := &pass{Engine: e, memory: memory, intent: memory.intent}
	if err := p.connect(ctx); err != nil {
		if p.intent.Remote == nil {
			return err
		}
		return nil // The next pass that reaches the cluster tries again, and says why this one could not.
	}
	return p.undoStrayCreates(ctx)
}

// undoStrayCreates deletes the suspects that the release's head does not want.
// It reads them before the history, so that what it deletes is not a later operation's.
func (p *pass) undoStrayCreates(ctx context.Context) error {
	suspects := p.memory.list()
	found, err := p.readSuspects(ctx, suspects)
	if err != nil || len(found) == 0 {
		return err
	}
	now, readErr := p.readStanding(ctx)
	for key, live := range found {
		err := readErr
		switch suspect := suspects[key]; {
		case err != nil:
		case suspect.warrant != nil || !now.lost:
			err = p.undoCreate(ctx, live, now)
		case time.Since(suspect.sent) < longestFlight:
			continue // It can be judged once the release has been taken up again.
		}
		if err != nil && !cluster.IsUnauthorized(err) && !fault.IsPermanent(err) { // Those would be no different later.
			return staleIfRaced(err)
		}
		p.memory.clear(key)
	}
	return nil
}

// readSuspects returns the live forms of the suspects that still need a judgement, and clears the others.
func (p *pass) readSuspects(ctx context.Context, suspects map[manifest.Key]suspect) (map[manifest.Key]*manifest.Object, error) {
	found := map[manifest.Key]*manifest.Object{}
	for key, suspect := range suspects {
		live, err := p.client.Get(ctx, key)
		if err != nil && !cluster.IsUnauthorized(err) {
			return nil, err
		}
		if live == nil || !suspect.is(live, p.intent.Location()) || live.GetLabels()[KeptLabel] != "" {
			p.memory.clear(key)
		} else {
			found[key] = live
		}
	}
	return found, nil
}

// standing is what the records said of a release at one moment.
type standing struct {
	history records.History
	// wanted holds the objects that the history accounts for, and gone is set if the release is gone or going.
	wanted []*manifest.Object
	gone   bool
	// lost is set if there are no records although the declaration lives.
	lost bool
}

func (p *pass) readStanding(ctx context.Context) (standing, error) {
	history, err := p.store.History(ctx)
	if err != nil {
		return standing{}, err
	}
	if len(history) == 0 {
		owner, err := p.FindOwner(ctx, p.intent.Owner)
		return standing{gone: true, lost: owner != ""}, err
	}
	head, live := history.Head(), history.Live()
	if head.Resumable() && head.Operation.Verb == records.Uninstall && head.Operation.Step != records.PreHooks {
		return standing{history: history, gone: true}, nil
	}
	// Once the head has pruned, the revisions before it account for nothing.
	if head.Resumable() && hasPruned(head.Operation) {
		live = records.History{head}
	}
	wanted, err := p.objectsOf(ctx, live)
	if err == nil {
		err = p.place(ctx, wanted)
	}
	return standing{history: history, wanted: wanted}, err
}

func (p *pass) undoCreate(ctx context.Context, live *manifest.Object, now standing) error {
	marked := markOf(live)
	isHook := marked.Operation != "" && marked.Step != records.Apply
	switch {
	case marked.Operation != "" && isGated(live):
		return sweep(ctx, p.client, live, now.history)
	case keysOf(now.wanted)[manifest.KeyOf(live)] || manifest.HasResourcePolicy(live) || (live.GetDeletionTimestamp() != nil && !isHeld(live)):
		return nil
	case isHook && hookIsWanted(live, now.history), !isHook && !p.removable(live):
		return nil
	}
	judged, err := p.gateForStrays(now, isHook).judge(ctx, []*manifest.Object{live})
	if err != nil {
		return err
	}
	if len(judged.doomed) > 0 {
		p.log().Info("Undoing a create that outlived its claim", "object", p.printable(manifest.KeyOf(live).String()))
	}
	if !isHook {
		return p.remove(ctx, func(ctx context.Context) error { return p.confirmStanding(ctx, now) }, judged)
	}
	if len(judged.doomed) == 0 {
		return nil
	}
	return discard(ctx, p.client, live)
}

// gateForStrays has no consent, since the declaration that gave it may have changed its mind since.
func (p *pass) gateForStrays(now standing, isHook bool) deleteGate {
	g := p.newGate(now.wanted)
	if now.gone {
		g = p.uninstallGate()
	}
	g.consent, g.crdsInUse = false, release.LeaveCRDsInUse
	if head := now.history.Head(); isHook || (!now.gone && head.Stamped() && head.Stamp.IsRollback()) {
		return g.inRollback(false)
	}
	return g
}

func (p *pass) confirmStanding(ctx context.Context, then standing) error {
	now, err := p.store.History(ctx)
	if err == nil && !now.SameHead(then.history) {
		return records.ErrStale
	}
	return err
}

func hasPruned(operation *records.Operation) bool {
	deploying := operation.Verb == records.Install || operation.Verb == records.Upgrade
	return deploying && (operation.Step == records.Wait || operation.Step == records.PostHooks || operation.Step == records.Test)
}

// hookIsWanted reports whether the operation that a hook object was made for has chosen it, or still may.
func hookIsWanted(live *manifest.Object, history records.History) bool {
	entry, run, found := runOf(live, history)
	if !found {
		return false
	}
	if run != nil && run.UID == live.GetUID() {
		return true
	}
	return mayStillChoose(entry, run, markOf(live), history)
}
