package execute

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// A create cannot be fenced against a deletion, so one that is made for a lost claim must be undone. Its sender
// remembers it until the claim is confirmed again. In case the sender dies, each operation lists the objects that
// should be absent after it, and one of those that appears is judged too.

// Creates are the objects that may be late creates.
type Creates struct {
	mutex   sync.Mutex
	objects map[manifest.Key]create
	// intent is the one under which they were added.
	intent *release.Intent
}

// create says how to recognise one. It is this process's own, unless absence is set.
type create struct {
	sent time.Time
	// mark is zero for an ordinary manifest object.
	mark    mark.Run
	absence *Absence
}

func (c create) is(live *manifest.Object, at records.Location) bool {
	if c.absence != nil {
		return c.absence.isBrokenBy(live, at)
	}
	return mark.RunOf(live) == c.mark
}

func (c *Creates) add(intent *release.Intent, key manifest.Key, added create) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.objects == nil {
		c.objects = map[manifest.Key]create{}
	}
	c.objects[key], c.intent = added, intent
}

func (c *Creates) forget(key manifest.Key) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.objects, key)
}

func (c *Creates) list() map[manifest.Key]create {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return maps.Clone(c.objects)
}

// Pending returns the intent with whose rights UndoLateCreates has work to do, or nil if it has none.
func (c *Creates) Pending() *release.Intent {
	if len(c.list()) == 0 {
		return nil
	}
	return c.intent
}

// Create writes an object of the manifest that does not exist. KeepCreated must follow.
func (e *Executor) Create(ctx context.Context, desired *manifest.Object, how cluster.ApplyOptions) (*manifest.Object, error) {
	e.beginCreate(desired)
	return e.Client.Apply(ctx, desired, nil, how)
}

// beginCreate remembers an object and marks it, so that this process or any other can undo its creation.
func (e *Executor) beginCreate(desired *manifest.Object) {
	e.Memory.Creates.add(e.Intent, manifest.KeyOf(desired), create{sent: e.Now(), mark: mark.RunOf(desired)})
	if !mark.IsGated(desired) {
		manifest.SetAnnotation(desired, manifest.CreatedUnderAnnotation, e.History.Head().ResourceVersion)
	}
}

// KeepCreated lets the creates of objects count, if the head has outlived them.
func (e *Executor) KeepCreated(ctx context.Context, confirm release.Confirmer, objects []*manifest.Object) error {
	if e.Memory.Creates.Pending() == nil {
		return nil
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	for _, object := range objects {
		e.Memory.Creates.forget(manifest.KeyOf(object))
	}
	return nil
}

// UndoLateCreates deletes those of the Creates that the release's head does not want.
// It reads them before the history, so that what it deletes is not a later operation's.
func (e *Executor) UndoLateCreates(ctx context.Context, findOwner release.OwnerFinder) error {
	creates, found := e.Memory.Creates.list(), map[manifest.Key]*manifest.Object{}
	for key, create := range creates {
		live, err := e.Cluster.Get(ctx, key)
		if err != nil && !cluster.IsUnauthorized(err) {
			return redact.Name(err, key.Name)
		}
		if live == nil || !create.is(live, e.Intent.Location()) || live.GetLabels()[mark.KeptLabel] != "" {
			e.Memory.Creates.forget(key)
		} else {
			found[key] = live
		}
	}
	if len(found) == 0 {
		return nil
	}
	now, readErr := e.readWanted(ctx, findOwner)
	for key, live := range found {
		result := release.ResultOf(readErr)
		switch create := creates[key]; {
		case !result.Done():
		case create.absence != nil || !now.lost:
			result = e.undoCreate(ctx, live, now)
		case e.Now().Sub(create.sent) < longestFlight:
			continue // It can be judged once the release has been taken up again.
		}
		switch {
		case result.Stale || cluster.IsRace(result.Err):
			return records.ErrStale
		case result.Wait != nil: // The declaration may be gone, so only a failure is sure to be tried again.
			return redact.Name(errors.New(result.Wait.Message), key.Name)
		case result.Err == nil, cluster.IsUnauthorized(result.Err), fault.IsPermanent(result.Err): // Later is no different.
			e.Memory.Creates.forget(key)
		default:
			return redact.Name(result.Err, key.Name)
		}
	}
	return nil
}

// wanted is what the records said of a release at one moment.
type wanted struct {
	history records.History
	// gate is that of the objects which the history accounts for, and gone is set if the release is gone or going.
	gate gate.Gate
	gone bool
	// lost is set if there are no records although the declaration lives.
	lost bool
}

func (e *Executor) readWanted(ctx context.Context, findOwner release.OwnerFinder) (wanted, error) {
	history, err := e.List(ctx)
	head, live := history.Head(), history.Live()
	switch {
	case err != nil:
		return wanted{}, err
	case len(history) == 0:
		owner, err := findOwner(ctx, e.Intent.Owner)
		return wanted{gate: gate.ForUninstall(e.View), gone: true, lost: owner != ""}, err
	case history.HasBegunDeleting():
		return wanted{history: history, gate: gate.ForUninstall(e.View), gone: true}, nil
	case head.Resumable() && hasPruned(head.Operation): // The revisions before it account for nothing.
		live = records.History{head}
	}
	objects, err := e.PlacedObjectsOf(ctx, nil, live)
	return wanted{history: history, gate: gate.ForUpgrade(e.View, objects)}, err
}

func (e *Executor) undoCreate(ctx context.Context, live *manifest.Object, now wanted) release.Result {
	key, marked := manifest.KeyOf(live), mark.RunOf(live)
	isHook := marked.Operation != "" && marked.Step != records.Apply
	switch {
	case marked.Operation != "" && mark.IsGated(live):
		return release.ResultOf(sweep(ctx, e.Client, live, now.history))
	case now.gate.Stays(key), manifest.HasResourcePolicy(live),
		live.GetDeletionTimestamp() != nil && !mark.IsHeld(live):
		return release.Done()
	case isHook && mark.IsWanted(live, now.history), !isHook && !gate.IsRemovable(e.View, live):
		return release.Done()
	}
	judged, err := now.gateForLate(isHook).Judge(ctx, []*manifest.Object{live})
	if err != nil {
		return release.ResultOf(err)
	}
	if len(judged.Delete) > 0 {
		key.Name = redact.Mark // No record that would tell whether it was made from a secret has been read.
		e.Log.Info("Undoing a create that outlived its claim", "object", key.String())
	}
	switch {
	case !isHook:
		return e.remove(ctx, e.Confirming(now.history), judged, holdWhatMayServe)
	case len(judged.Delete) == 0:
		return release.Done()
	}
	return release.ResultOf(discard(ctx, e.Client, live))
}

// gateForLate has no consent, since the declaration that gave it may have changed its mind since.
func (w wanted) gateForLate(isHook bool) gate.Gate {
	g := w.gate
	if head := w.history.Head(); isHook || (!w.gone && head.Stamped() && head.Stamp.IsRollback()) {
		g = g.InRollback(false)
	}
	return g.WithoutConsent()
}

func hasPruned(operation *records.Operation) bool {
	deploying := operation.Verb == records.Install || operation.Verb == records.Upgrade
	return deploying && (operation.Step == records.Wait || operation.Step == records.PostHooks || operation.Step == records.Test)
}
