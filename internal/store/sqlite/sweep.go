package sqlite

import (
	"context"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// sweepReach gives the revision at which the next step starts. It takes what SweepDueQuery does.
	sweepReach = `SELECT CASE WHEN count(*) = $3 THEN max(revision) ELSE $2 END FROM (` + backend.SweepDueQuery + `)`

	// sweepChanges deletes what those changes replaced, and those that are deletions.
	sweepChanges = `
WITH due AS MATERIALIZED (` + backend.SweepDueQuery + `)
DELETE FROM pawl_changes WHERE rowid IN (
  SELECT p.rowid FROM due CROSS JOIN pawl_changes p ON p.revision = due.prev_revision AND p.ordinal = due.prev_ordinal
  UNION ALL
  SELECT c.rowid FROM due CROSS JOIN pawl_changes c USING (revision, ordinal) WHERE due.version = 0)`
)

// Sweep implements backend.Backend.
func (db *DB) Sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	err = db.write(ctx, func(w *writer) error {
		more, err = w.sweep(context.WithoutCancel(ctx), floor, limit)
		return err
	})
	return more, err
}

func (w *writer) sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	var from, to, reached int64
	if err := w.QueryRowContext(ctx, `SELECT revision, min(?, (SELECT floor FROM pawl_log ORDER BY seq DESC LIMIT 1))
		FROM pawl_sweep`, floor).Scan(&from, &floor); err != nil {
		return false, err
	}
	if from < floor {
		if err := w.QueryRowContext(ctx, backend.SweepBoundQuery, from, floor, limit).Scan(&to); err != nil {
			return false, err
		}
		if err := w.QueryRowContext(ctx, sweepReach, from, to, limit).Scan(&reached); err != nil {
			return false, err
		}
		if err := w.exec(sweepChanges, from, to, limit); err != nil {
			return false, err
		}
		if err := w.exec(`UPDATE pawl_sweep SET revision = ?`, reached); err != nil {
			return false, err
		}
		more = reached < floor
	}
	result, err := w.ExecContext(ctx, backend.SweepLog, floor, limit)
	if err != nil {
		return false, err
	}
	trimmed, err := result.RowsAffected()
	return more || trimmed == int64(limit), err
}
