package sqlite

import (
	"context"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	insertCommit = `INSERT INTO pawl_log VALUES (?, ?, ?, ?, ?, ?)`
	insertChange = `INSERT INTO pawl_changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`
	replaceLease = `INSERT OR REPLACE INTO pawl_leases VALUES (?, ?, ?)`
)

// Pull implements backend.Backend.
func (db *DB) Pull(ctx context.Context, after backend.Mark) (tail backend.Tail, err error) {
	err = db.read(ctx, func(tx querier) error {
		tail, err = pull(ctx, tx, after)
		return err
	})
	return tail, err
}

func pull(ctx context.Context, tx querier, after backend.Mark) (backend.Tail, error) {
	tail := backend.Tail{Now: time.Now()}
	head := &tail.Head
	if err := tx.QueryRowContext(ctx, backend.HeadQuery).Scan(&head.Seq, &head.Token, &head.Revision, &head.Floor); err != nil {
		return tail, err
	}
	rows, err := tx.QueryContext(ctx, `SELECT seq, token, first_revision, revision, floor, leases FROM pawl_log
		WHERE seq BETWEEN ? AND ? ORDER BY seq`, after.Seq, after.Seq+backend.PullLimit)
	if err != nil {
		return tail, err
	}
	defer rows.Close()
	for rows.Next() {
		var mark backend.Mark
		var first int64
		var leases []byte
		if err := rows.Scan(&mark.Seq, &mark.Token, &first, &mark.Revision, &mark.Floor, &leases); err != nil {
			return tail, err
		}
		commit, err := tail.Add(after, mark, leases)
		if commit != nil {
			commit.Changes, err = changesIn(ctx, tx, first, mark.Revision)
		}
		if err != nil {
			return tail, err
		}
	}
	return tail, rows.Err()
}

func changesIn(ctx context.Context, tx querier, first, last int64) ([]backend.Change, error) {
	rows, err := tx.QueryContext(ctx, `SELECT key, revision, ordinal, create_revision, version, lease, value FROM pawl_changes
		WHERE revision BETWEEN ? AND ? ORDER BY revision, ordinal`, first, last)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var changes []backend.Change
	for rows.Next() {
		c := backend.Change{Entry: &backend.Entry{}}
		if err := rows.Scan(&c.Key, &c.Revision, &c.Ordinal, &c.CreateRevision, &c.Version, &c.Lease, &c.Value); err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, rows.Err()
}

// Append implements backend.Backend.
func (db *DB) Append(ctx context.Context, commit *backend.Commit) error {
	return db.write(ctx, func(w *writer) error { return w.append(commit) })
}

// AppendLocked implements backend.Backend.
func (db *DB) AppendLocked(ctx context.Context, after backend.Mark, decide func(backend.Tail) (*backend.Commit, error)) error {
	return db.write(ctx, func(w *writer) error {
		tail, err := pull(context.WithoutCancel(ctx), w, after)
		if err != nil {
			return err
		}
		commit, err := decide(tail)
		if err != nil || commit == nil {
			return err
		}
		return w.append(commit)
	})
}

func (w *writer) append(commit *backend.Commit) error {
	head, err := w.head()
	if err != nil {
		return err
	}
	if head.Seq+1 != commit.Seq || head.Token != commit.Parent {
		return backend.ErrStale
	}
	return w.insert(commit)
}

func (w *writer) insert(commit *backend.Commit) error {
	leases, err := commit.Leases.Encode()
	if err != nil {
		return err
	}
	err = w.exec(insertCommit, commit.Seq, commit.Token, commit.FirstRevision(), commit.Revision, commit.Floor, leases)
	if err != nil {
		return err
	}
	for _, change := range commit.Changes {
		if err := w.insertChange(change); err != nil {
			return err
		}
	}
	for _, id := range commit.Leases.Ended {
		if err := w.exec(`DELETE FROM pawl_leases WHERE id = ?`, id); err != nil {
			return err
		}
	}
	return w.setLeases(commit.Leases.Set)
}

func (w *writer) insertChange(c backend.Change) error {
	prev := c.PrevRef()
	return w.exec(insertChange, c.Revision, c.Ordinal, c.CreateRevision, c.Version, c.Lease,
		prev.Revision, prev.Ordinal, []byte(c.Key), backend.NotNull(c.Value))
}

func (w *writer) setLeases(leases []backend.Lease) error {
	for _, lease := range leases {
		if err := w.exec(replaceLease, lease.ID, lease.TTL, lease.Deadline.UnixMilli()); err != nil {
			return err
		}
	}
	return nil
}

// Sweep implements backend.Backend.
func (db *DB) Sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	err = db.write(ctx, func(w *writer) error {
		ctx := context.WithoutCancel(ctx)
		var from, to int64
		if err := w.QueryRowContext(ctx, `SELECT revision, min(?, (SELECT floor FROM pawl_log ORDER BY seq DESC LIMIT 1))
			FROM pawl_sweep`, floor).Scan(&from, &floor); err != nil {
			return err
		}
		if from < floor {
			if err := w.QueryRowContext(ctx, backend.SweepBoundQuery, from, floor, limit).Scan(&to); err != nil {
				return err
			}
			if err := w.exec(sweepChanges, from, to); err != nil {
				return err
			}
			if err := w.exec(`UPDATE pawl_sweep SET revision = ?`, to); err != nil {
				return err
			}
			more = to < floor
		}
		result, err := w.ExecContext(ctx, backend.SweepLog, floor, limit)
		if err != nil {
			return err
		}
		trimmed, err := result.RowsAffected()
		more = more || trimmed == int64(limit)
		return err
	})
	return more, err
}

// sweepChanges deletes what the changes from revision $1 up to $2 replaced, and those that are deletions.
const sweepChanges = `
DELETE FROM pawl_changes WHERE rowid IN (
  SELECT p.rowid FROM pawl_changes c CROSS JOIN pawl_changes p ON p.revision = c.prev_revision AND p.ordinal = c.prev_ordinal
  WHERE c.revision >= $1 AND c.revision < $2
  UNION ALL
  SELECT rowid FROM pawl_changes WHERE revision >= $1 AND revision < $2 AND version = 0)`
