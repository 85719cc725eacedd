package execute

import (
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// podRecheck paces a wait on pods, which no shared watch covers.
const podRecheck = 2 * time.Second

// AwaitJobs keeps a revision with these inputs from starting beside a Job that a
// failed one left running. It waits before the claim, so waiting costs no revision.
func (e *Executor) AwaitJobs(ctx context.Context, inputs records.Inputs) release.Result {
	for _, earlier := range e.History.RunsBeside(inputs) {
		if running, err := e.settleEarlier(ctx, earlier.Run); err != nil {
			return release.ResultOf(err)
		} else if running {
			return release.Wait(release.Progressing, release.ReasonJobStillRunning, podRecheck,
				"%s of revision %d still runs, and Pawl starts no Job beside it; wait for it to end, or delete it",
				earlier.Object, earlier.Revision)
		}
	}
	return release.Done()
}

// awaitEarlierTry keeps a repeated run from starting beside its previous try.
func (o *operation) awaitEarlierTry(ctx context.Context, run records.Run) release.Result {
	if !run.MayStillRun() {
		return release.Done()
	}
	if running, err := o.settleEarlier(ctx, run); err != nil || !running {
		return release.ResultOf(err)
	}
	if o.Yield {
		return yielded()
	}
	return release.Wait(release.Progressing, release.ReasonJobStillRunning, podRecheck,
		"the previous try of %s still runs; wait for it to end, or delete it", o.nameOf(run))
}

// stop deletes a run that was given up on, and is done once nothing of it runs.
func (o *operation) stop(ctx context.Context, run records.Run) release.Result {
	if !run.MayStillRun() {
		return release.Done()
	}
	live, err := objectOf(ctx, o.Cluster, run)
	if live != nil {
		err = discard(ctx, o.Client, live)
	}
	if err != nil {
		return release.ResultOf(err)
	}
	return o.awaitEarlierTry(ctx, run)
}

// objectOf returns the very object that a run has chosen, or nil.
func objectOf(ctx context.Context, reader cluster.Reader, run records.Run) (*manifest.Object, error) {
	live, err := reader.Get(ctx, run.Object)
	if live == nil || live.GetUID() != run.UID {
		return nil, err
	}
	return live, nil
}

// startsJobs reports whether a record has a Job or Pod among its hooks for an operation.
func startsJobs(record *records.Record, verb records.Verb) bool {
	return slices.ContainsFunc(record.Hooks, func(hook *releasev1.Hook) bool {
		words := release.WordingOf(verb)
		fires := slices.Contains(hook.Events, words.Pre) || slices.Contains(hook.Events, words.Post)
		return fires && (hook.Kind == manifest.Job.Kind || hook.Kind == manifest.Pod.Kind)
	})
}

// settleEarlier reports whether a run that was given up on is still at work. A
// hook with no running pod, as with an image that cannot be pulled, is deleted:
// it would otherwise block its own fix, or start later beside it.
func (e *Executor) settleEarlier(ctx context.Context, run records.Run) (running bool, err error) {
	live, err := objectOf(ctx, e.Cluster, run)
	if err != nil {
		return false, err
	}
	if running, err = stillRuns(ctx, e.Cluster, run.Object, run.UID, live); running || err != nil || live == nil {
		return running, err
	}
	if state, _ := health.Completion(live); state != health.Progressing || run.Step == records.Apply {
		return false, nil
	}
	if err := discard(ctx, e.Client, live); err != nil {
		return false, err
	}
	return stillRuns(ctx, e.Cluster, run.Object, run.UID, nil) // A pod may have started meanwhile.
}

// stillRuns reports whether a Job or Pod has a running container. live is nil if it is gone, though a Job's pods may not be.
func stillRuns(ctx context.Context, reader cluster.Reader, key manifest.Key, uid types.UID, live *manifest.Object) (bool, error) {
	if key.GroupKind() == manifest.Pod {
		return live != nil && podRuns(live), nil
	}
	if live != nil {
		if state, _ := health.Completion(live); state != health.Progressing {
			return false, nil
		}
	}
	var running bool
	ofJob := batchv1.ControllerUidLabel + "=" + string(uid)
	err := reader.Each(ctx, manifest.Pod.WithVersion("v1"), key.Namespace, ofJob, func(pod *manifest.Object) error {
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
