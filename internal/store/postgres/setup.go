package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"pawl.dev/pawl/internal/store/backend"
)

var (
	//go:embed schema.sql
	schema string
	//go:embed lineage.sql
	lineage string
)

// A seed is copied in runs of at most this size.
const (
	seedRunRows  = 5000
	seedRunBytes = 8 << 20
)

// contents is what a database holds.
type contents struct {
	exists, hasKine bool
	head            backend.Mark
	importedKine    int64
}

func inspect(ctx context.Context, tx pgx.Tx) (found contents, err error) {
	err = tx.QueryRow(ctx, `SELECT to_regclass('pawl_meta') IS NOT NULL, to_regclass('kine') IS NOT NULL`).
		Scan(&found.exists, &found.hasKine)
	if err != nil || !found.exists {
		return found, err
	}
	var version int
	if err := tx.QueryRow(ctx, `SELECT version FROM pawl_meta`).Scan(&version); err != nil {
		return found, err
	}
	if err := backend.CheckSchema(version); err != nil {
		return found, err
	}
	if err := tx.QueryRow(ctx, `SELECT kine_head FROM pawl_meta`).Scan(&found.importedKine); err != nil {
		return found, err
	}
	head := &found.head
	return found, tx.QueryRow(ctx, backend.HeadQuery).Scan(&head.Seq, &head.Token, &head.Revision, &head.Floor)
}

// setUp runs change under the writers' lock, creating the database first if there is none.
func (db *DB) setUp(ctx context.Context, change func(tx pgx.Tx, found contents, kineHead int64) error) error {
	err := db.bulk.Ping(ctx)
	if IsMissingDatabase(err) {
		err = CreateDatabase(ctx, db.bulk.Config().ConnConfig)
	}
	if err != nil {
		return err
	}
	err = explain(pgx.BeginTxFunc(ctx, db.bulk, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// The number is the one in pawl_lock, which may not exist yet.
		if _, err := tx.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '10min', true),
			set_config('statement_timeout', '0', true), pg_advisory_xact_lock(1885435756),
			CASE WHEN current_setting('synchronous_commit') = 'off'
			THEN set_config('synchronous_commit', 'on', true) END`); err != nil {
			return err
		}
		found, err := inspect(ctx, tx)
		if err != nil {
			return err
		}
		var kineHead int64
		if found.hasKine {
			if err := tx.QueryRow(ctx, `SELECT coalesce(max(id), 0) FROM kine`).Scan(&kineHead); err != nil {
				return err
			}
		}
		return change(tx, found, kineHead)
	}))
	if errors.Is(err, backend.ErrReadOnly) {
		db.reconnect()
	}
	return err
}

// IsMissingDatabase reports that a connection failed because the server has no such database.
func IsMissingDatabase(err error) bool { return codeOf(err) == codeNoSuchDatabase }

// CreateDatabase creates the database that config names, unless someone else just has.
func CreateDatabase(ctx context.Context, config *pgx.ConnConfig) error {
	name := config.Database
	config = config.Copy()
	config.Database = "postgres"
	conn, err := pgx.ConnectConfig(ctx, config)
	if err == nil {
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, `CREATE DATABASE `+pgx.Identifier{name}.Sanitize())
	}
	// Either code means that a peer was first.
	if code := codeOf(err); err != nil && code != codeDuplicateDatabase && code != codeUniqueViolation {
		return fmt.Errorf("the database %q does not exist and could not be created; create it, or correct the endpoint: %w",
			name, err)
	}
	return nil
}

// CheckKine implements backend.Backend.
func (db *DB) CheckKine(ctx context.Context) error {
	var hasKine bool
	if err := db.bulk.QueryRow(ctx, `SELECT to_regclass('kine') IS NOT NULL`).Scan(&hasKine); err != nil || !hasKine {
		return err
	}
	var head, imported int64
	// The quotes keep an import from taking this query for kine's.
	err := db.bulk.QueryRow(ctx, `SELECT (SELECT coalesce(max(id), 0) FROM "kine"), kine_head FROM pawl_meta`).Scan(&head, &imported)
	if err != nil {
		return err
	}
	return backend.CheckKine(head, imported)
}

// Prepare implements backend.Backend.
func (db *DB) Prepare(ctx context.Context) error {
	// Looking first spares a running cluster a wait for the lock, which a process that stalls here would hold.
	var ready bool
	_ = pgx.BeginFunc(ctx, db.bulk, func(tx pgx.Tx) error {
		found, err := inspect(ctx, tx)
		if err == nil && found.exists && found.hasKine {
			var kineHead int64
			if err = tx.QueryRow(ctx, `SELECT coalesce(max(id), 0) FROM kine`).Scan(&kineHead); err == nil {
				err = backend.CheckKine(kineHead, found.importedKine)
			}
		}
		if err == nil && found.exists {
			_, err = tx.Exec(ctx, `SELECT pawl_lineage()`)
		}
		ready = err == nil && found.exists
		return err
	})
	if !ready {
		err := db.setUp(ctx, func(tx pgx.Tx, found contents, kineHead int64) error {
			if err := backend.CheckKine(kineHead, found.importedKine); err != nil {
				return err
			}
			if found.exists {
				return renewLineage(ctx, tx)
			}
			if _, err := tx.Exec(ctx, schema+lineage); err != nil {
				return fmt.Errorf("create the tables: %w", err)
			}
			return begin(ctx, tx, backend.Mark{Revision: 1}, 0)
		})
		if err != nil {
			return err
		}
	}
	db.createReserve(ctx)
	db.peers.start()
	return nil
}

// renewLineage mends a store that was made with a function that this server cannot run, and then moved here.
func renewLineage(ctx context.Context, tx pgx.Tx) error {
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT pawl_lineage()`)
		return err
	})
	if err != nil {
		_, err = tx.Exec(ctx, lineage)
	}
	return err
}

