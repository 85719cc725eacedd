// Package budget shares an amount of memory among the work whose size a chart or a server decides.
//
// Work begins without asking, and claims room once it proves large. If there is none, it drops what it has, waits its turn
// and begins again, so what waits holds no connection, slot or buffer. Each Use has its own queue and may always run one piece
// of work, whatever the others hold. So nothing starves, and work that holds room for one Use may wait for another.
package budget

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"pawl.dev/pawl/internal/fault"
)

// DefaultBytes is the size of a process's budget.
const DefaultBytes = 1 << 30

// Use is a kind of work.
type Use int

// The uses.
const (
	// Fetching is a download, or the packing of a folder.
	Fetching Use = iota
	// Deploying is a pass over a release's objects.
	Deploying
	// Rendering is a render child beyond its usual size.
	Rendering
	uses
)

// free is how much each piece of work may take without a claim. Their number is bounded elsewhere.
var free = [uses]int64{Fetching: 2 << 20, Deploying: 32 << 20}

const (
	// patience is how long fetching waits for kept values to go, since their holders may be waiting for it.
	patience = 30 * time.Second
	// collectEvery is how often the garbage is collected while something waits for kept values to go.
	collectEvery = time.Second
)

// Budget is safe for concurrent use.
type Budget struct {
	total int64

	mu      sync.Mutex
	claimed [uses]int64
	queues  [uses][]*shortage
	// kept is what fetching has made, and the garbage collector has not yet found unused.
	kept      int64
	lastFetch time.Time
	// changed is closed and replaced when there may be room.
	changed chan struct{}
}

// New returns a budget of that many bytes.
func New(bytes int64) *Budget { return &Budget{total: bytes, changed: make(chan struct{})} }

// IsSmall reports whether Keep leaves a value of that size out.
func IsSmall(size int64) bool { return size <= free[Fetching] }

// Keep counts a fetched value for as long as anything refers to it.
func Keep[T any](b *Budget, value *T, size int64) {
	if !IsSmall(size) {
		b.update(func() { b.kept += size })
		runtime.AddCleanup(value, func(size int64) { b.update(func() { b.kept -= size }) }, size)
	}
}

func (b *Budget) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}

// Waiting is how many pieces of work wait for room.
func (b *Budget) Waiting() (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, queue := range b.queues {
		count += len(queue)
	}
	return count
}

// Claim is the room of one piece of work. A nil Claim has room for anything.
type Claim struct {
	budget *Budget
	use    Use
	size   int64
	// lacked is the most that it has been refused, and has not waited for.
	lacked int64
}

// Claim returns an empty claim, which the caller must release.
func (b *Budget) Claim(use Use) *Claim { return &Claim{budget: b, use: use} }

// Release gives the room back.
func (c *Claim) Release() {
	if c.Size() > 0 {
		c.budget.update(func() { c.resize(0) })
	}
}

// Size is how much is claimed.
func (c *Claim) Size() int64 {
	if c == nil {
		return 0
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	return c.size
}

func (c *Claim) resize(size int64) {
	c.budget.claimed[c.use] += size - c.size
	c.size = size
}

// shortage ends work that must wait for that much room.
type shortage struct{ size int64 }

func (*shortage) Error() string { return "other charts are using the memory" }

// IsShortage reports whether err came from Need.
func IsShortage(err error) bool {
	_, found := errors.AsType[*shortage](err)
	return found
}

// Need makes the claim at least size, without waiting. After an error the work must end, and Run or a Turn waits for most.
func (c *Claim) Need(size, most int64) error {
	if c == nil || size <= free[c.use] {
		return nil
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	// What has begun may go on growing beside a queue, or its download would be wasted.
	if size <= c.size || (c.size > 0 || len(c.budget.queues[c.use]) == 0) && c.grow(size) {
		return nil
	}
	c.lacked = max(c.lacked, size, most)
	return fault.Transient("MemoryInUse", "%w", &shortage{max(size, most)})
}

func (c *Claim) grow(size int64) bool {
	b, more := c.budget, max(0, size-c.size)
	alone := b.claimed[c.use] == c.size
	if !alone && b.kept+b.claimed[Fetching]+b.claimed[Deploying]+b.claimed[Rendering]+more > b.total {
		return false
	}
	if c.use == Fetching {
		// The rest of the budget is for the work that uses up what was fetched.
		overShare := b.kept+b.claimed[Fetching]+more > b.total/8*5
		if overShare && (!alone || c.size == 0 && b.kept > 0 && time.Since(b.lastFetch) < patience) {
			return false
		}
		b.lastFetch = time.Now()
	}
	c.resize(c.size + more)
	return true
}

// Run calls work, and again each time that it has had to wait for room.
func (c *Claim) Run(ctx context.Context, work func() error) error {
	for {
		err := work()
		wanted, short := errors.AsType[*shortage](err)
		if !short {
			return err
		}
		if err := c.wait(ctx, wanted); err != nil {
			return err
		}
	}
}

func (c *Claim) wait(ctx context.Context, wanted *shortage) error {
	b := c.budget
	queue := &b.queues[c.use]
	b.update(func() { c.resize(0); c.lacked = 0; *queue = append(*queue, wanted) })
	defer b.update(func() { *queue = slices.DeleteFunc(*queue, func(other *shortage) bool { return other == wanted }) })
	tick := time.NewTicker(collectEvery)
	defer tick.Stop()
	for {
		b.mu.Lock()
		first := (*queue)[0] == wanted
		admitted, changed, collect := first && c.grow(wanted.size), b.changed, first && c.use == Fetching && b.kept > 0
		b.mu.Unlock()
		if admitted {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-tick.C:
			if collect {
				runtime.GC() // While all wait, nothing allocates, and so nothing else would start it.
			}
		}
	}
}
