package postgres

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"pawl.dev/pawl/internal/store/backend"
)

// The reserve is a table of empty pages, which a dump or a standby does not copy. Each row that
// fills it takes a page, and no vacuum gives those back. The rows are too short for a TOAST table, which
// could not be made anew on a full disk. A store works without a reserve, until its disk is full.
const (
	createReserve = `CREATE UNLOGGED TABLE pawl_reserve (filler varchar(450))
		WITH (fillfactor = 10, autovacuum_enabled = false, vacuum_truncate = false)`
	fillReserve = `SET LOCAL lock_timeout = '1s'; SET LOCAL synchronous_commit = off;
		INSERT INTO pawl_reserve SELECT repeat('x', 450) FROM generate_series(1, 1024); DELETE FROM pawl_reserve`
	emptyReserve = `SET LOCAL lock_timeout = '1s'; SET LOCAL synchronous_commit = off; TRUNCATE pawl_reserve`
	reserveBytes = 1024 * 8192
)

// reserve is disk that is set aside, since a deletion takes space before it frees any.
type reserve struct {
	// resizing is held while its size changes. Unlike a mutex, it lets a commit give up at its deadline.
	resizing *semaphore.Weighted
	// short is set whenever the disk is found full, and swept when there may be rows for a vacuum.
	short, swept atomic.Bool
}

// createReserve is best effort: the table may be there already, or the database read-only.
func (db *DB) createReserve(ctx context.Context) {
	_, _ = db.bulk.Exec(ctx, `DO $$ BEGIN IF to_regclass('pawl_reserve') IS NULL THEN
		SET LOCAL synchronous_commit = off; `+createReserve+`; END IF; END $$`)
}

// withReserve runs write. If there was no space and it deserves the reserve, it runs again
// with that lent to it. What it leaves is taken back at once, before a put can have it.
func (db *DB) withReserve(ctx context.Context, write func() error, deserves func() bool) error {
	err := write()
	if !errors.Is(err, backend.ErrNoSpace) || errors.Is(err, backend.ErrInDoubt) {
		return err
	}
	if db.reserve.short.Store(true); !deserves() {
		return err
	}
	return db.lendReserve(ctx, write)
}

// lendReserve runs write in any case, since its error says more than the reserve's.
func (db *DB) lendReserve(ctx context.Context, write func() error) error {
	if err := db.reserve.resizing.Acquire(ctx, 1); err != nil {
		return backend.ErrNoSpace
	}
	defer db.reserve.resizing.Release(1)
	if _, err := db.bulk.Exec(ctx, emptyReserve); err == nil {
		// When the disk runs out, the table keeps the pages that it got.
		defer func() { _, _ = db.bulk.Exec(ctx, fillReserve) }()
	}
	return write()
}

// Tidy implements backend.Backend. It keeps the reserve whole. Vacuuming is left
// to PostgreSQL unless the disk is full, since a vacuum takes a little space too.
func (db *DB) Tidy(ctx context.Context) (more bool, err error) {
	if db.reserve.short.Swap(false) && db.reserve.swept.Swap(false) {
		vacuum := func() error {
			_, err := db.bulk.Exec(ctx, `VACUUM (SKIP_LOCKED) pawl_changes, pawl_log, pawl_leases`)
			return explain(err)
		}
		if err = db.withReserve(ctx, vacuum, func() bool { return true }); err != nil {
			db.reserve.swept.Store(true)
		}
		return false, err
	}
	var wanting bool
	err = db.bulk.QueryRow(ctx, `SELECT coalesce(pg_relation_size(to_regclass('pawl_reserve')) < $1, false)
		AND current_setting('transaction_read_only') = 'off'`, reserveBytes).Scan(&wanting)
	if err == nil && wanting && db.reserve.resizing.TryAcquire(1) {
		defer db.reserve.resizing.Release(1)
		_, err = db.bulk.Exec(ctx, fillReserve)
	}
	return false, explain(err)
}

// Probe implements backend.Backend.
func (db *DB) Probe(ctx context.Context, bytes int) error {
	conn, err := db.bulk.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	var readOnly bool
	var batch pgx.Batch
	batch.Queue(beginQuery)
	batch.Queue(`SELECT current_setting('transaction_read_only')::boolean`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&readOnly) })
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	if readOnly {
		// A session stays read-only after its database has ceased to be, and the name may
		// lead to another server by now. Leaving in mid-transaction makes PgBouncer end its session too.
		db.reconnect()
		return backend.ErrReadOnly
	}
	defer rollBack(conn.Conn().PgConn())
	if bytes == 0 {
		return nil
	}
	_, err = conn.Exec(ctx, `INSERT INTO pawl_changes SELECT 0, 0, 0, 0, 0, pg_backend_pid(), 0, '',
		string_agg(sha256(int8send(n)), '') FROM generate_series(0, $1::bigint / 32) n`, bytes)
	if codeOf(err) == codeDiskFull {
		db.reserve.short.Store(true)
	}
	return explain(err)
}
