package engine

import (
	"context"
	"time"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// awaitTurn holds back a new revision or an uninstall. It never interrupts one that has begun.
func (p *pass) awaitTurn(ctx context.Context) error { return p.awaitTurnAt(ctx, "") }

// awaitTurnAt is awaitTurn for a revision made from a commit, which may be "".
func (p *pass) awaitTurnAt(ctx context.Context, commit string) error {
	if commit != "" && (!p.inputs.chart.Floating() || commit == commitInUse(p.history, p.inputs.digests)) {
		commit = "" // No branch has moved.
	}
	blocker, err := p.declaration.Blocker(ctx, commit)
	if err != nil || blocker == nil {
		return err
	}
	if last := &p.memory.poll; blocker.Commit != "" && blocker.Commit != last.doubtedFor {
		// The other may be the one that is ahead, which only the server can tell.
		last.doubtedFor, last.doubted, last.last = blocker.Commit, time.Now(), time.Now().Add(-p.intent.Interval)
		return records.ErrStale
	}
	state := release.Progressing
	if blocker.Reason == release.ReasonDependencyInvalid {
		state = release.Stalled
	}
	return paused(state, blocker.Reason, blocker.Recheck, "%s", blocker.Message)
}
