package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"pawl.dev/pawl/internal/store/backend"
)

// Undoing an insert takes a little space too, and MariaDB aborts if there is none. InnoDB keeps some for that, except
// in a small table, and from a value that is larger than a page. So all that is written here is rows of fillerBytes.
const (
	fillerBytes = 7000
	// maxFillers is as far as MySQL recurses by default.
	maxFillers = 1000
)

// createReserve makes a table whose rows are nearly all padding. That takes its full width
// on disk and none in the binary log, which may share the disk and gives nothing back.
func createReserve() string {
	const width = 255
	var padding strings.Builder
	for n := range fillerBytes / width {
		fmt.Fprintf(&padding, ", pad%d char(%d) NOT NULL DEFAULT ''", n, width)
	}
	return `CREATE TABLE IF NOT EXISTS pawl_filler (id integer PRIMARY KEY` + padding.String() + `) ENGINE = InnoDB CHARSET = latin1`
}

// reserve is disk that is set aside in a table, since a deletion takes space before it frees any. A store works without it.
type reserve struct {
	// resizing is held while its size changes. Unlike a mutex, it lets a commit give up at its deadline.
	resizing *semaphore.Weighted
	// short is set if it lacked rows at the last look.
	short bool
}

// padSmallTables leaves room in them for the purge of deleted rows, without which a full disk stalls it for all tables.
// It is best effort, since only MySQL can, and only with a file for each table.
func padSmallTables(ctx context.Context, conn *sql.Conn) {
	_, _ = conn.ExecContext(ctx, `/*!80023 ALTER TABLE pawl_log AUTOEXTEND_SIZE = 4M, FORCE */;
		/*!80023 ALTER TABLE pawl_leases AUTOEXTEND_SIZE = 4M, FORCE */`)
}

// addFillers adds a number of them, and takes them back. Each connection has its own revision, below any real one.
const addFillers = `SAVEPOINT room; INSERT INTO pawl_changes
WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < ?)
SELECT -CAST(connection_id() AS SIGNED), n, 0, 0, 0, 0, 0, '', repeat('x', ?) FROM counted; ROLLBACK TO room`

// tryRoom fails the script unless values of a size would fit. It asks for more, so that InnoDB has to look for new pages.
func (s *script) tryRoom(bytes int) {
	s.add(addFillers, min(maxFillers, bytes/fillerBytes+4), fillerBytes)
}

// latelyFull reports whether large values should be preceded by tryRoom.
func (db *DB) latelyFull() bool {
	last := db.lastFull.Load()
	return last != nil && time.Since(*last) < time.Hour
}

// Probe implements backend.Backend.
func (db *DB) Probe(ctx context.Context, bytes int) error {
	return db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		if err := db.checkFit(ctx, conn); err != nil || bytes == 0 {
			return err
		}
		s := &script{conn: conn}
		s.add(`BEGIN`)
		s.tryRoom(bytes)
		s.add(`ROLLBACK`)
		return s.send(ctx)
	})
}

// withReserve runs write. If there was no space and it deserves the reserve, it runs again
// with that lent to it. What it leaves is taken back at once, before a put can have it.
func (db *DB) withReserve(ctx context.Context, write func() error, deserves func() bool) error {
	err := write()
	if !errors.Is(err, backend.ErrNoSpace) || errors.Is(err, backend.ErrInDoubt) {
		return err
	}
	if db.lastFull.Store(new(time.Now())); !deserves() {
		return err
	}
	if db.reserve.resizing.Acquire(ctx, 1) != nil {
		return err
	}
	defer db.reserve.resizing.Release(1)
	if _, err := db.control.ExecContext(ctx, `DROP TABLE IF EXISTS pawl_filler`); err == nil {
		defer func() { _ = db.fillReserve(ctx, 0) }()
	}
	return write()
}

// Tidy implements backend.Backend. It keeps the reserve whole. InnoDB purges deleted rows by itself, and uses their pages again.
func (db *DB) Tidy(ctx context.Context) (more bool, err error) {
	if !db.reserve.resizing.TryAcquire(1) {
		return false, nil
	}
	defer db.reserve.resizing.Release(1)
	var rows int
	err = db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		return lookUp(ctx, conn, `SELECT coalesce(max(id), 0) FROM pawl_filler`, &rows)
	})
	// Creating the table would fail the load of a dump. By a second look, the store has noticed that and stopped tidying.
	wasShort := db.reserve.short
	if db.reserve.short = err == nil && rows < maxFillers; !db.reserve.short || !wasShort {
		return false, err
	}
	return false, db.fillReserve(ctx, rows)
}

// fillReserve adds to the rows that it has.
func (db *DB) fillReserve(ctx context.Context, rows int) error {
	return db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		if err := db.checkFit(ctx, conn); err != nil {
			return err
		}
		s := &script{conn: conn}
		if rows == 0 {
			s.add(createReserve())
		}
		// With a statement for each row, a full disk leaves nothing to undo, and the table keeps what it got.
		s.add(`BEGIN`)
		for ; rows < maxFillers; rows++ {
			s.add(`INSERT IGNORE INTO pawl_filler (id) VALUES (?)`, rows+1)
		}
		s.add(`COMMIT`)
		err := s.send(ctx)
		if err != nil {
			_, _ = conn.ExecContext(ctx, `COMMIT`)
		}
		return err
	})
}
