package transfer

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"pawl.dev/pawl/internal/store/backend"
)

const gzipMagic = "\x1f\x8b"

// writer returns the way to write a backup of this name.
func (o Options) writer(path string) func(context.Context, backend.Backend, io.Writer, Progress) (Summary, error) {
	if o.Compress || strings.EqualFold(filepath.Ext(path), ".gz") {
		return backupCompressed
	}
	return Backup
}

// backupCompressed is Backup through gzip. It favours speed, since the database keeps a snapshot open meanwhile.
func backupCompressed(ctx context.Context, db backend.Backend, out io.Writer, progress Progress) (Summary, error) {
	buffered := bufio.NewWriterSize(out, bufferBytes)
	compressor, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // Only an unknown level fails.
	summary, err := Backup(ctx, db, compressor, progress)
	if err != nil {
		return Summary{}, err
	}
	return summary, errors.Join(compressor.Close(), buffered.Flush())
}

// unpacked undoes gzip if in begins as gzip's output does.
func unpacked(in io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(in, bufferBytes)
	start, err := buffered.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) != gzipMagic {
		return buffered, nil
	}
	plain, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, err
	}
	return bufio.NewReaderSize(plain, bufferBytes), nil
}

func isBadCompression(err error) bool {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	return corrupt || errors.Is(err, gzip.ErrHeader) || errors.Is(err, gzip.ErrChecksum)
}
