package store

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// The values that come with a pull are as many as the link carries in pullTime.
// Only watches want them, and fetch the others, so no amount of data keeps a process from the head.
const (
	pullTime        = 250 * time.Millisecond
	leastPullBytes  = 16 << 10
	lockedPullBytes = 256 << 10
	mostPullBytes   = 8 << 20
)

// round is one catch-up with the database, shared by all who asked before it began.
type round struct {
	done chan struct{}
	err  error
}

type rounds struct {
	wanted chan struct{}
	mu     sync.Mutex
	next   *round
}

func (r *rounds) join() *round {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
		signal(r.wanted)
	}
	return r.next
}

// begin closes the next round to newcomers, and returns it, or nil if nobody waits.
func (r *rounds) begin() *round {
	r.mu.Lock()
	defer r.mu.Unlock()
	begun := r.next
	r.next = nil
	return begun
}

// Sync returns once this process has seen every commit that was acknowledged, by any process, before the call.
func (s *Store) Sync(ctx context.Context) error {
	if s.db.Peers() == nil {
		return nil
	}
	return s.pullRound(ctx)
}

func (s *Store) pullRound(ctx context.Context) error {
	joined := s.rounds.join()
	select {
	case <-joined.done:
		return joined.err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.running.Done():
		return ErrClosed
	}
}

// follow catches up when a reader asks, when a peer signals, and now and then in case a signal was lost.
func (s *Store) follow() {
	interval := s.options.PollInterval
	if s.db.Peers() == nil {
		interval = time.Second // Only to keep Health current.
	}
	poll := time.NewTicker(interval)
	defer poll.Stop()
	for {
		select {
		case <-s.rounds.wanted:
		case <-s.db.Peers():
		case <-poll.C:
		case <-s.running.Done():
			return
		}
		begun := s.rounds.begin()
		err := s.lags.follow.track(func() error { return s.catchUp(s.running) })
		if s.running.Err() != nil {
			return
		}
		s.health.reading.note(err)
		if begun != nil {
			begun.err = err
			close(begun.done)
		}
	}
}

// catchUp reaches the head as it was at the call. Those who wait need no more, and busy peers keep moving it.
func (s *Store) catchUp(ctx context.Context) error {
	for goal := int64(math.MaxInt64); ; {
		from := s.state.Load()
		tail, err := s.pull(ctx, from)
		if err != nil {
			return err
		}
		goal = min(goal, tail.Head.Seq)
		if s.absorb(from, tail, goal) {
			return nil
		}
		if rewound(from, tail) {
			if err := s.leap(ctx, from); err != nil {
				return fmt.Errorf("move past revisions that the database has lost: %w", err)
			}
		}
		if !continues(from, tail) {
			if err := s.reload(ctx, from); err != nil {
				return err
			}
			goal = math.MaxInt64
		}
	}
}

func (s *Store) pull(ctx context.Context, from *state) (tail backend.Tail, err error) {
	asked := time.Now()
	err = s.patiently(ctx, func(ctx context.Context) (err error) {
		tail, err = s.db.Pull(ctx, from.Mark, s.pulled.size())
		return err
	})
	s.pulled.adjust(err, tail.ValueBytes(), time.Since(asked), pullTime)
	if err == nil {
		// The clock was read between the question and the answer. A slow answer
		// says little, so the estimate moves only as far as it must.
		least, most := time.Until(tail.Now), tail.Now.Sub(asked)
		s.clockOffset.Store(min(max(s.clockOffset.Load(), int64(least)), int64(most)))
	}
	return tail, err
}

// overtaken reports whether changes that from lacks may have been swept away.
func overtaken(from *state, tail backend.Tail) bool { return tail.Head.Floor > from.Revision+1 }

// rewound reports whether clients may hold revisions that the database has lost.
// Once the floor is past them it no longer matters, since they can only relist.
func rewound(from *state, tail backend.Tail) bool {
	return tail.Forked || (!tail.Follows && !overtaken(from, tail))
}

func continues(from *state, tail backend.Tail) bool {
	return tail.Follows && !tail.Forked && !overtaken(from, tail)
}

// absorb applies a tail that was pulled after from, and reports whether that reached the commit goal.
func (s *Store) absorb(from *state, tail backend.Tail, goal int64) bool {
	if !continues(from, tail) {
		return false
	}
	s.advancing.Lock()
	defer s.advancing.Unlock()
	current := s.state.Load()
	for _, commit := range tail.Commits {
		if commit.Seq == current.Seq+1 && commit.Parent == current.Token {
			current = current.after(commit)
			s.publish(current, commit.Changes)
		}
	}
	return current.epoch == from.epoch && current.Seq >= goal
}

// publish needs advancing to be held. Watchers are woken last, so that they find the new state.
func (s *Store) publish(next *state, changes []backend.Change) {
	s.feed.add(changes, next.Revision, func() { s.state.Store(next) })
}

// leap moves the head and the floor above any revision that a client can hold, unless a peer already has.
func (s *Store) leap(ctx context.Context, from *state) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	var commit *backend.Commit
	err := s.db.AppendLocked(ctx, backend.Turn{After: from.Mark}, func(tail backend.Tail) (*backend.Commit, error) {
		if rewound(from, tail) {
			commit = &backend.Commit{Mark: tail.Head.Next(), Parent: tail.Head.Token}
			commit.Revision = backend.LeapFrom(max(from.Revision, tail.Head.Revision), tail.Now)
			commit.Floor = commit.Revision
		}
		return commit, nil
	})
	if err == nil && commit != nil {
		s.metrics.rewinds.Inc()
		s.options.Log.Warn("the database was restored or promoted and may have lost writes; every client will relist",
			"lastSeenRevision", from.Revision, "newRevision", commit.Revision)
	}
	return err
}

// reload replaces the state from by a snapshot of the database. It does nothing if the state has moved on.
func (s *Store) reload(ctx context.Context, from *state) error {
	if s.state.Load() != from {
		return nil
	}
	next := newState(0)
	if from != nil {
		next.epoch = from.epoch + 1
	}
	visitor := backend.Visitor{
		Head: func(head backend.Mark, leases []backend.Lease) error {
			next.Mark = head
			for _, lease := range leases {
				next.leases.Set(lease)
			}
			return nil
		},
		Record: func(record backend.Record) error {
			next.apply(new(record.Entry))
			return nil
		},
	}
	if err := s.patiently(ctx, func(ctx context.Context) error { return s.db.Snapshot(ctx, visitor) }); err != nil {
		return fmt.Errorf("load the keys: %w", err)
	}
	s.advancing.Lock()
	defer s.advancing.Unlock()
	if s.state.Load() != from {
		return nil
	}
	s.feed.reset(next.Revision, func() { s.state.Store(next) })
	s.options.Log.Info("loaded the keys", "keys", next.keys.Len(), "revision", next.Revision)
	return nil
}
