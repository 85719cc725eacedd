package standalone

import (
	"context"
	"fmt"
	"sync"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/records"
)

// How long trouble that may pass is borne. Before a claim, giving up costs nothing.
const (
	patienceBeforeClaim = 3 * time.Second
	patienceInOperation = time.Minute
)

// Verdict is how applying one declaration ended.
type Verdict string

// The verdicts.
const (
	// Ready means that the release is as declared.
	Ready Verdict = "Ready"
	// Failed means that it is not, and needs a person.
	Failed Verdict = "Failed"
	// Errored means that the cluster or the chart's source was not to be had.
	Errored Verdict = "Error"
	// Unfinished means that the command was stopped. Running it again goes on.
	Unfinished Verdict = "Unfinished"
	// Skipped means that a dependency is not Ready.
	Skipped Verdict = "Skipped"
)

// Result is the last word on one declaration. Its text has been redacted, and programs rely on its JSON.
type Result struct {
	Verdict  Verdict       `json:"result"`
	Reason   fault.Reason  `json:"reason,omitempty"`
	Message  string        `json:"message"`
	Revision int           `json:"revision"`
	Chart    records.Chart `json:"chart,omitzero"`
}

// Progress hears of each event and each new state of a declaration. Calls are concurrent.
type Progress func(*Declaration, release.Event)

// Apply brings releases to their declared state, each once its dependencies among them are Ready.
// Stopping it at any moment is safe. The results are in the order of all, which Declarations must have returned.
func (s *Session) Apply(ctx context.Context, all []*Declaration, progress Progress) ([]Result, error) {
	results, done := map[*Declaration]*Result{}, map[*Declaration]chan struct{}{}
	for _, declared := range all {
		if declared.InCluster {
			return nil, fmt.Errorf("%s is in the cluster, so its release is a controller's; change it with kubectl apply", declared)
		}
		results[declared], done[declared] = &Result{}, make(chan struct{})
	}
	var running sync.WaitGroup
	for _, declared := range all {
		running.Go(func() {
			defer close(done[declared])
			dependencies, unmatched, _ := declared.dependencies(all) // They have been checked.
			for _, entry := range unmatched {
				message := entry + " matches nothing in these files, and is not waited for"
				progress(declared, release.Event{Reason: release.EventInputWarning, Warning: true, Message: message})
			}
			for _, dependency := range dependencies {
				if <-done[dependency]; results[dependency].Verdict != Ready {
					message := dependency.String() + " is not Ready"
					*results[declared] = Result{Verdict: Skipped, Reason: release.ReasonDependencyNotReady, Message: message}
					return
				}
			}
			*results[declared] = s.apply(ctx, declared, func(event release.Event) { progress(declared, event) })
		})
	}
	running.Wait()
	ordered := make([]Result, len(all))
	for i, declared := range all {
		ordered[i] = *results[declared]
	}
	return ordered, nil
}

func (s *Session) apply(ctx context.Context, declared *Declaration, tell func(release.Event)) Result {
	woken := make(alarm, 1)
	memory := engine.NewCommandMemory(woken.ring, s.began)
	defer s.engine.Forget(memory)
	result := Result{Verdict: Unfinished, Reason: release.ReasonPreparing, Message: "preparing"}
	tell(release.Event{Reason: result.Reason, Message: "reading the release and its chart"})
	patience, untroubled := patienceBeforeClaim, time.Time{}
	var behindJobSince time.Time
	for {
		outcome := s.engine.Reconcile(ctx, declared, new(*declared.Intent), memory)
		for _, event := range outcome.Events {
			tell(event)
		}
		if ctx.Err() != nil && outcome.State != release.Ready {
			return result
		}
		isNews := outcome.Message != result.Message
		result.Reason, result.Message = outcome.Reason, outcome.Message
		if head := outcome.Head; head != nil {
			if result.Revision, result.Chart = head.Revision, head.Chart; head.Step != "" {
				patience = patienceInOperation
			}
		}
		troubled := outcome.State == release.Retrying && !outcome.NextTry
		if !troubled || untroubled.IsZero() {
			untroubled = time.Now()
		}
		if result.Verdict = verdictOn(outcome); troubled && time.Since(untroubled) > patience {
			result.Verdict = Errored
		}
		if outcome.Reason != release.ReasonJobStillRunning {
			behindJobSince = time.Time{}
		} else if behindJobSince.IsZero() {
			behindJobSince = time.Now()
		} else if time.Since(behindJobSince) > declared.Intent.Policy.Options.Timeout { // A controller can afford to wait for ever.
			result.Verdict = Failed
		}
		if result.Verdict != Unfinished {
			if outcome.Head != nil && s.removeStrays(ctx, declared, memory, outcome) != nil {
				const message = "could not check that no stray object is left; run the command again"
				tell(release.Event{Reason: release.ReasonClusterUnavailable, Warning: true, Message: message})
			}
			return result
		}
		if isNews {
			tell(release.Event{Reason: outcome.Reason, Message: outcome.Message, Warning: outcome.State == release.Retrying})
		}
		if woken.wait(ctx, outcome.After) != nil {
			return result
		}
	}
}

func (s *Session) removeStrays(ctx context.Context, declared *Declaration, memory *engine.Memory, last release.Outcome) error {
	if memory.HasLateCreates() {
		if err := s.engine.UndoLateCreates(ctx, memory); err != nil {
			return err
		}
	}
	if last.Reason == release.ReasonReleaseConflict || last.Reason == release.ReasonOtherWriter { // Its owner sweeps it.
		return nil
	}
	return s.engine.SweepRelease(ctx, declared.Intent, memory)
}

func verdictOn(outcome release.Outcome) Verdict {
	switch {
	case outcome.State == release.Ready && outcome.Reason == release.ReasonDeployed:
		return Ready
	case outcome.State == release.Retrying, outcome.State == release.Progressing && outcome.Reason != release.ReasonAwaitingApproval:
		return Unfinished
	}
	return Failed // A revision that a person made is Ready for a controller, but is not what a pipeline asked for.
}
