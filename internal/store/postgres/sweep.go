package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"pawl.dev/pawl/internal/store/backend"
)

// reachedFloor is the caller's floor $1, unless a rewind has undone that.
const reachedFloor = `least($1, (SELECT floor FROM pawl_log ORDER BY seq DESC LIMIT 1))`

// sweepChanges is a step of up to $2 changes. It deletes what they replaced and those
// that are deletions, moves pawl_sweep on, and gives whether that is still short of the floor.
var sweepChanges = `
WITH span AS MATERIALIZED (SELECT revision AS first, ` + reachedFloor + ` AS floor FROM pawl_sweep),
bound (last) AS MATERIALIZED (` + within(backend.SweepBoundQuery, `(SELECT floor FROM span)`) + `),
due AS MATERIALIZED (` + within(backend.SweepDueQuery, `(SELECT last FROM bound)`) + `),
deleted AS (DELETE FROM pawl_changes WHERE (revision, ordinal) IN (
	SELECT prev_revision, prev_ordinal FROM due UNION ALL SELECT revision, ordinal FROM due WHERE version = 0)),
moved AS (
	UPDATE pawl_sweep SET revision = (SELECT CASE WHEN count(*) = $2 THEN max(revision) ELSE (SELECT last FROM bound) END FROM due)
	WHERE revision < (SELECT floor FROM span) RETURNING revision)
SELECT EXISTS (SELECT FROM moved, span WHERE moved.revision < span.floor)`

// within gives one of the shared queries its bounds from sweepChanges.
func within(query, end string) string {
	return strings.NewReplacer(`$1`, `(SELECT first FROM span)`, `$2`, end, `$3`, `$2`).Replace(query)
}

var sweepLog = strings.ReplaceAll(backend.SweepLog, `$1`, reachedFloor)

// Sweep implements backend.Backend. Processes take turns by the row of pawl_sweep, and writers do not wait for them.
func (db *DB) Sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	step := func() (err error) {
		more, err = db.sweep(ctx, floor, limit)
		return explain(err)
	}
	err = db.withReserve(ctx, step, func() bool { return true })
	// A table without a key cannot be updated once it is in a publication, as it is in one FOR ALL TABLES.
	if codeOf(err) == codeWrongState && strings.Contains(err.Error(), "pawl_sweep") {
		if _, err = db.bulk.Exec(ctx, `ALTER TABLE pawl_sweep REPLICA IDENTITY FULL`); err == nil {
			err = step()
		}
	}
	db.reserve.swept.Store(true)
	return more, err
}

// sweep is one round trip, so the row is never held while the server waits for this process.
func (db *DB) sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	conn, err := db.bulk.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	defer rollBack(conn.Conn().PgConn())
	var batch pgx.Batch
	batch.Queue(beginQuery)
	// The caller bounds the time. A sweep that is lost in a crash is simply made again.
	batch.Queue(byIndex+`, set_config('statement_timeout', '0', true), set_config('synchronous_commit', 'off', true),
		pawl_check_version($1)`, backend.SchemaVersion)
	batch.Queue(`SELECT FROM pawl_sweep FOR UPDATE`)
	batch.Queue(sweepChanges, floor, limit).QueryRow(func(row pgx.Row) error { return row.Scan(&more) })
	batch.Queue(sweepLog, floor, limit).Exec(func(trimmed pgconn.CommandTag) error {
		more = more || trimmed.RowsAffected() == int64(limit)
		return nil
	})
	batch.Queue(commitQuery)
	err = conn.SendBatch(ctx, &batch).Close()
	return more, err
}
