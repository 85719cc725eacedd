package mysql

import (
	"context"
	"database/sql"
)

// Tidy implements backend.Backend. InnoDB purges deleted rows by itself, and uses their pages again.
func (db *DB) Tidy(context.Context) (more bool, err error) { return false, nil }

// Probe implements backend.Backend.
func (db *DB) Probe(ctx context.Context, bytes int) error {
	return db.with(ctx, db.control, func(conn *sql.Conn) error {
		var fit bool
		if err := conn.QueryRowContext(ctx, `SELECT `+stillFit).Scan(&fit); err != nil {
			return err
		}
		if !fit {
			return db.nameSetting(ctx, conn)
		}
		if bytes == 0 {
			return nil
		}
		_, err := conn.ExecContext(ctx, `BEGIN;
			INSERT INTO pawl_changes VALUES (0, connection_id() % 1000000000, 0, 0, 0, 0, 0, '', repeat('x', ?)); ROLLBACK`, bytes)
		return err
	})
}
