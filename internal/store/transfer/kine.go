package transfer

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// compactKey is where the API server claims a compaction. kine keeps its own floor in the row of that name.
	compactKey = "compact_rev_key"
	// claimRow is where kine keeps the API server's key instead.
	claimRow = "compact_rev_key_apiserver"

	kineHeadQuery = `SELECT coalesce(max(id), 0) FROM kine`
)

// liveRows groups names as the column's collation does, and so as kine did. Fillers are deleted rows.
func liveRows(table string) string {
	return ` FROM ` + table + ` WHERE id IN (SELECT max(id) FROM ` + table + ` GROUP BY name)
		AND deleted = 0 AND name NOT IN ('', '` + compactKey + `')`
}

// kineRow is a row of kine's table that is not a deletion.
type kineRow struct {
	id             int64
	name           string
	created        int64
	createRevision int64
	ttl            int64
	value          []byte
}

// record returns the key that kine serves from the row. As there, its lease's ID is the TTL.
func (row kineRow) record() backend.Record {
	record := backend.Record{Value: row.value, Entry: backend.Entry{
		Key: row.name, Ref: backend.Ref{Revision: row.id}, CreateRevision: row.id, Version: 1, Lease: max(0, row.ttl),
	}}
	if row.created == 0 && row.createRevision > 0 && row.createRevision < row.id {
		// kine does not count versions, but there have been at least two.
		record.CreateRevision, record.Version = row.createRevision, 2
	}
	if row.name == claimRow {
		version, revision, split := bytes.Cut(row.value, []byte("|"))
		if !split {
			revision = []byte("0")
		}
		count, _ := strconv.ParseInt(string(version), 10, 64)
		record.Key, record.Version, record.Value = compactKey, max(1, count), revision
	}
	return record
}

// rowFor is the reverse of kineRow.record.
func rowFor(record backend.Record, ttl int64) kineRow {
	row := kineRow{
		id: record.Revision, name: record.Key, created: 1, ttl: min(ttl, math.MaxInt32), value: backend.NotNull(record.Value),
	}
	if record.CreateRevision != record.Revision {
		row.created, row.createRevision = 0, record.CreateRevision
	}
	if record.Key == compactKey {
		row.name, row.value = claimRow, fmt.Appendf(nil, "%d|%s", record.Version, record.Value)
	}
	return row
}

// kineHead returns the last id in kine's table, or 0 if it is empty or missing.
func kineHead(ctx context.Context, db Database, tx *sql.Tx) (head int64, err error) {
	var found bool
	if err := tx.QueryRowContext(ctx, db.dialect().hasTable).Scan(&found); err != nil || !found {
		return 0, err
	}
	return head, tx.QueryRowContext(ctx, kineHeadQuery).Scan(&head)
}

func scanKine(ctx context.Context, tx *sql.Tx, table string, visit func(backend.Record) error) error {
	rows, err := tx.QueryContext(ctx,
		`SELECT id, name, coalesce(created, 0), coalesce(create_revision, 0), coalesce(lease, 0), value`+liveRows(table))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row kineRow
		if err := rows.Scan(&row.id, &row.name, &row.created, &row.createRevision, &row.ttl, &row.value); err != nil {
			return err
		}
		if err := visit(row.record()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// kineSource is a database that kine has stopped writing to.
type kineSource struct {
	db Database
	at extent
}

// OpenKine checks that db holds kine's data and that kine is not running.
// Call it before this process opens the same database in any other way.
func OpenKine(ctx context.Context, db Database) (Source, error) {
	if err := db.checkIdle(ctx, kineServer()); err != nil {
		return nil, err
	}
	source := &kineSource{db: db}
	err := db.transact(ctx, readOnly, func(tx *sql.Tx) (err error) {
		if source.at.revision, err = kineHead(ctx, db, tx); err != nil {
			return err
		}
		if source.at.revision == 0 {
			return errors.New("it holds no data of kine's; check the endpoint")
		}
		return tx.QueryRowContext(ctx, `SELECT count(*)`+liveRows("kine")).Scan(&source.at.keys)
	})
	if err != nil {
		return nil, err
	}
	return source, nil
}

func (s *kineSource) extent() extent { return s.at }

func (s *kineSource) scan(ctx context.Context, visit func(backend.Record) error) error {
	return s.db.transact(ctx, readOnly, func(tx *sql.Tx) error {
		if err := s.checkHead(ctx, tx); err != nil {
			return err
		}
		return scanKine(ctx, tx, "kine", func(record backend.Record) error {
			if record.Lease != 0 {
				record.Lease = importedLease(record.Revision, record.Lease)
			}
			return visit(record)
		})
	})
}

func (s *kineSource) checkUnmoved(ctx context.Context) error {
	return s.db.transact(ctx, readOnly, func(tx *sql.Tx) error { return s.checkHead(ctx, tx) })
}

func (s *kineSource) checkHead(ctx context.Context, tx *sql.Tx) error {
	head, err := kineHead(ctx, s.db, tx)
	if err == nil && head != s.at.revision {
		return fmt.Errorf("%w: it went from revision %d to %d during the import; %s", ErrBusy, s.at.revision, head, stopKine)
	}
	return err
}

// The ID of an imported lease holds its TTL, below the number of a run of revisions.
const (
	ttlBits           = 34
	revisionsPerLease = 1000
)

// importedLease lets at most 1,000 keys share a lease, as the API server does, since they expire in one revision.
func importedLease(revision, ttl int64) int64 {
	return revision/revisionsPerLease%(1<<(63-ttlBits))<<ttlBits | min(ttl, maxTTL)
}

// leases starts them afresh. kine stores no deadlines, and also counts from its own start.
func (*kineSource) leases(_ context.Context, ids map[int64]bool) ([]backend.Lease, error) {
	var leases []backend.Lease
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		leases = append(leases, startLease(id, id%(1<<ttlBits), time.Now()))
	}
	return leases, nil
}

func (*kineSource) Close() error { return nil }
