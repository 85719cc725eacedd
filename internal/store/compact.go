package store

import (
	"context"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// Compact makes revisions below floor unreadable, and returns the store's revision. Their space is freed later.
func (s *Store) Compact(ctx context.Context, floor int64) (int64, error) {
	var head int64
	err := s.submit(ctx, nil, func(d *draft) error {
		switch {
		case floor > d.Revision:
			return ErrFutureRevision
		case floor <= d.Floor:
			return &CompactedError{Floor: d.Floor}
		}
		d.Floor, head = floor, d.Revision
		return nil
	})
	if err != nil {
		return 0, err
	}
	return head, nil
}

func (s *Store) compactPeriodically() {
	if s.options.CompactInterval <= 0 {
		return
	}
	previous := s.Revision()
	s.every(s.options.CompactInterval, func() {
		current := s.state.Load()
		floor := min(previous, current.Revision-s.options.CompactMinRetain)
		previous = current.Revision
		s.lags.compact.Due(time.Now())
		// A peer may be first, and the committer logs a failure.
		for floor > s.state.Load().Floor && floor <= s.Revision() {
			if _, err := s.Compact(s.running, floor); err != nil && !sleep(s.running, sweepInterval) {
				return
			}
		}
		s.lags.compact.Done()
	})
}

// compactWhileFull drops all but the last second of history while writes find no space, since a deletion
// frees nothing until it is compacted. The API server cannot do that, because it begins with a put.
func (s *Store) compactWhileFull() {
	aged := s.Revision()
	refused := s.health.newRefusals()
	s.every(sweepInterval, func() {
		if last := aged; (refused() || s.Full()) && s.keepsChangesUpTo(last) {
			// The committer logs a failure.
			_ = s.submit(s.running, nil, func(d *draft) error {
				// The changes of the floor's own revision stay, so it goes one further, if need be to an empty revision.
				if last >= d.Floor && last <= d.Revision {
					d.Floor, d.Revision = last+1, max(d.Revision, last+1)
				}
				return nil
			})
		}
		aged = s.Revision()
	})
}

// keepsChangesUpTo reports whether a floor above revision would free anything. An empty
// revision at the floor does not count, or each compaction would call for the next.
func (s *Store) keepsChangesUpTo(revision int64) bool {
	if floor := s.state.Load().Floor; revision != floor {
		return revision > floor
	}
	page, err := s.changes(s.running, backend.KeyRange{}, revision, revision, 1)
	return err == nil && len(page.changes) > 0
}
