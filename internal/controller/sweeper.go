package controller

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// sweepDelay lets an operation deal with its own objects first, which spares most sweeps their reads.
	sweepDelay = 2 * time.Second
	// sweepAgain is how often an object that is rightly held is looked at again.
	sweepAgain = 10 * time.Second
)

// sweeper removes what a crashed or stale replica left and no declaration will
// come back for: Jobs that will never start, finalizers, and void claims.
type sweeper struct {
	engine *engine.Engine
	due    workqueue.TypedDelayingInterface[manifest.Key]
	// held tells from a watch whether an object of that kind is still held.
	held map[schema.GroupKind]func(toolscache.ObjectName) bool
	// claimOf tells from a watch which release the records behind a key may hold an unconfirmed claim on, or returns "".
	claimOf func(manifest.Key) string
}

func newSweeper(ctx context.Context, in *engine.Engine) *sweeper {
	s := &sweeper{engine: in, due: workqueue.NewTypedDelayingQueue[manifest.Key](), held: map[schema.GroupKind]func(toolscache.ObjectName) bool{}}
	context.AfterFunc(ctx, s.due.ShutDown)
	s.held[manifest.Job] = s.subscribe(manifest.Job, batchv1.SchemeGroupVersion.WithResource("jobs"), engine.HeldLabel)
	s.held[manifest.Pod] = s.subscribe(manifest.Pod, corev1.SchemeGroupVersion.WithResource("pods"), engine.HeldLabel)
	return s
}

func (s *sweeper) subscribe(kind schema.GroupKind, resource schema.GroupVersionResource, selector string) (exists func(toolscache.ObjectName) bool) {
	return s.engine.Watcher.Subscribe(resource, selector, func(name toolscache.ObjectName) {
		s.due.AddAfter(manifest.NewKey(kind, name.Namespace, name.Name), sweepDelay)
	})
}

// sweepLocal sweeps the cluster whose records are mirrored, until ctx ends.
func sweepLocal(ctx context.Context, in *engine.Engine) error {
	s := newSweeper(ctx, in)
	s.claimOf = func(key manifest.Key) string {
		at := locationOf(key, key.Name)
		history, _ := in.Mirrors[at.Driver].History(at) // One that cannot be read holds no claim of Pawl's.
		if !slices.ContainsFunc(history, records.Entry.Unconfirmed) {
			return ""
		}
		return at.Name
	}
	changed := func(driver records.Driver, change records.Change) {
		if change.Release != "" {
			s.due.AddAfter(recordsKey(records.Location{Driver: driver, Namespace: change.Namespace, Name: change.Release}), sweepDelay)
		} else if change == (records.Change{}) {
			for _, at := range in.Mirrors[driver].Releases() {
				s.due.AddAfter(recordsKey(at), sweepDelay)
			}
		}
	}
	if mirrors(in.Mirrors).listen(ctx, changed) == nil {
		for driver := range in.Mirrors {
			changed(driver, records.Change{})
		}
		go sweepTombstones(ctx, in)
		s.run(ctx)
	}
	return nil
}

// sweepRemote sweeps another cluster, of whose records only the names are kept, until ctx ends.
func sweepRemote(ctx context.Context, in *engine.Engine) {
	s := newSweeper(ctx, in)
	pending := s.subscribe(manifest.Secret, corev1.SchemeGroupVersion.WithResource("secrets"), "owner=helm,status in (pending-install,pending-upgrade,pending-rollback)")
	s.claimOf = func(key manifest.Key) string {
		if !pending(toolscache.ObjectName{Namespace: key.Namespace, Name: key.Name}) {
			return ""
		}
		return records.ReleaseByName(key.Name)
	}
	s.run(ctx)
}

func (s *sweeper) run(ctx context.Context) {
	for {
		key, stopped := s.due.Get()
		if stopped {
			return
		}
		again, err := s.sweep(ctx, key)
		if err != nil && ctx.Err() == nil {
			s.engine.Log.Warn("Cannot sweep", "object", key.String(), "error", err)
			s.due.AddAfter(key, sweepDelay)
		} else if again {
			s.due.AddAfter(key, sweepAgain)
		}
		s.due.Done(key)
	}
}

func (s *sweeper) sweep(ctx context.Context, key manifest.Key) (again bool, err error) {
	if held := s.held[key.GroupKind()]; held != nil {
		if !held(toolscache.ObjectName{Namespace: key.Namespace, Name: key.Name}) {
			return false, nil
		}
		return s.engine.SweepJob(ctx, key)
	}
	release := s.claimOf(key)
	if release == "" {
		return false, nil
	}
	return s.engine.SweepClaims(ctx, locationOf(key, release))
}

func locationOf(key manifest.Key, release string) records.Location {
	at := records.Location{Namespace: key.Namespace, Name: release}
	if key.Kind == records.ConfigMaps.Kind() {
		at.Driver = records.ConfigMaps
	}
	return at
}
