package transfer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"testing"
)

func compressed(t *testing.T, plain []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	compressor := gzip.NewWriter(&file)
	_, err := compressor.Write(plain)
	must(t, errors.Join(err, compressor.Close()))
	return file.Bytes()
}

func TestVersion1BackupIsReadThroughGzip(t *testing.T) {
	t.Parallel()
	plain, err := os.ReadFile("testdata/version1.backup")
	must(t, err)
	got, err := decoded(compressed(t, plain))
	must(t, err)
	wantContents(t, got, sample())
}

func TestABadCompressedBackupIsRefused(t *testing.T) {
	t.Parallel()
	file := compressed(t, encoded(t, sample()))
	for size := len(gzipMagic); size < len(file); size++ {
		_, err := decoded(file[:size])
		wantError(t, err, ErrTruncated, "")
	}
	// This is what a pipeline leaves when the backup in it has failed.
	_, err := decoded(compressed(t, nil))
	wantError(t, err, ErrTruncated, "after 0 bytes")

	const method, firstBlock = 2, 10
	for _, at := range []int{method, firstBlock, len(file) - 1} {
		damaged := bytes.Clone(file)
		damaged[at] |= 0x86
		_, err := decoded(damaged)
		wantError(t, err, ErrCorrupt, "another backup")
	}
}
