//go:build !linux

package sqlite

import "io"

// lockFile leaves it to the lock file, since any lock on the database itself would collide with SQLite's.
func lockFile(string) (_ io.Closer, locked bool, err error) { return nil, true, nil }
