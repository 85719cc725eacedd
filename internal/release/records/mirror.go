package records

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Mirror follows the metadata of all records with one driver. It applies a watch's events one
// at a time and in order, so what it holds is the cluster as it was at some moment.
type Mirror struct {
	driver Driver
	client metadata.ResourceInterface
	filled chan struct{}

	mutex     sync.Mutex
	releases  map[Location][]mirrored
	waiters   map[Location][]chan struct{}
	listeners []func(Change)
}

// Change is news from a Mirror. The zero Change means that events were missed, so that anything may have changed.
type Change struct {
	// Namespace, Name and ResourceVersion are those of a Secret or ConfigMap, which need not be a record.
	Namespace, Name, ResourceVersion string
	// Release is set if it is one.
	Release string
}

// mirrored keeps a record's metadata encoded, which takes a third of the memory.
type mirrored struct {
	at   Location
	name string
	meta []byte
}

// NewMirror returns a Mirror that is empty until it runs.
func NewMirror(client metadata.Interface, driver Driver) *Mirror {
	return &Mirror{
		driver: driver, client: client.Resource(driver.resource()), filled: make(chan struct{}),
		releases: map[Location][]mirrored{}, waiters: map[Location][]chan struct{}{},
	}
}

// Run watches until ctx ends.
func (m *Mirror) Run(ctx context.Context) {
	source := &cache.ListWatch{
		ListWithContextFunc: m.list,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return m.client.Watch(ctx, options)
		},
	}
	options := cache.ReflectorOptions{Name: "Helm records", TypeDescription: m.driver.Kind()}
	cache.NewReflectorWithOptions(source, &metav1.PartialObjectMetadata{}, mirrorStore{m}, options).RunWithContext(ctx)
}

// list serves API servers that cannot stream a list. It holds one page of other objects at a time.
func (m *Mirror) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	page, err := cluster.InPages(m.client)(ctx, options)
	if err != nil {
		return nil, err
	}
	isNoRecord := func(object metav1.PartialObjectMetadata) bool { return ReleaseOf(&object) == "" }
	page.Items = slices.Clone(slices.DeleteFunc(page.Items, isNoRecord))
	return page, nil
}

// Filled is closed once the Mirror has listed the records.
func (m *Mirror) Filled() <-chan struct{} { return m.filled }

// Listen has changed called after each later change. It must not block.
func (m *Mirror) Listen(changed func(Change)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.listeners = append(m.listeners, changed)
}

// Releases returns the location of each release that has records.
func (m *Mirror) Releases() []Location {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	locations := make([]Location, 0, len(m.releases))
	for at := range m.releases {
		locations = append(locations, at)
	}
	return locations
}

// History returns a release's history as the watch last told it.
func (m *Mirror) History(at Location) (History, error) {
	m.mutex.Lock()
	records := m.releases[at]
	m.mutex.Unlock()
	decoded := make([]metav1.PartialObjectMetadata, len(records))
	for i, record := range records {
		if err := decoded[i].ObjectMeta.Unmarshal(record.meta); err != nil {
			return nil, err
		}
	}
	return ParseHistory(decoded)
}

// Await returns a history that is no older than since, or false if the watch does not deliver one within mirrorPatience.
func (m *Mirror) Await(ctx context.Context, at Location, since Position) (History, bool) {
	news := make(chan struct{}, 1)
	m.mutex.Lock()
	m.waiters[at] = append(m.waiters[at], news)
	m.mutex.Unlock()
	defer func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.waiters[at] = slices.DeleteFunc(m.waiters[at], func(other chan struct{}) bool { return other == news })
		if len(m.waiters[at]) == 0 {
			delete(m.waiters, at)
		}
	}()
	timeout := time.NewTimer(mirrorPatience)
	defer timeout.Stop()
	for {
		history, err := m.History(at)
		if err != nil || !history.Position().before(since) {
			return history, err == nil
		}
		select {
		case <-news:
		case <-timeout.C:
			return nil, false
		case <-ctx.Done():
			return nil, false
		}
	}
}

// mirrorStore is the side of a Mirror that the reflector writes to.
type mirrorStore struct{ *Mirror }

func (s mirrorStore) Add(object any) error    { return s.note(object, true) }
func (s mirrorStore) Update(object any) error { return s.note(object, true) }
func (s mirrorStore) Delete(object any) error { return s.note(object, false) }
func (s mirrorStore) Resync() error           { return nil }

// Transformer keeps a streamed list small while it arrives.
func (s mirrorStore) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.encode(object) }
}

// encode returns nil for an object that is no record.
func (s mirrorStore) encode(object any) (*mirrored, error) {
	full, isNew := object.(*metav1.PartialObjectMetadata)
	if !isNew {
		return object.(*mirrored), nil
	}
	release := ReleaseOf(full)
	if release == "" {
		return nil, nil
	}
	full.ManagedFields = nil
	meta, err := full.ObjectMeta.Marshal()
	return &mirrored{at: Location{s.driver, full.Namespace, release}, name: full.Name, meta: meta}, err
}

func (s mirrorStore) note(object any, exists bool) error {
	full := object.(*metav1.PartialObjectMetadata)
	record, err := s.encode(full)
	if err != nil {
		return err
	}
	// The name tells the release even of a record that has just lost its labels.
	at := Location{s.driver, full.Namespace, manifest.ReleaseByRecordName(full.Name)}
	s.mutex.Lock()
	if at.Name != "" {
		// History reads the old slice without the lock.
		records := slices.DeleteFunc(slices.Clone(s.releases[at]), func(other mirrored) bool { return other.name == full.Name })
		if exists && record != nil {
			records = append(records, *record)
		}
		if s.releases[at] = records; len(records) == 0 {
			delete(s.releases, at)
		}
		for _, waiter := range s.waiters[at] {
			select {
			case waiter <- struct{}{}:
			default:
			}
		}
	}
	s.mutex.Unlock()
	s.tell(Change{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion, Release: at.Name})
	return nil
}

func (s mirrorStore) Replace(objects []any, _ string) error {
	releases := map[Location][]mirrored{}
	for _, object := range objects {
		record, err := s.encode(object)
		if err != nil {
			return err
		}
		if record != nil {
			releases[record.at] = append(releases[record.at], *record)
		}
	}
	s.mutex.Lock()
	s.releases = releases
	s.mutex.Unlock()
	select {
	case <-s.filled:
		s.tell(Change{})
	default:
		close(s.filled)
	}
	return nil
}

func (m *Mirror) tell(change Change) {
	m.mutex.Lock()
	listeners := m.listeners
	m.mutex.Unlock()
	for _, changed := range listeners {
		changed(change)
	}
}
