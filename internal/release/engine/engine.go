// Package engine keeps one Helm release as it is declared. It observes Helm's
// records, decides from them alone, and takes steps that can each be repeated,
// so that any process can carry on what another began. docs/internals/architecture.md
// gives the protocol.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// DefaultForeignTimeout is how long someone else's pending revision is left alone after its last write.
const DefaultForeignTimeout = 30 * time.Minute

const (
	// maxActions ends a pass that keeps losing races, so that it gives up its worker.
	maxActions = 12
	raceDelay  = 100 * time.Millisecond
)

// Engine holds what all releases share.
type Engine struct {
	Cluster *cluster.Cluster
	Watcher *cluster.Watcher
	Remotes *cluster.Remotes
	// Mirrors may be nil. They only spare requests.
	Mirrors   map[records.Driver]*records.Mirror
	Fetcher   *source.Fetcher
	Renderer  *render.Pool
	FindOwner release.OwnerFinder
	// FindHeir may be nil. So may Serves, which tells Pawl's own HelmCharts and Charts from those of another controller.
	FindHeir       HeirFinder
	Serves         func(*manifest.Object) bool
	Hub            *Hub
	RenameWindow   time.Duration
	ForeignTimeout time.Duration
	Log            *slog.Logger
	// TombstoneNamespace is where an uninstall leaves its tombstone, or "" for nowhere. Only the same Shard reads that.
	TombstoneNamespace, Shard string

	// local is nil unless Cluster is another than the one that holds the declarations.
	local *Engine
}

// Memory spares one declaration repeated work from pass to pass. Losing it
// changes no decision. One pass at a time may use it.
type Memory struct {
	suspects
	waiter *cluster.Waiter
	// remote is the cluster that the last pass used, if that is another.
	remote   *cluster.Remote
	download *download
	poll     poll
	settling settling
	setback  setback
	// position is where the last pass left the history, and foreseen is from the last glance.
	position records.Position
	foreseen *forecast
	// plan is that of the operation in progress.
	plan *plan
	// vigil is nil unless the head's objects are watched for drift.
	vigil *vigil
	// health is nil unless the deployed revision's objects are watched.
	health *healthWatch
	// chart describes a head whose metadata does not.
	chart      knownChart
	placedCRDs *placedCRDs
	// troubles counts the passes in a row that ended in an error that may pass.
	troubles     int
	refusedSince time.Time
	awaited      awaitedPlan
	identified   identified
	// offered is when this process first saw a deleted declaration's offer.
	offered struct {
		by    types.UID
		since time.Time
	}
	// command is nil in a controller.
	command *command
}

// NewMemory returns an empty Memory. wake asks for another pass, and must not block.
func NewMemory(wake func()) *Memory { return &Memory{waiter: &cluster.Waiter{Wake: wake}} }

// Forget ends the watches of a declaration that is gone.
func (e *Engine) Forget(memory *Memory) {
	e.Watcher.Forget(memory.waiter)
	memory.endVigil()
	memory.endHealthWatch()
	memory.useRemote(nil)
}

// forgetWaits ends the interests that the last pass registered.
func (e *Engine) forgetWaits(memory *Memory) {
	e.Watcher.Forget(memory.waiter)
	if memory.remote != nil {
		memory.remote.Forget(memory.waiter)
	}
}

// pass is one turn of work on one release.
type pass struct {
	*Engine
	declaration release.Declaration
	memory      *Memory
	began       time.Time

	intent *release.Intent
	// client acts where the release runs, and beside where its declaration is.
	client, beside *cluster.Client
	store          *records.Store
	history        records.History
	inputs         inputs
	circumstances
	// takesUp is set once a person has asked for a release that runs without records to be upgraded.
	takesUp bool
	// observed is set once history has been read, and fresh until an operation has run since.
	observed, fresh bool
	// unconfirmed is set while history is a forecast's.
	unconfirmed bool
	// readOnly keeps the checks of a revision from writing, while it is only shown or is not approved.
	readOnly bool

	// claimed is the record that this pass created.
	claimed types.UID
	records map[body]*records.Record
	secrets redact.Redactor
	events  []release.Event
	ended   []release.Ended
	// refused is set once the API server has refused this pass something.
	refused bool
	// pollInFlight is set when a slow poll has been left to wake the release.
	pollInFlight bool
	// compared is set once the pass has looked for drift. A later change wakes another.
	compared bool
	// recheck is set when a wait cannot rely on a watch.
	recheck time.Duration
}

