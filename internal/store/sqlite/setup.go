package sqlite

import (
	"context"
	_ "embed"

	"pawl.dev/pawl/internal/store/backend"
)

//go:embed schema.sql
var schema string

// contents is what a database holds.
type contents struct {
	exists                 bool
	head                   backend.Mark
	kineHead, importedKine int64
}

func inspect(ctx context.Context, tx querier) (found contents, err error) {
	var hasKine bool
	err = tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'pawl_meta'),
		EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'kine')`).Scan(&found.exists, &hasKine)
	if err == nil && hasKine {
		err = tx.QueryRowContext(ctx, `SELECT coalesce(max(id), 0) FROM kine`).Scan(&found.kineHead)
	}
	if err != nil || !found.exists {
		return found, err
	}
	var version int
	if err := tx.QueryRowContext(ctx, `SELECT version FROM pawl_meta`).Scan(&version); err != nil {
		return found, err
	}
	if err := backend.CheckSchema(version); err != nil {
		return found, err
	}
	if err := tx.QueryRowContext(ctx, `SELECT kine_head FROM pawl_meta`).Scan(&found.importedKine); err != nil {
		return found, err
	}
	head := &found.head
	return found, tx.QueryRowContext(ctx, backend.HeadQuery).Scan(&head.Seq, &head.Token, &head.Revision, &head.Floor)
}

// CheckKine implements backend.Backend.
func (db *DB) CheckKine(ctx context.Context) error {
	return db.read(ctx, func(tx querier) error {
		found, err := inspect(ctx, tx)
		if err != nil {
			return err
		}
		return backend.CheckKine(found.kineHead, found.importedKine)
	})
}

// Prepare implements backend.Backend.
func (db *DB) Prepare(ctx context.Context) error {
	err := db.write(ctx, func(w *writer) error {
		found, err := inspect(ctx, w)
		if err != nil {
			return err
		}
		if err := backend.CheckKine(found.kineHead, found.importedKine); err != nil || found.exists {
			return err
		}
		if _, err := w.ExecContext(ctx, schema); err != nil {
			return err
		}
		return w.begin(backend.Mark{Revision: 1}, 0)
	})
	if err == nil {
		_ = db.inTurn(ctx, (*writer).fillReserve) // Tidy tries again, and reports a failure.
	}
	return err
}

// begin writes the first commit, with the bounds of origin.
func (w *writer) begin(origin backend.Mark, kineHead int64) error {
	if err := w.exec(`INSERT INTO pawl_meta VALUES (?, ?)`, backend.SchemaVersion, kineHead); err != nil {
		return err
	}
	if err := w.exec(`INSERT INTO pawl_sweep VALUES (?)`, origin.Floor); err != nil {
		return err
	}
	return w.insert(&backend.Commit{Mark: origin.Next()})
}

// Seed implements backend.Backend.
func (db *DB) Seed(ctx context.Context, overwrite bool, fill func(add func(backend.Record) error) (backend.Origin, error)) error {
	seed := func(w *writer) error {
		found, err := inspect(ctx, w)
		if err != nil {
			return err
		}
		if found.head.Seq > 1 && !overwrite {
			return backend.ErrInUse
		}
		empty := schema
		if found.exists {
			empty = `DELETE FROM pawl_meta; DELETE FROM pawl_sweep; DELETE FROM pawl_log;
			DELETE FROM pawl_changes; DELETE FROM pawl_leases`
		}
		if _, err := w.ExecContext(ctx, empty); err != nil {
			return err
		}
		ordinals := backend.Ordinals{}
		origin, err := fill(func(record backend.Record) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			record.Ordinal = ordinals.Next(record.Revision)
			return w.insertChange(backend.Change{Entry: &record.Entry, Value: record.Value})
		})
		if err != nil {
			return err
		}
		if err := w.setLeases(origin.Leases); err != nil {
			return err
		}
		mark := backend.Mark{Revision: origin.Revision, Floor: origin.Revision}
		if err := w.begin(mark, found.kineHead); err != nil || origin.Verify == nil {
			return err
		}
		return origin.Verify(func(visitor backend.Visitor) error { return snapshot(ctx, w, visitor) })
	}
	return db.inTurn(ctx, func(w *writer) error { return w.transact(seed) })
}
