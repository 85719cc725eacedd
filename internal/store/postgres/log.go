package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	beginQuery  = `BEGIN ISOLATION LEVEL READ COMMITTED`
	lockQuery   = `SELECT pawl_lock()`
	commitQuery = `COMMIT`
	// pullQuery leaves out the values beyond a total of $4 bytes, and the rows beyond $5.
	pullQuery = `SELECT kind, seq, token, revision, floor, forked, clock, leases, key, ordinal, create_revision, version, lease,
		CASE WHEN sum(octet_length(value)) OVER (ROWS UNBOUNDED PRECEDING) <= $4 THEN value END
		FROM pawl_pull($1, $2, $3) LIMIT $5`
	appendQuery = `SELECT pawl_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,
			$12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)`

	// stageQuery keeps values in a setting of the transaction, which needs no table and passes through PgBouncer.
	stageQuery = `SELECT FROM set_config('pawl.staged', $1::bytea[]::text, true)`
	// appendStagedQuery takes each value from there if $23 gives it a place, counted from 1.
	appendStagedQuery = `SELECT pawl_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
		ARRAY(SELECT coalesce(staged.value, sent.value)
			FROM unnest($17::bytea[], $23::integer[]) WITH ORDINALITY sent (value, place, n)
			LEFT JOIN unnest(current_setting('pawl.staged')::bytea[]) WITH ORDINALITY staged (value, place) USING (place)
			ORDER BY sent.n),
		$18, $19, $20, $21, $22)`
)

