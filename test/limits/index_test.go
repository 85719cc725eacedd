package limits

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

// hugeIndex lists 100 versions each of chart0 to chart599, all with one archive.
func hugeIndex(archive []byte) []byte {
	var index bytes.Buffer
	index.WriteString("apiVersion: v1\nentries:\n")
	description, digest := strings.Repeat("filler ", 122), sha256.Sum256(archive)
	for chart := range 600 {
		fmt.Fprintf(&index, "  chart%d:\n", chart)
		for patch := range 100 {
			fmt.Fprintf(&index,
				"  - name: chart%d\n    version: 1.0.%d\n    description: %s\n    digest: \"%x\"\n    urls:\n    - app.tgz\n",
				chart, patch, description, digest)
		}
	}
	return index.Bytes()
}

func freeAddress(e *h.Env) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	defer listener.Close()
	return listener.Addr().String()
}

// The Go runtime counts heap that it has given back too, so this is a high-water mark.
var heapMetric = regexp.MustCompile(`(?m)^go_memstats_heap_sys_bytes (\S+)$`)

func peakHeap(e *h.Env, metricsAddress string) (size float64) {
	e.T.Helper()
	e.Eventually("the controller's metrics", func() bool {
		response, err := http.Get("http://" + metricsAddress + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		e.Must(err)
		match := heapMetric.FindSubmatch(metrics)
		if match != nil {
			size, err = strconv.ParseFloat(string(match[1]), 64)
			e.Must(err)
		}
		return match != nil
	})
	return size
}

func TestFiftyReleasesShareOneDownloadOfAHugeIndex(t *testing.T) {
	e := parallel(t)
	archive := e.Archive("1.0.99", h.ConfigMap("{{ .Release.Name }}"))
	index := hugeIndex(archive)
	h.Want(e, "the index has 60 MB", len(index) >= 60e6, true)
	var downloads, refreshes atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		const tag = `"unchanged"`
		switch {
		case request.URL.Path != "/index.yaml":
			_, _ = w.Write(archive)
		case request.Header.Get("If-None-Match") == tag:
			refreshes.Add(1)
			w.WriteHeader(http.StatusNotModified)
		default:
			downloads.Add(1)
			w.Header().Set("ETag", tag)
			_, _ = w.Write(index)
		}
	}))
	t.Cleanup(server.Close)
	metrics := freeAddress(e)
	e.StartController("--metrics-bind-address=" + metrics)
	idle := peakHeap(e, metrics)

	var releases []*h.Release
	for i := range 50 {
		releases = append(releases,
			e.Declare(fmt.Sprint("web", i), fmt.Sprintf("chart: {repo: %q, name: chart%d, version: 1.0.x}", server.URL, i*12)))
	}
	for _, release := range releases {
		release.AwaitReady().WantHistory("1 deployed")
	}
	before := refreshes.Load()
	releases[0].Edit("chart: {interval: 1s}")
	e.Eventually("a conditional refresh", func() bool { return refreshes.Load() > before })

	h.Want(e, "downloads of the index", downloads.Load(), 1)
	growth := peakHeap(e, metrics) - idle
	t.Logf("an index of %.0f MB and 50 installs grew the heap by at most %.0f MB", float64(len(index))/1e6, growth/1e6)
	// Decoding the index whole takes many times its size, and so does a copy for each release.
	h.Want(e, "the heap grew by less than twice the index", growth < 2*float64(len(index)), true)
}
