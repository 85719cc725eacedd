package source

import (
	"container/list"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"pawl.dev/pawl/internal/fault"
)

// entryOverhead is charged for each entry's bookkeeping, so that tiny entries are bounded too.
const entryOverhead = 512

// anyAge accepts an entry however old it is, which suits content named by its digest.
var anyAge time.Time

type sized interface {
	// size is roughly how many bytes the value keeps alive.
	size() int64
}

// cache keeps the most recently used values within a number of bytes, and
// runs at most one download per key at a time. It keeps no failures.
type cache struct {
	capacity  int64
	now       func() time.Time
	downloads singleflight.Group

	mu      sync.Mutex
	used    int64
	entries map[string]*list.Element
	recency list.List // of entry, most recent first
}

type entry struct {
	key   string
	value sized
	cost  int64
	// checked is when the server last supplied or confirmed the value.
	checked time.Time
}

// loaded is a value with the facts that decide whether asking again could help.
type loaded[T sized] struct {
	value   T
	checked time.Time
	// cached is set if the caller waited for no download.
	cached bool
}

func newCache(capacity int64) *cache {
	return &cache{capacity: capacity, now: time.Now, entries: map[string]*list.Element{}}
}

// loader downloads a value, within a time limit of its own. It is given the stale one, or T's zero.
type loader[T sized] func(ctx context.Context, stale T) (T, error)

// load returns the value under key if it was checked after since. Otherwise it
// starts or joins a download, which does not end with ctx.
func load[T sized](ctx context.Context, c *cache, key string, since time.Time, download loader[T]) (loaded[T], error) {
	if err := ctx.Err(); err != nil {
		return loaded[T]{}, err
	}
	if found := c.get(key); found.checked.After(since) {
		return loaded[T]{value: found.value.(T), checked: found.checked, cached: true}, nil
	}
	done := c.downloads.DoChan(key, func() (any, error) {
		// Another download may have ended since the look above.
		found := c.get(key)
		if found.checked.After(since) {
			return found, nil
		}
		stale, _ := found.value.(T)
		var value T
		err := fault.Guard(func() (err error) {
			value, err = download(context.WithoutCancel(ctx), stale)
			return err
		})
		if err != nil {
			return nil, err
		}
		return c.put(key, value), nil
	})
	select {
	case <-ctx.Done():
		return loaded[T]{}, ctx.Err()
	case result := <-done:
		if result.Err != nil {
			return loaded[T]{}, result.Err
		}
		found := result.Val.(entry)
		return loaded[T]{value: found.value.(T), checked: found.checked}, nil
	}
}

// get returns the zero entry, which is older than any time, for an unknown key.
func (c *cache) get(key string) entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.entries[key]
	if !ok {
		return entry{}
	}
	c.recency.MoveToFront(element)
	return element.Value.(entry)
}

// put stores a value, unless it alone is larger than the cache.
func (c *cache) put(key string, value sized) entry {
	added := entry{key: key, value: value, cost: value.size() + int64(len(key)) + entryOverhead, checked: c.now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if previous, ok := c.entries[key]; ok {
		c.remove(previous)
	}
	if added.cost > c.capacity {
		return added
	}
	for c.used+added.cost > c.capacity {
		c.remove(c.recency.Back())
	}
	c.entries[key] = c.recency.PushFront(added)
	c.used += added.cost
	return added
}

func (c *cache) remove(element *list.Element) {
	removed := c.recency.Remove(element).(entry)
	delete(c.entries, removed.key)
	c.used -= removed.cost
}
