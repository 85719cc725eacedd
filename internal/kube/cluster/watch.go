package cluster

import (
	"context"
	"math"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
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

type stream struct {
	key       streamKey
	informer  cache.SharedIndexInformer
	stop      context.CancelFunc
	waiters   map[cache.ObjectName]map[*Waiter]bool
	tracked   map[cache.ObjectName][]*tracked
	monitored map[cache.ObjectName][]*monitored
	// refusal is the API server's last denial of the watch, and refusedAt the version that it had then reached.
	refusal   error
	refusedAt string
	// ended is set once the watch has stopped for good.
	ended bool
}

type interest struct {
	stream *stream
	name   cache.ObjectName
}

// Watch returns a Watcher that uses Pawl's own rights until ctx ends. From then
// on, the cluster's discovery snapshot follows CRDs and APIServices.
func (c *Cluster) Watch(ctx context.Context) (*Watcher, error) {
	connection := &http.Client{Transport: c.transport}
	w := &Watcher{lifetime: ctx, catalog: c.catalog, streams: map[streamKey]*stream{}, interests: map[*Waiter][]interest{}}
	var err error
	if w.client, err = metadata.NewForConfigAndClient(c.config, connection); err != nil {
		return nil, err
	}
	if w.whole, err = dynamic.NewForConfigAndClient(c.config, connection); err != nil {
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

// Subscribe calls changed for each object of a resource that exists, changes or goes. It must not block.
// The result tells whether the watch holds an object now.
func (w *Watcher) Subscribe(
	resource schema.GroupVersionResource, selector string, changed func(cache.ObjectName),
) (exists func(cache.ObjectName) bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	informer := w.stream(streamKey{resource: resource, selector: selector}).informer
	onEvent(informer, changed)
	return func(name cache.ObjectName) bool {
		_, found, _ := informer.GetStore().GetByKey(name.String())
		return found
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
		}
	}
	delete(w.interests, waiter)
}

// stream returns a running watch. The caller holds the mutex.
func (w *Watcher) stream(key streamKey) *stream {
	if running, found := w.streams[key]; found {
		return running
	}
	informer := w.informerFor(key)
	ctx, stop := context.WithCancel(w.lifetime)
	started := &stream{
		key: key, informer: informer, stop: stop, waiters: map[cache.ObjectName]map[*Waiter]bool{},
		tracked: map[cache.ObjectName][]*tracked{}, monitored: map[cache.ObjectName][]*monitored{},
	}
	w.streams[key] = started

	// These fail only on an informer that has started.
	_ = informer.SetTransform(keepFingerprint)
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if !apierrors.IsNotFound(err) {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
		w.failed(started, err)
	})
	onEvent(informer, func(name cache.ObjectName) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		started.wake(name)
	})
	go informer.RunWithContext(ctx)
	go w.announceList(ctx, started)
	return started
}

func (w *Watcher) informerFor(key streamKey) cache.SharedIndexInformer {
	selected := func(options *metav1.ListOptions) { options.LabelSelector = key.selector }
	resource, namespace, none := key.resource, key.namespace, cache.Indexers{}
	if (key.temporary || key.selector == manifest.OwnedSelector) && hasLastingHealth(resource.GroupResource()) {
		return dynamicinformer.NewFilteredDynamicInformer(w.whole, resource, namespace, 0, none, selected).Informer()
	}
	return metadatainformer.NewFilteredMetadataInformer(w.client, resource, namespace, 0, none, selected).Informer()
}

// announceList tells monitors of the objects that a watch's first list lacks, for which there is no event.
func (w *Watcher) announceList(ctx context.Context, s *stream) {
	select {
	case <-ctx.Done():
	case <-s.informer.HasSyncedChecker().Done():
		w.mutex.Lock()
		defer w.mutex.Unlock()
		for name := range s.monitored {
			s.wakeMonitors(name)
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

// lookUp returns the version that the watch has reached, and what it holds of an object or nil.
func (s *stream) lookUp(name cache.ObjectName) (reached string, seen *summary) {
	// In the other order, the object could arrive between the two.
	reached = s.informer.GetStore().LastStoreSyncResourceVersion()
	item, _, _ := s.informer.GetStore().GetByKey(name.String())
	seen, _ = item.(*summary)
	return reached, seen
}

func (w *Watcher) failed(s *stream, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	switch {
	case apierrors.IsNotFound(err): // The CRD is gone. Whoever waits on it next starts a new watch.
		w.end(s)
		for name := range s.waiters {
			s.wake(name)
		}
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		s.refusal, s.refusedAt = err, s.informer.LastSyncResourceVersion()
	}
	for name := range s.tracked {
		s.wakeTrackers(name)
	}
	for name := range s.monitored {
		s.wakeMonitors(name)
	}
}

func (w *Watcher) endIfUnused(s *stream) {
	if s.key.temporary && len(s.tracked) == 0 && len(s.monitored) == 0 {
		w.end(s)
	}
}

func (w *Watcher) end(s *stream) {
	s.stop()
	if s.ended = true; w.streams[s.key] == s {
		delete(w.streams, s.key)
	}
}

// refused returns the API server's refusal, unless the watch has got through since.
func (s *stream) refused() error {
	if s.informer.LastSyncResourceVersion() != s.refusedAt {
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

func onEvent(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	// This fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, DeleteFunc: handle, UpdateFunc: func(_, object any) { handle(object) },
	})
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
	if cached, found, _ := watched.informer.GetStore().GetByKey(name.String()); found {
		return cached.(metav1.Object).GetResourceVersion()
	}
	return ""
}
