package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// awaitHealth returns nil once everything that the options wait for is healthy.
// As in Helm, a broken object ends the wait when the others have settled.
func (o *operation) awaitHealth(ctx context.Context) error {
	options, declared := &o.journal.Options, o.intent.Options
	if o.intent.Deleting() && o.intent.Orphan && (options.WaitAfterHooks || !o.hasPostHooks()) {
		return nil // Nothing depends on the answer, and no one will be left to act on it.
	}
	// An operation keeps its options, but one that has no end of its own gets the timeout once that is no longer declared.
	dropped := !declared.WaitWithoutLimit || (options.Wait && !declared.Wait) || (options.WaitForJobs && !declared.WaitForJobs)
	if options.WaitWithoutLimit && (dropped || o.intent.Deleting()) {
		options.WaitWithoutLimit, options.Timeout = false, declared.Timeout
	}
	var survey survey
	if options.WaitForJobs {
		if err := o.surveyJobs(ctx, &survey); err != nil {
			return err
		}
	}
	if options.Wait {
		if err := o.surveyObjects(ctx, &survey); err != nil {
			return err
		}
	}
	if len(survey.pending) == 0 {
		return survey.broken
	}
	awaited := survey.pending[0]
	if more := len(survey.pending) - 1; more > 0 {
		awaited += fmt.Sprintf(", and %d more", more)
	}
	if options.WaitWithoutLimit && !o.cut {
		// That also saves the step, so a later pass does not apply again.
		if _, err := o.blockedSince(ctx); err != nil {
			return err
		}
		return o.waiting(time.Now().Add(watchFallback), "waiting for %s", awaited)
	}
	return o.block(ctx, "waiting for %s", awaited)
}

type survey struct {
	pending []string
	broken  error
}

func (o *operation) surveyJobs(ctx context.Context, into *survey) error {
	for _, run := range slices.Clone(o.journal.Runs) {
		if run.Step != records.Apply {
			continue
		}
		if run.State.Open() {
			live, err := o.client.Get(ctx, run.Object)
			if live != nil && live.GetUID() != run.UID {
				live = nil
			}
			if err == nil {
				since := o.journal.BlockedSince // One Job's end does not restart the wait's clock.
				err = o.takeOutcome(ctx, &run, live)
				o.journal.BlockedSince = since
			}
			if err != nil {
				return err
			}
			if run.State.Open() {
				o.watch(ctx, live)
				into.pending = append(into.pending, run.Object.String()+" to complete")
			}
		}
		switch run.State {
		case records.RunLost:
			return o.stallOn(ctx, run)
		case records.RunFailed:
			// Pods that wait for this Job would otherwise hide its failure until the timeout.
			return fault.Permanent(release.ReasonJobFailed, "%s", o.describeProblem(run))
		}
	}
	return nil
}

func (o *operation) surveyObjects(ctx context.Context, into *survey) error {
	if err := o.place(ctx, o.plan.objects); err != nil {
		return err
	}
	var unsure []*manifest.Object
	for i, object := range o.plan.objects {
		if key := manifest.KeyOf(object); !cluster.HasHealth(key) || key.GroupKind() == manifest.Job {
			continue
		}
		if len(o.applied) == len(o.plan.objects) {
			if health, _ := cluster.Assess(o.applied[i]); health == cluster.Healthy {
				continue
			}
		}
		unsure = append(unsure, object)
	}
	live, err := o.readAll(ctx, unsure)
	if err != nil {
		return err
	}
	o.noteHealth(live)
	for i, object := range unsure {
		switch health, detail := cluster.Assess(live[i]); {
		case health == cluster.Progressing, health == cluster.Broken && o.journal.Options.WaitWithoutLimit:
			o.watch(ctx, live[i])
			into.pending = append(into.pending, fmt.Sprintf("%s (%s)", manifest.KeyOf(object), detail))
		case health == cluster.Broken && into.broken == nil:
			into.broken = fault.Permanent(release.ReasonUnhealthy, "%s is not healthy: %s", manifest.KeyOf(object), detail)
		}
	}
	return nil
}
