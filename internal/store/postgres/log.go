package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	lockQuery   = `SELECT pawl_lock()`
	commitQuery = `COMMIT`
	pullQuery   = `SELECT * FROM pawl_pull($1, $2, $3)`
	appendQuery = `SELECT pawl_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,
			$12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)`
)

// Pull implements backend.Backend.
func (db *DB) Pull(ctx context.Context, after backend.Mark) (tail backend.Tail, err error) {
	err = db.withControl(ctx, func(conn *pgxpool.Conn) error {
		rows, _ := conn.Query(ctx, pullQuery, backend.SchemaVersion, after.Seq, backend.PullLimit)
		tail, err = scanTail(rows, after)
		return explain(err)
	})
	return tail, err
}

// withControl lends a connection. If it breaks, the others have probably gone the same way.
func (db *DB) withControl(ctx context.Context, use func(*pgxpool.Conn) error) error {
	conn, err := db.control.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	if err = use(conn); conn.Conn().IsClosed() && ctx.Err() == nil {
		db.control.Reset()
		db.bulk.Reset()
	}
	if codeOf(err) == codeLockTimeout {
		evictStalledHolder(ctx, conn)
	}
	return err
}

// evictStalledHolder frees the writers' lock from a process that has stopped halfway through
// sending a request or reading a reply, where no timeout of PostgreSQL's applies. It spares
// an import, and a commit that waits for its disk or standby. If it fails, the next wait tries again.
func evictStalledHolder(ctx context.Context, conn *pgxpool.Conn) {
	_, _ = conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
		WHERE l.locktype = 'advisory' AND l.granted AND (l.classid, l.objid, l.objsubid) = (0, 1885435756, 1)
		AND a.datname = current_database() AND a.query = ANY ($1)
		AND a.wait_event IN ('ClientRead', 'ClientWrite') AND a.state_change < clock_timestamp() - interval '3s'`,
		[]string{lockQuery, pullQuery, appendQuery, commitQuery})
}

func scanTail(rows pgx.Rows, after backend.Mark) (backend.Tail, error) {
	var (
		tail               backend.Tail
		commit             *backend.Commit
		kind               string
		mark               backend.Mark
		entry              backend.Entry
		leases, key, value []byte
	)
	columns := []any{&kind, &mark.Seq, &mark.Token, &mark.Revision, &mark.Floor, &tail.Forked, &tail.Now, &leases,
		&key, &entry.Ordinal, &entry.CreateRevision, &entry.Version, &entry.Lease, &value}
	_, err := pgx.ForEachRow(rows, columns, func() (err error) {
		switch {
		case kind == "h":
			tail.Head = mark
		case kind == "c":
			commit, err = tail.Add(after, mark, leases)
		case commit != nil:
			entry.Key, entry.Revision = string(key), mark.Revision
			commit.Changes = append(commit.Changes, backend.Change{Entry: new(entry), Value: value})
		}
		return err
	})
	return tail, err
}

// Append implements backend.Backend.
func (db *DB) Append(ctx context.Context, commit *backend.Commit) error {
	arguments, err := appendArguments(commit, false)
	if err != nil {
		return err
	}
	return db.withControl(ctx, func(conn *pgxpool.Conn) error {
		var stored bool
		// Scan waits for the end of the implicit transaction.
		err := conn.QueryRow(ctx, appendQuery, arguments...).Scan(&stored)
		return db.appended(stored, err)
	})
}

func (db *DB) appended(stored bool, err error) error {
	switch {
	case err != nil:
		return explainCommit(err)
	case !stored:
		return backend.ErrStale
	}
	db.peers.announce()
	return nil
}

// AppendLocked implements backend.Backend.
func (db *DB) AppendLocked(ctx context.Context, after backend.Mark, decide func(backend.Tail) (*backend.Commit, error)) error {
	return db.withControl(ctx, func(conn *pgxpool.Conn) error {
		defer rollBack(conn.Conn().PgConn())
		var tail backend.Tail
		var begin pgx.Batch
		begin.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
		begin.Queue(lockQuery)
		begin.Queue(pullQuery, backend.SchemaVersion, after.Seq, backend.PullLimit).Query(func(rows pgx.Rows) (err error) {
			tail, err = scanTail(rows, after)
			return err
		})
		if err := conn.SendBatch(ctx, &begin).Close(); err != nil {
			return fmt.Errorf("take the writers' lock: %w", explain(err))
		}
		commit, err := decide(tail)
		if err != nil || commit == nil {
			return err
		}
		arguments, err := appendArguments(commit, tail.Forked)
		if err != nil {
			return err
		}
		var stored bool
		var end pgx.Batch
		end.Queue(appendQuery, arguments...).QueryRow(func(row pgx.Row) error { return row.Scan(&stored) })
		end.Queue(commitQuery)
		err = conn.SendBatch(ctx, &end).Close()
		return db.appended(stored, err)
	})
}

// rollBack ends any open transaction. If that fails, the pool closes the connection, which does too.
func rollBack(conn *pgconn.PgConn) {
	if conn.IsClosed() || conn.TxStatus() == 'I' {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Exec(ctx, `ROLLBACK`).Close()
}

func appendArguments(commit *backend.Commit, acrossFork bool) ([]any, error) {
	leases, err := commit.Leases.Encode()
	changes, set := commit.Changes, commit.Leases.Set
	return []any{
		backend.SchemaVersion, acrossFork,
		commit.Parent, commit.Seq, commit.Token, commit.FirstRevision(), commit.Revision, commit.Floor,
		column(changes, func(c backend.Change) int64 { return c.Revision }),
		column(changes, func(c backend.Change) int64 { return c.CreateRevision }),
		column(changes, func(c backend.Change) int64 { return c.Version }),
		column(changes, func(c backend.Change) int64 { return c.Lease }),
		column(changes, func(c backend.Change) int64 { return c.PrevRef().Revision }),
		column(changes, func(c backend.Change) int32 { return c.Ordinal }),
		column(changes, func(c backend.Change) int32 { return c.PrevRef().Ordinal }),
		column(changes, func(c backend.Change) []byte { return []byte(c.Key) }),
		column(changes, func(c backend.Change) []byte { return backend.NotNull(c.Value) }),
		leases, commit.Leases.Ended,
		column(set, func(l backend.Lease) int64 { return l.ID }),
		column(set, func(l backend.Lease) int64 { return l.TTL }),
		column(set, func(l backend.Lease) int64 { return l.Deadline.UnixMilli() }),
	}, err
}

func column[Row, Cell any](rows []Row, cell func(Row) Cell) []Cell {
	cells := make([]Cell, len(rows))
	for i, row := range rows {
		cells[i] = cell(row)
	}
	return cells
}
