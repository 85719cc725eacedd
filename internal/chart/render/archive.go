package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

const tarHeaderBytes = 512

// archiveBudget checks an archive without keeping any of it. Helm's loader
// gives each nested archive a budget of its own; here they share one.
type archiveBudget struct {
	bytes int64
	// slip is only looked for if explain is set. It is why Helm cannot parse one of the files.
	explain bool
	slip    error
}

var parsedByLoader = []string{"Chart.yaml", "Chart.lock", "values.yaml", "requirements.yaml", "requirements.lock"}

// walk leaves damage for Helm's loader to report, which knows what it ignores.
func (b *archiveBudget) walk(compressed io.Reader, depth int) error {
	if depth > MaxArchiveDepth {
		return fault.Permanent(ReasonLimitExceeded,
			"the chart's subchart archives nest more than %d deep; flatten its dependencies", MaxArchiveDepth)
	}
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return nil //nolint:nilerr // It is damage.
	}
	entries := tar.NewReader(plain)
	for header, damage := entries.Next(); damage == nil; header, damage = entries.Next() {
		// A header counts too, or a million empty files would be free.
		if b.bytes += tarHeaderBytes + min(max(header.Size, 0), MaxChartBytes); b.bytes > MaxChartBytes {
			return fault.Permanent(ReasonLimitExceeded,
				"the chart and its subcharts decompress to more than %s; list large files in .helmignore and package it again",
				fault.Bytes(MaxChartBytes))
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		name := path.Clean(strings.ReplaceAll(header.Name, `\`, "/"))
		if b.explain && b.slip == nil && slices.Contains(parsedByLoader, path.Base(name)) {
			text, _ := io.ReadAll(entries)
			if slip := yamlslip.Find(text); slip != nil && yaml.Unmarshal(text, new(map[string]any)) != nil {
				_, inChart, _ := strings.Cut(name, "/")
				b.slip = fmt.Errorf("%s: %w", inChart, slip)
			}
		}
		if path.Ext(name) == ".tgz" && path.Base(path.Dir(name)) == "charts" {
			if err := b.walk(entries, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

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
