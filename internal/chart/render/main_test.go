package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/internal/fault"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	os.Exit(m.Run())
}

// files holds a chart's files by path.
type files map[string]string

const chartYAML = "apiVersion: v2\nname: demo\nversion: 1.0.0\n"

var cluster = Capabilities{KubeVersion: "v1.34.3", Major: "1", Minor: "34", APIVersions: []string{"v1", "apps/v1"}}

func newPool(t testing.TB, options Options) *Pool {
	pool := NewPool(options)
	t.Cleanup(pool.Close)
	return pool
}

// tarball packs entries under the given names, in order.
func tarball(entries files, order []string, modified time.Time) []byte {
	var packed bytes.Buffer
	compressor := must(gzip.NewWriterLevel(&packed, gzip.BestSpeed))
	writer := tar.NewWriter(compressor)
	for _, name := range order {
		must(0, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(entries[name])), ModTime: modified}))
		must(writer.Write([]byte(entries[name])))
	}
	must(0, writer.Close())
	must(0, compressor.Close())
	return packed.Bytes()
}

// pack makes an archive, with a plain Chart.yaml unless chart has its own.
func pack(chart files) Archive {
	entries := files{"demo/Chart.yaml": chartYAML}
	for name, text := range chart {
		entries["demo/"+name] = text
	}
	return Archive{Data: tarball(entries, slices.Sorted(maps.Keys(entries)), time.Unix(1e9, 0))}.withDigest()
}

// fixture reads a chart from a file in which "-- PATH --" starts each of its files.
func fixture(name string) files {
	chart := files{}
	for _, section := range strings.Split(string(must(os.ReadFile("testdata/"+name))), "\n-- ")[1:] {
		path, text, _ := strings.Cut(section, " --\n")
		chart[path] = strings.TrimSuffix(text, "\n") + "\n"
	}
	return chart
}

func requestFor(chart files) Request {
	return Request{Chart: pack(chart), ReleaseName: "web", Namespace: "apps", Revision: 1, IsInstall: true, Capabilities: cluster}
}

// notesRequest renders text as the notes, which need not be YAML.
func notesRequest(text string) Request { return requestFor(files{"templates/NOTES.txt": text}) }

func mustRender(t testing.TB, pool *Pool, request Request) *Result {
	t.Helper()
	result, err := pool.Render(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantNotes(t *testing.T, pool *Pool, request Request, want string) {
	t.Helper()
	if got := mustRender(t, pool, request).Notes; got != want {
		t.Errorf("rendered %q, want %q", got, want)
	}
}

func wantPermanent(t *testing.T, err error, reason fault.Reason, phrases ...string) {
	t.Helper()
	if !fault.IsPermanent(err) || fault.ReasonOf(err) != reason {
		t.Fatalf("got %v (%s, permanent %t), want a permanent %s", err, fault.ReasonOf(err), fault.IsPermanent(err), reason)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

func wantTransient(t *testing.T, err error, reason fault.Reason) {
	t.Helper()
	if fault.IsPermanent(err) || fault.ReasonOf(err) != reason {
		t.Fatalf("got %v (%s, permanent %t), want a transient %s", err, fault.ReasonOf(err), fault.IsPermanent(err), reason)
	}
}
