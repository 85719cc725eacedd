package sqlite

import (
	"errors"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"golang.org/x/sys/unix"
)

const (
	// fullReserve is twice the journal: enough to move that into the database, and then to write as much again.
	fullReserve = 32 << 20
	// roomToOpen is ample for the journal's index, which has to be made before anything can be read.
	roomToOpen = 1 << 20
)

// reserve is a file that sets disk aside, since a deletion takes space before it frees any.
type reserve struct {
	path string
	size int64
}

// newReserve takes at most a quarter of a small disk.
func newReserve(database string) (reserve, error) {
	r := reserve{path: database + reserveSuffix, size: fullReserve}
	total, available, err := r.disk()
	if total > 0 {
		r.size = min(r.size, total/4)
	}
	if err == nil && available < roomToOpen {
		err = r.release()
	}
	return r, err
}

func (r reserve) disk() (total, available int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(r.path), &stat); err != nil {
		return 0, 0, err
	}
	return int64(stat.Blocks * uint64(stat.Bsize)), int64(stat.Bavail * uint64(stat.Bsize)), nil
}

func (r reserve) release() error {
	if err := os.Remove(r.path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// fill takes as much of the reserve as it can while it leaves spare bytes on the disk.
func (r reserve) fill(spare int64) error {
	var held int64
	if info, err := os.Stat(r.path); err == nil {
		held = info.Size()
	}
	_, available, err := r.disk()
	goal := min(r.size, held+available-spare)
	if err != nil || goal <= held {
		return err
	}
	file, err := os.OpenFile(r.path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Preallocate(file, goal, true), file.Close())
}
