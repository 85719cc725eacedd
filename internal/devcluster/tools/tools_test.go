package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/fault"
)

// mirror serves the real catalog's paths from loopback.
type mirror struct {
	files    map[string][]byte
	requests atomic.Int32
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	m.requests.Add(1)
	if content, found := m.files[request.URL.Path]; found {
		_, _ = w.Write(content)
		return
	}
	http.NotFound(w, request)
}

// newCache returns an empty cache, all of whose downloads go to handler.
func newCache(t *testing.T, handler http.Handler) cache {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c := cache{dir: t.TempDir(), tools: catalog("linux", "amd64"), progress: io.Discard, stallLimit: time.Minute}
	for _, entry := range c.tools {
		entry.download.url = server.URL + pathOf(t, entry.download.url)
		entry.download.checksumURL = server.URL + pathOf(t, entry.download.checksumURL)
	}
	return c
}

func newMirror(t *testing.T) *mirror {
	m := &mirror{files: map[string][]byte{}}
	for _, entry := range catalog("linux", "amd64") {
		content := []byte(entry.name)
		if member := entry.download.member; member != "" {
			content = archiveOf(t, member, content)
		}
		m.publish(t, entry, content)
	}
	return m
}

// publish serves content with its checksum: bare for a program, as a listing for an archive.
func (m *mirror) publish(t *testing.T, entry tool, content []byte) {
	checksum := fmt.Appendf(nil, "%x", sha256.Sum256(content))
	if entry.download.member != "" {
		checksum = fmt.Appendf(nil, "%x  other.tar.gz\n%s  %s\n", sha256.Sum256(nil), checksum, path.Base(entry.download.url))
	}
	m.files[pathOf(t, entry.download.url)], m.files[pathOf(t, entry.download.checksumURL)] = content, checksum
}

func pathOf(t *testing.T, address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Path
}

func archiveOf(t *testing.T, name string, content []byte) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	headerErr := entries.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
	_, writeErr := entries.Write(content)
	if err := errors.Join(headerErr, writeErr, entries.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

// wantProgram gets a tool, whose stand-in holds its own name.
func wantProgram(t *testing.T, c cache, name Name) {
	t.Helper()
	program, err := c.get(t.Context(), name)
	if err == nil {
		_, err = exec.LookPath(program)
	}
	if content, _ := os.ReadFile(program); err != nil || string(content) != string(name) {
		t.Errorf("%s: got %q, error %v", name, content, err)
	}
}

func wantFailure(t *testing.T, err error, reason fault.Reason, text string) {
	t.Helper()
	if fault.ReasonOf(err) != reason || !strings.Contains(err.Error(), text) {
		t.Errorf("got %q: %v\nwant %q: %s", fault.ReasonOf(err), err, reason, text)
	}
}

func TestEveryToolIsDownloadedOnceWithProgress(t *testing.T) {
	m := newMirror(t)
	c := newCache(t, m)
	var progress strings.Builder
	c.progress = &progress
	for range 2 {
		for _, entry := range c.tools {
			wantProgram(t, c, entry.name)
		}
	}
	if got := int(m.requests.Load()); got != 2*len(c.tools) {
		t.Errorf("%d tools and their checksums took %d requests", len(c.tools), got)
	}
	if got := strings.Count(progress.String(), "100%"); got != len(c.tools) {
		t.Errorf("progress:\n%s", &progress)
	}
}

func TestBadDownloadIsRefusedAndNotKept(t *testing.T) {
	for name, test := range map[string]struct {
		tool   Name
		spoil  func(m *mirror, entry tool)
		reason fault.Reason
		text   string
	}{
		"altered program": {Kubectl, func(m *mirror, e tool) { m.files[pathOf(t, e.download.url)] = []byte("altered") },
			ReasonChecksumMismatch, "it was discarded"},
		"altered archive": {Helm4, func(m *mirror, e tool) {
			m.files[pathOf(t, e.download.url)] = archiveOf(t, e.download.member, []byte("altered"))
		}, ReasonChecksumMismatch, "it was discarded"},
		"no checksum": {Kubectl, func(m *mirror, e tool) { delete(m.files, pathOf(t, e.download.checksumURL)) },
			ReasonFetchFailed, "404 Not Found"},
		"a login page for a checksum": {Helm3,
			func(m *mirror, e tool) { m.files[pathOf(t, e.download.checksumURL)] = []byte("<html>") },
			ReasonFetchFailed, "holds no SHA-256"},
		"no program": {Kubectl, func(m *mirror, e tool) { delete(m.files, pathOf(t, e.download.url)) },
			ReasonFetchFailed, "404 Not Found"},
		"an archive without the program": {Helm4, func(m *mirror, e tool) { m.publish(t, e, archiveOf(t, "README", nil)) },
			ReasonFetchFailed, "has no file linux-amd64/helm"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t)
			c := newCache(t, m)
			entry, err := c.find(test.tool)
			if err != nil {
				t.Fatal(err)
			}
			test.spoil(m, entry)
			_, err = c.get(t.Context(), test.tool)
			wantFailure(t, err, test.reason, test.text)
			if left, _ := os.ReadDir(c.dir); len(left) != 1 || left[0].Name() != "lock" {
				t.Errorf("the cache kept %v", left)
			}
			m.files = newMirror(t).files
			wantProgram(t, c, test.tool)
		})
	}
}

