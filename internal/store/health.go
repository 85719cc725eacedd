package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	probeInterval = time.Second
	// ordinaryBytes holds most of Kubernetes' objects. A store that has room for that much is not full.
	ordinaryBytes = 16 << 10
)

// Reasons why a store is not ready. They name no detail of the database, so anyone may be told.
var (
	errNoReads  = errors.New("the database is failing")
	errBehind   = errors.New("this process has fallen behind the database")
	errNoWrites = errors.New("writes are failing")
)

// outcome remembers how an activity went last time, and logs each change once.
type outcome struct {
	log               *slog.Logger
	level             slog.Level
	failed, recovered string

	mu   sync.Mutex
	last error
}

func (o *outcome) err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last
}

func (o *outcome) note(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err != nil && o.last == nil:
		o.log.Log(context.Background(), o.level, o.failed, "error", err)
	case err == nil && o.last != nil:
		o.log.Info(o.recovered)
	}
	o.last = err
}

// health is what is known of the database.
type health struct {
	reading, writing, space *outcome
	// refusals counts the commits for which there was no space, and refusedBytes is the size of the last.
	refusals, refusedBytes atomic.Int64
}

func newHealth(log *slog.Logger) *health {
	outage := func(activity string) *outcome {
		return &outcome{
			log: log.With("while", activity), level: slog.LevelError,
			failed: "the database is failing; service resumes when it recovers", recovered: "the database has recovered",
		}
	}
	return &health{reading: outage("reading"), writing: outage("writing"), space: &outcome{
		log: log, level: slog.LevelError, recovered: "the database has space again",
		failed: "puts are refused and history is dropped until there is space; free some, or delete objects",
	}}
}

// refused notes a commit that found no space. After a large one, it is for the probe to say whether the store is full.
func (h *health) refused(bytes int, err error) {
	h.refusedBytes.Store(int64(max(1, bytes)))
	h.refusals.Add(1)
	if bytes <= ordinaryBytes {
		h.space.note(err)
	}
}

// newRefusals returns a function that reports whether there has been any since it was last called.
func (h *health) newRefusals() func() bool {
	var seen int64
	return func() bool {
		before := seen
		seen = h.refusals.Load()
		return seen > before
	}
}

// Health returns nil while the store serves reads and watches, whatever becomes of writes.
func (s *Store) Health() error {
	if s.lags.follow.duration() > s.options.Timeout {
		return cmp.Or(s.health.reading.err(), errBehind)
	}
	return s.health.reading.err()
}

// Ready returns nil while the store serves both reads and writes. Its error holds nothing private.
func (s *Store) Ready() error {
	switch err := s.Health(); {
	case errors.Is(err, errBehind):
		return errBehind
	case err != nil:
		return errNoReads
	}
	return s.writable()
}

// Full reports whether even ordinary puts are refused for want of space.
func (s *Store) Full() bool { return s.health.space.err() != nil }

func (s *Store) writable() error {
	switch err := s.health.writing.err(); {
	case s.Full():
		return backend.ErrNoSpace
	case errors.Is(err, backend.ErrReadOnly):
		return backend.ErrReadOnly
	case errors.Is(err, backend.ErrKineData):
		return backend.ErrKineData
	case err != nil || s.lags.commit.duration() > s.options.Timeout:
		return errNoWrites
	}
	return nil
}

// probe keeps Ready true to the facts while no client writes, as none does to a store that is not ready.
func (s *Store) probe() {
	refused := s.health.newRefusals()
	s.every(probeInterval, func() {
		var wanted int
		if refused() || s.Full() {
			wanted = int(s.health.refusedBytes.Load())
		}
		ctx, cancel := context.WithTimeout(s.running, s.options.Timeout)
		defer cancel()
		err := s.db.Probe(ctx, min(wanted, ordinaryBytes))
		switch {
		case errors.Is(err, backend.ErrReadOnly):
			s.health.writing.note(err)
		case wanted == 0:
		case err == nil && wanted > ordinaryBytes && !s.Full():
			s.options.Log.Warn("the disk is nearly full: a large put was refused, and history is dropped", "bytes", wanted)
		case err == nil || errors.Is(err, backend.ErrNoSpace):
			s.health.space.note(err)
		}
		if err != nil {
			return
		}
		switch failure := s.health.writing.err(); {
		case errors.Is(failure, backend.ErrReadOnly):
			s.health.writing.note(nil)
			s.lags.commit.Done()
		case failure != nil:
			// Only a commit shows that the lock and any standby can be had. The committer notes how it went.
			_ = s.submit(s.running, nil, func(d *draft) error {
				d.forced = true
				return nil
			})
		}
	})
}
