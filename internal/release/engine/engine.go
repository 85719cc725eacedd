// Package engine is the loop that keeps a Helm release as it is declared. It observes, asks package decide
// what comes next, hands that step what it may use, and adds the result to the facts. It chooses nothing itself.
package engine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/execute"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

const (
	// DefaultForeignTimeout is how long someone else's pending revision is left alone after its last write.
	DefaultForeignTimeout = 30 * time.Minute
	// DefaultRenameWindow is how long a deleted declaration waits for a successor that does not exist yet.
	DefaultRenameWindow = 3 * time.Second
)

// Engine holds what all releases share.
type Engine struct {
	// Hub is the cluster that holds the declarations.
	Hub     Site
	Remotes *cluster.Remotes
	resolve.Sources
	FindOwner release.OwnerFinder
	// FindSuccessor may be nil, and so may Tombstones.
	FindSuccessor  SuccessorFinder
	Tombstones     *execute.Tombstones
	Others         release.Controllers
	RenameWindow   time.Duration
	ForeignTimeout time.Duration
	Now            func() time.Time
	Log            *slog.Logger
	// Rehearses has a preview fail for want of a right, where it would otherwise do without.
	Rehearses bool

	mutex  sync.Mutex
	hubUID string
}

// Site is a cluster with its shared watches.
type Site struct {
	Cluster *cluster.Cluster
	Watcher *cluster.Watcher
	// Mirrors may be nil. They only spare requests.
	Mirrors map[records.Driver]*records.Mirror
}

// SiteOf returns the site of another cluster, which must have answered.
func SiteOf(remote *cluster.Remote) Site {
	return Site{Cluster: remote.Cluster, Watcher: remote.Watcher()}
}

// SuccessorFinder names a declaration of the same release that may be about to take it over, or returns "".
type SuccessorFinder func(ctx context.Context, intent *release.Intent) string

// Reconcile works on a release until it is settled or must wait. hint may come
// from a cache: it only says where to begin reading.
func (e *Engine) Reconcile(ctx context.Context, declared release.Declaration, hint *release.Intent, memory *Memory) release.Outcome {
	e.forgetWaits(memory)
	p := e.newPass(hint, memory)
	p.Declaration, p.Room = declared, memory.turn.Begin(e.Renderer.Budget(), budget.Deploying)
	defer memory.giveBack(p.Room)
	defer func() { memory.position, memory.mirrored = p.History.Position(), nil }()
	s := &steps{pass: p, declared: declared}
	for range maxSteps {
		chosen := decide.Next(p.facts())
		if chosen.Action == decide.Report {
			return p.outcome(ctx, chosen)
		}
		p.Log.Debug("Acting", "action", chosen.Action, "why", p.Printable(chosen.Why))
		p.note(ctx, chosen, s.take(ctx, chosen))
	}
	races := memory.failures + 1
	outcome := p.outcome(ctx, decide.Decision{Status: release.Status{
		State: release.Progressing, Reason: release.ReasonPreparing, Message: "another writer is changing the release",
		After: release.Backoff(races, raceDelay, release.MaxWait),
	}})
	memory.failures = races
	return outcome
}

// FromMirror returns the outcome for a release whose mirrored history shows nothing to do.
// A mirror may be stale, so that outcome may only confirm an earlier one, but for its health.
func (e *Engine) FromMirror(ctx context.Context, intent *release.Intent, memory *Memory) (release.Outcome, bool) {
	memory.mirrored = nil
	mirror := e.Hub.Mirrors[intent.Driver]
	if mirror == nil || intent.Remote != nil || memory.HasLateCreates() || memory.turn.HasCome() {
		return release.Outcome{}, false
	}
	history, mirrored := mirror.Await(ctx, intent.Location(), memory.position)
	p := e.newPass(intent, memory)
	if !mirrored || history.Head().Busy() || !p.connect(ctx).Done() {
		return release.Outcome{}, false
	}
	p.History, p.observation.Freshness = history, decide.Live
	if p.awaitSuccessor(ctx); p.observation.SuccessorWait > 0 {
		if chosen := decide.Next(p.facts()); chosen.Reason == release.ReasonHandingOver {
			return p.outcome(ctx, chosen), true
		}
	}
	if len(history) == 0 || intent.Deleting() {
		memory.mirrored = &mirroredHistory{intent, history}
		return release.Outcome{}, false
	}
	if _, known := p.charts.Known(history.Head()); !known || !intent.Owns(history) {
		return release.Outcome{}, false
	}
	p.readInputs(ctx)
	switch chosen := decide.Next(p.facts()); chosen.Goal {
	case decide.Report:
		return p.outcome(ctx, chosen), true
	case decide.Deploy:
		memory.mirrored = &mirroredHistory{intent, history}
	}
	return release.Outcome{}, false
}

// IsMidOperation reports whether the mirror shows an unfinished operation on a local release.
func (e *Engine) IsMidOperation(intent *release.Intent) bool {
	history, err := e.Hub.Mirrors[intent.Driver].History(intent.Location())
	return err == nil && history.Head().Busy()
}

// History reads the revisions of a release, wherever it runs. Its error has been redacted.
func (e *Engine) History(ctx context.Context, intent *release.Intent, memory *Memory) (records.History, error) {
	p := e.newPass(intent, memory)
	if result := p.connect(ctx); !result.Done() {
		return nil, p.forCommand(result)
	}
	history, err := p.List(ctx)
	return history, p.forCommand(release.ResultOf(err))
}
