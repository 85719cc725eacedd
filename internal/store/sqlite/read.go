package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"

	"pawl.dev/pawl/internal/store/backend"
)

// read runs look against one snapshot.
func (db *DB) read(ctx context.Context, look func(querier) error) error {
	tx, err := db.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	return explain(look(tx))
}

// briefly runs a read that a checkpoint can wait for.
func (db *DB) briefly(ctx context.Context, read func() error) error {
	if err := db.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer db.reading.Release(1)
	return read()
}

func (db *DB) query(ctx context.Context, scan func(backend.Rows) error, text string, arguments ...any) error {
	return db.briefly(ctx, func() error { return query(ctx, db.readers, scan, text, arguments...) })
}

func query(ctx context.Context, tx querier, scan func(backend.Rows) error, text string, arguments ...any) error {
	rows, err := tx.QueryContext(ctx, text, arguments...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scan(backend.Heard(ctx, rows))
}

// Snapshot implements backend.Backend.
func (db *DB) Snapshot(ctx context.Context, visitor backend.Visitor) error {
	return db.read(ctx, func(tx querier) error { return snapshot(ctx, tx, visitor) })
}

func snapshot(ctx context.Context, tx querier, visitor backend.Visitor) error {
	found, err := inspect(ctx, tx)
	if err != nil {
		return err
	}
	if !found.exists {
		return backend.ErrNoStore
	}
	err = query(ctx, tx, func(rows backend.Rows) error {
		leases, err := backend.ScanLeases(rows)
		if err != nil {
			return err
		}
		return visitor.Head(found.head, leases)
	}, backend.LeasesQuery)
	if err != nil {
		return err
	}
	return query(ctx, tx, func(rows backend.Rows) error {
		return backend.ScanSnapshot(rows, visitor.Record)
	}, backend.SnapshotQuery(visitor.Values))
}

// History implements backend.Backend.
func (db *DB) History(ctx context.Context, keys backend.KeyRange, first, last int64) (changes []backend.Change, err error) {
	err = db.query(ctx, func(rows backend.Rows) (err error) {
		changes, err = backend.ScanHistory(rows)
		return err
	}, backend.HistoryQuery, first, last, []byte(keys.Start), []byte(keys.End))
	return changes, err
}

// Values implements backend.Backend.
func (db *DB) Values(ctx context.Context, refs []backend.Ref, visit func(ref backend.Ref, key, value []byte)) error {
	revisions, err := json.Marshal(backend.Revisions(refs))
	if err != nil {
		return err
	}
	return db.query(ctx, func(rows backend.Rows) error {
		var ref backend.Ref
		var key sql.RawBytes
		var value []byte
		for rows.Next() {
			if err := rows.Scan(&ref.Revision, &ref.Ordinal, &key, &value); err != nil {
				return err
			}
			visit(ref, key, value)
		}
		return rows.Err()
	}, `SELECT revision, ordinal, key, value FROM pawl_changes WHERE revision IN (SELECT value FROM json_each(?))`,
		string(revisions))
}

// Size implements backend.Backend.
func (db *DB) Size(ctx context.Context) (size int64, err error) {
	err = db.briefly(ctx, func() error {
		return db.readers.QueryRowContext(ctx, `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`).Scan(&size)
	})
	return size, err
}
