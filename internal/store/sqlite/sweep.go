package sqlite

import (
	"context"
	"database/sql"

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

	// sweepAtFloor deletes what $3 changes of the revision $1 replaced, from the ordinal $2 on.
	sweepAtFloor = `
DELETE FROM pawl_changes WHERE rowid IN (
  SELECT p.rowid FROM pawl_changes c CROSS JOIN pawl_changes p ON p.revision = c.prev_revision AND p.ordinal = c.prev_ordinal
  WHERE c.revision = $1 AND c.ordinal >= $2 AND c.ordinal < $2 + $3)`
)

// Sweep implements backend.Backend.
func (db *DB) Sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	err = db.inTurn(ctx, func(w *writer) error {
		before := w.sweptAtFloor
		err := w.withRoom(func(w *writer) (err error) {
			w.sweptAtFloor = before
			more, err = w.sweep(context.WithoutCancel(ctx), floor, limit)
			return err
		})
		if err != nil {
			w.sweptAtFloor = before
		}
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
		more = true
	} else if more, err = w.sweepFloor(ctx, floor, limit); err != nil {
		return false, err
	}
	result, err := w.ExecContext(ctx, backend.SweepLog, floor, limit)
	if err != nil {
		return false, err
	}
	trimmed, err := result.RowsAffected()
	return more || trimmed == int64(limit), err
}

// sweepFloor deletes what the floor's own revision replaced, so that the file shrinks even if
// that deleted most keys and no compaction follows. What it misses goes with the next one.
func (w *writer) sweepFloor(ctx context.Context, floor int64, limit int) (more bool, err error) {
	at := &w.sweptAtFloor
	if at.Revision != floor {
		*at = backend.Ref{Revision: floor}
	}
	if err := w.exec(sweepAtFloor, floor, at.Ordinal, limit); err != nil {
		return false, err
	}
	var next sql.NullInt32
	err = w.QueryRowContext(ctx, `SELECT min(ordinal) FROM pawl_changes WHERE revision = $1 AND ordinal >= $2 + $3`,
		floor, at.Ordinal, limit).Scan(&next)
	at.Ordinal = next.Int32
	return next.Valid, err
}
