package engine

import (
	"context"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/execute"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// steps is a pass that may write.
type steps struct {
	*pass
	declared release.Declaration
	executor *execute.Executor
}

func (p *pass) newExecutor(declared release.Declaration) *execute.Executor {
	return &execute.Executor{View: p.View, Client: p.client, Records: p.records, Declared: declared, Memory: &p.memory.execute}
}

func (s *steps) take(ctx context.Context, chosen decide.Decision) release.Result {
	if chosen.Action == decide.Observe {
		result := s.connect(ctx)
		if s.executor = s.newExecutor(s.declared); result.Done() {
			result = release.ResultOf(s.executor.UndoLateCreates(ctx, s.engine.FindOwner))
		}
		return s.observeAfter(ctx, result)
	}
	s.executor.ClusterID = s.facts().ClusterID()
	result := s.write(ctx, s.executor, chosen)
	if !result.Done() {
		return result
	}
	switch chosen.Action {
	case decide.Deploy, decide.Rollback, decide.Uninstall, decide.Offer: // Each is confirmed before it has an effect.
		if s.observation.Freshness == decide.Mirrored {
			s.observation.Freshness = decide.Live
		}
		s.awaitSuccessor(ctx)
	case decide.Adopt, decide.TakeOver, decide.Inherit, decide.Restamp, decide.Poll, decide.Resume, decide.Reopen, decide.Abandon:
	default:
		return result
	}
	if s.startOver(); s.Intent.Owns(s.History) {
		s.observation.OtherOwner, s.observation.OwnerIsElsewhere = "", false
	}
	return result
}

func (s *steps) write(ctx context.Context, e *execute.Executor, chosen decide.Decision) release.Result {
	var err error
	switch chosen.Action {
	case decide.AwaitJobs:
		return e.AwaitJobs(ctx, chosen.Stamp.Inputs)
	case decide.Deploy:
		s.next.draft.Operation.Why, s.next.draft.Operation.Approval = chosen.Why, s.progress.Plan
		return e.Deploy(ctx, s.next.draft, chosen.Stamp)
	case decide.Rollback:
		return s.rollBack(ctx, chosen)
	case decide.Uninstall:
		return e.Uninstall(ctx, chosen.Why, s.site.Watcher.Glance)
	case decide.Resume:
		s.drift.BeforeOperation()
		s.observation.Freshness = decide.Aged
		return e.Resume(ctx, execute.Options{
			Yield: chosen.Yield, OnApply: s.drift.OnApply, OnRead: s.drift.OnRead,
			UnreadValues: s.charts.Inputs.Err, Tombstones: s.engine.Tombstones,
		})
	case decide.Reopen:
		err = e.Reopen(ctx, chosen.Why)
	case decide.Abandon:
		err = e.Abandon(ctx, chosen.Why)
	case decide.CancelUninstall:
		err = e.CancelUninstall(ctx)
	case decide.Withdraw:
		err = e.Withdraw(ctx, chosen.Record, chosen.Why)
	case decide.FailForeign:
		err = e.FailForeign(ctx, chosen.Why)
	case decide.Refuse:
		if err = e.Annotate(ctx, chosen.Annotation, chosen.Value); err == nil {
			err = fault.Permanent(release.ReasonRecordsMissing, "%s", chosen.Why)
		}
	case decide.Repair:
		err = s.drift.Compare(ctx, e)
	case decide.Poll:
		err = s.charts.Poll(ctx, s.records.Save)

	case decide.Adopt:
		which := "which is as declared"
		if chosen.Record.Status != records.Deployed || chosen.Record.Stamp.IsRollback() {
			which = "although " + chosen.Why
		}
		err = e.Adopt(ctx, chosen.Record, s.next.adopted, which)
	case decide.TakeOver, decide.Inherit:
		var offered release.Inventory
		if offer, open := s.History.Offer(); open {
			offered = release.ParseInventory(offer.Inventory)
		}
		err = e.Adopt(ctx, chosen.Record, offered, chosen.Why)
	case decide.Offer:
		err = e.Offer(ctx)
	case decide.DeleteInventory:
		return e.DeleteInventory(ctx)
	case decide.LetGo:
		return e.LetGo(ctx, chosen.Why)
	case decide.DropFinalizer:
		return e.DropFinalizer(ctx)
	case decide.GiveUp:
		return e.GiveUp(ctx, s.progress.Stop.Reason)

	case decide.Restamp:
		err = s.records.Save(ctx, chosen.Record)
	case decide.Supersede:
		err = s.records.Restate(ctx, chosen.Record, records.Superseded, "")
	case decide.FailOvertaken:
		err = s.records.Restate(ctx, chosen.Record, records.Failed, "Abandoned: a later revision was made outside Pawl")
	case decide.MarkFollowed:
		err = s.records.MarkFollowed(ctx, chosen.Record)
	case decide.TrimHistory:
		err = s.records.Delete(ctx, chosen.Records...)
	case decide.SyncInventory:
		err = e.SyncInventory(ctx)
	case decide.Annotate:
		// The history was read before the declaration, and so may be from before the loss of records that this notes.
		if err = e.Confirm(ctx); err == nil {
			err = e.Annotate(ctx, chosen.Annotation, chosen.Value)
		}
	default:
		return s.fetch(ctx, chosen)
	}
	return release.ResultOf(err)
}

func (s *steps) rollBack(ctx context.Context, chosen decide.Decision) release.Result {
	draft, err := s.drafter().Rollback(ctx, chosen.Record, chosen.Requested)
	if err == nil {
		err = prepare.CheckScaleDown(ctx, s.View, draft)
	}
	if err != nil {
		return release.ResultOf(err)
	}
	draft.Operation.Why = chosen.Why
	return s.executor.Rollback(ctx, draft, chosen.Stamp)
}