// Reconcile works on a release until it is settled or must wait. hint may come
// from a cache: it only says where to begin reading.
func (e *Engine) Reconcile(ctx context.Context, declaration release.Declaration, hint *release.Intent, memory *Memory) release.Outcome {
	e.forgetWaits(memory)
	p := &pass{Engine: e, declaration: declaration, memory: memory, began: time.Now(), intent: hint}
	defer func() { memory.position, memory.foreseen = p.history.Position(), nil }()
	for range maxActions {
		var err error
		if !p.observed {
			err = p.observe(ctx)
		}
		if err == nil {
			p.noteOwnOperation()
			chosen := decide(p.facts())
			if p.unconfirmed && !p.mayActOnForecast(chosen.action) {
				p.observed = false
				continue
			}
			if chosen.action == actReport {
				return p.outcome(ctx, chosen)
			}
			// Nothing is reported on a forecast's word.
			if err = p.act(ctx, chosen); err != nil && p.unconfirmed && !errors.Is(err, records.ErrStale) {
				err = cmp.Or(p.confirm(ctx), err)
			}
		}
		if err != nil && p.intent.Deleting() {
			err = p.giveUpIfLockedOut(ctx, err)
		}
		if errors.Is(err, records.ErrStale) {
			p.observed = false
		} else if err != nil {
			// What keeps the next revision back does not hide the drift of this one.
			if now := p.facts(); p.observed && now.comparable() && now.driftDue && p.compare(ctx, false) != nil {
				p.recheck = soonest(p.recheck, raceDelay)
			}
			return p.outcome(ctx, p.explain(err))
		}
	}
	races := memory.troubles + 1
	outcome := p.outcome(ctx, report(release.Progressing, release.ReasonPreparing, "another writer is changing the release").again(backoff(races, raceDelay, watchFallback)))
	memory.troubles = races
	return outcome
}

func (p *pass) connect(ctx context.Context) error {
	if err := p.reach(ctx); err != nil {
		return err
	}
	p.store = records.NewStore(p.client.Core, p.client.Metadata, p.intent.Location())
	// Redacting twice must not hide the word in the mark itself.
	p.secrets.Allow("redacted", p.intent.Name, p.intent.Owner.Namespace, p.intent.Release.Name, p.intent.Release.Namespace)
	return nil
}

// observe reads the history before the declaration. In the other order, an old
// intent could meet a newer head and undo it.
func (p *pass) observe(ctx context.Context) error {
	if err := p.connect(ctx); err != nil {
		if p.intent.Deleting() {
			return p.withoutCluster(ctx, err)
		}
		return err
	}
	if err := p.undoStrayCreates(ctx); err != nil {
		return err
	}
	history, historyErr := p.readHistory(ctx)
	intent, err := p.declaration.Read(ctx)
	if err != nil {
		return err
	}
	if intent == nil {
		return &pause{state: release.Gone}
	}
	p.spared = ""
	// The hint's verdict holds for the whole pass, since a front end's own work was skipped on its word.
	intent.OtherWriter = cmp.Or(intent.OtherWriter, p.intent.OtherWriter)
	moved := intent.Location() != p.intent.Location() || intent.Account != p.intent.Account || intent.Target != p.intent.Target || !ptr.Equal(intent.Remote, p.intent.Remote)
	if p.intent = intent; moved {
		return records.ErrStale
	}
	if err := cmp.Or(p.spareIfKindGoes(ctx, history), historyErr); err != nil {
		return err
	}
	if err := p.lookAround(ctx, history); err != nil {
		return err
	}
	inputs := p.readInputs(ctx)
	if err := p.confirmRemote(ctx); err != nil {
		return err
	}
	p.history, p.inputs = history, inputs
	p.observed, p.fresh, p.takesUp = true, true, false
	p.awaitHeir(ctx)
	return nil
}

// lookAround finds out where the release is, and who else has a hand in it. For a settled one it sends no request.
func (p *pass) lookAround(ctx context.Context, history records.History) (err error) {
	p.circumstances = circumstances{spared: p.spared}
	if p.whereabouts, err = p.locate(ctx, history); err != nil {
		return err
	}
	if p.rival, p.rivalIsElsewhere, err = p.findRival(ctx, history.LastStamp()); err != nil {
		return err
	}
	if p.otherWriter, err = p.findOtherWriter(ctx, history); err != nil {
		return err
	}
	return p.spareIfOwn(ctx, history)
}

