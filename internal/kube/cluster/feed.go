package cluster

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"pawl.dev/pawl/internal/kube/manifest"
)

// A watch that has failed is opened again after a pause, which doubles, and is short again after relistCalm.
const firstRelistPause, maxRelistPause, relistCalm = 800 * time.Millisecond, 30 * time.Second, 2 * time.Minute

// feed is one watch of the API server, which fills one stream or several. It is the store of a reflector:
// an informer would add a queue, buffers and six goroutines, which is much when there are thousands.
type feed struct {
	watcher *Watcher
	streams []*stream
	stop    context.CancelFunc
}

// arrival is an object that a feed has received, with the streams that it belongs in.
type arrival struct {
	name    cache.ObjectName
	seen    *summary
	streams []*stream
}

// startFeed opens the watch of key for streams. The caller holds the mutex.
func (w *Watcher) startFeed(key streamKey, streams ...*stream) {
	ctx, stop := context.WithCancel(w.lifetime)
	f := &feed{w, streams, stop}
	for _, s := range streams {
		s.feed, w.streams[s.key] = f, s
	}
	source, example := w.sourceOf(key)
	options := cache.ReflectorOptions{Name: "Shared watch", TypeDescription: key.resource.String()}
	go f.run(ctx, cache.NewReflectorWithOptions(source, example, f, options))
}

func (w *Watcher) sourceOf(key streamKey) (_ *cache.ListWatch, example runtime.Object) {
	if (key.temporary || key.selector == manifest.OwnedSelector) && hasLastingHealth(key.resource.GroupResource()) {
		whole := w.whole.Resource(key.resource).Namespace(key.namespace)
		return selecting(key.selector, whole.List, whole.Watch), &manifest.Object{}
	}
	partial := w.client.Resource(key.resource).Namespace(key.namespace)
	list := partial.List
	if key.selector == "" {
		list = InPages(partial)
	}
	return selecting(key.selector, list, partial.Watch), &metav1.PartialObjectMetadata{}
}

func selecting[L runtime.Object](
	selector string, list func(context.Context, metav1.ListOptions) (L, error), open cache.WatchFuncWithContext,
) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return list(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return open(ctx, options)
		},
	}
}

// run is the reflector's own loop, which tells nobody of a failure.
func (f *feed) run(ctx context.Context, reflector *cache.Reflector) {
	pauses := wait.Backoff{Duration: firstRelistPause, Cap: maxRelistPause, Steps: math.MaxInt32, Factor: 2, Jitter: 1}
	_ = pauses.DelayWithReset(clock.RealClock{}, relistCalm).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && ctx.Err() == nil {
			f.failed(ctx, reflector, err)
		}
		return false, nil
	})
}

func (f *feed) failed(ctx context.Context, reflector *cache.Reflector, err error) {
	if !apierrors.IsNotFound(err) {
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	}
	for _, s := range f.streams {
		f.watcher.failed(s, err)
	}
}

func (f *feed) Add(object any) error    { return f.note(object, true) }
func (f *feed) Update(object any) error { return f.note(object, true) }
func (f *feed) Delete(object any) error { return f.note(object, false) }
func (f *feed) Resync() error           { return nil }

// Transformer keeps a streamed list small while it arrives.
func (f *feed) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return f.receive(object), nil }
}

func (f *feed) receive(object any) *arrival {
	if received, done := object.(*arrival); done {
		return received
	}
	full := object.(metav1.Object)
	received := &arrival{name: cache.MetaObjectToName(full)}
	for _, s := range f.streams {
		if s.filter == nil || s.filter.Matches(labels.Set(full.GetLabels())) {
			received.streams = append(received.streams, s)
		}
	}
	if len(received.streams) > 0 {
		received.seen = summaryOf(full)
	}
	return received
}

func (f *feed) note(object any, exists bool) error {
	received := f.receive(object)
	for _, s := range f.streams {
		f.watcher.change(s, func() []cache.ObjectName {
			s.reached = object.(metav1.Object).GetResourceVersion()
			switch {
			case exists && slices.Contains(received.streams, s):
				s.objects[received.name] = received.seen
			case s.objects[received.name] != nil:
				delete(s.objects, received.name)
			default:
				return nil
			}
			return []cache.ObjectName{received.name}
		})
	}
	return nil
}

func (f *feed) Bookmark(version string) error {
	f.watcher.mutex.Lock()
	defer f.watcher.mutex.Unlock()
	for _, s := range f.streams {
		s.reached = version
	}
	return nil
}

func (f *feed) Replace(objects []any, version string) error {
	lists := map[*stream]map[cache.ObjectName]*summary{}
	for _, s := range f.streams {
		lists[s] = map[cache.ObjectName]*summary{}
	}
	for _, object := range objects {
		received := f.receive(object)
		for _, s := range received.streams {
			lists[s][received.name] = received.seen
		}
	}
	for s, listed := range lists {
		f.watcher.change(s, func() []cache.ObjectName {
			concerned := s.objects
			s.objects, s.reached = listed, version
			for name := range s.monitored { // The list may lack it.
				s.wakeMonitors(name)
			}
			maps.Copy(concerned, listed)
			return slices.Collect(maps.Keys(concerned))
		})
	}
	return nil
}
