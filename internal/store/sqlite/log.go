package sqlite

import (
	"context"
	"math"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	insertCommit = `INSERT INTO pawl_log VALUES (?, ?, ?, ?, ?, ?)`
	insertChange = `INSERT INTO pawl_changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`
	replaceLease = `INSERT OR REPLACE INTO pawl_leases VALUES (?, ?, ?)`
)

// Pull implements backend.Backend.
func (db *DB) Pull(ctx context.Context, after backend.Mark, valueBytes int) (tail backend.Tail, err error) {
	err = db.briefly(ctx, func() error {
		return db.read(ctx, func(tx querier) error {
			tail, err = pull(ctx, tx, after, valueBytes, math.MaxInt)
			return err
		})
	})
	return tail, err
}

// pull stops before the commit that would make it more than limit commits and changes.
func pull(ctx context.Context, tx querier, after backend.Mark, valueBytes, limit int) (backend.Tail, error) {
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
		if err != nil {
			return tail, err
		}
		if commit == nil {
			continue
		}
		if commit.Changes, err = changesIn(ctx, tx, first, mark.Revision, &valueBytes); err != nil {
			return tail, err
		}
		if limit -= 1 + len(commit.Changes); limit < 0 {
			tail.Commits = tail.Commits[:len(tail.Commits)-1]
			break
		}
	}
	return tail, rows.Err()
}

func changesIn(ctx context.Context, tx querier, first, last int64, valueBytes *int) (changes []backend.Change, err error) {
	err = query(ctx, tx, func(rows backend.Rows) error {
		for rows.Next() {
			c := backend.Change{Entry: &backend.Entry{}}
			if err := rows.Scan(&c.Key, &c.Revision, &c.Ordinal, &c.CreateRevision, &c.Version, &c.Lease, &c.Value); err != nil {
				return err
			}
			if *valueBytes -= len(c.Value); *valueBytes < 0 {
				c.Value, c.Omitted = nil, !c.Deleted()
			}
			changes = append(changes, c)
		}
		return rows.Err()
	}, `SELECT key, revision, ordinal, create_revision, version, lease, value FROM pawl_changes
		WHERE revision BETWEEN ? AND ? ORDER BY revision, ordinal`, first, last)
	return changes, err
}

// Append implements backend.Backend.
func (db *DB) Append(ctx context.Context, commit *backend.Commit) error {
	return db.write(ctx, func(w *writer) error { return w.append(commit) })
}

// AppendLocked implements backend.Backend.
func (db *DB) AppendLocked(ctx context.Context, turn backend.Turn, decide func(backend.Tail) (*backend.Commit, error)) error {
	return db.write(ctx, func(w *writer) error {
		tail, err := pull(context.WithoutCancel(ctx), w, turn.After, turn.ValueBytes, backend.LockedRows)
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
	w.adding = commit.Adds()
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
