// Package sourcetest builds chart archives and serves them on loopback, from an
// HTTP repository or an OCI registry. Servers stop when their test ends.
package sourcetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"
)

// Archive packs files into a .tgz. Keys are paths inside the chart, such as
// "Chart.yaml" and "templates/cm.yaml". Equal files give equal bytes.
func Archive(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		// Helm ignores the name of the top folder.
		header := &tar.Header{Name: "chart/" + path, Mode: 0o644, Size: int64(len(files[path])), ModTime: time.Unix(0, 0)}
		if err := archive.WriteHeader(header); err != nil {
			t.Fatalf("packing %s: %v", path, err)
		}
		if _, err := archive.Write([]byte(files[path])); err != nil {
			t.Fatalf("packing %s: %v", path, err)
		}
	}
	if err := errors.Join(archive.Close(), compressor.Close()); err != nil {
		t.Fatalf("packing a chart: %v", err)
	}
	return packed.Bytes()
}
