package render

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"iter"
	"path"
	"path/filepath"
	"strings"

	"pawl.dev/pawl/internal/fault"
)

const tarHeaderBytes = 512

// archiveBudget checks an archive without keeping any of it. Helm's loader
// gives each nested archive a budget of its own; here they share one.
type archiveBudget struct {
	bytes int64
}

// walk leaves damage for Helm's loader to report, which knows what it ignores.
func (b *archiveBudget) walk(compressed io.Reader, depth int) error {
	if depth > MaxArchiveDepth {
		return fault.Permanent(ReasonLimitExceeded,
			"the chart's subchart archives nest more than %d deep; flatten its dependencies", MaxArchiveDepth)
	}
	for header, content := range tarEntries(compressed) {
		// A header counts too, or a million empty files would be free.
		if b.bytes += tarHeaderBytes + min(max(header.Size, 0), MaxChartBytes); b.bytes > MaxChartBytes {
			return fault.Permanent(ReasonLimitExceeded,
				"the chart and its subcharts decompress to more than %s; list large files in .helmignore and package it again",
				formatBytes(MaxChartBytes))
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		name := path.Clean(strings.ReplaceAll(header.Name, `\`, "/"))
		if !filepath.IsLocal(name) {
			return fault.Permanent(ReasonChartInvalid,
				"the chart's archive holds the path %q, which leaves it; package the chart again with helm package", header.Name)
		}
		if path.Ext(name) == ".tgz" && path.Base(path.Dir(name)) == "charts" {
			if err := b.walk(content, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// tarEntries yields the entries of a gzipped tar up to its end or its first damage.
func tarEntries(compressed io.Reader) iter.Seq2[*tar.Header, io.Reader] {
	return func(yield func(*tar.Header, io.Reader) bool) {
		plain, err := gzip.NewReader(compressed)
		if err != nil {
			return
		}
		entries := tar.NewReader(plain)
		for {
			header, err := entries.Next()
			if err != nil || !yield(header, entries) {
				return
			}
		}
	}
}
