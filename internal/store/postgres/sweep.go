package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"pawl.dev/pawl/internal/store/backend"
)

// sweepChanges deletes what the changes from revision $1 up to $2 replaced, and those that are deletions.
const sweepChanges = `
DELETE FROM pawl_changes WHERE (revision, ordinal) IN (
  SELECT prev_revision, prev_ordinal FROM pawl_changes WHERE revision >= $1 AND revision < $2
  UNION ALL
  SELECT revision, ordinal FROM pawl_changes WHERE revision >= $1 AND revision < $2 AND version = 0)`

// Sweep implements backend.Backend. Processes take turns by the row of pawl_sweep, and writers do not wait for them.
func (db *DB) Sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	err = pgx.BeginTxFunc(ctx, db.bulk, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// A sweep that is lost in a crash is simply made again.
		if _, err := tx.Exec(ctx, byIndex+`, set_config('synchronous_commit', 'off', true),
			set_config('idle_in_transaction_session_timeout', '3s', true), pawl_check_version($1)`,
			backend.SchemaVersion); err != nil {
			return err
		}
		var from, to int64
		// The caller's floor may be one that a rewind has undone.
		if err := tx.QueryRow(ctx, `SELECT revision, least($1, (SELECT floor FROM pawl_log ORDER BY seq DESC LIMIT 1))
			FROM pawl_sweep FOR UPDATE`, floor).Scan(&from, &floor); err != nil {
			return err
		}
		if from < floor {
			if err := tx.QueryRow(ctx, backend.SweepBoundQuery, from, floor, limit).Scan(&to); err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, sweepChanges, from, to); err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, `UPDATE pawl_sweep SET revision = $1`, to); err != nil {
				return err
			}
			more = to < floor
		}
		trimmed, err := tx.Exec(ctx, backend.SweepLog, floor, limit)
		more = more || trimmed.RowsAffected() == int64(limit)
		return err
	})
	return more, explain(err)
}
