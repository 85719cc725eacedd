package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
)

const (
	// scheduledName is a layout for the time in UTC, so that names sort by age.
	scheduledName = "pawl-store-20060102T150405Z.backup.gz"
	// lookInterval bounds a wait, so that a failed backup, a step of the clock or a removed file is soon made up for.
	lookInterval = time.Minute
	// abandonedAfter is how long a backup may go without progress, and so the age at which its temporary file is litter.
	abandonedAfter = 10 * time.Minute
)

// Schedule keeps recent backups in a folder. Their names are all its state, so a restart neither skips one nor adds one.
type Schedule struct {
	Dir      string
	Interval time.Duration
	Keep     int
	// Open gives a connection of the backup's own, so that it takes none from clients.
	Open    func(context.Context) (backend.Backend, error)
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Run takes each backup as it falls due, until ctx ends.
func (s Schedule) Run(ctx context.Context) {
	lag := store.NewLag("backup")
	s.Metrics.MustRegister(lag)
	newest := promauto.With(s.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "pawl_store_last_backup_timestamp_seconds", Help: "When the newest scheduled backup was begun, or 0.",
	})
	for ctx.Err() == nil {
		now := time.Now()
		due := now
		if made := s.list(now); len(made) > 0 {
			newest.Set(float64(made[len(made)-1].Unix()))
			due = made[len(made)-1].Add(s.Interval)
		}
		wait := due.Sub(now)
		if wait > 0 {
			lag.Done()
		} else {
			lag.Due(due)
			if err := s.take(ctx, now); err != nil && ctx.Err() == nil {
				s.Log.Error("the scheduled backup failed; trying again", "error", err)
				wait = s.Interval
			}
		}
		select {
		case <-time.After(min(wait, lookInterval)):
		case <-ctx.Done():
		}
	}
}

func (s Schedule) path(made time.Time) string {
	return filepath.Join(s.Dir, made.UTC().Format(scheduledName))
}

// list returns when each backup was made, oldest first. One that a wrong clock
// dated in the future is left out, or it would put off the next and outlive the rest.
func (s Schedule) list(now time.Time) (made []time.Time) {
	entries, _ := os.ReadDir(s.Dir) // take reports what is wrong with the folder.
	for _, entry := range entries {
		if at, err := time.Parse(scheduledName, entry.Name()); err == nil && entry.Type().IsRegular() && !at.After(now) {
			made = append(made, at)
		}
	}
	return made
}

// take removes old backups only once the new one has been read back whole.
func (s Schedule) take(ctx context.Context, now time.Time) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	if err := s.removeLitter(now); err != nil {
		return err
	}
	if err := s.checkRoom(now); err != nil {
		return err
	}
	db, err := s.Open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	var summary Summary
	path := s.path(now)
	err = backend.Patiently(ctx, abandonedAfter, func(ctx context.Context) (err error) {
		summary, err = BackupToFile(ctx, db, path, Options{})
		return err
	})
	if err != nil {
		if errors.Is(err, fs.ErrExist) { // Another process on this database has taken it.
			return nil
		}
		return err
	}
	s.Log.Info("took a backup", "file", path, "keys", summary.Keys, "revision", summary.Revision)
	s.prune(now, summary.Revision)
	return nil
}

// checkRoom keeps a backup from filling a disk that the database may share.
func (s Schedule) checkRoom(now time.Time) error {
	const margin = 64 << 20
	need := int64(margin)
	if made := s.list(now); len(made) > 0 {
		if last, err := os.Stat(s.path(made[len(made)-1])); err == nil {
			need += last.Size()
		}
	}
	if !hasRoom(s.Dir, need) {
		return fmt.Errorf("%s has less than %d MiB free; free some, or choose another folder", s.Dir, need>>20)
	}
	return nil
}

// prune spares a backup that is ahead of the store. Revisions only rise, so that is of a store which has been lost.
func (s Schedule) prune(now time.Time, revision int64) {
	made := s.list(now)
	for _, old := range made[:max(0, len(made)-s.Keep)] {
		if path := s.path(old); revisionIn(path) > revision {
			s.Log.Warn("kept an old backup that is ahead of this store, which may have lost its data; restore it, or remove it",
				"file", path)
		} else if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.Log.Warn("could not remove an old backup", "error", err)
		}
	}
}

// revisionIn returns 0 for a file that is no backup.
func revisionIn(path string) int64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	d, err := newDecoder(file)
	if err != nil {
		return 0
	}
	return d.header.Revision
}

// removeLitter deletes what a process left that was killed in the middle of a backup.
func (s Schedule) removeLitter(now time.Time) error {
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return fmt.Errorf("list the backups: %w", err)
	}
	for _, entry := range entries {
		temporary, _ := filepath.Match(temporaryPattern, entry.Name())
		if info, err := entry.Info(); err == nil && temporary && now.Sub(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(s.Dir, entry.Name())) // It is tried again next time.
		}
	}
	return nil
}
