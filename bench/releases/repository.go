package main

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"pawl.dev/pawl/bench/internal/rig"
)

//go:embed all:chart
var appFiles embed.FS

// repository serves one chart over HTTP on loopback, and counts what is asked of it.
type repository struct {
	*httptest.Server
	chart   *chartv2.Chart
	archive []byte
	// values gives the JSON to declare for a revision. Each revision's differs in one value.
	values             func(revision int) string
	indexes, downloads atomic.Int64
}

func setting(revision int) string { return fmt.Sprint("value-", revision) }

// serveApp serves the chart of five objects.
func serveApp() (*repository, error) {
	files, err := fs.Sub(appFiles, "chart")
	if err != nil {
		return nil, err
	}
	archive, err := rig.Archive(files)
	if err != nil {
		return nil, err
	}
	return serve(archive, func(revision int) string { return fmt.Sprintf(`{"setting":%q}`, setting(revision)) })
}

func serve(archive []byte, values func(revision int) string) (*repository, error) {
	chart, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("load the chart: %w", err)
	}
	r := &repository{chart: chart, archive: archive, values: values}
	name, version := chart.Name(), chart.Metadata.Version
	index := fmt.Appendf(nil, "apiVersion: v1\nentries:\n  %q:\n"+
		"  - {apiVersion: v2, name: %[1]q, version: %q, digest: \"%x\", urls: [chart.tgz]}\n",
		name, version, sha256.Sum256(archive))
	routes := http.NewServeMux()
	routes.Handle("/index.yaml", counted(index, &r.indexes))
	routes.Handle("/chart.tgz", counted(archive, &r.downloads))
	r.Server = httptest.NewServer(routes)
	return r, nil
}

func counted(content []byte, count *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		count.Add(1)
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
	}
}
