package store

import (
	"slices"
	"sync"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// changeOverhead is roughly what a change holds in memory beyond its key and value.
	changeOverhead = 192
	// A reader takes about this much from the feed at a time, so that it holds up no commit.
	feedPageChanges = 4096
	feedPageBytes   = 1 << 20
)

// feed keeps the most recent changes, within a budget of bytes, and wakes the watchers that they concern.
type feed struct {
	budget int

	mu sync.Mutex
	// changes holds all of revisions first to head.
	changes     []backend.Change
	first, head int64
	bytes       int
	watchers    []*Watcher
}

func newFeed(budget int) *feed { return &feed{budget: budget} }

func sizeOf(change backend.Change) int { return changeOverhead + len(change.Key) + len(change.Value) }

// add appends the changes up to a new head. publish runs before any watcher can see them.
func (f *feed) add(changes []backend.Change, head int64, publish func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes = append(f.changes, changes...)
	for _, change := range changes {
		f.bytes += sizeOf(change)
	}
	for len(f.changes) > 0 && (f.bytes > f.budget || f.changes[0].Revision < f.first) {
		f.first = f.changes[0].Revision + 1
		f.bytes -= sizeOf(f.changes[0])
		f.changes[0] = backend.Change{}
		f.changes = f.changes[1:]
	}
	publish()
	for _, w := range f.watchers {
		switch {
		case w.next > head:
		case w.next > f.head && !slices.ContainsFunc(changes, w.wants):
			// An API server has a watch for each resource, and most have nothing to do.
			w.next = head + 1
		default:
			signal(w.wake)
		}
	}
	f.head = head
}

// reset forgets all changes, since those up to head are unknown.
func (f *feed) reset(head int64, publish func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes, f.bytes, f.first, f.head = nil, 0, head+1, head
	publish()
	for _, w := range f.watchers {
		signal(w.wake)
	}
}

func (f *feed) find(ref backend.Ref) (int, bool) {
	return slices.BinarySearchFunc(f.changes, ref, func(change backend.Change, ref backend.Ref) int {
		return change.Compare(ref)
	})
}

// read returns the changes to keys in whole revisions from first to reached,
// which is at most last. It fails if first is no longer in memory.
func (f *feed) read(keys backend.KeyRange, first, last int64) (changes []backend.Change, reached int64, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first < f.first {
		return nil, 0, false
	}
	start, _ := f.find(backend.Ref{Revision: first})
	bytes := 0
	for seen, change := range f.changes[start:] {
		if change.Revision > last {
			break
		}
		if change.Ordinal == 0 && (seen >= feedPageChanges || bytes >= feedPageBytes) {
			return changes, change.Revision - 1, true
		}
		if keys.Contains(change.Key) {
			changes = append(changes, change)
			bytes += sizeOf(change)
		}
	}
	return changes, last, true
}

// fill sets the values of the records that are in memory, and returns the others.
func (f *feed) fill(records []*backend.Record) (missing []*backend.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range records {
		if record.Revision >= f.first {
			if at, found := f.find(record.Ref); found && f.changes[at].Key == record.Key && !f.changes[at].Omitted {
				record.Value = f.changes[at].Value
				continue
			}
		}
		missing = append(missing, record)
	}
	return missing
}
