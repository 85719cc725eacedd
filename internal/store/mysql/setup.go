package mysql

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"

	"pawl.dev/pawl/internal/store/backend"
)

//go:embed schema.sql
var schema string

// contents is what a database holds. Each field is 0 if its table or row is missing.
type contents struct {
	version           int
	seq, importedKine int64
}

// exists is also true of a store that is half restored.
func (c contents) exists() bool { return c.version != 0 || c.seq != 0 }

// lookUp scans one row, if there is such a table and it has one.
func lookUp(ctx context.Context, conn *sql.Conn, text string, destinations ...any) error {
	err := conn.QueryRowContext(ctx, text).Scan(destinations...)
	if errors.Is(err, sql.ErrNoRows) || codeOf(err) == codeNoSuchTable {
		return nil
	}
	return err
}

func inspect(ctx context.Context, conn *sql.Conn) (found contents, err error) {
	if err := lookUp(ctx, conn, `SELECT version FROM pawl_meta`, &found.version); err != nil {
		return found, err
	}
	if found.version != 0 {
		if err := backend.CheckSchema(found.version); err != nil {
			return found, err
		}
		if err := lookUp(ctx, conn, `SELECT kine_head FROM pawl_meta`, &found.importedKine); err != nil {
			return found, err
		}
	}
	err = lookUp(ctx, conn, `SELECT seq FROM pawl_anchor`, &found.seq)
	return found, err
}

// halfRestored is a store that cannot be read, but can be replaced.
type halfRestored struct{ error }

func (halfRestored) Is(target error) bool { return target == backend.ErrNoStore }

func (c contents) head(ctx context.Context, conn *sql.Conn) (head backend.Mark, err error) {
	if !c.exists() {
		return head, backend.ErrNoStore
	}
	err = lookUp(ctx, conn, `SELECT h.seq, h.token, h.revision, h.floor FROM `+wholeHead+` JOIN pawl_meta`,
		&head.Seq, &head.Token, &head.Revision, &head.Floor)
	if err == nil && head.Seq == 0 {
		err = halfRestored{errRestoring}
	}
	return head, err
}

func kineHead(ctx context.Context, conn *sql.Conn) (head int64, err error) {
	err = lookUp(ctx, conn, `SELECT coalesce(max(id), 0) FROM kine`, &head)
	return head, err
}

// checkKine also reports whether there is a store.
func checkKine(ctx context.Context, conn *sql.Conn) (exists bool, err error) {
	found, err := inspect(ctx, conn)
	if err != nil || found.exists() && found.version == 0 {
		return true, err
	}
	head, err := kineHead(ctx, conn)
	if err != nil {
		return false, err
	}
	return found.exists(), backend.CheckKine(head, found.importedKine)
}

// CheckKine implements backend.Backend.
func (db *DB) CheckKine(ctx context.Context) error {
	return db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		// Looking first keeps an error out of the server's statistics each time.
		var table string
		if err := lookUp(ctx, conn, `SHOW TABLES LIKE 'kine'`, &table); err != nil || table == "" {
			return err
		}
		_, err := checkKine(ctx, conn)
		return err
	})
}

// withDatabase lends a connection, creating the database first if there is none.
func (db *DB) withDatabase(ctx context.Context, use func(*sql.Conn) error) error {
	err := db.with(ctx, db.bulk, use)
	if IsMissingDatabase(err) {
		if err = CreateDatabase(ctx, db.config.Driver); err == nil {
			err = db.with(ctx, db.bulk, use)
		}
	}
	return err
}

