package store

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// sweepInterval is also how long compacted values stay for reads and watches that are under way.
const sweepInterval = time.Second

// longestStep bounds a step of housekeeping that cannot be made smaller.
const longestStep = 30 * time.Minute

// chore returns a function that runs work under lag, and logs when it begins and ceases to fail.
func (s *Store) chore(lag *Lag, what string) func(work func() error) error {
	result := &outcome{
		log: s.options.Log, level: slog.LevelWarn,
		failed: "could not " + what + "; trying again", recovered: "can " + what + " again",
	}
	return func(work func() error) error {
		err := lag.track(work)
		if s.running.Err() == nil {
			result.note(err)
		}
		return err
	}
}

// sweep deletes what lies below the floor, outside the writers' lock.
func (s *Store) sweep() {
	run := s.chore(s.lags.sweep, "delete compacted revisions")
	changes := newPace(1, s.options.CompactBatchSize, s.options.CompactBatchSize)
	var swept int64
	aged := s.state.Load().Floor
	s.every(sweepInterval, func() {
		floor := aged
		if floor != swept && run(func() error { return s.sweepTo(floor, changes) }) == nil {
			swept = floor
		}
		aged = s.state.Load().Floor
	})
}

func (s *Store) sweepTo(floor int64, changes *pace) error {
	for timeout := s.options.CompactTimeout; ; {
		ctx, cancel := context.WithTimeout(s.running, timeout)
		started := time.Now()
		more, err := s.db.Sweep(ctx, floor, changes.size())
		expired := errors.Is(ctx.Err(), context.DeadlineExceeded)
		cancel()
		switch {
		case err != nil || expired:
			changes.shrink()
		case time.Since(started) < timeout/2:
			changes.grow()
		}
		switch {
		case err != nil && expired && timeout < longestStep:
			// What is slow may be the statement and not its rows, so a smaller step gets more time too.
			timeout *= 2
		case err != nil || !more:
			return err
		}
	}
}

// tidy gives back memory and disk that nothing needs any more.
func (s *Store) tidy() {
	run := s.chore(s.lags.tidy, "give space back")
	s.every(sweepInterval, func() {
		if s.views.dropOld(); s.Health() != nil {
			return
		}
		_ = run(func() (err error) {
			ctx, cancel := context.WithTimeout(s.running, longestStep)
			defer cancel()
			for more := true; more && err == nil; {
				more, err = s.db.Tidy(ctx)
			}
			return err
		})
	})
}
