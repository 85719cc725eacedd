package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// planLifetime is how long a plan that waits is not rendered again. An approval always has it rendered.
const planLifetime = 10 * time.Minute

// awaitedPlan remembers a plan that was not approved, so that being woken does not repeat the work.
type awaitedPlan struct {
	circumstances, digest records.Digest
	expires               time.Time
}

// fetch takes a step that only reads.
func (p *pass) fetch(ctx context.Context, chosen decide.Decision) (result release.Result) {
	var err error
	switch chosen.Action {
	case decide.Observe:
		return p.observeAfter(ctx, p.connect(ctx))
	case decide.Confirm:
		if err = p.Confirm(ctx); err == nil && !p.Intent.Deleting() { // A deleted declaration is never taken from the cache.
			err = p.ConfirmDeclaration(ctx)
		}
		if err == nil {
			p.observation.Freshness = decide.Live
		} else {
			p.observation.Freshness = decide.Unread
		}
	case decide.FetchChart:
		if p.next.chart, result = p.charts.Declared(ctx); result.Done() {
			p.progress.Chart = p.charts.Fact(p.next.chart)
		}
		return result
	case decide.Reproduce:
		p.progress.Reproduced, p.next.adopted, err = p.drafter().Adoption(
			ctx, chosen.Record, p.next.chart, p.facts().Inputs(), p.engine.Others)
	case decide.FindBlocker:
		p.progress.Blocker, err = p.charts.Blocker(ctx, ptr.Deref(p.progress.Chart, decide.Chart{}).Commit)
	case decide.Plan:
		err = p.plan(ctx)
	case decide.Check:
		return resolve.ResultOf(p.check(ctx))
	case decide.Reassess:
		p.progress.Recovered = p.lateAreHealthy(ctx)
	case decide.FindAccount:
		p.progress.AccountIsGone, err = p.accountIsGone(ctx)
	case decide.ReportInputs:
		err = p.charts.Inputs.Err
	case decide.Compare:
		err = p.drift.Compare(ctx, nil)
	default:
		err = fmt.Errorf("the step %q is unknown; this is a bug in Pawl", chosen.Action)
	}
	return release.ResultOf(err)
}

func (p *pass) drafter() *prepare.Drafter {
	renderer := prepare.Renderer{View: p.View, Pool: p.engine.Renderer, Remote: p.memory.remote}
	return &prepare.Drafter{Renderer: renderer, Charts: p.charts, TakesUp: p.progress.Unrecorded != nil}
}

func (p *pass) plan(ctx context.Context) (err error) {
	if last := p.memory.awaited; last.circumstances == p.planCircumstances() && p.Now().Before(last.expires) {
		p.progress.Plan, p.progress.PlanExpires = last.digest, last.expires
		p.progress.Checked = true
		return nil
	}
	p.next.draft, p.progress.Plan, err = p.drafter().Plan(ctx, p.next.chart)
	p.progress.PlanExpires = p.Now().Add(planLifetime)
	return err
}

func (p *pass) planCircumstances() records.Digest {
	intent, head, chart := p.Intent, p.History.Head(), p.next.chart
	declared := fmt.Sprint(intent.Identity, intent.Approval, intent.Policy, p.charts.Inputs.Digests, head.UID, head.Status)
	return records.DigestOf(declared, intent.Retry, string(chart.Content), chart.Commit, p.drafter().Host())
}

func (p *pass) check(ctx context.Context) (err error) {
	drafter, draft := p.drafter(), p.next.draft
	if draft == nil {
		if draft, err = drafter.Draft(ctx, p.next.chart); err != nil {
			return err
		}
	}
	if err := drafter.Check(ctx, draft, p.memory.execute.PlacedCRDs); err != nil {
		return err
	}
	return p.noteChecked(ctx, draft)
}

func (p *pass) noteChecked(ctx context.Context, draft *prepare.Draft) (err error) {
	if !p.drafter().TakesUp {
		if p.progress.Unrecorded, err = prepare.FindUnrecorded(ctx, p.View, draft); err != nil || p.progress.Unrecorded != nil {
			// What was drafted as an install is void.
			p.next.draft, p.progress.Plan = nil, ""
			p.progress.Taken = slices.DeleteFunc(p.progress.Taken, func(step decide.Action) bool { return step == decide.Plan })
			return err
		}
	}
	p.next.draft, p.progress.Checked = draft, true
	if plan := p.progress.Plan; !p.Intent.Approval.Allows(plan) {
		if chart := p.next.chart; p.memory.awaited.digest != plan && !p.ForCommand {
			p.Announce(release.ReasonAwaitingApproval,
				"plan %s awaits approval: %s to chart %s %s", plan, draft.Operation.Verb, chart.Name, chart.Version)
		}
		p.memory.awaited = awaitedPlan{p.planCircumstances(), plan, p.progress.PlanExpires}
	}
	return nil
}

// lateAreHealthy has the release woken when that may have changed. What cannot be read leaves the failure standing.
func (p *pass) lateAreHealthy(ctx context.Context) bool {
	for _, key := range p.History.Head().Operation.Failure.Late {
		if !p.ForCommand { // The watch comes before the read, so that no change is missed.
			p.site.Watcher.VersionOf(ctx, p.memory.waiter, key, manifest.OwnedSelector)
		}
		live, _ := p.Cluster.Get(ctx, key)
		if state, _ := p.Intent.Checks.Of(live); state != health.Healthy && state != health.Impaired {
			return false
		}
	}
	return true
}

// accountIsGone reports that no one is likely to restore the rights of the release's account.
func (p *pass) accountIsGone(ctx context.Context) (bool, error) {
	if exists, err := p.accountExists(ctx, p.Intent.Account); !exists {
		return true, err
	}
	// The account's rights in another namespace die with that namespace.
	target, err := p.Own.Namespace(ctx, p.Intent.Release.Namespace)
	return err != nil || target.DeletionTimestamp != nil, release.Ignore(err, apierrors.IsNotFound)
}

func (p *pass) accountExists(ctx context.Context, account cluster.Account) (bool, error) {
	live, err := p.Own.Get(ctx, manifest.NewKey(serviceAccountKind, account.Namespace, account.Name))
	return live != nil, err
}
