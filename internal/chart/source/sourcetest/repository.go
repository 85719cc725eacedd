package sourcetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// Repository is an HTTP chart repository. It is safe for concurrent use.
type Repository struct {
	// URL is http://127.0.0.1:PORT. An archive is at URL/NAME-VERSION.tgz.
	URL string

	access
	mu       sync.Mutex
	charts   map[string]map[string][]byte // by name, then version
	requests []string
}

// NewRepository starts an empty repository.
func NewRepository(t testing.TB) *Repository {
	r := &Repository{charts: map[string]map[string][]byte{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Add publishes a version, or replaces it.
func (r *Repository) Add(name, version string, archive []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.charts[name] == nil {
		r.charts[name] = map[string][]byte{}
	}
	r.charts[name][version] = archive
}

// Requests returns the path of every request so far, refused ones included.
func (r *Repository) Requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// ServeHTTP lets a test put the repository behind a server of its own, such as one with TLS.
func (r *Repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, request.URL.Path)
	content, found := r.file(request.URL.Path)
	r.mu.Unlock()
	if r.refuse(w, request, "charts") {
		return
	}
	if !found {
		http.Error(w, http.StatusText(http.StatusNotFound), http.StatusNotFound)
		return
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}

func (r *Repository) file(path string) (content []byte, found bool) {
	if path == "/index.yaml" {
		return r.index(), true
	}
	for name, versions := range r.charts {
		for version, archive := range versions {
			if path == "/"+fileName(name, version) {
				return archive, true
			}
		}
	}
	return nil, false
}

func (r *Repository) index() []byte {
	text := []byte("apiVersion: v1\nentries:\n")
	for _, name := range slices.Sorted(maps.Keys(r.charts)) {
		text = fmt.Appendf(text, "  %q:\n", name)
		for _, version := range slices.Sorted(maps.Keys(r.charts[name])) {
			text = fmt.Appendf(text,
				"  - apiVersion: v2\n    name: %q\n    version: %q\n    digest: \"%x\"\n    urls:\n    - %q\n",
				name, version, sha256.Sum256(r.charts[name][version]), fileName(name, version))
		}
	}
	return text
}

func fileName(name, version string) string { return name + "-" + version + ".tgz" }
