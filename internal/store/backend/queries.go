package backend

import (
	"time"
)

// Rows is the part of a query's result that database/sql and pgx have in common.
type Rows interface {
	Next() bool
	Scan(destinations ...any) error
	Err() error
}

// Queries that every database understands. Their tables are described in docs/internals/store.md.
const (
	HeadQuery   = `SELECT seq, token, revision, floor FROM pawl_log ORDER BY seq DESC LIMIT 1`
	LeasesQuery = `SELECT id, ttl, deadline FROM pawl_leases ORDER BY id`

	// HistoryQuery takes the first and last revision, and the start and end of the keys.
	HistoryQuery = `
SELECT c.key, c.revision, c.ordinal, c.create_revision, c.version, c.lease, c.prev_revision, c.prev_ordinal,
       coalesce(p.create_revision, 0), coalesce(p.version, 0), coalesce(p.lease, 0)
FROM pawl_changes c LEFT JOIN pawl_changes p ON p.revision = c.prev_revision AND p.ordinal = c.prev_ordinal
WHERE c.revision BETWEEN $1 AND $2 AND c.key >= $3 AND (c.key < $4 OR length($4) = 0)
ORDER BY c.revision, c.ordinal`

	// SweepBoundQuery takes where the sweep stands, the floor and a number of changes, and gives where a batch ends.
	SweepBoundQuery = `
SELECT coalesce((SELECT revision + 1 FROM pawl_changes WHERE revision >= $1 AND revision < $2
                 ORDER BY revision LIMIT 1 OFFSET $3), $2)`

	// SweepDueQuery gives the first $3 changes from revision $1 up to $2 that are deletions, or
	// whose predecessor is still stored. Sweeping one takes it off this list, so a revision can be split.
	SweepDueQuery = `
SELECT revision, ordinal, version, prev_revision, prev_ordinal FROM pawl_changes c
WHERE revision >= $1 AND revision < $2
  AND (version = 0 OR (SELECT true FROM pawl_changes p WHERE p.revision = c.prev_revision AND p.ordinal = c.prev_ordinal))
ORDER BY revision, ordinal LIMIT $3`

	// SweepLog deletes up to $2 commits that no process can catch up from, given the floor $1.
	SweepLog = `DELETE FROM pawl_log WHERE seq < (SELECT min(seq) FROM pawl_log) + $2 AND revision + 1 < $1`
)

// SnapshotQuery selects what ScanSnapshot reads.
func SnapshotQuery(withValues bool) string {
	value := "NULL"
	if withValues {
		value = "value"
	}
	return `SELECT c.key, revision, ordinal, create_revision, version, lease, prev_revision, prev_ordinal, ` + value +
		` FROM pawl_changes c ORDER BY revision DESC, ordinal DESC`
}

// ScanSnapshot picks the live keys out of all stored changes. Taken newest
// first, it need remember only the refs that were replaced and are not yet met.
func ScanSnapshot(rows Rows, visit func(Record) error) error {
	replaced := map[Ref]bool{}
	var record Record
	var key []byte
	var prev Ref
	columns := []any{&key, &record.Revision, &record.Ordinal, &record.CreateRevision, &record.Version, &record.Lease,
		&prev.Revision, &prev.Ordinal, &record.Value}
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if prev != (Ref{}) {
			replaced[prev] = true
		}
		if replaced[record.Ref] || record.Deleted() {
			delete(replaced, record.Ref)
			continue
		}
		record.Key = string(key)
		if err := visit(record); err != nil {
			return err
		}
	}
	return rows.Err()
}

// ScanHistory reads the result of HistoryQuery.
func ScanHistory(rows Rows) ([]Change, error) {
	var changes []Change
	for rows.Next() {
		var key []byte
		var entry, prev Entry
		if err := rows.Scan(&key, &entry.Revision, &entry.Ordinal, &entry.CreateRevision, &entry.Version, &entry.Lease,
			&prev.Revision, &prev.Ordinal, &prev.CreateRevision, &prev.Version, &prev.Lease); err != nil {
			return nil, err
		}
		entry.Key = string(key)
		change := Change{Entry: &entry}
		if prev.Ref != (Ref{}) {
			prev.Key, change.Prev = entry.Key, &prev
		}
		changes = append(changes, change)
	}
	return changes, rows.Err()
}

// ScanLeases reads the result of LeasesQuery.
func ScanLeases(rows Rows) ([]Lease, error) {
	var leases []Lease
	for rows.Next() {
		var lease Lease
		var deadline int64
		if err := rows.Scan(&lease.ID, &lease.TTL, &deadline); err != nil {
			return nil, err
		}
		lease.Deadline = time.UnixMilli(deadline).UTC()
		leases = append(leases, lease)
	}
	return leases, rows.Err()
}

// Revisions returns the revision of each ref.
func Revisions(refs []Ref) []int64 {
	revisions := make([]int64, len(refs))
	for i, ref := range refs {
		revisions[i] = ref.Revision
	}
	return revisions
}
