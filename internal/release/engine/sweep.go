package engine

import (
	"context"
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/execute"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// UndoLateCreates deals with those of an earlier pass, whose declaration may be gone.
func (e *Engine) UndoLateCreates(ctx context.Context, memory *Memory) error {
	intent := memory.execute.Creates.Pending()
	if intent == nil {
		return nil
	}
	p := e.newPass(intent, memory)
	if result := p.connect(ctx); intent.Remote != nil && !result.Done() {
		return nil // The next pass that reaches the cluster tries again, and says why this one could not.
	} else if result.Err != nil {
		return result.Err
	}
	return p.newExecutor(nil).UndoLateCreates(ctx, e.FindOwner)
}

// SweepRelease does for one release what a controller's sweeper would.
func (e *Engine) SweepRelease(ctx context.Context, intent *release.Intent, memory *Memory) error {
	p := e.newPass(intent, memory)
	result := p.connect(ctx)
	if result.Done() {
		result = release.ResultOf(p.newExecutor(nil).SweepRelease(ctx))
	}
	return p.forCommand(result)
}

// watchAbsent looks out for the objects that should be absent after the head's operation.
func (p *pass) watchAbsent(ctx context.Context, f decide.Facts) {
	head, intent := f.History.Head(), p.Intent
	switch {
	case !head.Stamped() || head.Operation == nil || head.Busy() || head.Stamp.Owner != intent.Owner:
	case intent.Deleting() || intent.Suspend || intent.OtherWriter != "":
	case f.Command == nil:
		p.watchAbsences(ctx, execute.AbsencesOf(head))
	case !f.Command.HasRun(): // A command cannot wait for news, so one that had nothing else to do takes a look.
		p.memory.execute.Creates.AddAbsences(intent, execute.AbsencesOf(head)...)
	}
}

// watchAbsences has each state of an object that should be absent judged once. It sends no request.
func (p *pass) watchAbsences(ctx context.Context, absences []execute.Absence) {
	m, judged := p.memory, map[records.AbsentObject]string{}
	for _, absence := range absences {
		selector := manifest.OwnedSelector
		if absence.Hook {
			selector = mark.OperationLabel
		}
		if version := p.site.Watcher.VersionOf(ctx, m.waiter, absence.Object, selector); version != "" {
			if judged[absence.AbsentObject] = version; m.judged[absence.AbsentObject] != version {
				m.execute.Creates.AddAbsences(p.Intent, absence)
			}
		}
	}
	m.judged = judged
}

// SweepUninstalled deletes the late creates of a release that has left a tombstone, with
// the rights that it had. It returns when to be called again, or 0 once the tombstone has expired.
func (e *Engine) SweepUninstalled(ctx context.Context, left *execute.Uninstalled, memory *Memory) (after time.Duration, err error) {
	p, remaining := e.newPass(left.Intent, memory), left.Expires.Sub(e.Now())
	after = release.MaxWait // The cluster may come back, and no one is left to tell.
	if p.connect(ctx).Done() {
		if remaining < 0 && memory.judged == nil { // No controller ran in time, and a new watch would not be filled yet.
			memory.execute.Creates.AddAbsences(left.Intent, left.Absences...)
		} else {
			p.watchAbsences(ctx, left.Absences)
		}
		after, err = max(remaining, time.Second), p.newExecutor(nil).UndoLateCreates(ctx, e.FindOwner)
	}
	if remaining < 0 {
		e.Forget(memory)
		return 0, nil
	}
	return after, err
}