// begin writes the first commit, with the bounds of origin.
func begin(ctx context.Context, tx pgx.Tx, origin backend.Mark, kineHead int64) error {
	first := origin.Next()
	var batch pgx.Batch
	batch.Queue(`INSERT INTO pawl_meta VALUES ($1, $2)`, backend.SchemaVersion, kineHead)
	batch.Queue(`INSERT INTO pawl_sweep VALUES ($1)`, first.Floor)
	batch.Queue(`INSERT INTO pawl_log VALUES ($1, $2, $3, $4, $5, pawl_lineage())`,
		first.Seq, first.Token, first.Revision+1, first.Revision, first.Floor)
	return tx.SendBatch(ctx, &batch).Close()
}

// Seed implements backend.Backend.
func (db *DB) Seed(ctx context.Context, overwrite bool, fill func(add func(backend.Record) error) (backend.Origin, error)) error {
	return db.setUp(ctx, func(tx pgx.Tx, found contents, kineHead int64) error {
		if found.head.Seq > 1 && !overwrite {
			return backend.ErrInUse
		}
		empty := schema + lineage
		if found.exists {
			empty = `TRUNCATE pawl_meta, pawl_sweep, pawl_log, pawl_changes, pawl_leases`
			if err := renewLineage(ctx, tx); err != nil {
				return err
			}
		}
		if _, err := tx.Exec(ctx, empty); err != nil {
			return fmt.Errorf("create the tables: %w", err)
		}
		copier := copier{tx: tx, ordinals: backend.Ordinals{}}
		origin, err := fill(func(record backend.Record) error { return copier.add(ctx, record) })
		if err != nil {
			return err
		}
		if err := copier.flush(ctx); err != nil {
			return err
		}
		leases := column(origin.Leases, func(l backend.Lease) []any { return []any{l.ID, l.TTL, l.Deadline.UnixMilli()} })
		columns := []string{"id", "ttl", "deadline"}
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"pawl_leases"}, columns, pgx.CopyFromRows(leases)); err != nil {
			return err
		}
		mark := backend.Mark{Revision: origin.Revision, Floor: origin.Revision}
		if err := begin(ctx, tx, mark, kineHead); err != nil || origin.Verify == nil {
			return err
		}
		return origin.Verify(func(visitor backend.Visitor) error { return snapshot(ctx, tx, visitor) })
	})
}

type copier struct {
	tx       pgx.Tx
	ordinals backend.Ordinals
	rows     [][]any
	bytes    int
}

func (c *copier) add(ctx context.Context, r backend.Record) error {
	c.rows = append(c.rows, []any{
		r.Revision, c.ordinals.Next(r.Revision), r.CreateRevision, r.Version, r.Lease, 0, 0,
		[]byte(r.Key), backend.NotNull(r.Value),
	})
	if c.bytes += len(r.Key) + len(r.Value); c.bytes < seedRunBytes && len(c.rows) < seedRunRows {
		return nil
	}
	return c.flush(ctx)
}

func (c *copier) flush(ctx context.Context) error {
	columns := []string{
		"revision", "ordinal", "create_revision", "version", "lease", "prev_revision", "prev_ordinal", "key", "value",
	}
	_, err := c.tx.CopyFrom(ctx, pgx.Identifier{"pawl_changes"}, columns, pgx.CopyFromRows(c.rows))
	c.rows, c.bytes = c.rows[:0], 0
	return err
}
