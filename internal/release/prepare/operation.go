package prepare

import (
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
	"pawl.dev/pawl/internal/remedy"
)

func (d *Drafter) newOperation(ctx context.Context, chart *resolve.Chart) (_ *records.Operation, err error) {
	operation := &records.Operation{
		Verb: d.nextVerb(), Chart: chart.Chart, Resolved: chart.Resolved, Refresh: d.Charts.Fact(chart).Refresh,
		ReusesValues: d.Charts.Inputs.Reuses(d.View), SecretValues: d.Intent.HasSecretValues(),
		TakesUp: d.TakesUp || (d.History.LacksHead() && d.Intent.AsksToTakeUp()),
	}
	if operation.Options, err = Options(ctx, d.View, operation.Verb); err != nil {
		return nil, err
	}
	if d.Intent.AsksForRetry(d.History.LastStamp()) {
		operation.SkipHooks = d.Intent.SkipHooks
	}
	switch head := d.History.Head(); {
	case operation.Verb == records.Upgrade:
		err = d.checkChartName(ctx, chart)
	case len(d.History) > 0 && head.Status != records.Uninstalled:
		operation.Inherited, err = d.succeededInstallHooks(ctx, head)
	}
	return operation, err
}

func (d *Drafter) nextVerb() records.Verb {
	head := d.History.Head()
	retryingInstall := head.Operation != nil && head.Operation.Verb == records.Install && !head.Succeeded() && !head.Followed
	if d.TakesUp || (hasBeenInstalled(d.History) && !retryingInstall) {
		return records.Upgrade
	}
	return records.Install
}

func (d *Drafter) checkChartName(ctx context.Context, chart *resolve.Chart) error {
	deployed, found := d.History.LastDeployed()
	if !d.Intent.KeepChartName || !found {
		return nil
	}
	was, err := d.Charts.Of(ctx, deployed)
	if err != nil || was.Name == chart.Name {
		return err
	}
	return fault.Permanent(release.ReasonChartRenamed,
		"the release has chart %s, and the declaration now gives chart %s; correct it, or %s",
		was.Name, chart.Name, remedy.RenameChart)
}

// hasBeenInstalled reports whether some revision has succeeded since the last uninstall, even if its record is gone.
func hasBeenInstalled(history records.History) bool {
	_, deployed := history.LastDeployed()
	return deployed || history.LacksHead() || slices.ContainsFunc(history.Live(), func(entry records.Entry) bool {
		return entry.Operation != nil && (entry.Operation.Verb == records.Upgrade || entry.Operation.Verb == records.Rollback)
	})
}

// Options returns those of the operation that follows the head.
func Options(ctx context.Context, v *release.View, verb records.Verb) (records.Options, error) {
	policy := v.Intent.PolicyFor(verb)
	options := policy.Options
	if policy.KeepClientSide && len(v.History.Live()) > 0 {
		head, err := v.Load(ctx, v.History.Head())
		if err != nil {
			return options, err
		}
		options.ClientSide = head.ApplyMethod != appliedServerSide
	}
	options.ForceConflicts = options.ForceConflicts || options.ClientSide
	options.Replace = options.Replace && options.ClientSide // Helm replaces only client-side.
	return options, nil
}

// succeededInstallHooks lists what an unfinished install has already done.
func (d *Drafter) succeededInstallHooks(ctx context.Context, head records.Entry) ([]records.Digest, error) {
	if earlier := head.Operation; earlier != nil && !earlier.Abridged() && earlier.Verb != records.Adopt {
		succeeded := slices.Clone(earlier.Inherited)
		for _, run := range earlier.Runs {
			isHook := run.Content != "" && run.Step != records.Test
			if isHook && run.State == records.RunSucceeded && !slices.Contains(succeeded, run.Content) {
				succeeded = append(succeeded, run.Content)
			}
		}
		return succeeded, nil
	}
	byHelm, err := d.LoadRevision(ctx, head)
	if err != nil {
		return nil, err
	}
	var succeeded []records.Digest
	for _, hook := range byHelm.Hooks {
		// Helm keeps one result for all of a hook's events, so it vouches only for the first.
		first := releasev1.HookPostInstall
		if slices.Contains(hook.Events, releasev1.HookPreInstall) {
			first = releasev1.HookPreInstall
		}
		if hook.LastRun.Phase == releasev1.HookPhaseSucceeded {
			succeeded = append(succeeded, hook.Digest(first))
		}
	}
	return succeeded, nil
}
