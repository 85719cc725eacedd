package sqlite

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// lockFile locks the first byte, which SQLite does not. The lock belongs to its descriptor, so SQLite's unlocking spares it.
func lockFile(path string) (_ io.Closer, locked bool, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, false, err
	}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1})
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EACCES):
		return file, false, nil
	case errors.Is(err, unix.EINVAL):
		return file, true, nil // Some sandboxes have no such locks, and the lock file has to do.
	}
	return file, err == nil, err
}
