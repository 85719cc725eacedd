// Package sqlite keeps a store in one file, for one process.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/private"
)

const readerConnections = 8

// Config says which file to use.
type Config struct {
	Path string
	// ReadOnly takes no lock and creates nothing, so it can be used beside a running store.
	ReadOnly bool
	// NoSync trades durability for speed, for data that does not outlive the machine.
	NoSync bool
}

// DB is a backend.Backend.
type DB struct {
	path    string
	lock    *flock.Flock
	writer  *writer
	readers *sql.DB
}

var _ backend.Backend = (*DB)(nil)

// Open opens the file, and creates it and its folder if they are missing.
func Open(ctx context.Context, config Config) (*DB, error) {
	path, err := filepath.Abs(config.Path)
	if err != nil {
		return nil, err
	}
	db := &DB{path: path}
	if err := db.open(ctx, config); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, explain(err)), db.Close())
	}
	return db, nil
}

func (db *DB) open(ctx context.Context, config Config) (err error) {
	if config.ReadOnly {
		if _, err := os.Stat(db.path); errors.Is(err, fs.ErrNotExist) {
			return backend.ErrNoStore
		}
	} else {
		if err := db.claim(); err != nil {
			return err
		}
		if db.writer, err = openWriter(ctx, db.dsn("rw"), config.NoSync); err != nil {
			return err
		}
		// A file that kine or cp made may be open to all.
		if err := private.Database(db.path); err != nil {
			return err
		}
	}
	if db.readers, err = sql.Open("sqlite", db.dsn("ro")); err != nil {
		return err
	}
	db.readers.SetMaxOpenConns(readerConnections)
	db.readers.SetMaxIdleConns(readerConnections)
	return nil
}

func (db *DB) dsn(mode string) string {
	query := url.Values{"mode": {mode}, "_pragma": {"busy_timeout(5000)"}}
	return (&url.URL{Scheme: "file", Path: db.path, RawQuery: query.Encode()}).String()
}

// claim creates the file, private since it will hold Secrets, and locks it against other stores.
func (db *DB) claim() error {
	if err := os.MkdirAll(filepath.Dir(db.path), 0o700); err != nil {
		return err
	}
	if file, err := os.OpenFile(db.path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Two names for one file must lead to one lock.
	resolved, err := filepath.EvalSymlinks(db.path)
	if err != nil {
		return err
	}
	if info, err := os.Stat(resolved); err == nil && info.IsDir() {
		return errors.New("it is a folder; name a file in it")
	}
	db.path, db.lock = resolved, flock.New(resolved+".lock")
	locked, err := db.lock.TryLock()
	if err == nil && !locked {
		return fmt.Errorf("%w; stop it, or use PostgreSQL to run several", backend.ErrLocked)
	}
	return err
}

// explain marks the errors that callers act on.
func explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	switch {
	case ok && failure.Code()&0xff == sqlitelib.SQLITE_FULL:
		return fmt.Errorf("%w: %w", backend.ErrNoSpace, err)
	case ok && failure.Code() == sqlitelib.SQLITE_NOTADB:
		return fmt.Errorf("it is not a SQLite database; check the endpoint: %w", err)
	}
	return err
}

// Peers implements backend.Backend.
func (*DB) Peers() <-chan struct{} { return nil }

// Close releases the file.
func (db *DB) Close() error {
	var errs []error
	if db.readers != nil {
		errs = append(errs, db.readers.Close())
	}
	if db.writer != nil {
		errs = append(errs, db.writer.close())
	}
	if db.lock != nil {
		errs = append(errs, db.lock.Close())
	}
	return errors.Join(errs...)
}
