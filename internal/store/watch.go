package store

import (
	"context"
	"errors"
	"slices"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// watchWindow is how many revisions a slow watcher reads from the database at a time.
	watchWindow = 256
	// A read fills in the values of watchRun events at a time, and stops once it has about watchPageBytes.
	watchRun       = 64
	watchPageBytes = 4 << 20
)

// WatchRequest selects events.
type WatchRequest struct {
	Keys backend.KeyRange
	// Start is the first revision wanted. It may be in the future.
	Start int64
	// WithPrev asks for the state that each event replaced.
	WithPrev bool
}

// Event is a put, or a deletion.
type Event struct {
	backend.Record
	Prev *backend.Record
}

// Watcher is a cursor over the changes to a range. One goroutine uses it at a time.
type Watcher struct {
	store   *Store
	request WatchRequest
	wake    chan<- struct{}
	// floor is the compaction floor when the cursor was opened. As in etcd, an
	// event at that revision has no Prev, since the state before it is compacted.
	floor int64
	// next is the first revision not yet delivered. The feed's lock guards it.
	next    int64
	failing bool
}

// Watch opens a cursor. wake needs a buffer, and is signalled when there may be more to read.
func (s *Store) Watch(request WatchRequest, wake chan<- struct{}) (*Watcher, error) {
	floor := s.state.Load().Floor
	if request.Start < floor {
		return nil, &CompactedError{Floor: floor}
	}
	w := &Watcher{store: s, request: request, wake: wake, floor: floor, next: request.Start}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.watchers = append(s.feed.watchers, w)
	s.metrics.watchers.Inc()
	return w, nil
}

// Close releases the cursor.
func (w *Watcher) Close() {
	f := w.store.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers = slices.DeleteFunc(f.watchers, func(other *Watcher) bool { return other == w })
	w.store.metrics.watchers.Dec()
}

func (w *Watcher) wants(change backend.Change) bool { return w.request.Keys.Contains(change.Key) }

// Position returns the revision up to which all events have been read.
func (w *Watcher) Position() int64 {
	w.store.feed.mu.Lock()
	defer w.store.feed.mu.Unlock()
	return w.next - 1
}

// Read returns the events of some more whole revisions, up to last, which must
// not be above the store's revision. There may be none, and more to read still.
// After an error other than CompactedError it can be called again.
func (w *Watcher) Read(ctx context.Context, last int64) ([]Event, error) {
	s, first := w.store, w.Position()+1
	if first > last {
		return nil, nil
	}
	events, reached, err := w.read(ctx, first, last)
	if _, compacted := errors.AsType[*CompactedError](err); err != nil && !compacted && !w.failing && ctx.Err() == nil {
		s.options.Log.Warn("a watch cannot read its events; trying again",
			"key", w.request.Keys.Start, "revision", first, "error", err)
	}
	if w.failing = err != nil; w.failing {
		return nil, err
	}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	w.next = max(w.next, reached+1)
	return events, nil
}

// read takes the values a few at a time, since their size is not known beforehand.
func (w *Watcher) read(ctx context.Context, first, last int64) (events []Event, reached int64, err error) {
	page, err := w.store.changes(ctx, w.request.Keys, first, last, watchWindow)
	if err != nil {
		return nil, 0, err
	}
	// The state before an event may go as soon as the floor reaches that event.
	oldest, bytes := first, 0
	if w.request.WithPrev && first > w.floor {
		oldest--
	}
	for run := range slices.Chunk(page.changes, watchRun) {
		if bytes >= watchPageBytes && run[0].Revision > events[0].Revision {
			reached = run[0].Revision - 1
			return slices.DeleteFunc(events, func(event Event) bool { return event.Revision > reached }), reached, nil
		}
		more, needValues := w.eventsOf(run, page.hasValues)
		if err := w.store.fillValues(ctx, needValues, oldest); err != nil {
			return nil, 0, err
		}
		for _, record := range needValues {
			bytes += len(record.Value)
		}
		events = append(events, more...)
	}
	return events, page.reached, nil
}

func (w *Watcher) eventsOf(changes []backend.Change, hasValues bool) (events []Event, needValues []*backend.Record) {
	events = make([]Event, len(changes))
	for i, change := range changes {
		event := &events[i]
		event.Record = backend.Record{Entry: *change.Entry, Value: change.Value}
		if change.Omitted || (!hasValues && !change.Deleted()) {
			needValues = append(needValues, &event.Record)
		}
		if w.request.WithPrev && change.Prev != nil && change.Revision > w.floor {
			event.Prev = &backend.Record{Entry: *change.Prev}
			needValues = append(needValues, event.Prev)
		}
	}
	return events, needValues
}