func (p *pass) facts() facts {
	want := p.inputs.digests
	if polled := p.polledChart(); polled != nil {
		want.Chart = polled.content
	}
	driftDue, repairable := p.driftFacts()
	return facts{
		overtaken: p.memory.command.overtaken(p.history, p.intent.Owner, want),
		driftDue:  driftDue, repairable: repairable,
		intent: p.intent, history: p.history, want: want, circumstances: p.circumstances,
		pollDue: p.untilPoll() < 0 && !p.pollInFlight, foreignTimeout: p.ForeignTimeout, now: time.Now(),
	}
}

// act returns nil when the engine should decide again.
func (p *pass) act(ctx context.Context, chosen decision) error {
	switch chosen.action {
	case actDeploy, actAdopt, actRollBack, actUninstall, actRepair:
		if !p.fresh {
			return records.ErrStale
		}
	}
	p.log().Debug("Acting", "action", chosen.action, "why", chosen.why)
	switch chosen.action {
	case actDeploy:
		return p.withBackoff(func() error { return p.deploy(ctx, chosen) })
	case actAdopt:
		return p.withBackoff(func() error { return p.adopt(ctx) })
	case actResume:
		return p.resume(ctx)
	case actRollBack:
		return p.rollBack(ctx, chosen.why)
	case actUninstall:
		return p.beginUninstall(ctx)
	case actCancelUninstall:
		return p.cancelUninstall(ctx)
	case actDeleteInventory:
		return p.deleteInventory(ctx)
	case actLetGo:
		return p.leave(ctx, chosen.why)
	case actWithdraw:
		return p.withdraw(ctx, p.history.Head(), chosen.why)
	case actOffer:
		return p.offer(ctx)
	case actTakeOver, actInherit:
		return p.takeOver(ctx, chosen.why)
	case actNote:
		return p.writeNotes(ctx)
	case actNoteLoss:
		return p.noteLoss(ctx)
	case actFailForeign:
		return p.failForeign(ctx, chosen.why)
	case actTidy:
		return p.tidy(ctx)
	case actPoll:
		return p.pollChart(ctx)
	case actCompare, actRepair:
		return p.compare(ctx, chosen.action == actRepair)
	default:
		return p.inputs.err
	}
}

func (p *pass) log() *slog.Logger {
	return p.Log.With("kind", p.intent.Owner.Kind, "namespace", p.intent.Owner.Namespace, "name", p.intent.Name, "release", p.intent.Release.String())
}

// load returns the body of a revision, which the caller must not change.
func (p *pass) load(ctx context.Context, entry records.Entry) (*records.Record, error) {
	if record, loaded := p.records[bodyOf(entry)]; loaded {
		return record, nil
	}
	record, err := p.store.Load(ctx, entry)
	if err == nil {
		p.keep(entry, record)
	}
	return record, err
}

// body names a record's body, which changes only with its status.
type body struct {
	uid    types.UID
	status records.Status
}

func bodyOf(entry records.Entry) body { return body{entry.UID, entry.Status} }

func (p *pass) keep(entry records.Entry, record *records.Record) {
	if p.records == nil {
		p.records = map[body]*records.Record{}
	}
	p.records[bodyOf(entry)] = record
}

// rewrite replaces the body of a revision, which the caller must not change afterwards.
func (p *pass) rewrite(ctx context.Context, entry records.Entry, record *records.Record) error {
	written, err := p.store.Rewrite(ctx, entry, record)
	if err == nil {
		p.keep(written, record)
	}
	return p.wrote(written, err)
}

// wrote takes note of a record write.
func (p *pass) wrote(entry records.Entry, err error) error {
	if err == nil {
		p.history = p.history.With(entry)
	}
	return err
}

// confirm returns records.ErrStale unless the head is still as this pass last
// saw it. What was read before a confirmation was not written by a later operation.
func (p *pass) confirm(ctx context.Context) error {
	return p.confirmAgainst(p.store.History(ctx))
}

func (p *pass) confirmAgainst(live records.History, err error) error {
	if err == nil && !live.SameHead(p.history) {
		return records.ErrStale
	}
	return err
}

// confirmIntent also checks the declaration, for the writes that no claim protects.
func (p *pass) confirmIntent(ctx context.Context) error {
	if err := p.confirm(ctx); err != nil {
		return err
	}
	live, err := p.declaration.Identify(ctx)
	if err == nil && (live.Owner != p.intent.Owner || live.Generation != p.intent.Generation) {
		return records.ErrStale
	}
	return err
}
