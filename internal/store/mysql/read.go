package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"

	"pawl.dev/pawl/internal/store/backend"
)

// historyQuery is backend.HistoryQuery in MySQL's syntax.
const historyQuery = `
SELECT c.key, c.revision, c.ordinal, c.create_revision, c.version, c.lease, c.prev_revision, c.prev_ordinal,
       coalesce(p.create_revision, 0), coalesce(p.version, 0), coalesce(p.lease, 0)
FROM pawl_changes c LEFT JOIN pawl_changes p ON p.revision = c.prev_revision AND p.ordinal = c.prev_ordinal
WHERE c.revision BETWEEN ? AND ? AND c.key >= ? AND (c.key < ? OR ?)
ORDER BY c.revision, c.ordinal`

// Snapshot implements backend.Backend.
func (db *DB) Snapshot(ctx context.Context, visitor backend.Visitor) error {
	err := db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		const begin = `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT`
		if _, err := conn.ExecContext(ctx, begin); err != nil {
			return err
		}
		if err := snapshot(ctx, conn, visitor); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, `COMMIT`)
		return err
	})
	if IsMissingDatabase(err) {
		return backend.ErrNoStore
	}
	return err
}

func snapshot(ctx context.Context, conn *sql.Conn, visitor backend.Visitor) error {
	found, err := inspect(ctx, conn)
	if err != nil {
		return err
	}
	head, err := found.head(ctx, conn)
	if err != nil {
		return err
	}
	if err := query(ctx, conn, scanSettled, settleQuery, unsettled(head), unsettled(head)); err != nil {
		return err
	}
	var leases []backend.Lease
	err = query(ctx, conn, func(rows backend.Rows) (err error) {
		leases, err = backend.ScanLeases(rows)
		return err
	}, backend.LeasesQuery)
	if err != nil {
		return err
	}
	if err := visitor.Head(head, leases); err != nil {
		return err
	}
	return query(ctx, conn, func(rows backend.Rows) error {
		return backend.ScanSnapshot(rows, visitor.Record)
	}, backend.SnapshotQuery(visitor.Values))
}

func (db *DB) read(ctx context.Context, scan scanner, text string, arguments ...any) error {
	return db.with(ctx, db.bulk, func(conn *sql.Conn) error { return query(ctx, conn, scan, text, arguments...) })
}

// History implements backend.Backend.
func (db *DB) History(ctx context.Context, keys backend.KeyRange, first, last int64) (changes []backend.Change, err error) {
	start, end := backend.NotNull([]byte(keys.Start)), backend.NotNull([]byte(keys.End))
	err = db.read(ctx, func(rows backend.Rows) (err error) {
		changes, err = backend.ScanHistory(rows)
		return err
	}, historyQuery, first, last, start, end, keys.End == "")
	return changes, err
}

// Values implements backend.Backend.
func (db *DB) Values(ctx context.Context, refs []backend.Ref, visit func(ref backend.Ref, key, value []byte)) error {
	// Statistics lag behind a table that changes this fast.
	const text = `SELECT c.revision, c.ordinal, c.key, c.value FROM pawl_changes c FORCE INDEX (PRIMARY) WHERE `
	return db.read(ctx, func(rows backend.Rows) error {
		var ref backend.Ref
		var key sql.RawBytes
		var value []byte
		columns := []any{&ref.Revision, &ref.Ordinal, &key, &value}
		for rows.Next() {
			if err := rows.Scan(columns...); err != nil {
				return err
			}
			visit(ref, key, value)
		}
		return nil
	}, text+amongRevisions(backend.Revisions(refs)))
}

// minRun is the fewest consecutive revisions that are worth a range. Each row is compared with the ranges one by one.
const minRun = 8

// amongRevisions is a condition for just these revisions. The server parses, plans and seeks once for a
// run of them, as objects that were written together have, where it would for each number of a list.
func amongRevisions(revisions []int64) string {
	slices.Sort(revisions)
	revisions = slices.Compact(revisions)
	var runs, singles []byte
	for len(revisions) > 0 {
		n := 1
		for n < len(revisions) && revisions[n] == revisions[n-1]+1 {
			n++
		}
		if n >= minRun {
			runs = fmt.Appendf(runs, "c.revision BETWEEN %d AND %d OR ", revisions[0], revisions[n-1])
		} else {
			for _, revision := range revisions[:n] {
				singles = strconv.AppendInt(append(singles, ','), revision, 10)
			}
		}
		revisions = revisions[n:]
	}
	return fmt.Sprintf("%sc.revision IN (0%s)", runs, singles)
}

// Size implements backend.Backend.
func (db *DB) Size(ctx context.Context) (size int64, err error) {
	err = db.bulk.QueryRowContext(ctx, `SELECT coalesce(sum(data_length), 0) FROM information_schema.tables
		WHERE table_schema = database() AND table_name IN ('pawl_changes', 'pawl_log', 'pawl_leases')`).Scan(&size)
	return size, explain(err)
}
