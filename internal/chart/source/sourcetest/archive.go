// Package sourcetest builds chart archives and serves them on loopback, from an
// HTTP repository or an OCI registry. Servers stop when their test ends.
package sourcetest

import (
	"compress/gzip"
	"maps"
	"slices"
	"testing"

	"pawl.dev/pawl/internal/chart/render"
)

// Archive packs files into a .tgz. Keys are paths inside the chart, such as
// "Chart.yaml" and "templates/cm.yaml". Equal files give equal bytes.
func Archive(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var sorted []render.File
	for _, path := range slices.Sorted(maps.Keys(files)) {
		sorted = append(sorted, render.File{Name: path, Data: []byte(files[path])})
	}
	packed, err := render.Pack(sorted, gzip.DefaultCompression)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}
