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
	return s.inSteps(s.options.CompactTimeout, func(ctx context.Context, timeout time.Duration) (bool, error) {
		started := time.Now()
		more, err := s.db.Sweep(ctx, floor, changes.size())
		switch {
		case err != nil || ctx.Err() != nil:
			changes.shrink()
		case time.Since(started) < timeout/2:
			changes.grow()
		}
		return more, err
	})
}

// inSteps repeats step until there is no more to do, or it fails. One that
// runs out of time gets twice as much, since a smaller step is not always a quicker one.
func (s *Store) inSteps(timeout time.Duration, step func(context.Context, time.Duration) (more bool, err error)) error {
	for {
		ctx, cancel := context.WithTimeout(s.running, timeout)
		more, err := step(ctx, timeout)
		expired := errors.Is(ctx.Err(), context.DeadlineExceeded)
		cancel()
		switch {
		case err != nil && expired && timeout < longestStep && s.Health() == nil:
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
		_ = run(func() error {
			return s.inSteps(s.options.Timeout, func(ctx context.Context, _ time.Duration) (bool, error) { return s.db.Tidy(ctx) })
		})
	})
}