func TestStalledDownloadIsGivenUp(t *testing.T) {
	c := newCache(t, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	c.stallLimit = 10 * time.Millisecond
	_, err := c.get(t.Context(), Kubectl)
	wantFailure(t, err, ReasonFetchFailed, "nothing arrived for 10ms")
}

// Each caller opens the lock file anew, so goroutines contend as processes do.
func TestCallersOfAColdCacheShareEachDownload(t *testing.T) {
	m := newMirror(t)
	c := newCache(t, m)
	var callers sync.WaitGroup
	for range 4 {
		for _, entry := range c.tools {
			callers.Go(func() { wantProgram(t, c, entry.name) })
		}
	}
	callers.Wait()
	if got := int(m.requests.Load()); got != 2*len(c.tools) {
		t.Errorf("%d tools and their checksums took %d requests", len(c.tools), got)
	}
}

func TestWaitForTheLockCanBeCancelled(t *testing.T) {
	m := newMirror(t)
	c := newCache(t, m)
	held, err := lock(t.Context(), c.dir, c.progress)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	var progress strings.Builder
	c.progress = &progress
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = c.get(ctx, Kubectl)
	if !errors.Is(err, context.Canceled) || !strings.HasPrefix(progress.String(), "Waiting for another process") {
		t.Errorf("got %v after %q", err, &progress)
	}
}

func TestMicromambaComesBeforeDownloads(t *testing.T) {
	m := newMirror(t)
	c := newCache(t, m)
	c.micromamba = filepath.Join(t.TempDir(), "micromamba")
	// This stand-in has the servers' package, and serves it only once.
	const script = `#!/bin/sh
case "$*" in *kubernetes-server=*) ;; *) echo no such package; exit 1 ;; esac
mkdir "$0.used" || exit 1
while [ "$1" != -p ]; do shift; done
mkdir -p "$2/bin" && cd "$2/bin" || exit 1
for name in kube-apiserver kube-controller-manager kube-scheduler; do printf $name >$name; chmod +x $name; done
`
	if err := os.WriteFile(c.micromamba, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []Name{KubeScheduler, KubeAPIServer, KubeControllerManager} {
		wantProgram(t, c, name)
	}
	_, err := c.get(t.Context(), Helm3)
	wantFailure(t, err, ReasonFetchFailed, "no such package")
	if got := m.requests.Load(); got != 0 {
		t.Errorf("%d downloads were tried", got)
	}
}

func TestImpossibleRequestsNameTheRemedy(t *testing.T) {
	c := newCache(t, newMirror(t))
	_, err := c.get(t.Context(), "kubeadm")
	wantFailure(t, err, ReasonUnknownTool, "choose one of kube-apiserver")

	c.tools[0].download = nil
	_, err = c.get(t.Context(), c.tools[0].name)
	wantFailure(t, err, ReasonFetchFailed, "has no official build for this system; install micromamba")

	c.dir = filepath.Join(c.dir, "lock") // A file.
	_, err = c.get(t.Context(), Kubectl)
	wantFailure(t, err, ReasonCacheUnusable, "set "+CacheVariable)
}

func TestFindChecksumPicksTheLineOfItsFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-c.-]{1,4}`), 2, 8, rapid.ID).Draw(t, "files")
		listed, unlisted := files[1:], files[0]
		var listing strings.Builder
		for _, file := range listed {
			separator := rapid.SampledFrom([]string{"  ", " *", "\t"}).Draw(t, "separator")
			ending := rapid.SampledFrom([]string{"\n", "\r\n", "\n\n"}).Draw(t, "ending")
			fmt.Fprintf(&listing, "%x%s%s%s", sha256.Sum256([]byte(file)), separator, file, ending)
		}
		for _, file := range listed {
			want := sha256.Sum256([]byte(file))
			if got, found := findChecksum(listing.String(), file); !found || !bytes.Equal(got, want[:]) {
				t.Fatalf("%s: got %x from\n%s", file, got, &listing)
			}
		}
		if _, found := findChecksum(listing.String(), unlisted); found {
			t.Fatalf("found %s in\n%s", unlisted, &listing)
		}
	})
}
