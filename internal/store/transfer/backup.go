package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const temporaryPattern = ".pawl-store-backup-*.tmp"

// Backup writes the store as of one moment. The store may be in use.
func Backup(ctx context.Context, db backend.Backend, out io.Writer, progress Progress) (Summary, error) {
	var summary Summary
	encoder := newEncoder(out)
	stage := progress.begin("Backing up", 0)
	defer stage.end()
	err := db.Snapshot(ctx, backend.Visitor{
		Values: true,
		Head: func(head backend.Mark, leases []backend.Lease) error {
			summary.Revision, summary.Leases = head.Revision, int64(len(leases))
			return encoder.begin(head.Revision, leases, time.Now())
		},
		Record: func(record backend.Record) error {
			stage.count(record.Key, record.Value)
			return encoder.record(record)
		},
	})
	if err != nil {
		return Summary{}, err
	}
	summary.Keys, summary.Bytes = stage.keys, stage.bytes
	return summary, encoder.end()
}

// BackupToFile is Backup into a private file, which appears only once it is on disk and has been read back whole.
// It is compressed if its name ends in .gz.
func BackupToFile(ctx context.Context, db backend.Backend, path string, options Options) (Summary, error) {
	if err := checkTarget(path, options.Overwrite); err != nil {
		return Summary{}, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), temporaryPattern)
	if err != nil {
		return Summary{}, fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	summary, err := options.writer(path)(ctx, db, file, options.Progress)
	if err != nil {
		return Summary{}, err
	}
	if err := file.Sync(); err != nil {
		return Summary{}, err
	}
	if _, _, err := CheckBackup(ctx, io.NewSectionReader(file, 0, math.MaxInt64), Progress{}); err != nil {
		return Summary{}, fmt.Errorf("read the backup back: %w", err)
	}
	if err := file.Close(); err != nil {
		return Summary{}, err
	}
	return summary, publish(file.Name(), path, options.Overwrite)
}

func checkTarget(path string, overwrite bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; name one, or use - for standard output", path)
	case !overwrite:
		return fmt.Errorf("%s: %w; choose another name, or replace it with --overwrite", path, fs.ErrExist)
	}
	return nil
}

func publish(temporary, path string, overwrite bool) error {
	// A link cannot replace a file that has appeared meanwhile, but not every file system has links.
	if overwrite || os.Link(temporary, path) != nil {
		if err := checkTarget(path, overwrite); err != nil {
			return err
		}
		if err := os.Rename(temporary, path); err != nil {
			return err
		}
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
