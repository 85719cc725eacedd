package controller

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// After a change of its records, another cluster is searched again once a create that was in flight must have landed.
	// From then on that is only for the creates of a replica that was frozen.
	searchAgain, searchRarely = 50 * time.Second, 10 * time.Minute
)

// heldKinds are those that an operation holds.
var heldKinds = map[schema.GroupKind]schema.GroupVersionResource{
	manifest.Job: batchv1.SchemeGroupVersion.WithResource("jobs"),
	manifest.Pod: corev1.SchemeGroupVersion.WithResource("pods"),
}

// sweeper removes what a crashed or stale replica left and no declaration will
// come back for: Jobs that will never start, finalizers, and void claims.
type sweeper struct {
	engine *engine.Engine
	site   engine.Site
	due    workqueue.TypedDelayingInterface[manifest.Key]
	// held tells, with no request, whether an object of that kind may still be held.
	held map[schema.GroupKind]existence
	// searches is set if it cannot tell, and so finds again by itself what is still held.
	searches bool
	// claimOf tells from a watch which release the records behind a key may hold an unconfirmed claim on, or returns "".
	claimOf func(manifest.Key) string
}

// existence tells from a watch whether an object exists.
type existence func(toolscache.ObjectName) bool

func newSweeper(ctx context.Context, in *engine.Engine, site engine.Site) *sweeper {
	s := &sweeper{engine: in, site: site, held: map[schema.GroupKind]existence{}}
	s.due = workqueue.NewTypedDelayingQueue[manifest.Key]()
	context.AfterFunc(ctx, s.due.ShutDown)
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
	for kind, resource := range heldKinds {
		s.held[kind] = s.subscribe(kind, resource, mark.HeldLabel)
	}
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
	s.searches = true
	for kind := range heldKinds {
		s.held[kind] = func(toolscache.ObjectName) bool { return true }
	}
	secrets, changed := corev1.SchemeGroupVersion.WithResource("secrets"), make(chan struct{}, 1)
	pending := s.subscribe(manifest.Secret, secrets, cluster.PendingRecordSelector)
	s.site.Watcher.Subscribe(secrets, cluster.RecordSelector, func(toolscache.ObjectName) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	go s.searchAfter(ctx, changed)
	s.claimOf = func(key manifest.Key) string {
		if !pending(toolscache.ObjectName{Namespace: key.Namespace, Name: key.Name}) {
			return ""
		}
		return manifest.ReleaseByRecordName(key.Name)
	}
	s.run(ctx)
}

// searchAfter stands in for two watches that would nearly always be empty: only an operation holds an object,
// and that changes its records.
func (s *sweeper) searchAfter(ctx context.Context, changed <-chan struct{}) {
	lastChange := time.Now()
	for pause := sweepDelay; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			time.Sleep(sweepDelay)
			lastChange = time.Now()
		case <-time.After(pause):
		}
		switch err := s.search(ctx); {
		case err != nil: // The cluster's releases report what is wrong with it.
			pause = sweepAgain
		case time.Since(lastChange) < searchAgain:
			pause = searchAgain
		default:
			pause = searchRarely
		}
	}
}

// search queues each object that is held.
func (s *sweeper) search(ctx context.Context) error {
	own, err := s.site.Cluster.As(cluster.Account{})
	if err != nil {
		return err
	}
	// The API server's cache is recent enough, and spares its storage a scan of all pods.
	held := metav1.ListOptions{LabelSelector: mark.HeldLabel, ResourceVersion: "0"}
	for kind, resource := range heldKinds {
		found, err := own.Metadata.Resource(resource).List(ctx, held)
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return err
		}
		for i := range found.Items {
			s.due.Add(manifest.NewKey(kind, found.Items[i].Namespace, found.Items[i].Name))
		}
	}
	return nil
}

func (s *sweeper) run(ctx context.Context) {
	for {
		key, stopped := s.due.Get()
		if stopped {
			return
		}
		again, err := s.sweep(ctx, key)
		if err != nil && ctx.Err() == nil {
			if s.warn(key, err); !s.searches || s.held[key.GroupKind()] == nil || !apierrors.IsForbidden(err) {
				s.due.AddAfter(key, sweepDelay)
			}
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
