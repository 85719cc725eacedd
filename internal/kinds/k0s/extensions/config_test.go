package extensions

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"pawl.dev/pawl/api/k0s/v1beta1"
)

const sample = `apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
spec:
  extensions:
    helm:
      concurrencyLevel: 1
      repositories:
        - {name: main, url: "https://old.example.com"}
        - name: main
          url: https://charts.example.com
          username: reader
          password: 0123
          caFile: /pki/ca
          certFile: /pki/cert
          keyfile: /pki/key
          insecure: true
        - {name: unused, url: "oci://registry.example.com:5000", keyFile: /pki/other}
      charts:
        - name: web
          chartname: main/web
          namespace: &apps apps
          version: 1.10
          timeout: 90s
          order: 2
          forceUpgrade: false
          values: |-
            replicas: 2 # two
        - name: db
          chartName: oci://registry.example.com:5000/team/db
          namespace: *apps
          timeout: 60000000000
          values: null
        - {name: open, chartname: "oci://registry.example.com/team/open", namespace: apps}
`

func TestEachFieldIsReadHoweverTheFileWasSaved(t *testing.T) {
	want := []v1beta1.ChartSpec{{
		ReleaseName: "web", ChartName: "main/web", Namespace: "apps", Version: "1.10", Timeout: "1m30s", Order: 2,
		ForceUpgrade: new(false), Values: "replicas: 2 # two\n",
		Repository: &v1beta1.Repository{
			URL: "https://charts.example.com", Username: "reader", Password: "0123",
			CAFile: "/pki/ca", CertFile: "/pki/cert", KeyFile: "/pki/key", Insecure: new(true),
		},
	}, {
		ReleaseName: "db", ChartName: "oci://registry.example.com:5000/team/db", Namespace: "apps", Timeout: "1m0s",
		Repository: &v1beta1.Repository{URL: "oci://registry.example.com:5000", KeyFile: "/pki/other"},
	}, {
		ReleaseName: "open", ChartName: "oci://registry.example.com/team/open", Namespace: "apps", Timeout: "0s",
	}}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"plain":        sample,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":       utf16,
		"documents":    "# first\n---\n---\nkind: Other\nspec: []\n---\n" + sample + "---\n# last\n",
	} {
		got, err := parse([]byte(text), true)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, got.charts); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMistakesAreNamedWithoutThePassword(t *testing.T) {
	for _, c := range []struct{ old, with, want string }{
		{"password: 0123", "password: *hunter2", "unknown alias"},
		{"password: 0123", "password: [hunter2]", "line 12: spec.extensions.helm.repositories[1].password must be text"},
		{"password: 0123", "password: a: hunter2", "line 12: mapping values"},
		{"password: 0123", "password: !hunter2 ", "password must be text"},
		{"password: 0123", "hunter2: x", "line 12: spec.extensions.helm.repositories[1] has an unknown key"},
		{"insecure: true", "insecure: hunter2", "must be true or false"},
		{"values: null", "values: {a: hunter2}", "charts[1].values must be text"},
		{"values: null", "Name: again", "each key once"},
		{"name: db", "name: web", "name of an earlier chart"},
		{"name: db", "name: DB", "not a valid release name"},
		{"namespace: *apps", "", "has no namespace"},
		{"timeout: 90s", "timeout: soon", "must be a duration"},
		{"order: 2", "order: first", "must be a whole number"},
		{"order: 2", "order: 2.5", "must be a whole number"},
		{"apiVersion:", "spec: {extensions: {helm: {}}}\n---\napiVersion:", "second document"},
	} {
		_, err := parse([]byte(strings.Replace(sample, c.old, c.with, 1)), true)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", c.with, err, c.want)
		}
	}
}

func TestNoBeginningOfAFileIsAnEmptyList(t *testing.T) {
	for end := range len(sample) {
		if got, err := parse([]byte(sample[:end]), true); err == nil && got.charts != nil && len(got.charts) == 0 {
			t.Errorf("the first %d bytes would prune everything", end)
		}
	}
}

func TestTextSurvivesReading(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version := rapid.StringMatching(`v?[0-9]{1,3}(\.[0-9]{1,3}){0,2}|[0-9]e[0-9]|0x1F|no`).Draw(t, "version")
		password := rapid.String().Draw(t, "password")
		quoted, _ := json.Marshal(password)
		text := strings.NewReplacer("1.10", version, "0123", string(escapeForYAML(quoted))).Replace(sample)
		got, err := parse([]byte(text), true)
		if err != nil || got.charts[0].Version != version || got.charts[0].Repository.Password != password {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestFileMustStayTheSameBeforeItIsBelieved(t *testing.T) {
	f, now := &file{path: filepath.Join(t.TempDir(), "k0s.yaml")}, time.Now()
	write := func(text string) {
		if err := os.WriteFile(f.path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := func(after time.Duration, want permit, wantErr error) {
		t.Helper()
		now = now.Add(after)
		if _, got, err := f.read(t.Context(), now); got != want || !errors.Is(err, wantErr) {
			t.Fatalf("got %d, %v; want %d, %v", got, err, want, wantErr)
		}
	}
	want(0, mayNotAct, os.ErrNotExist)
	write("")
	want(0, mayNotAct, errNoHelm)
	want(time.Hour, mayNotAct, errNoHelm)
	write(sample)
	want(time.Hour, mayNotAct, nil)
	want(changeAfter, mayChange, nil)
	want(pruneAfter, mayPrune, nil)
	write(sample[:strings.Index(sample, " # two")])
	want(time.Hour, mayNotAct, nil)
	want(pruneAfter, mayCreate, nil)
	want(believeUnendedAfter, mayPrune, nil)
}

func TestASlipIsNamed(t *testing.T) {
	for slip, cause := range map[string]string{
		"\tcharts: []": "a tab", "\u00a0\u00a0charts: []": "a no-break space", "```": "Markdown",
	} {
		_, err := parse([]byte("spec:\n  extensions:\n    helm:\n"+slip+"\n"), true)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", slip, err)
		}
	}
}
