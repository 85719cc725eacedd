package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Revision describes one Helm revision. It holds no values, and programs rely on its JSON.
type Revision struct {
	Revision int            `json:"revision"`
	Status   records.Status `json:"status"`
	// Operation is empty if Pawl was not the last to write the record.
	Operation   records.Verb  `json:"operation,omitempty"`
	Chart       records.Chart `json:"chart"`
	Started     time.Time     `json:"started"`
	Updated     time.Time     `json:"updated"`
	Description string        `json:"description"`
	Origin
	Failure  *records.Failure  `json:"failure,omitempty"`
	Evidence *records.Evidence `json:"evidence,omitempty"`
	Steps    []Step            `json:"steps,omitempty"`
	Hooks    []Hook            `json:"hooks,omitempty"`
}

// Step is one part of an operation.
type Step struct {
	Name  string    `json:"name"`
	State StepState `json:"state"`
	// WaitingSince is when a step that has not ended, or that timed out, first had to wait.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
}

// StepState is how far a step has come.
type StepState string

// The states of a step.
const (
	StepDone       StepState = "done"
	StepRunning    StepState = "running"
	StepFailed     StepState = "failed"
	StepNotStarted StepState = "not-started"
)

// Hook is one run of a hook, or of a Job in the manifest.
type Hook struct {
	// Step is the Name of the step that runs it.
	Step    string       `json:"step"`
	Object  manifest.Key `json:"object"`
	State   HookState    `json:"state"`
	Detail  string       `json:"detail,omitempty"`
	Started time.Time    `json:"started,omitzero"`
	Ended   time.Time    `json:"ended,omitzero"`
}

// HookState is how far a hook has come.
type HookState string

// The states of a hook.
const (
	HookNotStarted HookState = "not-started"
	// HookStarted has no outcome on the record. A Job that nothing waits for stays so.
	HookStarted   HookState = "started"
	HookSucceeded HookState = "succeeded"
	HookFailed    HookState = "failed"
	HookTimedOut  HookState = "timed-out"
	// HookLost was destroyed before its outcome was known.
	HookLost    HookState = "lost"
	HookSkipped HookState = "skipped"
)

var hookStates = map[records.RunState]HookState{
	records.RunDue: HookNotStarted, records.RunCreating: HookStarted, records.RunChosen: HookStarted,
	records.RunSucceeded: HookSucceeded, records.RunFailed: HookFailed, records.RunTimedOut: HookTimedOut,
	records.RunLost: HookLost, records.RunSkipped: HookSkipped,
}

// Revisions describes the history, oldest first.
func (r *Release) Revisions(ctx context.Context) ([]Revision, error) {
	// A later revision's secret can be in an earlier one's text.
	err := r.loadAll(ctx, r.History)
	revisions := make([]Revision, len(r.History))
	for at := 0; at < len(revisions) && err == nil; at++ {
		revisions[at], err = r.describe(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	return revisions, nil
}

// describe takes a position in the history.
func (r *Release) describe(ctx context.Context, at int) (Revision, error) {
	entry := r.History[at]
	body, err := r.load(ctx, entry)
	if err != nil {
		return Revision{}, err
	}
	origin, err := r.originOf(ctx, at)
	if err != nil {
		return Revision{}, err
	}
	revision := Revision{
		Revision: entry.Revision, Status: entry.Status, Chart: chartOf(entry, body), Origin: origin,
		Started: entry.Created.UTC(), Updated: entry.LastWrite.UTC(), Description: r.secrets.Error(body.Info.Description),
	}
	operation := entry.Operation
	byHelm := operation == nil || operation.Abridged()
	if byHelm || operation.Verb == records.Adopt {
		revision.Hooks = r.hooksRunByHelm(body.Hooks)
		if r.undeclared != nil { // Helm's account of a failure can quote a value.
			revision.Description = "Helm's description is withheld, since the declared values cannot be read"
		}
	}
	if byHelm {
		return revision, nil
	}
	revision.Operation, revision.Steps = operation.Verb, stepsOf(entry, body.Record)
	revision.Why, revision.Evidence = operation.Why, r.evidenceOf(entry)
	if failure := operation.Failure; failure != nil {
		revision.Failure = &records.Failure{Reason: failure.Reason, Message: r.secrets.Text(failure.Message)}
	}
	for _, run := range operation.Runs {
		revision.Hooks = append(revision.Hooks, Hook{
			Step: release.StepName(operation.Verb, run.Step), Object: r.redactKey(run.Object), State: hookStates[run.State],
			Detail: r.secrets.Text(run.Detail), Started: run.Started, Ended: run.Ended,
		})
	}
	return revision, nil
}

func chartOf(entry records.Entry, body *record) records.Chart {
	if entry.Operation != nil && entry.Operation.Chart.Name != "" {
		return entry.Operation.Chart
	}
	return entry.Complete(body.ChartMetadata())
}

// stepsOf leaves out the steps that had nothing to do.
func stepsOf(entry records.Entry, body *records.Record) (timeline []Step) {
	operation := entry.Operation
	steps := operation.Steps()
	reached := slices.Index(steps, operation.Step)
	for i, name := range steps {
		step := Step{Name: release.StepName(operation.Verb, name), State: StepDone}
		switch {
		case i > reached:
			step.State = StepNotStarted
		case i == reached && (operation.Failure != nil || hookWentWrong(operation)):
			step.State, step.WaitingSince = StepFailed, operation.BlockedSince
		case i == reached && entry.Busy():
			step.State, step.WaitingSince = StepRunning, operation.BlockedSince
		}
		if release.HasWork(operation, body, name) {
			timeline = append(timeline, step)
		}
	}
	return timeline
}

// hookWentWrong reports whether an operation that is still open waits for a person.
func hookWentWrong(operation *records.Operation) bool {
	return slices.ContainsFunc(operation.Runs, func(run records.Run) bool {
		wentWrong := run.State == records.RunFailed || run.State == records.RunTimedOut || run.State == records.RunLost
		return wentWrong && run.Step == operation.Step
	})
}

// hooksRunByHelm has less to go on: Helm keeps one result for all of a hook's events.
func (r *Release) hooksRunByHelm(stored []*releasev1.Hook) (hooks []Hook) {
	states := map[releasev1.HookPhase]HookState{
		releasev1.HookPhaseSucceeded: HookSucceeded, releasev1.HookPhaseFailed: HookFailed,
	}
	for _, hook := range stored {
		if run := hook.LastRun; !run.StartedAt.IsZero() && len(hook.Events) > 0 {
			hooks = append(hooks, Hook{
				Step: string(hook.Events[0]), Object: r.redactKey(manifest.Key{Kind: hook.Kind, Name: hook.Name}),
				State: cmp.Or(states[run.Phase], HookStarted), Started: run.StartedAt.UTC(), Ended: run.CompletedAt.UTC(),
			})
		}
	}
	return hooks
}
