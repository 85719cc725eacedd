package mysql

import (
	"context"
	"database/sql"
	"errors"

	"pawl.dev/pawl/internal/store/backend"
)

// The reserve is disk that is set aside, since a deletion takes space before it frees any. It is a table whose file has
// grown by rows that were rolled back, which no dump or replica gets. So its one row says which copy it was grown in.
const (
	reserveIsWhole = `SELECT count(*) FROM pawl_reserve WHERE filler = ` + lineage
	growReserve    = `CREATE TABLE IF NOT EXISTS pawl_reserve (id tinyint PRIMARY KEY, filler longblob) ENGINE = InnoDB;
		BEGIN; REPLACE INTO pawl_reserve VALUES (1, repeat('x', 8 << 20)); ROLLBACK;
		REPLACE INTO pawl_reserve VALUES (0, ` + lineage + `)`
	dropReserve = `DROP TABLE IF EXISTS pawl_reserve`
)

func (db *DB) exec(ctx context.Context, statements string) error {
	return db.with(ctx, db.control, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, statements)
		return err
	})
}

// withReserve runs write. If there was no space and it deserves the reserve, it runs again
// with that lent to it. What it leaves is taken back at once, before a put can have it.
func (db *DB) withReserve(ctx context.Context, write func() error, deserves func() bool) error {
	err := write()
	if !errors.Is(err, backend.ErrNoSpace) || errors.Is(err, backend.ErrInDoubt) || !deserves() {
		return err
	}
	db.reserve.Lock()
	defer db.reserve.Unlock()
	if db.exec(ctx, dropReserve) == nil {
		// When the disk runs out, the file keeps what it got.
		defer func() { _ = db.exec(ctx, growReserve) }()
	}
	return write()
}

// Tidy implements backend.Backend. It keeps the reserve whole. InnoDB purges deleted rows by itself, and uses their pages again.
func (db *DB) Tidy(ctx context.Context) (more bool, err error) {
	db.reserve.Lock()
	defer db.reserve.Unlock()
	return false, db.with(ctx, db.control, func(conn *sql.Conn) error {
		var whole bool
		if err := lookUp(ctx, conn, reserveIsWhole, &whole); err != nil || whole {
			return err
		}
		// This connection's idea of the lineage may be an old one.
		if err := lookUp(ctx, conn, identify+reserveIsWhole, &whole); err != nil || whole {
			return err
		}
		if err := db.checkFit(ctx, conn); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, growReserve)
		return err
	})
}

// Probe implements backend.Backend.
func (db *DB) Probe(ctx context.Context, bytes int) error {
	return db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		if err := db.checkFit(ctx, conn); err != nil || bytes == 0 {
			return err
		}
		_, err := conn.ExecContext(ctx, `BEGIN;
			INSERT INTO pawl_changes VALUES (0, connection_id() % 1000000000, 0, 0, 0, 0, 0, '', repeat('x', ?)); ROLLBACK`, bytes)
		return err
	})
}
