package cluster

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"pawl.dev/pawl/internal/kube/manifest"
)

// While a watch has not reached an object, its cache is consulted at these intervals. That costs no request.
const firstCatchUpPause, maxCatchUpPause = 250 * time.Millisecond, 30 * time.Second

// Tracker tells, from the shared watches alone, which of some objects are no longer as they were read.
type Tracker struct {
	watcher *Watcher
	wake    func()
	// objects is guarded by the watcher's mutex.
	objects map[manifest.Key]*tracked
}

type tracked struct {
	tracker *Tracker
	stream  *stream
	name    cache.ObjectName
	// version is the resourceVersion that was read, or "" if the object did not exist.
	version     string
	fingerprint fingerprint
	attention   Attention
	// answered is the last sign that Take gave out. A watch that lags would otherwise repeat it after each read.
	answered string
}

// Track returns an empty Tracker. wake is called when it has news, and must not block.
func (w *Watcher) Track(wake func()) *Tracker {
	return &Tracker{watcher: w, wake: wake, objects: map[manifest.Key]*tracked{}}
}

// Expect notes how an object was read or written. live is nil if it does not exist.
// An error means that changes to it cannot be seen.
func (t *Tracker) Expect(ctx context.Context, declared, live *manifest.Object, attention Attention) error {
	key, read := manifest.KeyOf(declared), declared
	next := &tracked{tracker: t, name: cache.ObjectName{Namespace: key.Namespace, Name: key.Name}, attention: attention}
	if live != nil {
		read, next.version, next.fingerprint = live, live.GetResourceVersion(), fingerprintOf(live)
	}
	resource, err := t.watcher.catalog.resource(ctx, read.GroupVersionKind())
	if err != nil {
		return about("watch", key, err)
	}
	w := t.watcher
	w.mutex.Lock()
	defer w.mutex.Unlock()
	next.stream = w.streamFor(resource.GroupVersionResource, key.Namespace, live != nil && manifest.ReleaseOf(live).Name != "")
	next.stream.tracked[next.name] = append(next.stream.tracked[next.name], next)
	if last := t.objects[key]; last != nil && last.stream == next.stream {
		next.answered = last.answered
	}
	t.drop(key)
	t.objects[key] = next
	if err := next.stream.refused(); err != nil {
		next.answered = next.sign()
		return about("watch", key, err)
	}
	next.catchUp(firstCatchUpPause)
	return nil
}

// catchUp wakes the tracker if the watch already has news. An object that comes and goes
// before a watch lists its kind causes no event, so until then the cache is asked again.
func (o *tracked) catchUp(pause time.Duration) {
	if o.hasNews() {
		o.tracker.wake()
		return
	}
	w := o.tracker.watcher
	if _, seen := o.stream.lookUp(o.name); o.version == "" || seen != nil || w.lifetime.Err() != nil {
		return
	}
	time.AfterFunc(pause, func() {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if slices.Contains(o.stream.tracked[o.name], o) {
			o.catchUp(min(2*pause, maxCatchUpPause))
		}
	})
}

// sign names what shows that the object has changed since it was read, or returns "".
func (o *tracked) sign() string {
	reached, seen := o.stream.lookUp(o.name)
	switch {
	case o.stream.ended:
		return "ended"
	case o.stream.refused() != nil:
		return "refused"
	case seen == nil && o.version != "" && reached != "" && !isBefore(reached, o.version):
		return "gone since " + o.version
	case seen == nil:
		return ""
	case o.version == "" || (!isBefore(seen.ResourceVersion, o.version) && seen.fingerprint.differs(o.fingerprint, o.attention)):
		return seen.ResourceVersion
	}
	return ""
}

// isBefore is false for versions that have no order, as an aggregated API's may not.
func isBefore(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

func (o *tracked) hasNews() bool {
	sign := o.sign()
	return sign != "" && sign != o.answered
}

func (s *stream) wakeTrackers(name cache.ObjectName) {
	for _, object := range s.tracked[name] {
		if object.hasNews() {
			object.tracker.wake()
		}
	}
}

// News returns the objects that have changed since they were read.
func (t *Tracker) News() []manifest.Key {
	t.watcher.mutex.Lock()
	defer t.watcher.mutex.Unlock()
	var keys []manifest.Key
	for key, object := range t.objects {
		if object.hasNews() {
			keys = append(keys, key)
		}
	}
	return keys
}

// Take ends the news of an object that the caller is about to read.
func (t *Tracker) Take(key manifest.Key) {
	t.watcher.mutex.Lock()
	defer t.watcher.mutex.Unlock()
	if object := t.objects[key]; object != nil {
		object.answered = object.sign()
	}
}

// Drop stops tracking one object.
func (t *Tracker) Drop(key manifest.Key) {
	t.watcher.mutex.Lock()
	defer t.watcher.mutex.Unlock()
	t.drop(key)
}

// Close stops tracking all objects.
func (t *Tracker) Close() {
	t.watcher.mutex.Lock()
	defer t.watcher.mutex.Unlock()
	for key := range t.objects {
		t.drop(key)
	}
}

func (t *Tracker) drop(key manifest.Key) {
	if object := t.objects[key]; object != nil {
		delete(t.objects, key)
		unlist(object.stream.tracked, object.name, object)
		t.watcher.endIfUnused(object.stream)
	}
}

func unlist[T comparable](lists map[cache.ObjectName][]T, name cache.ObjectName, item T) {
	if lists[name] = slices.DeleteFunc(lists[name], func(other T) bool { return other == item }); len(lists[name]) == 0 {
		delete(lists, name)
	}
}
