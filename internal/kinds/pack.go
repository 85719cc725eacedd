package kinds

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// PackChart gives equal bytes for equal files, whatever their times and modes. Helm's loader applies .helmignore, and walks in order of name.
func PackChart(folder string) ([]byte, error) {
	chart, err := loader.LoadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("%s is not a chart: %w; check it with helm lint", folder, err)
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, file := range chart.Raw {
		if err := archive.WriteHeader(&tar.Header{Name: "chart/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
