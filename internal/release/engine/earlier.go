package engine

import (
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// podRecheck paces a wait on pods, which no shared watch covers.
const podRecheck = 2 * time.Second

// awaitEarlierJobs keeps a new revision from starting beside a Job that a
// failed one left running. It waits before the claim, so waiting costs no revision.
func (p *pass) awaitEarlierJobs(ctx context.Context, inputs records.Inputs) error {
	for _, entry := range slices.Backward(p.history) {
		if !entry.Stamped() || entry.Operation == nil {
			continue
		}
		if !entry.Stamp.IsRollback() && (entry.Status == records.Deployed || entry.Status == records.Superseded) {
			return nil
		}
		for _, run := range entry.Operation.Runs {
			// A Job in the manifest is the business of the next manifest, unless that is the same again.
			if !mayStillRun(run) || (run.Step == records.Apply && !sameContent(entry.Stamp.Inputs, inputs)) {
				continue
			}
			running, err := p.settleEarlier(ctx, run)
			if err != nil {
				return err
			}
			if running {
				return paused(release.Progressing, release.ReasonJobStillRunning, podRecheck,
					"%s of revision %d still runs, and Pawl starts no Job beside it; wait for it to end, or delete it", run.Object, entry.Revision)
			}
		}
	}
	return nil
}

func mayStillRun(run records.Run) bool {
	return run.Object.RunsToCompletion() && run.UID != "" && run.State != records.RunSucceeded && run.State != records.RunFailed && run.State != records.RunSkipped
}

// awaitEarlierTry keeps a repeated run from starting beside its previous try.
func (o *operation) awaitEarlierTry(ctx context.Context, run records.Run) error {
	if !mayStillRun(run) {
		return nil
	}
	running, err := o.settleEarlier(ctx, run)
	if err != nil || !running {
		return err
	}
	if o.cut {
		return errCutShort
	}
	return paused(release.Progressing, release.ReasonJobStillRunning, podRecheck, "the previous try of %s still runs; wait for it to end, or delete it", o.nameOf(run))
}

// stop deletes a run that was given up on, and returns nil once nothing of it runs.
func (o *operation) stop(ctx context.Context, run records.Run) error {
	if !mayStillRun(run) {
		return nil
	}
	live, err := o.client.Get(ctx, run.Object)
	if err == nil && live != nil && live.GetUID() == run.UID {
		err = discard(ctx, o.client, live)
	}
	if err != nil {
		return err
	}
	return o.awaitEarlierTry(ctx, run)
}

// startsJobs reports whether a record has a Job or Pod among its hooks for an operation.
func startsJobs(record *records.Record, verb records.Verb) bool {
	return slices.ContainsFunc(record.Hooks, func(hook *releasev1.Hook) bool {
		fires := slices.Contains(hook.Events, wordings[verb].pre) || slices.Contains(hook.Events, wordings[verb].post)
		return fires && (hook.Kind == manifest.Job.Kind || hook.Kind == manifest.Pod.Kind)
	})
}

// settleEarlier reports whether a run that was given up on is still at work. A
// hook with no running pod, as with an image that cannot be pulled, is deleted:
// it would otherwise block its own fix, or start later beside it.
func (p *pass) settleEarlier(ctx context.Context, run records.Run) (running bool, err error) {
	live, err := p.client.Get(ctx, run.Object)
	if err != nil {
		return false, err
	}
	if live != nil && live.GetUID() != run.UID {
		live = nil
	}
	if running, err = p.stillRuns(ctx, run.Object, run.UID, live); running || err != nil || live == nil {
		return running, err
	}
	if health, _ := cluster.Completion(live); health != cluster.Progressing || run.Step == records.Apply {
		return false, nil
	}
	if err := discard(ctx, p.client, live); err != nil {
		return false, err
	}
	return p.stillRuns(ctx, run.Object, run.UID, nil) // A pod may have started meanwhile.
}

// stillRuns reports whether a Job or Pod has a running container. live is nil if it is gone, though a Job's pods may not be.
func (p *pass) stillRuns(ctx context.Context, key manifest.Key, uid types.UID, live *manifest.Object) (bool, error) {
	if key.GroupKind() == manifest.Pod {
		return live != nil && podRuns(live), nil
	}
	if live != nil {
		if health, _ := cluster.Completion(live); health != cluster.Progressing {
			return false, nil
		}
	}
	var running bool
	err := p.client.Each(ctx, manifest.Pod.WithVersion("v1"), key.Namespace, batchv1.ControllerUidLabel+"="+string(uid), func(pod *manifest.Object) error {
		running = running || podRuns(pod)
		return nil
	})
	if apierrors.IsForbidden(err) {
		return live != nil, nil // Without a view of its pods, an unfinished Job counts as running.
	}
	return running, err
}

// podRuns counts an init container, in which charts often migrate, and a pod on a node that has gone quiet.
func podRuns(pod *manifest.Object) bool {
	switch manifest.Text(pod, "status", "phase") {
	case "Running", "Unknown":
		return true
	case "Pending":
		return slices.ContainsFunc(manifest.Items(pod, "status", "initContainerStatuses"), func(container *manifest.Object) bool {
			return manifest.Field(container, "state", "running") != nil
		})
	}
	return false
}
