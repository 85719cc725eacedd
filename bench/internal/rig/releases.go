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

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
)

// Goal is where objects of one kind should get to.
type Goal struct {
	// list is an empty one of that kind.
	list    client.ObjectList
	reached func(watch.EventType, client.Object) (bool, error)
}

// Of returns the goal for another kind than Release: HelmRelease or HelmChart.
func (g Goal) Of(list client.ObjectList) Goal { return Goal{list, g.reached} }

// Ready is reached when a generation of a Release is Ready, and fails when it has stalled.
func Ready(generation int64) Goal {
	return Goal{&v1alpha1.ReleaseList{}, func(_ watch.EventType, object client.Object) (bool, error) {
		holds := func(kind string) *metav1.Condition {
			condition := meta.FindStatusCondition(conditionsOf(object), kind)
			if condition == nil || condition.ObservedGeneration != generation || condition.Status != metav1.ConditionTrue {
				return nil
			}
			return condition
		}
		if stalled := holds(v1alpha1.ConditionStalled); stalled != nil {
			return false, fmt.Errorf("%s has stalled: %s", object.GetName(), stalled.Message)
		}
		return holds(v1alpha1.ConditionReady) != nil, nil
	}}
}

// Gone is reached when the Release no longer exists.
var Gone = Goal{&v1alpha1.ReleaseList{}, func(event watch.EventType, _ client.Object) (bool, error) {
	return event == watch.Deleted, nil
}}

func conditionsOf(object client.Object) []metav1.Condition {
	switch object := object.(type) {
	case *v1alpha1.Release:
		return object.Status.Conditions
	case *sourcev1.HelmChart:
		return object.Status.Conditions
	case *helmv2.HelmRelease:
		// As for Flux's own tools, they count only once the whole status is about this generation.
		if object.Status.ObservedGeneration == object.Generation {
			return object.Status.Conditions
		}
	}
	return nil
}

// Time returns how long it is from the call of write until a watch has shown each named object at the goal.
func (c *Cluster) Time(
	ctx context.Context, namespace string, names []string, goal Goal, write func(context.Context) error,
) (time.Duration, error) {
	changes, err := c.watch(ctx, goal.list, namespace)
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

// watch shows the changes from now on, and resumes if a busy API server drops it.
func (c *Cluster) watch(ctx context.Context, kind client.ObjectList, namespace string) (watch.Interface, error) {
	now := kind.DeepCopyObject().(client.ObjectList)
	if err := c.API.List(ctx, now, client.InNamespace(namespace), client.Limit(1)); err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, now.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.API.Watch(ctx, kind, &client.ListOptions{Namespace: namespace, Raw: &options})
		},
	})
}

func await(ctx context.Context, changes watch.Interface, pending sets.Set[string], goal Goal) error {
	stuck := time.NewTimer(Patience)
	defer stuck.Stop()
	for pending.Len() > 0 {
		select {
		case change := <-changes.ResultChan():
			object, isObject := change.Object.(client.Object)
			if !isObject {
				return errors.Join(errors.New("the watch ended"), context.Cause(ctx))
			}
			reached, err := goal.reached(change.Type, object)
			if err != nil {
				return err
			}
			if reached && pending.Has(object.GetName()) {
				pending.Delete(object.GetName())
				stuck.Reset(Patience)
			}
		case <-stuck.C:
			return fmt.Errorf("%s and %d more have not finished after %s", sets.List(pending)[0], pending.Len()-1, Patience)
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
