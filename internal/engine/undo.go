package engine

import (
	"context"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/cluster"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/ledger"
	"pawl.dev/pawl/internal/manifest"
)

// suspects are the objects that this process has set out to create, and for
// which it has not yet seen its claim hold afterwards. The API server cannot
// refuse a create from a replica that has fallen behind, so that replica undoes it.
type suspects struct {
	mutex   sync.Mutex
	objects map[manifest.Key]suspect
	// intent is the one under which they were created.
	intent *Intent
}

type suspect struct {
	// mark is zero for an ordinary manifest object.
	mark mark
}

func (s *suspects) suspect(desired *manifest.Object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.objects == nil {
		s.objects = map[manifest.Key]suspect{}
	}
	s.objects[manifest.KeyOf(desired)] = suspect{mark: markOf(desired)}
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
	p.memory.suspect(desired)
	return p.client.Apply(ctx, desired, nil, cluster.ApplyOptions{Lenient: lenient})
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
	found := map[manifest.Key]*manifest.Object{}
	suspects := p.memory.list()
	for key, suspect := range suspects {
		live, err := p.client.Get(ctx, key)
		if err != nil && !cluster.IsUnauthorized(err) {
			return err
		}
		if live != nil && markOf(live) == suspect.mark {
			found[key] = live
		} else {
			p.memory.clear(key)
		}
	}
	if len(found) == 0 {
		return nil
	}
	history, err := p.store.History(ctx)
	if cluster.IsUnauthorized(err) || fault.IsPermanent(err) {
		for key := range found {
			p.memory.clear(key) // Nothing can be judged, now or later.
		}
		return nil
	}
	if err != nil {
		return err
	}
	wanted, err := p.wantedBy(ctx, history)
	if err != nil {
		return err
	}
	for key, live := range found {
		switch marked := suspects[key].mark; {
		case marked.Operation != "" && isGated(live):
			err = sweep(ctx, p.client, live, history)
		case marked.Operation != "" && marked.Step != ledger.Apply:
			if !holdsData(key) && !hookIsWanted(live, history) {
				err = discard(ctx, p.client, live)
			}
		case holdsData(key) && wanted != nil:
			// Another replica may have put it to use, and a rollback spared it. The inventory has it.
		case !wanted[key] && p.removable(live) && !manifest.HasResourcePolicy(live):
			var unused []*manifest.Object
			if unused, err = p.spareCRDsInUse(ctx, []*manifest.Object{live}); len(unused) > 0 {
				p.log().Info("Undoing a create that outlived its claim", "object", p.printable(key.String()))
				err = p.client.Delete(ctx, live, metav1.DeletePropagationBackground)
			}
			err = ignore(err, fault.IsPermanent)
		}
		if err != nil {
			return staleIfRaced(err)
		}
		p.memory.clear(key)
	}
	return nil
}

// wantedBy returns the objects that a history accounts for, or nil if the release is gone or going.
func (p *pass) wantedBy(ctx context.Context, history ledger.History) (map[manifest.Key]bool, error) {
	if head := history.Head(); len(history) == 0 || (head.Resumable() && head.Operation.Verb == ledger.Uninstall && head.Operation.Step != ledger.PreHooks) {
		return nil, nil
	}
	live := history.Live()
	// Once the head has pruned, the revisions before it account for nothing.
	if head := history.Head(); head.Resumable() && hasPruned(head.Operation) {
		live = ledger.History{head}
	}
	objects, err := p.objectsOf(ctx, live)
	if err == nil {
		err = p.place(ctx, objects)
	}
	return keysOf(objects), err
}

func hasPruned(operation *ledger.Operation) bool {
	deploying := operation.Verb == ledger.Install || operation.Verb == ledger.Upgrade
	return deploying && (operation.Step == ledger.Wait || operation.Step == ledger.PostHooks || operation.Step == ledger.Test)
}

// hookIsWanted reports whether the operation that a hook object was made for has chosen it, or still may.
func hookIsWanted(live *manifest.Object, history ledger.History) bool {
	entry, run, found := runOf(live, history)
	if !found {
		return false
	}
	if run != nil && run.UID == live.GetUID() {
		return true
	}
	return mayStillChoose(entry, run, markOf(live), history)
}
