package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// settlePeriod joins edits that are made together to a declaration and to the objects that hold its values.
const settlePeriod = time.Second

// deploy prepares the next revision and claims it. Until the claim, a failure costs no revision.
func (p *pass) deploy(ctx context.Context, chosen decision) error {
	if err := p.settle(); err != nil {
		return err
	}
	chart, err := p.chartToDeploy(ctx)
	if err != nil {
		return err
	}
	return p.deployChart(ctx, chart, chosen)
}

func (p *pass) deployChart(ctx context.Context, chart *chart, chosen decision) error {
	head := p.history.Head()
	stamp := p.newStamp(head.Revision+1, chart)
	stamp.Attempt = chosen.attempt
	if p.headHas(stamp.Inputs) {
		stamp.Revision, head.Stamp = head.Revision, &stamp
		return p.wrote(p.store.Save(ctx, p.confirmedAt(head, chart)))
	}
	if err := p.awaitTurnAt(ctx, chart.Commit); err != nil {
		return err
	}
	next, err := p.prepare(ctx, chart, stamp.Inputs, chosen.why)
	if errors.Is(err, errTakeUp) {
		next, err = p.prepare(ctx, chart, stamp.Inputs, chosen.why)
	}
	if err != nil {
		return err
	}
	if head.Resumable() {
		if err := p.abandon(ctx, "a newer declaration replaced it"); err != nil {
			return err
		}
	}
	if err := p.claim(ctx, next.plan, next.encoded, stamp, next.operation, chosen.why); err != nil {
		return err
	}
	for _, warning := range next.rendered.Warnings {
		p.warn(release.EventInputWarning, "%s", warning)
	}
	return nil
}

// prepare returns the next revision once nothing stands in the way of its claim.
func (p *pass) prepare(ctx context.Context, chart *chart, inputs records.Inputs, why string) (next *draft, err error) {
	if p.intent.Approval.Manual { // Before the wait for Jobs, which may delete one.
		if next, err = p.approvedDraft(ctx, chart, why); err != nil {
			return nil, err
		}
	}
	if err := p.awaitEarlierJobs(ctx, inputs); err != nil {
		return nil, err
	}
	if next == nil {
		if next, err = p.newDraft(ctx, chart, nil); err != nil {
			return nil, err
		}
	}
	if err := p.clearTheWay(ctx, next.plan, next.rendered.CRDs, next.operation); err != nil {
		return nil, err
	}
	return next, p.checkNotRunning(ctx, next)
}

// headHas reports whether only the reference changed and not the chart, or the declaration went back to what a rollback restored.
func (p *pass) headHas(inputs records.Inputs) bool {
	head := p.history.Head()
	return head.Stamped() && p.facts().owned() && sameContent(head.Stamp.Inputs, inputs) && alreadyOnItsWay(head) && !p.facts().takesCRDs()
}

func sameContent(a, b records.Inputs) bool { return a.Chart == b.Chart && a.Values == b.Values }

func alreadyOnItsWay(head records.Entry) bool {
	return head.Status == records.Deployed || (head.Resumable() && head.Operation.Failure == nil)
}

func (p *pass) newStamp(revision int, chart *chart) records.Stamp {
	inputs := p.inputs.digests
	inputs.Chart = chart.content
	return records.Stamp{
		Owner: p.intent.Owner, Hub: p.hubToStamp(), Began: p.memory.command.beganAt(),
		Revision: revision, Inputs: inputs, Attempt: 1, Retry: p.intent.RetryToken(),
	}
}

// settling remembers when the inputs last changed.
type settling struct {
	source, values records.Digest
	since          time.Time
}

func (p *pass) settle() error {
	if !slices.ContainsFunc(p.intent.Values, func(layer release.ValueLayer) bool { return layer.From != nil }) || p.memory.command != nil {
		return nil
	}
	last, want := &p.memory.settling, p.inputs.digests
	if last.source != want.Source || last.values != want.Values {
		*last = settling{want.Source, want.Values, time.Now()}
	}
	if end := last.since.Add(settlePeriod); time.Now().Before(end) {
		return paused(release.Progressing, release.ReasonPreparing, until(end), "waiting a moment for edits that belong with this one")
	}
	return nil
}

func (p *pass) newOperation(ctx context.Context, chart *chart) (*records.Operation, error) {
	options, err := p.options(ctx)
	if err != nil {
		return nil, err
	}
	operation := &records.Operation{Verb: records.Upgrade, Options: options, ReusesValues: p.reusesValues(), Chart: chart.Chart, Resolved: chart.resolved, Refresh: p.memory.poll.refresh}
	if p.intent.AsksForRetry(p.history.LastStamp()) {
		operation.SkipHooks = p.intent.SkipHooks
	}
	operation.TakesUp = p.takesUp || (p.history.LacksHead() && p.intent.AsksToTakeUp())
	head := p.history.Head()
	retryingInstall := head.Operation != nil && head.Operation.Verb == records.Install && !head.Succeeded() && !head.Followed
	if p.takesUp || (p.hasBeenInstalled() && !retryingInstall) {
		return operation, nil
	}
	operation.Verb = records.Install
	if len(p.history) == 0 || head.Status == records.Uninstalled {
		return operation, nil
	}
	operation.Inherited, err = p.succeededInstallHooks(ctx, head)
	return operation, err
}

// options returns those of the operation that follows the head.
func (p *pass) options(ctx context.Context) (records.Options, error) {
	options := p.intent.Options
	if p.intent.KeepClientSide && len(p.history.Live()) > 0 {
		head, err := p.load(ctx, p.history.Head())
		if err != nil {
			return options, err
		}
		options.ClientSide = head.ApplyMethod != appliedServerSide
	}
	options.ForceConflicts = options.ForceConflicts || options.ClientSide
	return options, nil
}

// succeededInstallHooks lists what an unfinished install has already done.
func (p *pass) succeededInstallHooks(ctx context.Context, head records.Entry) ([]records.Digest, error) {
	if earlier := head.Operation; earlier != nil && !earlier.Abridged() {
		succeeded := slices.Clone(earlier.Inherited)
		for _, run := range earlier.Runs {
			if run.State == records.RunSucceeded && run.Content != "" && run.Step != records.Test && !slices.Contains(succeeded, run.Content) {
				succeeded = append(succeeded, run.Content)
			}
		}
		return succeeded, nil
	}
	byHelm, err := p.planOf(ctx, head)
	if err != nil {
		return nil, err
	}
	var succeeded []records.Digest
	for _, hook := range byHelm.hooks {
		// Helm keeps one result for all of a hook's events, so it vouches only for the first.
		first := releasev1.HookPostInstall
		if slices.Contains(hook.Events, releasev1.HookPreInstall) {
			first = releasev1.HookPreInstall
		}
		if hook.LastRun.Phase == releasev1.HookPhaseSucceeded {
			succeeded = append(succeeded, hook.digest(first))
		}
	}
	return succeeded, nil
}
