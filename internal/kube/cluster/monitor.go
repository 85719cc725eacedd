package cluster

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Verdict is what the shared watches tell of an object's health.
type Verdict int

// The verdicts.
const (
	// Awaited means that the watch has yet to list the object's kind, or Kubernetes to look at a workload's new spec.
	Awaited Verdict = iota
	Working
	NotReady
	// Young is NotReady for a workload that Kubernetes has yet to look at.
	Young
	Failed
	// Unused is for a claim that is not bound, and that no pod has asked for. Only Assess tells whether that is healthy.
	Unused
	// Unmarked means that no such object has the release's marks. Only a read tells whether it exists without them.
	Unmarked
	// Changed is for an object that has a rule of the release's own, and has changed since it was read. Such a rule is never
	// applied to what a watch delivers, since that has Pawl's rights and serves every release.
	Changed
	Missing
	// Unserved means that the object's kind is gone, and no watch will tell of its return.
	Unserved
	// Hidden means that the watch is denied.
	Hidden
)

func verdictOf(live *manifest.Object) Verdict {
	switch state, _ := health.Of(live); {
	case live == nil:
		return Missing
	case state == health.Healthy:
		return Working
	case state == health.Failing || state == health.Failed:
		return Failed
	case health.IsUnobserved(live):
		return Awaited
	case health.IsNew(live):
		return Young
	case health.DecidingClass(live) != "":
		return Unused
	}
	return NotReady
}

func (o *monitored) verdictOn(live *manifest.Object) Verdict {
	if !o.checked || live == nil {
		return verdictOf(live)
	}
	switch state, _ := o.monitor.checks.Of(live); state {
	case health.Healthy:
		return Working
	case health.Failed:
		return Failed
	}
	return NotReady
}

// Monitor follows the health of a release's objects, from the shared watches and from what it is told was read.
type Monitor struct {
	watcher *Watcher
	release manifest.Release
	checks  health.Checks
	wake    func()
	// objects is guarded by the watcher's mutex.
	objects map[manifest.Key]*monitored
}

type monitored struct {
	monitor *Monitor
	kind    schema.GroupVersionKind
	name    cache.ObjectName
	// checked is set if the release has a rule for it.
	checked bool
	// stream is nil until a verdict is asked for, and while the kind is not served.
	stream *stream
	// version is the resourceVersion that was last read, and read the verdict on that. They stand in for a watch that lags.
	version string
	read    Verdict
	// unmarked is set once it has been read after it was missed, or without the release's marks. The watches have Pawl's
	// own rights, so only then do they speak of an object that does not name the release.
	unmarked bool
	given    Verdict
}

// Monitor returns one for those of objects whose health can change.
// wake is called when a verdict no longer holds, and must not block.
func (w *Watcher) Monitor(release manifest.Release, checks health.Checks, objects []*manifest.Object, wake func()) *Monitor {
	m := &Monitor{watcher: w, release: release, checks: checks, wake: wake, objects: map[manifest.Key]*monitored{}}
	for _, object := range objects {
		// The guess is right for the built-in kinds, and of the others only the group matters.
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		key := manifest.KeyOf(object)
		checked := checks.Cover(key.GroupKind()) && key.GroupKind() != manifest.Job
		if checked || hasLastingHealth(resource.GroupResource()) {
			name := cache.MetaObjectToName(object)
			m.objects[key] = &monitored{monitor: m, kind: object.GroupVersionKind(), name: name, checked: checked}
		}
	}
	return m
}

// Saw notes how an object was read or written with the release's rights. live is nil if it does not exist.
func (m *Monitor) Saw(key manifest.Key, live *manifest.Object) {
	o := m.objects[key]
	if o == nil {
		return
	}
	verdict := o.verdictOn(live)
	m.watcher.mutex.Lock()
	defer m.watcher.mutex.Unlock()
	if o.read, o.version = verdict, ""; live != nil {
		o.version = live.GetResourceVersion()
	}
	if !o.unmarked && (o.given == Unmarked || live == nil || manifest.ReleaseOf(live) != m.release) {
		o.unmarked = true
		o.detach()
	}
}

// Verdicts returns one for each object, and starts the watches that are lacking.
func (m *Monitor) Verdicts(ctx context.Context) (map[manifest.Key]Verdict, error) {
	verdicts := make(map[manifest.Key]Verdict, len(m.objects))
	for key, o := range m.objects {
		verdict, watched := o.give()
		if !watched {
			if err := o.attach(ctx); err != nil {
				return nil, about("watch", key, err)
			}
			verdict, _ = o.give()
		}
		verdicts[key] = verdict
	}
	return verdicts, nil
}

// Close ends the monitor's interest in the watches.
func (m *Monitor) Close() {
	m.watcher.mutex.Lock()
	defer m.watcher.mutex.Unlock()
	for _, o := range m.objects {
		o.detach()
	}
}

// give returns the verdict, and whether no other watch would serve better.
func (o *monitored) give() (_ Verdict, watched bool) {
	o.monitor.watcher.mutex.Lock()
	defer o.monitor.watcher.mutex.Unlock()
	o.given = o.verdict()
	return o.given, o.given != Unserved && (o.given != Hidden || o.stream.key.temporary)
}

func (o *monitored) attach(ctx context.Context) error {
	w := o.monitor.watcher
	resource, err := w.catalog.resource(ctx, o.kind)
	if errors.Is(err, ErrUnknownKind) {
		resource, err = w.catalog.resource(ctx, o.kind.GroupKind().WithVersion(""))
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if o.detach(); errors.Is(err, ErrUnknownKind) {
		return nil
	} else if err != nil {
		return err
	}
	o.stream = w.streamFor(resource.GroupVersionResource, o.name.Namespace, !o.unmarked)
	o.stream.monitored[o.name] = append(o.stream.monitored[o.name], o)
	return nil
}

func (o *monitored) detach() {
	if s := o.stream; s != nil {
		o.stream = nil
		unlist(s.monitored, o.name, o)
		o.monitor.watcher.endIfUnused(s)
	}
}

func (o *monitored) verdict() Verdict {
	if o.stream == nil || o.stream.ended {
		return Unserved
	}
	reached, seen := o.stream.lookUp(o.name)
	switch {
	case o.stream.refused() != nil:
		return Hidden
	case seen == nil && (reached == "" || isBefore(reached, o.version)), seen != nil && isBefore(seen.ResourceVersion, o.version):
		return o.read
	case seen != nil && o.checked && seen.ResourceVersion == o.version:
		return o.read
	case seen != nil && o.checked:
		return Changed
	case seen != nil && (o.unmarked || seen.release == o.monitor.release):
		return seen.verdict
	case o.unmarked:
		return Missing
	}
	return Unmarked
}

func (s *stream) wakeMonitors(name cache.ObjectName) {
	for _, o := range s.monitored[name] {
		if o.verdict() != o.given {
			o.monitor.wake()
		}
	}
}