// Pull implements backend.Backend.
func (db *DB) Pull(ctx context.Context, after backend.Mark, valueBytes int) (tail backend.Tail, err error) {
	err = db.withControl(ctx, func(conn *pgxpool.Conn) error {
		rows := db.queryOften(ctx, conn, pullQuery, backend.SchemaVersion, after.Seq, backend.PullLimit, valueBytes, math.MaxInt)
		defer rows.Close()
		tail, err = scanTail(backend.Heard(ctx, rows), after, math.MaxInt)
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
	if err = use(conn); errors.Is(err, backend.ErrReadOnly) || (conn.Conn().IsClosed() && ctx.Err() == nil) {
		db.reconnect()
	}
	switch codeOf(err) {
	case codeLockTimeout:
		evictStalledHolder(ctx, conn)
	case codeNoSuchStatement, codeDuplicateStatement:
		db.namesLost.Store(true)
	}
	return err
}

// evictStalledHolder frees the writers' lock from a process that has stopped halfway through
// sending a request or reading a reply, where no timeout of PostgreSQL's applies. It spares
// an import, and a commit that waits for its disk or standby. If it fails, the next wait tries again.
func evictStalledHolder(ctx context.Context, conn *pgxpool.Conn) {
	_, _ = conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
		WHERE l.locktype = 'advisory' AND l.granted AND (l.classid, l.objid, l.objsubid) = (0, 1885435756, 1)
		AND a.datname = current_database() AND a.query ~ $1
		AND a.wait_event IN ('ClientRead', 'ClientWrite') AND a.state_change < clock_timestamp() - interval '3s'`,
		`^(SELECT (.* FROM )?pawl_(lock|pull|append)\(|COMMIT$)`)
}

// scanTail reads the result of pullQuery, which had the given limit on rows.
func scanTail(rows backend.Rows, after backend.Mark, limit int) (backend.Tail, error) {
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
	for ; rows.Next(); limit-- {
		err := rows.Scan(columns...)
		switch {
		case err != nil:
		case kind == "h":
			tail.Head = mark
		case kind == "c":
			commit, err = tail.Add(after, mark, leases)
		case commit != nil:
			entry.Key, entry.Revision = string(key), mark.Revision
			omitted := value == nil && !entry.Deleted()
			commit.Changes = append(commit.Changes, backend.Change{Entry: new(entry), Value: value, Omitted: omitted})
		}
		if err != nil {
			return tail, err
		}
	}
	if limit == 0 && commit != nil {
		tail.Commits = tail.Commits[:len(tail.Commits)-1] // The limit may have cut it short.
	}
	return tail, rows.Err()
}

// Append implements backend.Backend.
func (db *DB) Append(ctx context.Context, commit *backend.Commit) error {
	query, arguments, err := appendStatement(commit, backend.Turn{}, false)
	if err != nil {
		return err
	}
	send := func() error {
		return db.withControl(ctx, func(conn *pgxpool.Conn) error {
			// Collecting the row waits for the end of the implicit transaction.
			return db.appended(pgx.CollectExactlyOneRow(db.queryOften(ctx, conn, query, arguments...), pgx.RowTo[bool]))
		})
	}
	return db.withReserve(ctx, send, func() bool { return !commit.Adds() })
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
func (db *DB) AppendLocked(ctx context.Context, turn backend.Turn, decide func(backend.Tail) (*backend.Commit, error)) error {
	var commit *backend.Commit
	send := func() error {
		return db.withControl(ctx, func(conn *pgxpool.Conn) error {
			defer rollBack(conn.Conn().PgConn())
			tail, err := lockAndPull(ctx, conn, turn)
			if err != nil {
				return fmt.Errorf("take the writers' lock: %w", explain(err))
			}
			if commit, err = decide(tail); err != nil || commit == nil {
				return err
			}
			query, arguments, err := appendStatement(commit, turn, tail.Forked)
			if err != nil {
				return err
			}
			var stored bool
			var end pgx.Batch
			end.Queue(query, arguments...).QueryRow(func(row pgx.Row) error { return row.Scan(&stored) })
			end.Queue(commitQuery)
			err = conn.SendBatch(ctx, &end).Close()
			return db.appended(stored, err)
		})
	}
	return db.withReserve(ctx, send, func() bool { return commit != nil && !commit.Adds() })
}

func lockAndPull(ctx context.Context, conn *pgxpool.Conn, turn backend.Turn) (tail backend.Tail, err error) {
	var begin pgx.Batch
	begin.Queue(beginQuery)
	if len(turn.Values) > 0 {
		begin.Queue(stageQuery, turn.Values)
	}
	begin.Queue(lockQuery)
	pull := begin.Queue(pullQuery, backend.SchemaVersion, turn.After.Seq, backend.PullLimit, turn.ValueBytes, backend.LockedRows)
	pull.Query(func(rows pgx.Rows) (err error) {
		tail, err = scanTail(rows, turn.After, backend.LockedRows)
		return err
	})
	err = conn.SendBatch(ctx, &begin).Close()
	return tail, err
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

// appendStatement leaves out the values that were sent with turn.
func appendStatement(commit *backend.Commit, turn backend.Turn, acrossFork bool) (query string, arguments []any, err error) {
	leases, err := commit.Leases.Encode()
	changes, set := commit.Changes, commit.Leases.Set
	values := column(changes, func(c backend.Change) []byte { return backend.NotNull(c.Value) })
	arguments = []any{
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
		values, leases, commit.Leases.Ended,
		column(set, func(l backend.Lease) int64 { return l.ID }),
		column(set, func(l backend.Lease) int64 { return l.TTL }),
		column(set, func(l backend.Lease) int64 { return l.Deadline.UnixMilli() }),
	}
	if len(turn.Values) == 0 {
		return appendQuery, arguments, err
	}
	places := make([]int32, len(values))
	for i, value := range values {
		if places[i] = int32(turn.Index(value) + 1); places[i] > 0 {
			values[i] = nil
		}
	}
	return appendStagedQuery, append(arguments, places), err
}

func column[Row, Cell any](rows []Row, cell func(Row) Cell) []Cell {
	cells := make([]Cell, len(rows))
	for i, row := range rows {
		cells[i] = cell(row)
	}
	return cells
}
