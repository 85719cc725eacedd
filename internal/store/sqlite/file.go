package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"pawl.dev/pawl/internal/store/backend"
)

// fileID tells a file from another that has taken its name.
type fileID struct{ device, inode uint64 }

type fileStatus struct {
	id   fileID
	size int64
}

func statWithTimes(path string) (fileStatus, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileStatus{}, err
	}
	system := info.Sys().(*syscall.Stat_t)
	return fileStatus{fileID{uint64(system.Dev), system.Ino}, info.Size()}, nil //nolint:unconvert // Dev is signed on macOS.
}

// openFile is a file that SQLite is writing to.
type openFile struct {
	path   string
	opened fileStatus
}

func noteOpen(path string) (openFile, error) {
	status, err := stat(path)
	return openFile{path, status}, err
}

// size refuses a file that has lost its name, since what is written to it would be gone at the next start.
func (f openFile) size() (int64, error) {
	status, err := stat(f.path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && status.id != f.opened.id) {
		return 0, fmt.Errorf("%w, since %s was removed or replaced; put it back, or restore a backup there before a restart",
			backend.ErrReadOnly, f.path)
	}
	return status.size, err
}
