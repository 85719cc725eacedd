package sqlite

import (
	"context"
	"errors"
	"fmt"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// The file shrinks once a quarter of it is unused, and at least leastUnused.
	leastUnused = 4 << 20
	shrinkPages = 256
	// mostRebuilt bounds the data of a file that is rebuilt, which is done in memory and holds up commits.
	mostRebuilt = 128 << 20
	// commitOverhead is ample for the pages that a commit touches beside those of its values.
	commitOverhead = 256 << 10
)

// usage is in bytes.
type usage struct {
	file, unused int64
	// available is what the disk has left.
	available int64
	// shrinkable is set if the file can give pages back one by one. That is chosen when it is made.
	shrinkable bool
}

func (w *writer) usage() (u usage, err error) {
	err = w.QueryRowContext(context.Background(), `SELECT page_count * $1, freelist_count * $1, auto_vacuum = 2
		FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum`, w.pageBytes).Scan(&u.file, &u.unused, &u.shrinkable)
	if err == nil {
		_, u.available, err = w.reserve.disk()
	}
	return u, err
}

// fillReserve leaves the journal room for what the file's unused pages can take.
func (w *writer) fillReserve() error {
	u, err := w.usage()
	if err != nil || w.ephemeral {
		return err
	}
	return w.reserve.fill(min(u.unused, w.journalBytes))
}

// withRoom runs change in a transaction, and again if room can be made for it. The reserve is
// lent to a change that adds no value. What it leaves is taken back at once, before a put can have it.
func (w *writer) withRoom(change func(*writer) error) error {
	err := w.transact(change)
	switch {
	case !errors.Is(err, backend.ErrNoSpace):
		return err
	case w.adding && w.checkpoint() != nil:
		return err
	case w.adding:
		return w.transact(change)
	}
	// Each of these only helps, and the transaction's error is the one that counts. Tidy reports those that last.
	_, _ = w.reserve.release(), w.checkpoint()
	err = w.transact(change)
	_, _ = w.checkpoint(), w.fillReserve()
	return err
}

// Probe implements backend.Backend.
func (db *DB) Probe(ctx context.Context, bytes int) error {
	return db.inTurn(ctx, func(w *writer) error {
		if _, err := w.checkFiles(); err != nil {
			_ = w.checkpoint() // It saves what a journal holds that has lost its name.
			return err
		}
		if bytes == 0 {
			return nil
		}
		if err := w.checkpoint(); errors.Is(err, backend.ErrNoSpace) {
			return err
		}
		_, available, err := w.reserve.disk()
		if err == nil && available < int64(bytes)+commitOverhead {
			return backend.ErrNoSpace
		}
		return err
	})
}

// Tidy implements backend.Backend.
func (db *DB) Tidy(ctx context.Context) (more bool, err error) {
	err = db.inTurn(ctx, func(w *writer) error {
		wasShrinking := w.shrinking
		if more, err = w.shrink(); err != nil || more {
			return err
		}
		// The file is cut only by a checkpoint.
		if journal, _ := w.checkFiles(); wasShrinking || journal > w.journalBound() {
			if err := w.checkpoint(); err != nil {
				w.shrinking = wasShrinking
				return err
			}
		}
		return w.fillReserve()
	})
	return more, err
}

// shrink takes a step if that is worth it, and reports whether it did.
func (w *writer) shrink() (bool, error) {
	u, err := w.usage()
	if err != nil {
		return false, err
	}
	wasteful, short := u.unused >= max(u.file/4, leastUnused), u.available < w.reserve.size
	switch used := u.file - u.unused; {
	case u.shrinkable && u.unused > 0 && (wasteful || short || w.shrinking):
		err = w.cut()
	case !u.shrinkable && wasteful && used <= mostRebuilt && used+commitOverhead < u.available:
		_, err = w.ExecContext(context.Background(), `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`)
	default:
		w.shrinking = false
		return false, nil
	}
	w.shrinking = true
	return true, explain(err)
}

// cut moves some pages from the file's end into unused ones: fewer, if there is no room for that.
func (w *writer) cut() (err error) {
	for pages := shrinkPages; pages > 0; pages /= 4 {
		err = w.withRoom(func(w *writer) error { return w.exec(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, pages)) })
		if !errors.Is(err, backend.ErrNoSpace) {
			break
		}
	}
	return err
}
