package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// awaitHealth is done once everything that the options wait for is healthy.
// As in Helm, a broken object ends the wait when the others have settled.
func (o *operation) awaitHealth(ctx context.Context) release.Result {
	options, declared := &o.journal.Options, o.Intent.Options
	if o.Intent.Deleting() && o.Intent.Orphan && (options.WaitAfterHooks || !o.hasPostHooks()) {
		return release.Done() // Nothing depends on the answer, and no one will be left to act on it.
	}
	// An operation keeps its options, but one that has no end of its own gets the timeout once that is no longer declared.
	dropped := !declared.WaitWithoutLimit || (options.Wait && !declared.Wait) || (options.WaitForJobs && !declared.WaitForJobs)
	if options.WaitWithoutLimit && (dropped || o.Intent.Deleting()) {
		options.WaitWithoutLimit, options.Timeout = false, declared.Timeout
	}
	var found readiness
	if options.WaitForJobs {
		if result := o.checkJobs(ctx, &found); !result.Done() {
			return result
		}
	}
	if options.Wait {
		if err := o.checkObjects(ctx, &found); err != nil {
			return release.ResultOf(err)
		}
	}
	if len(found.pending) == 0 {
		o.blocker = found.broken
		return release.ResultOf(found.failure)
	}
	o.blocker = &found.first
	message := "waiting for " + found.pending[0]
	if more := len(found.pending) - 1; more > 0 {
		message += fmt.Sprintf(", and %d more", more)
	}
	if !options.WaitWithoutLimit || o.Yield {
		return o.limit(ctx, waitFor(found.live[0], "%s", message).On(found.live[1:]...))
	}
	// That also saves the step, so a later pass does not apply again.
	if _, err := o.blockedSince(ctx); err != nil {
		return release.ResultOf(err)
	}
	return o.waitUntil(o.Now().Add(release.MaxWait), "%s", message).On(found.live...)
}

// readiness is what one look at the awaited objects has found.
type readiness struct {
	// pending describes those that are not ready, and live has them as they were read.
	pending []string
	live    []*manifest.Object
	first   manifest.Key
	// failure is about broken, which is the first that will not get ready.
	broken  *manifest.Key
	failure error
}

func (r *readiness) await(key manifest.Key, live *manifest.Object, what string) {
	r.pending, r.live, r.first = append(r.pending, key.String()+" "+what), append(r.live, live), cmp.Or(r.first, key)
}

func (o *operation) checkJobs(ctx context.Context, into *readiness) release.Result {
	for _, run := range slices.Clone(o.journal.Runs) {
		if run.Step != records.Apply {
			continue
		}
		if run.State.Open() {
			live, err := objectOf(ctx, o.Cluster, run)
			if err == nil {
				since := o.journal.BlockedSince // One Job's end does not restart the wait's clock.
				err = o.takeOutcome(ctx, &run, live)
				o.journal.BlockedSince = since
			}
			if err != nil {
				return release.ResultOf(err)
			}
			if run.State.Open() {
				into.await(run.Object, live, "to complete")
			}
		}
		switch run.State {
		case records.RunLost:
			return o.stallOn(ctx, run)
		case records.RunFailed:
			// Pods that wait for this Job would otherwise hide its failure until the timeout.
			o.blocker = &run.Object
			return release.ResultOf(fault.Permanent(release.ReasonJobFailed, "%s", o.describeProblem(run)))
		}
	}
	return release.Done()
}

func (o *operation) checkObjects(ctx context.Context, into *readiness) error {
	if err := o.Place(ctx, o.Objects...); err != nil {
		return err
	}
	var unsure []*manifest.Object
	for i, object := range o.Objects {
		if key := manifest.KeyOf(object); !cluster.HasHealth(key) || key.GroupKind() == manifest.Job {
			continue
		}
		if o.applied != nil {
			if health, _ := cluster.Assess(o.applied[i]); health == cluster.Healthy {
				continue
			}
		}
		unsure = append(unsure, object)
	}
	live, err := o.ReadAll(ctx, unsure)
	if err != nil {
		return err
	}
	o.OnRead(o.Revision, live)
	for i, object := range unsure {
		key := manifest.KeyOf(object)
		switch health, detail := cluster.Assess(live[i]); {
		case health == cluster.Progressing, health == cluster.Broken && o.journal.Options.WaitWithoutLimit:
			into.await(key, live[i], "("+detail+")")
		case health == cluster.Broken && into.broken == nil:
			into.broken, into.failure = &key, fault.Permanent(release.ReasonUnhealthy, "%s is not healthy: %s", key, detail)
		}
	}
	return nil
}
