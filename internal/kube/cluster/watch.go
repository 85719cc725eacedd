package cluster

import (
	"context"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Watcher tells waiters when an object changes. It keeps one watch for each kind and label selector
// that anyone has waited on. That is of metadata only, unless it has to show health.
type Watcher struct {
	lifetime context.Context
	catalog  *catalog
	client   metadata.Interface
	whole    dynamic.Interface
	// idleLife is how long a watch outlives the last interest in it, or zero if for good.
	idleLife time.Duration

	mutex   sync.Mutex
	streams map[streamKey]*stream
	// interests finds a waiter's entries in the streams.
	interests map[*Waiter][]interest
}

// Waiter is woken by changes. Wake must not block.
type Waiter struct{ Wake func() }

type streamKey struct {
	resource schema.GroupVersionResource
	selector string
	// namespace is empty for all.
	namespace string
	// temporary ends the watch with the last object that it tracks.
	temporary bool
}

// stream holds the objects that a key selects, and who is interested in each. The watcher's mutex guards it.
type stream struct {
	key  streamKey
	feed *feed
	// filter is set if its feed brings more than the key selects.
	filter labels.Selector
	// objects are as they were at the resourceVersion reached, which is "" until they have been listed.
	objects map[cache.ObjectName]*summary
	reached string

	subscribers []func(cache.ObjectName)
	waiters     map[cache.ObjectName]map[*Waiter]bool
	tracked     map[cache.ObjectName][]*tracked
	monitored   map[cache.ObjectName][]*monitored
	// refusal is the API server's last denial of the watch, and refusedAt the version that it had then reached.
	refusal   error
	refusedAt string
	// ended is set once the watch has stopped for good.
	ended bool
	// idle runs from when the last interest ended.
	idle *time.Timer
}

type interest struct {
	stream *stream
	name   cache.ObjectName
}

// Watch returns a Watcher that uses Pawl's own rights until ctx ends. From then
// on, the cluster's discovery snapshot follows CRDs and APIServices.
func (c *Cluster) Watch(ctx context.Context) (*Watcher, error) {
	w, err := c.newWatcher(ctx)
	if err != nil {
		return nil, err
	}
	for _, resource := range []schema.GroupVersionResource{
		{Group: manifest.CRD.Group, Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		w.Subscribe(resource, "", func(cache.ObjectName) { c.catalog.invalidate() })
	}
	return w, nil
}

func (c *Cluster) newWatcher(ctx context.Context) (_ *Watcher, err error) {
	connection := &http.Client{Transport: c.transport}
	w := &Watcher{lifetime: ctx, catalog: c.catalog, streams: map[streamKey]*stream{}, interests: map[*Waiter][]interest{}}
	if w.client, err = metadata.NewForConfigAndClient(c.config, connection); err != nil {
		return nil, err
	}
	w.whole, err = dynamic.NewForConfigAndClient(c.config, connection)
	return w, err
}

// combine serves several selectors of a resource from one lasting watch of all its objects, since no selector can say "or".
// It keeps only the objects that one of them matches.
func (w *Watcher) combine(resource schema.GroupVersionResource, selectors ...string) (err error) {
	streams := make([]*stream, len(selectors))
	for i, selector := range selectors {
		streams[i] = newStream(streamKey{resource: resource, selector: selector})
		if streams[i].filter, err = labels.Parse(selector); err != nil {
			return err
		}
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.startFeed(streamKey{resource: resource}, streams...)
	return nil
}

// Subscribe calls changed for each object of a resource that exists, changes or goes. It must not block.
// The result tells whether the watch holds an object now.
func (w *Watcher) Subscribe(
	resource schema.GroupVersionResource, selector string, changed func(cache.ObjectName),
) (exists func(cache.ObjectName) bool) {
	w.mutex.Lock()
	s := w.stream(streamKey{resource: resource, selector: selector})
	s.subscribers = append(s.subscribers, changed)
	known := slices.Collect(maps.Keys(s.objects))
	w.mutex.Unlock()
	for _, name := range known {
		changed(name)
	}
	return func(name cache.ObjectName) bool {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		return s.objects[name] != nil
	}
}

// Notify wakes waiter, until Forget, whenever an object that matches selector
// differs from live. It returns false if it cannot promise that: the watch has
// not seen the object, which may have been deleted since it was read.
func (w *Watcher) Notify(ctx context.Context, waiter *Waiter, live *manifest.Object, selector string) bool {
	resource, err := w.catalog.resource(ctx, live.GroupVersionKind())
	if err != nil {
		return false
	}
	seen := w.await(waiter, streamKey{resource: resource.GroupVersionResource, selector: selector}, cache.MetaObjectToName(live))
	order, err := resourceversion.CompareResourceVersion(seen, live.GetResourceVersion())
	if order > 0 {
		waiter.Wake()
	}
	return err == nil // A version of "" does not compare.
}

// Forget ends all of a waiter's interests.
func (w *Watcher) Forget(waiter *Waiter) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, held := range w.interests[waiter] {
		if delete(held.stream.waiters[held.name], waiter); len(held.stream.waiters[held.name]) == 0 {
			delete(held.stream.waiters, held.name)
			w.endIfUnused(held.stream)
		}
	}
	delete(w.interests, waiter)
}

// stream returns a running watch. The caller holds the mutex.
func (w *Watcher) stream(key streamKey) *stream {
	if running, found := w.streams[key]; found {
		return running
	}
	started := newStream(key)
	w.startFeed(key, started)
	return started
}

func newStream(key streamKey) *stream {
	return &stream{
		key: key, objects: map[cache.ObjectName]*summary{}, waiters: map[cache.ObjectName]map[*Waiter]bool{},
		tracked: map[cache.ObjectName][]*tracked{}, monitored: map[cache.ObjectName][]*monitored{},
	}
}

// change calls apply under the mutex, and tells of the objects that it returns.
func (w *Watcher) change(s *stream, apply func() []cache.ObjectName) {
	w.mutex.Lock()
	names, subscribers := apply(), s.subscribers
	for _, name := range names {
		s.wake(name)
	}
	w.mutex.Unlock()
	for _, changed := range subscribers {
		for _, name := range names {
			changed(name)
		}
	}
}

// streamFor returns the widest watch that can show an object. Helm's label may be missing,
// and a kubeconfig's rights may end at the namespace. The caller holds the mutex.
func (w *Watcher) streamFor(resource schema.GroupVersionResource, namespace string, labelled bool) *stream {
	if labelled {
		if shared := w.stream(streamKey{resource: resource, selector: manifest.OwnedSelector}); shared.refused() == nil {
			return shared
		}
	}
	return w.stream(streamKey{resource: resource, namespace: namespace, temporary: true})
}

// lookUp returns the version that the watch has reached, and what it holds of an object or nil. The caller holds the mutex.
func (s *stream) lookUp(name cache.ObjectName) (reached string, seen *summary) {
	return s.reached, s.objects[name]
}

func (w *Watcher) failed(s *stream, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	switch {
	case apierrors.IsNotFound(err): // The CRD is gone. Whoever waits on it next starts a new watch.
		w.catalog.invalidate() // In another cluster, nothing else would tell.
		w.end(s)
		for name := range s.waiters {
			s.wake(name)
		}
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		s.refusal, s.refusedAt = err, s.reached
	}
	for name := range s.tracked {
		s.wakeTrackers(name)
	}
	for name := range s.monitored {
		s.wakeMonitors(name)
	}
}

func (w *Watcher) endIfUnused(s *stream) {
	switch {
	case !s.isUnused():
	case s.key.temporary:
		w.end(s)
	case s.idle != nil:
		s.idle.Reset(w.idleLife)
	case w.idleLife > 0:
		s.idle = time.AfterFunc(w.idleLife, func() {
			w.mutex.Lock()
			defer w.mutex.Unlock()
			if s.isUnused() && s.refused() == nil { // A refusal leads the next object to a narrower watch.
				w.end(s)
			}
		})
	}
}

func (s *stream) isUnused() bool {
	return s.filter == nil && len(s.subscribers)+len(s.waiters)+len(s.tracked)+len(s.monitored) == 0
}

func (w *Watcher) end(s *stream) {
	s.feed.stop()
	if s.ended = true; w.streams[s.key] == s {
		delete(w.streams, s.key)
	}
}

// refused returns the API server's refusal, unless the watch has got through since.
func (s *stream) refused() error {
	if s.reached != s.refusedAt {
		return nil
	}
	return s.refusal
}

func (s *stream) wake(name cache.ObjectName) {
	for waiter := range s.waiters[name] {
		waiter.Wake()
	}
	s.wakeTrackers(name)
	s.wakeMonitors(name)
}

// NameOnly is a cache transform that keeps just enough of an object's metadata to tell that it changed.
func NameOnly(object any) (any, error) {
	if full, ok := object.(*metav1.PartialObjectMetadata); ok {
		full.ObjectMeta = metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion}
	}
	return object, nil
}

// VersionOf returns the resourceVersion at which the shared watch for selector has an object, or "" if it has none.
// waiter is woken, until Forget, when that changes. A key's namespace is ignored if its kind has none.
func (w *Watcher) VersionOf(ctx context.Context, waiter *Waiter, key manifest.Key, selector string) string {
	// A kind that is not served has no objects, and is no reason to ask the cluster again.
	snapshot, err := w.catalog.current(ctx, math.MaxInt64)
	if err != nil {
		return ""
	}
	resource, served := snapshot.resources[key.GroupKind().WithVersion("")]
	if !served {
		return ""
	}
	name := cache.ObjectName{Name: key.Name}
	if resource.Namespaced {
		name.Namespace = key.Namespace
	}
	return w.await(waiter, streamKey{resource: resource.GroupVersionResource, selector: selector}, name)
}

// await has waiter woken by changes to an object, and returns the resourceVersion at which the watch has it, or "".
func (w *Watcher) await(waiter *Waiter, key streamKey, name cache.ObjectName) string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	watched := w.stream(key)
	if watched.waiters[name] == nil {
		watched.waiters[name] = map[*Waiter]bool{}
	}
	if !watched.waiters[name][waiter] {
		watched.waiters[name][waiter] = true
		w.interests[waiter] = append(w.interests[waiter], interest{watched, name})
	}
	if seen := watched.objects[name]; seen != nil {
		return seen.ResourceVersion
	}
	return ""
}
