package sqlite

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// journalPages is how long the journal gets before SQLite moves it into the database.
	journalPages = 2000
	// A checkpoint holds up commits, so it waits only briefly for other programs' reads.
	// It waits for the store's own for most of what a request may take, since those do end.
	ownReaderWait   = 4 * time.Second
	otherReaderWait = 50 * time.Millisecond
)

var errJournalInUse = errors.New("a long read, such as a backup's, keeps the journal from being emptied")

// sizeJournal keeps the journal to half of the reserve.
func (w *writer) sizeJournal(ctx context.Context) error {
	if err := w.QueryRowContext(ctx, `PRAGMA page_size`).Scan(&w.pageBytes); err != nil {
		return err
	}
	pages := max(1, min(journalPages, w.reserve.size/2/w.pageBytes))
	w.journalBytes = pages * w.pageBytes
	w.checkpointAt = w.journalBound()
	_, err := w.ExecContext(ctx, fmt.Sprintf(`PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d`,
		pages, w.journalBytes*5/4))
	return err
}

// journalBound is passed only if SQLite's own checkpoints fail, as they do for as long as reads overlap.
func (w *writer) journalBound() int64 { return w.journalBytes * 3 / 2 }

// checkFiles gives the journal's size, or an error if nothing may be written.
func (w *writer) checkFiles() (journal int64, err error) {
	if _, err := w.file.size(); err != nil {
		return 0, err
	}
	return w.journal.size()
}

// boundJournal precedes a write. If a read outlasts it, the next try is put off, so that few commits wait.
func (w *writer) boundJournal() error {
	size, err := w.checkFiles()
	if size <= w.journalBound() {
		w.checkpointAt = w.journalBound()
	}
	if size > w.checkpointAt && w.checkpoint() != nil {
		w.checkpointAt = size + w.journalBytes/2
	}
	return err
}

// checkpoint moves the journal into the database and empties it, in a gap that it makes between reads.
func (w *writer) checkpoint() error {
	ctx, cancel := context.WithTimeout(context.Background(), ownReaderWait)
	defer cancel()
	if w.reading.Acquire(ctx, readerConnections) != nil {
		return errJournalInUse
	}
	defer w.reading.Release(readerConnections)
	w.waitForLocks(otherReaderWait)
	defer w.waitForLocks(lockWait)
	var busy bool
	var frames, moved int64
	err := w.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &moved)
	if err == nil && busy {
		return errJournalInUse
	}
	return explain(err)
}

func (w *writer) waitForLocks(wait time.Duration) {
	// It sets a field of the connection, and fails only if that is closed.
	_, _ = w.ExecContext(context.Background(), fmt.Sprintf(`PRAGMA busy_timeout = %d`, wait.Milliseconds()))
}
