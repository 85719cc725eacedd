package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"pawl.dev/pawl/internal/store/backend"
)

// querier is a transaction, of the writer or of a reader.
type querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, arguments ...any) *sql.Row
}

// writer is the one connection that writes. Its statements are not
// interrupted: they are short, and each interruptible one costs a goroutine.
type writer struct {
	pool *sql.DB
	*sql.Conn
	// turn is held for a transaction. Those who wait are served in order, so a sweep cannot starve commits.
	turn       chan struct{}
	statements map[string]*sql.Stmt
	reading    *semaphore.Weighted
	ephemeral  bool

	file, journal openFile
	reserve       reserve
	// journalBytes is the journal's usual size, and checkpointAt that at which a write first empties it.
	pageBytes, journalBytes, checkpointAt int64
	// adding is set if the last transaction put a key, and shrinking until all unused pages have been given back.
	adding, shrinking bool
	// sweptAtFloor is where sweepFloor goes on.
	sweptAtFloor backend.Ref
}

func openWriter(ctx context.Context, path string, reading *semaphore.Weighted, ephemeral bool) (w *writer, err error) {
	w = &writer{turn: make(chan struct{}, 1), statements: map[string]*sql.Stmt{}, reading: reading, ephemeral: ephemeral}
	if w.reserve, err = newReserve(path); err != nil {
		return nil, err
	}
	if w.pool, err = sql.Open("sqlite", dsn(path, "rw")); err != nil {
		return nil, err
	}
	if w.Conn, err = w.pool.Conn(ctx); err != nil {
		return nil, errors.Join(err, w.pool.Close())
	}
	if err := w.configure(ctx, path); err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *writer) configure(ctx context.Context, path string) (err error) {
	if w.file, err = noteOpen(path); err != nil {
		return err
	}
	settings := `PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;`
	if w.file.opened.size == 0 {
		// Three typical objects fit in a page of this size.
		settings = `PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;` + settings
	}
	if w.ephemeral {
		settings += `PRAGMA synchronous = OFF;`
	}
	// The first read opens the journal.
	if _, err := w.ExecContext(ctx, settings+`PRAGMA schema_version`); err != nil {
		return err
	}
	if w.journal, err = noteOpen(path + walSuffix); err != nil {
		return err
	}
	return w.sizeJournal(ctx)
}

func (w *writer) close() error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	for _, statement := range w.statements {
		_ = statement.Close()
	}
	if err := w.Close(); err != nil && !errors.Is(err, sql.ErrConnDone) {
		return err
	}
	return w.pool.Close()
}

func (w *writer) prepared(query string) (*sql.Stmt, error) {
	statement, cached := w.statements[query]
	if cached {
		return statement, nil
	}
	statement, err := w.PrepareContext(context.Background(), query)
	if err == nil {
		w.statements[query] = statement
	}
	return statement, err
}

func (w *writer) exec(query string, arguments ...any) error {
	statement, err := w.prepared(query)
	if err == nil {
		_, err = statement.Exec(arguments...)
	}
	return err
}

func (w *writer) head() (head backend.Mark, err error) {
	statement, err := w.prepared(backend.HeadQuery)
	if err == nil {
		err = statement.QueryRow().Scan(&head.Seq, &head.Token, &head.Revision, &head.Floor)
	}
	return head, err
}

// write runs change in a transaction. It may run twice.
func (db *DB) write(ctx context.Context, change func(*writer) error) error {
	return db.inTurn(ctx, func(w *writer) error { return w.withRoom(change) })
}

func (db *DB) inTurn(ctx context.Context, use func(*writer) error) error {
	w := db.writer
	if w == nil {
		return fmt.Errorf("%s is open only for reading", db.path)
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return use(w)
}

func (w *writer) transact(change func(*writer) error) error {
	if err := w.boundJournal(); err != nil {
		return err
	}
	w.adding = false
	err := w.exec(`BEGIN IMMEDIATE`)
	if err == nil {
		err = change(w)
	}
	if err = explain(err); err == nil {
		// A full disk stops the write before its last frame. After any other failure, that frame may be on disk.
		if err = explain(w.exec(`COMMIT`)); err != nil && !errors.Is(err, backend.ErrNoSpace) {
			err = fmt.Errorf("%w: %w", backend.ErrInDoubt, err)
		}
	}
	if err != nil {
		_ = w.exec(`ROLLBACK`) // Some errors have rolled back already.
	}
	return err
}
