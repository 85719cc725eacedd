package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
)

// Pack returns a chart archive of files, in their order and at a level of gzip. Digests of the bytes are stored, so equal
// arguments must go on giving equal bytes. Helm's own packer would rewrite Chart.yaml, and writes only to a disk.
func Pack(files []File, level int) ([]byte, error) {
	var packed bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&packed, level)
	if err != nil {
		return nil, err
	}
	archive := tar.NewWriter(compressor)
	for _, file := range files {
		// Helm ignores the name of the top folder.
		err := archive.WriteHeader(&tar.Header{Name: "chart/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))})
		if err == nil {
			_, err = archive.Write(file.Data)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot pack %q: %w; rename it", file.Name, err)
		}
	}
	err = errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
