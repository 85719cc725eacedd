package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	maxBatchWrites = 512
	// A batch's values are paced between these sizes, so that it fits in the timeout on a slow link.
	leastBatchBytes = 64 << 10
	firstBatchBytes = 512 << 10
	mostBatchBytes  = 4 << 20
	// A batch of more than lockedBytes sends its values before it takes the lock, except the tiny ones.
	lockedBytes = 256 << 10
	tinyValue   = 1 << 10

	// gatherTime is how long a batch goes on giving way to requests that this process is still reading.
	gatherTime = time.Millisecond

	retryPause = 50 * time.Millisecond
	// readOnlyPause is longer, since each attempt makes new connections.
	readOnlyPause = 500 * time.Millisecond
)

// write is a request that waits for its batch to commit.
type write struct {
	ctx context.Context
	// values are those that it may put.
	values [][]byte
	// decide may run more than once. If it refuses, it must leave the draft unchanged.
	decide  func(*draft) error
	refusal error
	done    chan error
}

// submit runs decide against the head and waits for the commit. What decide
// wrote to its caller's variables may be read only if the error is nil.
func (s *Store) submit(ctx context.Context, values [][]byte, decide func(*draft) error) error {
	w := &write{ctx: ctx, values: values, decide: decide, done: make(chan error, 1)}
	for queue := s.writes; ; queue = nil {
		select {
		case queue <- w:
		case err := <-w.done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-s.running.Done():
			return ErrClosed
		}
	}
}

// commitBatches commits whatever has gathered while the last commit was on its way.
func (s *Store) commitBatches() {
	bytes := newPace(leastBatchBytes, firstBatchBytes, mostBatchBytes)
	c := committer{Store: s}
	for {
		select {
		case first := <-s.writes:
			c.gather(first, bytes.size())
		case <-s.running.Done():
			return
		}
		started := time.Now()
		s.lags.commit.Due(started)
		err := c.commit()
		took := time.Since(started)
		if (err != nil || c.stored) && s.running.Err() == nil {
			s.health.writing.note(err)
		}
		if s.health.writing.err() == nil {
			s.lags.commit.Done()
		}
		bytes.adjust(err, c.bytes, took, s.options.Timeout/3)
		s.metrics.committed(len(c.batch), took, cmp.Or(err, c.noSpace))
		if slow := s.options.SlowCommit; slow > 0 && took > slow && err == nil {
			s.options.Log.Warn("a commit was slow", "took", took, "writes", len(c.batch))
		}
		// Refusals wait until now too: one may rest on a write of this batch.
		for _, w := range c.batch {
			if err != nil {
				w.done <- err
			} else {
				w.done <- w.refusal
			}
		}
	}
}

type committer struct {
	*Store
	// contended is set while other processes keep committing between our commits.
	contended bool

	batch []*write
	// bytes is the size of the batch's values.
	bytes int
	// noSpace is set once the batch's puts have been refused, and stored once it has made a commit.
	noSpace error
	stored  bool
}

// gather starts a batch, with writes that are waiting until it has limit bytes. It never waits for a client.
func (c *committer) gather(first *write, limit int) {
	c.batch, c.bytes, c.noSpace, c.stored = nil, 0, nil, false
	for w, started := first, time.Now(); ; w = <-c.writes {
		c.batch = append(c.batch, w)
		for _, value := range w.values {
			c.bytes += len(value)
		}
		if len(c.batch) == maxBatchWrites || c.bytes >= limit {
			return
		}
		// Go runs a goroutine that was just woken before the others, so
		// the first write of a burst would otherwise get a commit to itself.
		if len(c.writes) == 0 && time.Since(started) < gatherTime {
			runtime.Gosched()
		}
		if len(c.writes) == 0 {
			return
		}
	}
}

