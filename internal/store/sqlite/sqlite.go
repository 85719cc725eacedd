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
	"time"

	"golang.org/x/sync/semaphore"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/private"
)

const (
	readerConnections = 8
	lockWait          = 5 * time.Second
)

// Config says which file to use.
type Config struct {
	Path string
	// ReadOnly takes no lock and creates nothing, so it can be used beside a running store.
	ReadOnly bool
	// NoSync trades durability for speed, and sets no disk aside, for data that does not outlive the machine.
	NoSync bool
}

// DB is a backend.Backend.
type DB struct {
	path    string
	claim   claim
	writer  *writer
	readers *sql.DB
	// reading has a share for each short read. A checkpoint takes them all.
	reading *semaphore.Weighted
}

var _ backend.Backend = (*DB)(nil)

// Open opens the file, and creates it and its folder if they are missing.
func Open(ctx context.Context, config Config) (*DB, error) {
	path, err := filepath.Abs(config.Path)
	if err != nil {
		return nil, err
	}
	db := &DB{path: path, reading: semaphore.NewWeighted(readerConnections)}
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
	} else if err := create(db.path); err != nil {
		return err
	}
	if db.path, err = resolve(db.path); err != nil {
		return err
	}
	if !config.ReadOnly {
		if err := db.claim.take(db.path); err != nil {
			return err
		}
		if db.writer, err = openWriter(ctx, db.path, db.reading, config.NoSync); err != nil {
			return err
		}
		// A file that kine or cp made may be open to all.
		if err := private.Database(db.path); err != nil {
			return err
		}
	}
	if db.readers, err = sql.Open("sqlite", dsn(db.path, "ro")); err != nil {
		return err
	}
	db.readers.SetMaxIdleConns(readerConnections)
	return nil
}

func dsn(path, mode string) string {
	query := url.Values{"mode": {mode}, "_pragma": {fmt.Sprintf("busy_timeout(%d)", lockWait.Milliseconds())}}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String()
}

// explain marks the errors that callers act on.
func explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	switch {
	case ok && failure.Code()&0xff == sqlitelib.SQLITE_FULL:
		return fmt.Errorf("%w: %w", backend.ErrNoSpace, err)
	case ok && failure.Code()&0xff == sqlitelib.SQLITE_READONLY:
		return fmt.Errorf("%w: %w", backend.ErrReadOnly, err)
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
	return errors.Join(append(errs, db.claim.release())...)
}
