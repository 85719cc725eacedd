// Package private keeps the files and sockets that lead to a cluster's Secrets from the machine's other users.
package private

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const (
	ownerOnly fs.FileMode = 0o600
	group     fs.FileMode = 0o070
	others    fs.FileMode = 0o007
)

// Database closes a SQLite file and its journals to all but their owner. Later journals take the file's mode.
// Call it once the file is known to be a database, so that a mistyped path changes nothing.
func Database(path string) error {
	for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
		// It goes by name, since closing a descriptor of these files would drop SQLite's locks.
		name := path + suffix
		info, err := os.Stat(name)
		if err == nil {
			err = restrict(name, info.Mode(), func(mode fs.FileMode) error { return os.Chmod(name, mode) })
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// File closes an open file to all but its owner. It leaves a pipe or a device alone.
func File(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return restrict(file.Name(), info.Mode(), file.Chmod)
}

func restrict(name string, mode fs.FileMode, chmod func(fs.FileMode) error) error {
	if !mode.IsRegular() || mode&(group|others) == 0 {
		return nil
	}
	// Only the owner can change a mode. A file that is reached through its group, as on a volume with fsGroup, stays usable.
	if err := chmod(mode &^ (group | others)); err != nil && mode&others != 0 {
		return fmt.Errorf("%s is open to every user, and is to hold Secrets; have its owner run chmod o= on it: %w", name, err)
	}
	return nil
}
