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

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/execute"
	"pawl.dev/pawl/internal/release/mark"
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
	site   engine.Site
	due    workqueue.TypedDelayingInterface[manifest.Key]
	// held tells from a watch whether an object of that kind is still held.
	held map[schema.GroupKind]existence
	// claimOf tells from a watch which release the records behind a key may hold an unconfirmed claim on, or returns "".
	claimOf func(manifest.Key) string
}

// existence tells from a watch whether an object exists.
type existence func(toolscache.ObjectName) bool

func newSweeper(ctx context.Context, in *engine.Engine, site engine.Site) *sweeper {
	s := &sweeper{engine: in, site: site, held: map[schema.GroupKind]existence{}}
	s.due = workqueue.NewTypedDelayingQueue[manifest.Key]()
	context.AfterFunc(ctx, s.due.ShutDown)
	s.held[manifest.Job] = s.subscribe(manifest.Job, batchv1.SchemeGroupVersion.WithResource("jobs"), mark.HeldLabel)
	s.held[manifest.Pod] = s.subscribe(manifest.Pod, corev1.SchemeGroupVersion.WithResource("pods"), mark.HeldLabel)
	return s
}

func (s *sweeper) subscribe(kind schema.GroupKind, resource schema.GroupVersionResource, selector string) existence {
	return s.site.Watcher.Subscribe(resource, selector, func(name toolscache.ObjectName) {
		s.due.AddAfter(manifest.NewKey(kind, name.Namespace, name.Name), sweepDelay)
	})
}

// sweepLocal sweeps the cluster whose records are mirrored, until ctx ends.
func sweepLocal(ctx context.Context, in *engine.Engine) error {
	s := newSweeper(ctx, in, in.Hub)
	s.claimOf = func(key manifest.Key) string {
		at := locationOf(key, key.Name)
		history, _ := in.Hub.Mirrors[at.Driver].History(at) // One that cannot be read holds no claim of Pawl's.
		if !slices.ContainsFunc(history, records.Entry.Unconfirmed) {
			return ""
		}
		return at.Name
	}
	changed := func(driver records.Driver, change records.Change) {
		if change.Release != "" {
			at := records.Location{Driver: driver, Namespace: change.Namespace, Name: change.Release}
			s.due.AddAfter(recordsKey(at), sweepDelay)
		} else if change == (records.Change{}) {
			for _, at := range in.Hub.Mirrors[driver].Releases() {
				s.due.AddAfter(recordsKey(at), sweepDelay)
			}
		}
	}
	if mirrors(in.Hub.Mirrors).listen(ctx, changed) == nil {
		for driver := range in.Hub.Mirrors {
			changed(driver, records.Change{})
		}
		if in.Tombstones != nil {
			go sweepTombstones(ctx, in)
		}
		s.run(ctx)
	}
	return nil
}

// sweepRemote sweeps another cluster, of whose records only the names are kept, until ctx ends.
func sweepRemote(ctx context.Context, in *engine.Engine, remote *cluster.Remote) {
	s := newSweeper(ctx, in, engine.SiteOf(remote))
	const isPending = "owner=helm,status in (pending-install,pending-upgrade,pending-rollback)"
	pending := s.subscribe(manifest.Secret, corev1.SchemeGroupVersion.WithResource("secrets"), isPending)
	s.claimOf = func(key manifest.Key) string {
		if !pending(toolscache.ObjectName{Namespace: key.Namespace, Name: key.Name}) {
			return ""
		}
		return manifest.ReleaseByRecordName(key.Name)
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
			s.warn(key, err)
			s.due.AddAfter(key, sweepDelay)
		} else if again {
			s.due.AddAfter(key, sweepAgain)
		}
		s.due.Done(key)
	}
}

func (s *sweeper) warn(key manifest.Key, err error) {
	if cluster.IsRace(err) {
		return // Its operation is at work on it too.
	}
	if s.held[key.GroupKind()] != nil {
		key.Name, err = redact.Mark, redact.Name(err, key.Name)
	}
	s.engine.Log.Warn("Cannot sweep", "object", key.String(), "error", err)
}

func (s *sweeper) sweep(ctx context.Context, key manifest.Key) (again bool, err error) {
	own, err := s.site.Cluster.As(cluster.Account{})
	if err != nil {
		return false, err
	}
	if held := s.held[key.GroupKind()]; held != nil {
		if !held(toolscache.ObjectName{Namespace: key.Namespace, Name: key.Name}) {
			return false, nil
		}
		return execute.SweepJob(ctx, own, key)
	}
	release := s.claimOf(key)
	if release == "" {
		return false, nil
	}
	writer := records.NewWriter(s.engine.Now)
	writer.Connect(records.NewStore(own.Core, own.Metadata, locationOf(key, release)), nil)
	return execute.SweepClaims(ctx, writer, s.engine.FindOwner)
}

func locationOf(key manifest.Key, release string) records.Location {
	at := records.Location{Namespace: key.Namespace, Name: release}
	if key.Kind == records.ConfigMaps.Kind() {
		at.Driver = records.ConfigMaps
	}
	return at
}
