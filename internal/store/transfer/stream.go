package transfer

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"pawl.dev/pawl/internal/store/backend"
)

// BackupToStream is Backup for a reader that may stall. While a snapshot is open, the database can free no
// space and SQLite's journal grows. So the backup goes through a temporary file, if there is ample room for one.
func BackupToStream(ctx context.Context, db backend.Backend, out io.Writer, options Options) (Summary, error) {
	write := options.writer("")
	size, err := db.Size(ctx)
	if err != nil || !hasRoom(os.TempDir(), 2*size) {
		return write(ctx, db, out, options.Progress)
	}
	spool, err := os.CreateTemp("", temporaryPattern)
	if err != nil {
		return write(ctx, db, out, options.Progress)
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return Summary{}, err
	}
	scramble := newScrambler()
	summary, err := write(ctx, db, cipher.StreamWriter{S: scramble(), W: spool}, options.Progress)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == spool.Name() {
		return write(ctx, db, out, options.Progress)
	}
	if err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err == nil {
		_, err = io.Copy(out, cipher.StreamReader{S: scramble(), R: spool})
	}
	return summary, err
}

func hasRoom(dir string, bytes int64) bool {
	var disk unix.Statfs_t
	return unix.Statfs(dir, &disk) == nil && disk.Bavail*uint64(disk.Bsize) > uint64(bytes)
}

// newScrambler gives one key stream, from its start each time, whose key is never stored.
// Whoever pipes a backup may be doing so to keep its Secrets off the disk.
func newScrambler() func() cipher.Stream {
	key := make([]byte, 32)
	rand.Read(key)
	block, _ := aes.NewCipher(key) // Only a key of the wrong size fails.
	return func() cipher.Stream { return cipher.NewCTR(block, make([]byte, aes.BlockSize)) }
}
