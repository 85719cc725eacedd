package sqlite

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"pawl.dev/pawl/internal/store/backend"
)

// What is added to a database's name for the files beside it.
const (
	walSuffix     = "-wal"
	lockSuffix    = ".lock"
	reserveSuffix = ".reserve"
)

// Files returns the names of a database's file and of those that belong to it.
func Files(path string) []string {
	return []string{path, path + walSuffix, path + "-shm", path + lockSuffix, path + reserveSuffix}
}

// claim keeps other stores out. It locks both the name, in case the file is replaced, and the file, in case the lock is.
type claim struct {
	name *flock.Flock
	file io.Closer
}

// create makes a missing file, private since it will hold Secrets.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

// resolve returns the name beside which the file's journal is.
func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		return "", errors.New("it is a folder; name a file in it")
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink > 1 && !exists(path+walSuffix) && !exists(path+lockSuffix) {
		return "", errors.New("it is a hard link, and its newest writes may be in a journal beside its other name; " +
			"use the name that pawl-store was given, or remove the other")
	}
	return path, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (c *claim) take(path string) error {
	c.name = flock.New(path + lockSuffix)
	locked, err := c.name.TryLock()
	if locked {
		c.file, locked, err = lockFile(path)
	}
	if err == nil && !locked {
		return fmt.Errorf("%w; stop it, or use a database server to run several", backend.ErrLocked)
	}
	return err
}

// release must follow the closing of all connections, since closing any descriptor of the file drops SQLite's locks.
func (c *claim) release() (err error) {
	if c.file != nil {
		err = c.file.Close()
	}
	if c.name != nil {
		err = errors.Join(err, c.name.Close())
	}
	return err
}
