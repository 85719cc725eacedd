package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"pawl.dev/pawl/internal/store/backend"
)

// byIndex keeps the planner to the primary key. Statistics lag behind tables that change this fast.
const byIndex = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true)`

// noTimeouts lifts, for one transaction, those limits that the server knows and allows to be lifted.
const noTimeouts = `SELECT set_config(name, '0', true) FROM pg_settings WHERE context = 'user'
	AND name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout', 'tcp_user_timeout')`

// Snapshot implements backend.Backend.
func (db *DB) Snapshot(ctx context.Context, visitor backend.Visitor) error {
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return pgx.BeginTxFunc(ctx, db.bulk, options, func(tx pgx.Tx) error { return snapshot(ctx, tx, visitor) })
}

func snapshot(ctx context.Context, tx pgx.Tx, visitor backend.Visitor) error {
	// The visitor may stall, as when a backup goes down a pipe. Keepalives still end a client that has vanished.
	if _, err := tx.Exec(ctx, byIndex+`;`+noTimeouts); err != nil {
		return err
	}
	found, err := inspect(ctx, tx)
	if err != nil {
		return err
	}
	if !found.exists {
		return backend.ErrNoStore
	}
	rows, _ := tx.Query(ctx, backend.LeasesQuery)
	leases, err := backend.ScanLeases(backend.Heard(ctx, rows))
	if err != nil {
		return err
	}
	if err := visitor.Head(found.head, leases); err != nil {
		return err
	}
	rows, _ = tx.Query(ctx, backend.SnapshotQuery(visitor.Values))
	defer rows.Close()
	return backend.ScanSnapshot(backend.Heard(ctx, rows), visitor.Record)
}

func (db *DB) queryByIndex(ctx context.Context, scan func(backend.Rows) error, query string, arguments ...any) error {
	var batch pgx.Batch
	batch.Queue(byIndex)
	batch.Queue(query, arguments...).Query(func(rows pgx.Rows) error { return scan(backend.Heard(ctx, rows)) })
	return db.bulk.SendBatch(ctx, &batch).Close()
}

// History implements backend.Backend.
func (db *DB) History(ctx context.Context, keys backend.KeyRange, first, last int64) (changes []backend.Change, err error) {
	err = db.queryByIndex(ctx, func(rows backend.Rows) (err error) {
		changes, err = backend.ScanHistory(rows)
		return err
	}, backend.HistoryQuery, first, last, []byte(keys.Start), []byte(keys.End))
	return changes, err
}

// Values implements backend.Backend.
func (db *DB) Values(ctx context.Context, refs []backend.Ref, visit func(ref backend.Ref, key, value []byte)) error {
	return db.queryByIndex(ctx, func(rows backend.Rows) error {
		var ref backend.Ref
		var key pgtype.DriverBytes
		var value []byte
		for columns := []any{&ref.Revision, &ref.Ordinal, &key, &value}; rows.Next(); {
			if err := rows.Scan(columns...); err != nil {
				return err
			}
			visit(ref, key, value)
		}
		return rows.Err()
	}, `SELECT revision, ordinal, key, value FROM pawl_changes WHERE revision = ANY ($1)`, backend.Revisions(refs))
}

// Size implements backend.Backend.
func (db *DB) Size(ctx context.Context) (size int64, err error) {
	err = db.bulk.QueryRow(ctx, `SELECT pg_total_relation_size('pawl_changes') + pg_total_relation_size('pawl_log') +
		pg_total_relation_size('pawl_leases')`).Scan(&size)
	return size, err
}
