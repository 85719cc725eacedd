package source

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/fault"
)

// hidden is every password, token and reply body in these tests. No error may show it.
const hidden = "hunter2"

var anonymous Credentials

func chart(t testing.TB, version string) []byte {
	return sourcetest.Archive(t, map[string]string{"Chart.yaml": "apiVersion: v2\nname: web\nversion: " + version + "\n"})
}

func sum(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func repositoryWith(t *testing.T, versions ...string) *sourcetest.Repository {
	repository := sourcetest.NewRepository(t)
	for _, version := range versions {
		repository.Add("web", version, chart(t, version))
	}
	return repository
}

func registryWith(t *testing.T, versions ...string) *sourcetest.Registry {
	registry := sourcetest.NewRegistry(t)
	for _, version := range versions {
		registry.Push("web", version, chart(t, version))
	}
	return registry
}

func web(repo, version string) Ref {
	return Ref{Repo: repo, Name: "web", Version: version, PlainHTTP: true}
}

func ociURL(serverURL string) string {
	_, host, _ := strings.Cut(serverURL, "://")
	return "oci://" + host + "/charts"
}

func indexOf(url, digest string) string {
	return fmt.Sprintf("apiVersion: v1\nentries:\n  web:\n  - version: 1.0.0\n    digest: %q\n    urls: [%q]\n", digest, url)
}

func secretOf(t *testing.T, pairs ...string) Credentials {
	t.Helper()
	creds, err := CredentialsFromSecret(dataOf(pairs...))
	if err != nil {
		t.Fatal(err)
	}
	return creds
}

func dataOf(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		data[pair[0]] = []byte(pair[1])
	}
	return data
}

// fixture is a Fetcher whose clock moves a tick per reading, and otherwise when told.
type fixture struct {
	*Fetcher
	t       *testing.T
	elapsed atomic.Int64
}

const maxAge = time.Hour

func newFixture(t *testing.T, options Options) *fixture {
	f := &fixture{Fetcher: NewFetcher(options), t: t}
	f.cache.now = func() time.Time { return time.Unix(1e9, f.elapsed.Add(1)) }
	return f
}

func (f *fixture) expire() { f.elapsed.Add(int64(maxAge)) }

// gets checks that ref gives the test chart of a version.
func (f *fixture) gets(ref Ref, creds Credentials, version string) Archive {
	f.t.Helper()
	got, err := f.Fetch(f.t.Context(), ref, creds, maxAge)
	if want := chart(f.t, version); err != nil || !bytes.Equal(got.Data, want) || got.Digest != sum(want) {
		f.t.Fatalf("%s: got version %q, digest %s, error %v; want %s", ref, got.Version, got.Digest, err, version)
	}
	return got
}

// fails checks that ref gives a transient fault.
func (f *fixture) fails(ref Ref, creds Credentials, reason fault.Reason, phrases ...string) {
	f.t.Helper()
	_, err := f.Fetch(f.t.Context(), ref, creds, maxAge)
	wantFault(f.t, err, reason, false, phrases...)
}

func wantFault(t *testing.T, err error, reason fault.Reason, permanent bool, phrases ...string) {
	t.Helper()
	if fault.ReasonOf(err) != reason || fault.IsPermanent(err) != permanent {
		t.Fatalf("got %s (permanent: %t): %v; want %s (permanent: %t)", fault.ReasonOf(err), fault.IsPermanent(err), err,
			reason, permanent)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
	if strings.Contains(err.Error(), hidden) {
		t.Errorf("%q shows a secret", err)
	}
}

// witness is a server that remembers its requests.
type witness struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
}

func newWitness(t *testing.T, handler http.HandlerFunc) *witness {
	w := &witness{}
	w.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		w.mu.Lock()
		w.requests = append(w.requests, request.Clone(request.Context()))
		w.mu.Unlock()
		handler(reply, request)
	}))
	t.Cleanup(w.Close)
	return w
}

func serve(t *testing.T, handler http.HandlerFunc) *witness {
	w := newWitness(t, handler)
	w.Start()
	return w
}

// take returns the requests since it was last called.
func (w *witness) take() []*http.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	requests := w.requests
	w.requests = nil
	return requests
}

// saw checks the last part of each path requested since the last look.
func (w *witness) saw(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, request := range w.take() {
		got = append(got, request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:])
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got requests for %q, want %q", got, want)
	}
}

func files(content map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, ok := content[r.URL.Path]; ok {
			fmt.Fprint(w, body)
		} else {
			http.Error(w, hidden, http.StatusNotFound)
		}
	}
}

func redirectTo(base string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, base+r.URL.Path, http.StatusFound) }
}
