package rig

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
)

// Goal says whether an event shows that a Release is where it should be.
type Goal func(watch.EventType, *v1alpha1.Release) (bool, error)

// Ready is reached when a generation is Ready, and fails when it has stalled.
func Ready(generation int64) Goal {
	return func(_ watch.EventType, release *v1alpha1.Release) (bool, error) {
		holds := func(kind string) *metav1.Condition {
			condition := meta.FindStatusCondition(release.Status.Conditions, kind)
			if condition == nil || condition.ObservedGeneration != generation || condition.Status != metav1.ConditionTrue {
				return nil
			}
			return condition
		}
		if stalled := holds(v1alpha1.ConditionStalled); stalled != nil {
			return false, fmt.Errorf("the Release %s has stalled: %s", release.Name, stalled.Message)
		}
		return holds(v1alpha1.ConditionReady) != nil, nil
	}
}

// Gone is reached when the Release no longer exists.
func Gone(event watch.EventType, _ *v1alpha1.Release) (bool, error) {
	return event == watch.Deleted, nil
}

// Time returns how long it is from the call of write until a watch has shown each named Release at the goal.
func (c *Cluster) Time(
	ctx context.Context, namespace string, names []string, goal Goal, write func(context.Context) error,
) (time.Duration, error) {
	changes, err := c.watchReleases(ctx, namespace)
	if err != nil {
		return 0, err
	}
	defer changes.Stop()
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	group.Go(func() error { return write(ctx) })
	group.Go(func() error { return await(ctx, changes, sets.New(names...), goal) })
	err = group.Wait()
	return time.Since(began), err
}

// watchReleases shows the changes from now on, and resumes if a busy API server drops it.
func (c *Cluster) watchReleases(ctx context.Context, namespace string) (watch.Interface, error) {
	now := &v1alpha1.ReleaseList{}
	if err := c.API.List(ctx, now, client.InNamespace(namespace), client.Limit(1)); err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.API.Watch(ctx, &v1alpha1.ReleaseList{}, &client.ListOptions{Namespace: namespace, Raw: &options})
		},
	})
}

func await(ctx context.Context, changes watch.Interface, pending sets.Set[string], goal Goal) error {
	stuck := time.NewTimer(Patience)
	defer stuck.Stop()
	for pending.Len() > 0 {
		select {
		case change := <-changes.ResultChan():
			release, isRelease := change.Object.(*v1alpha1.Release)
			if !isRelease {
				return errors.Join(errors.New("the watch of Releases ended"), context.Cause(ctx))
			}
			reached, err := goal(change.Type, release)
			if err != nil {
				return err
			}
			if reached && pending.Has(release.Name) {
				pending.Delete(release.Name)
				stuck.Reset(Patience)
			}
		case <-stuck.C:
			return fmt.Errorf("%d Releases, such as %s, have not finished after %s",
				pending.Len(), sets.List(pending)[0], Patience)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Each calls do for every item, on so many workers, and stops at the first error.
func Each[T any](ctx context.Context, workers int, items []T, do func(ctx context.Context, worker int, item T) error) error {
	queue := make(chan T, len(items))
	for _, item := range items {
		queue <- item
	}
	close(queue)
	group, ctx := errgroup.WithContext(ctx)
	for worker := range workers {
		group.Go(func() error {
			for item := range queue {
				if err := do(ctx, worker, item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Archive packs a chart, whose folder must be the only entry at the root of files.
func Archive(files fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	packed := tar.NewWriter(compressed)
	err := errors.Join(packed.AddFS(files), packed.Close(), compressed.Close())
	return archive.Bytes(), err
}
