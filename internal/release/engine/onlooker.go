package engine

import (
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// This file tells those who only look, such as pawl why, what the engine would make of a declaration or a record.

// Declared is what a declaration asks for, as far as that shows without fetching its chart.
type Declared struct {
	// Digests lacks Chart. Its Source is that of the reference before Intent.Access has completed it.
	Digests records.Inputs
	Values  values.Values
}

// ReadDeclared merges a declaration's values, and teaches secrets those that came from a Secret.
// beside reads in the cluster that holds the declaration, and target where the release runs.
func ReadDeclared(ctx context.Context, intent release.Intent, beside, target *cluster.Client, secrets *redact.Redactor) (Declared, error) {
	intent.Access, intent.Remote = nil, nil // Neither a chart nor a watch is needed.
	p := &pass{intent: &intent, beside: beside, client: target}
	read := p.readInputs(ctx)
	secrets.AddAll(&p.secrets)
	return Declared{Digests: read.digests, Values: read.values}, read.err
}

// AwaitsRollback reports whether the declaration asks for a rollback that has not begun.
func AwaitsRollback(i *release.Intent, history records.History) bool {
	return facts{intent: i, history: history}.asksForRollback()
}

// StepsOf lists the steps of an operation in order, and says of each whether it has work to do.
func StepsOf(operation *records.Operation, record *records.Record) (steps []records.Step, hasWork map[records.Step]bool) {
	switch {
	case operation.Verb == records.Adopt:
		return nil, nil
	case operation.Verb == records.Uninstall:
		steps = uninstallSteps
	case operation.Options.WaitAfterHooks:
		steps = hooksFirstSteps
	default:
		steps = deploySteps
	}
	hasWork = map[records.Step]bool{
		records.Apply: true, records.Delete: true, records.Prune: record.Revision > 1,
		records.Wait: operation.Options.Wait || operation.Options.WaitForJobs,
	}
	for _, step := range steps {
		if event := eventOf(operation.Verb, step); event != "" && (step != records.Test || operation.Options.Test) {
			hasWork[step] = slices.ContainsFunc(record.Hooks, func(hook *releasev1.Hook) bool { return slices.Contains(hook.Events, event) })
		}
	}
	return slices.Clone(steps), hasWork
}

// StepName is what status calls a step, such as pre-upgrade or wait.
func StepName(verb records.Verb, step records.Step) string { return stepName(verb, step) }