// setUp creates the tables that are missing, and runs change in a transaction that holds the writers' lock.
func setUp(ctx context.Context, conn *sql.Conn, change func(contents) error) error {
	defer discard(conn)
	found, err := inspect(ctx, conn)
	if err != nil {
		return err
	}
	if _, err := conn.ExecContext(ctx, schema+";"+createReserve()); err != nil {
		return fmt.Errorf("create the tables: %w", explain(err))
	}
	if !found.exists() {
		padSmallTables(ctx, conn)
	}
	if _, err := conn.ExecContext(ctx, identify+`SET wait_timeout = 600, innodb_lock_wait_timeout = 86400; BEGIN;
		INSERT INTO pawl_anchor VALUES (1, 0, 0, '') ON DUPLICATE KEY UPDATE id = 1`); err != nil {
		return err
	}
	if found, err = inspect(ctx, conn); err != nil {
		return err
	}
	if err := change(found); err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, `COMMIT;`+endWriting)
	return explainCommit(err)
}

// begin writes the first commit, with the bounds of origin.
func (s *script) begin(ctx context.Context, origin backend.Mark, kineHead int64) error {
	first := origin.Next()
	s.add(`INSERT INTO pawl_meta VALUES (?, ?)`, backend.SchemaVersion, kineHead)
	s.add(`INSERT INTO pawl_cursor VALUES (1, ?, 0)`, first.Floor)
	s.add(`UPDATE pawl_anchor SET seq = ?, token = ?, lineage = `+lineage, first.Seq, first.Token)
	s.add(insertCommit, first.Seq, first.Revision, first.Floor, 0, 0, nil)
	s.add(`DO GET_LOCK(?, 0)`, unsettled(first))
	return s.send(ctx)
}

// Prepare implements backend.Backend.
func (db *DB) Prepare(ctx context.Context) error {
	return db.withDatabase(ctx, func(conn *sql.Conn) error {
		// Looking first spares a running cluster a wait for the lock, which a process that stalls here would hold.
		if exists, err := checkKine(ctx, conn); err != nil || exists {
			return err
		}
		return setUp(ctx, conn, func(found contents) error {
			if found.exists() {
				return nil
			}
			return (&script{conn: conn}).begin(ctx, backend.Mark{Revision: 1}, 0)
		})
	})
}

// Seed implements backend.Backend.
func (db *DB) Seed(ctx context.Context, overwrite bool, fill func(add func(backend.Record) error) (backend.Origin, error)) error {
	return db.withDatabase(ctx, func(conn *sql.Conn) error {
		return setUp(ctx, conn, func(found contents) error {
			if found.seq > 1 && !overwrite {
				return backend.ErrInUse
			}
			return seed(ctx, conn, fill)
		})
	})
}

func seed(ctx context.Context, conn *sql.Conn, fill func(add func(backend.Record) error) (backend.Origin, error)) error {
	imported, err := kineHead(ctx, conn)
	if err != nil {
		return err
	}
	var packet int
	if err := lookUp(ctx, conn, `SELECT @@max_allowed_packet`, &packet); err != nil {
		return err
	}
	// TRUNCATE would commit.
	s, ordinals := &script{conn: conn}, backend.Ordinals{}
	s.add(`DELETE FROM pawl_meta; DELETE FROM pawl_cursor; DELETE FROM pawl_log;
		DELETE FROM pawl_changes; DELETE FROM pawl_leases`)
	origin, err := fill(func(record backend.Record) error {
		if needed := 2*(len(record.Key)+len(record.Value)) + headroom; needed > packet {
			return fmt.Errorf("the key %.200q is too large for MySQL's max_allowed_packet; set that to %dM or more",
				record.Key, needed>>20+1)
		}
		record.Ordinal = ordinals.Next(record.Revision)
		return explain(s.addChange(ctx, backend.Change{Entry: &record.Entry, Value: record.Value}))
	})
	if err != nil {
		return err
	}
	if err := s.addLeases(ctx, backend.LeaseChanges{Set: origin.Leases}); err != nil {
		return err
	}
	mark := backend.Mark{Revision: origin.Revision, Floor: origin.Revision}
	if err := s.begin(ctx, mark, imported); err != nil || origin.Verify == nil {
		return err
	}
	return origin.Verify(func(visitor backend.Visitor) error { return snapshot(ctx, conn, visitor) })
}
