package store

import (
	"context"
	"errors"

	"pawl.dev/pawl/internal/store/backend"
)

// watchKine stops writes while a kine has written to the same database, as one on a forgotten server
// would. The two would give out the same revisions, and only the operator knows whose data to keep.
func (s *Store) watchKine() {
	run := s.chore(s.lags.kine, "look for kine's writes")
	s.every(probeInterval, func() { _ = run(s.checkKine) })
}

// checkKine fails only if it could not find out.
func (s *Store) checkKine() error {
	ctx, cancel := context.WithTimeout(s.running, s.options.Timeout)
	defer cancel()
	switch err := s.db.CheckKine(ctx); {
	case err == nil:
		s.rival.Store(nil)
	case errors.Is(err, backend.ErrKineData):
		s.rival.Store(&err)
		s.health.writing.note(err)
	default:
		return err
	}
	return nil
}