func (c *committer) commit() error {
	if err := c.rival.Load(); err != nil {
		return *err
	}
	ctx, cancel := context.WithTimeout(c.running, c.options.Timeout)
	defer cancel()
	var earlier error
	for {
		attempt := c.appendHopefully
		if c.contended {
			attempt = c.appendLocked
		}
		d, err := attempt(ctx)
		pause := retryPause
		switch {
		case err == nil:
			return nil
		// Without a draft, the doubt is about a leap that was made while catching up.
		case errors.Is(err, backend.ErrInDoubt) && d != nil:
			landed, unknown := c.resolveDoubt(d)
			if unknown != nil {
				return fmt.Errorf("%w, and could not be asked again: %w", err, unknown)
			}
			if c.stored = landed; landed {
				return nil
			}
		case errors.Is(err, backend.ErrStale):
			c.contended = true
			c.metrics.staleCommits.Inc()
			if ctx.Err() == nil {
				continue
			}
		case errors.Is(err, backend.ErrNoSpace) && c.noSpace == nil:
			// The batch's deletions may be what frees the disk, so they go on without its puts.
			c.noSpace = err
			c.health.refused(c.bytes, err)
			continue
		case errors.Is(err, backend.ErrReadOnly):
			pause = readOnlyPause
		}
		// Nothing was stored, nor can be, so the batch may be decided again.
		if errors.Is(err, backend.ErrNoSpace) || errors.Is(err, backend.ErrSchema) || errors.Is(err, backend.ErrUnfit) {
			return err
		}
		if !sleep(ctx, pause) {
			// An attempt that was cut short says less than the one before.
			if earlier != nil && earlier.Error() != err.Error() {
				return fmt.Errorf("%w; before that: %w", err, earlier)
			}
			return err
		}
		earlier = err
	}
}

func (c *committer) decide(base *state) *draft {
	c.batch = slices.DeleteFunc(c.batch, func(w *write) bool { return w.ctx.Err() != nil })
	d := newDraft(base, c.now())
	d.full = c.noSpace != nil
	for _, w := range c.batch {
		w.refusal = w.decide(d)
		d.endRevision()
	}
	return d
}

// appendHopefully takes one round trip, and fails if another process has committed.
func (c *committer) appendHopefully(ctx context.Context) (*draft, error) {
	d := c.decide(c.state.Load())
	commit := d.commit()
	if commit == nil {
		// A batch that changes nothing is a read, and holds only if the state was current.
		if err := c.Sync(ctx); err != nil {
			return nil, err
		}
		if current := c.state.Load(); current != d.base {
			d = c.decide(current)
			commit = d.commit()
		}
		if commit == nil {
			return d, nil
		}
	}
	if err := c.db.Append(ctx, commit); err != nil {
		return d, err
	}
	c.publishOwn(d)
	return d, nil
}

// appendLocked takes two round trips, and cannot lose to another process.
func (c *committer) appendLocked(ctx context.Context) (*draft, error) {
	var d *draft
	var commit *backend.Commit
	from := c.state.Load()
	turn := backend.Turn{After: from.Mark, ValueBytes: min(c.pulled.size(), lockedPullBytes), Values: c.largeValues()}
	err := c.db.AppendLocked(ctx, turn, func(tail backend.Tail) (*backend.Commit, error) {
		if !c.absorb(from, tail, tail.Head.Seq) {
			return nil, backend.ErrStale
		}
		c.contended = len(tail.Commits) > 0
		d = c.decide(c.state.Load())
		commit = d.commit()
		return commit, nil
	})
	if errors.Is(err, backend.ErrStale) {
		// The work of catching up is long enough to be done without the lock.
		if err := c.pullRound(ctx); err != nil {
			return nil, err
		}
	}
	if err == nil && commit != nil {
		c.publishOwn(d)
	}
	return d, err
}

// largeValues returns those that would hold the lock for long on a slow link.
func (c *committer) largeValues() (values [][]byte) {
	if c.bytes <= lockedBytes || c.noSpace != nil {
		return nil
	}
	for _, w := range c.batch {
		values = append(values, w.values...)
	}
	return slices.DeleteFunc(values, func(value []byte) bool { return len(value) < tinyValue })
}

// publishOwn does nothing if the follower has already read the commit back.
func (c *committer) publishOwn(d *draft) {
	c.stored = true
	c.advancing.Lock()
	defer c.advancing.Unlock()
	if current := c.state.Load(); current == d.base {
		c.publish(d.state, d.changes)
	}
}
