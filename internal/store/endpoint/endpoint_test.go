package endpoint_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
)

func parse(t *testing.T, text string, files endpoint.TLS) endpoint.Endpoint {
	t.Helper()
	parsed, err := endpoint.Parse(text, files)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return parsed
}

func TestSQLiteForms(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "./db/state.db",
		"sqlite://":                   "./db/state.db",
		"sqlite://state.db":           "state.db",
		"sqlite:///data/100%25 a#b":   "/data/100%25 a#b",
		"\uFEFFSQLite:///data/a.db\r": "/data/a.db",
		"sqlite:///data/a.db?_journal=WAL&cache=shared&mode=rwc":    "/data/a.db",
		"sqlite://file:/data/a.db?mode=rwc&_journal=WAL":            "/data/a.db",
		"sqlite://file:///data/a%20b.db?_synchronous=OFF":           "/data/a b.db",
		"sqlite://file://localhost/data/a.db":                       "/data/a.db",
		"sqlite://file:a.db?_pragma=synchronous(OFF)&_auth_pass=pw": "a.db",
	} {
		got := parse(t, text, endpoint.TLS{CAFile: "ca.pem"})
		if got.Kind() != endpoint.SQLite || got.SQLitePath() != want ||
			got.String() != "sqlite://"+want || got.PostgresURL() != "" {
			t.Errorf("Parse(%q) = %s at %q, want SQLite at %q", text, got, got.SQLitePath(), want)
		}
	}
}

func TestPostgresForms(t *testing.T) {
	all := endpoint.TLS{CAFile: "ca", CertFile: "my cert", KeyFile: "key"}
	unchecked := endpoint.TLS{CAFile: "ca", CertFile: "cert", KeyFile: "key", SkipVerify: true}
	for _, c := range []struct {
		text  string
		files endpoint.TLS
		want  string
	}{
		{text: "postgres://", want: "postgres://postgres:postgres@localhost/kubernetes"},
		{text: "postgresql://u:p@h", want: "postgres://u:p@h/kubernetes"},
		{text: "postgres://U:P@h:1/MyDB\r\n", want: "postgres://U:P@h:1/mydb"},
		{text: "postgres://u:p@q@h/", want: "postgres://u:p%40q@h/kubernetes"},
		{text: "postgres://u@a:1,b:2/d?x=1&x=2", want: "postgres://u@a:1,b:2/d?x=1"},
		{text: "postgres://u@[::1]:1/d", want: "postgres://u@[::1]:1/d"},
		{text: "postgres:///d?host=/run/pg", want: "postgres:///d?host=%2Frun%2Fpg"},
		{"postgres://h/d", all, "postgres://h/d?sslcert=my%20cert&sslkey=key&sslmode=verify-full&sslrootcert=ca"},
		{"postgres://h/d?sslmode=verify-ca", endpoint.TLS{CAFile: "ca"}, "postgres://h/d?sslmode=verify-ca&sslrootcert=ca"},
		{"postgres://h/d?sslrootcert=own", endpoint.TLS{CAFile: "ca"}, "postgres://h/d?sslrootcert=own"},
		{"postgres://h/d", unchecked, "postgres://h/d?sslcert=cert&sslkey=key&sslmode=require"},
		{"postgres://h/d", endpoint.TLS{CAFile: "ca", SkipVerify: true}, "postgres://h/d?sslmode=require"},
		{"postgres://h/d", endpoint.TLS{SkipVerify: true}, "postgres://h/d"},
		{
			"postgres://h/d?sslmode=verify-full", unchecked,
			"postgres://h/d?sslcert=cert&sslkey=key&sslmode=verify-full&sslrootcert=ca",
		},
	} {
		if got := parse(t, c.text, c.files); got.Kind() != endpoint.PostgreSQL || got.PostgresURL() != c.want {
			t.Errorf("Parse(%q, %+v) = %q, want %q", c.text, c.files, got.PostgresURL(), c.want)
		}
	}
}

func TestMySQLForms(t *testing.T) {
	for text, want := range map[string][2]string{
		"mysql://":                          {"mysql://root@unix(/var/run/mysqld/mysqld.sock)/kubernetes", ""},
		"mysql://u:p@tcp(h)/":               {"mysql://u@tcp(h:3306)/kubernetes", "p"},
		"\uFEFFMySQL://U:P@tcp(h:1)/MyDB\r": {"mysql://U@tcp(h:1)/MyDB", "P"},
		"mysql://u:p@/d?timeout=1s":         {"mysql://u@tcp(127.0.0.1:3306)/d", "p"},
		"mysql://u:%41@/?#@tcp([::1]:1)/d":  {"mysql://u@tcp([::1]:1)/d", "%41@/?#"},
		"mysql://u@unix(/run/my sql/s)/k-3": {"mysql://u@unix(/run/my sql/s)/k-3", ""},
	} {
		parsed := parse(t, text, endpoint.TLS{})
		config, err := parsed.MySQLConfig()
		if err != nil || parsed.Kind() != endpoint.MySQL || [2]string{parsed.String(), config.Passwd} != want {
			t.Errorf("Parse(%q) = %s with %+v and %v, want %q", text, parsed, config, err, want)
		}
	}
	if got := parse(t, "mysql://", endpoint.TLS{CAFile: "ca"}).String(); got != "mysql://root@tcp(127.0.0.1:3306)/kubernetes" {
		t.Errorf("with a TLS file, the default is %s", got)
	}
}

func TestTLSFilesForbidPlaintextToMySQL(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	files := endpoint.TLS{CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(files.CAFile, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := parse(t, "mysql://u@tcp(h)/d?tls=preferred", files).MySQLConfig()
	if err != nil || config.TLS == nil || config.AllowFallbackToPlaintext {
		t.Errorf("got %+v and %v, want TLS or nothing", config, err)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"/data/state.db":                     "no scheme",
		"host=h password=secret":             "no scheme",
		"mysql://u:secret@h:3306/d":          "tcp(HOST:PORT)",
		"mysql://u:a/secret@tcp(h)":          "tcp(HOST:PORT)",
		"mysql://u:secret@tcp(a:1,b:2)/d":    "one host",
		"mysql://u@tcp(h)/d?password=secret": "no parameter password",
		"mysql://u:secret@tcp(h)/d?strict=1": "no parameter strict",
		"mysql://u:secret@tcp(h)/d?tls=mine": "mine",
		"nats://h":                           "does not support kine's nats://",
		"https://h:2379":                     "etcd server",
		"u:secret@postgres://h":              "unknown scheme",
		"sqlite://:memory:":                  "in memory",
		"sqlite://file:a?mode=memory":        "in memory",
		"sqlite://a.db?mode=ro":              "mode=ro",
		"sqlite://?_journal=WAL":             "names no file",
		"sqlite://file://other/a.db":         "names a host",
		"sqlite://file:100%":                 "%25",
		"sqlite://file:a%00b":                "control character",
		"sqlite://postgres://u:secret@h":     "two schemes",
		"postgres://u:1/secret@h/d":          "percent-encode",
		"postgres://u:#secret@h/d":           "percent-encode",
		"postgres://u:%secret@h/d":           "percent-encode",
		"postgres://u:secret":                "percent-encode",
		"postgres://u:secret:h:5432/d":       "percent-encode",
		"postgres://h/d?password=%secret":    "percent-encode",
	} {
		_, err := endpoint.Parse(text, endpoint.TLS{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%q) gave %v, want %q and no password", text, err, want)
		}
	}
}

// printed returns each way in which code is likely to show an endpoint.
func printed(e endpoint.Endpoint) string {
	holder := struct{ private endpoint.Endpoint }{e}
	var text strings.Builder
	fmt.Fprintf(&text, "%s %v %+v %#v %+v %#v", e.String(), e, &e, e, holder, holder)
	slog.New(slog.NewJSONHandler(&text, nil)).Info("", "endpoint", e)
	return text.String()
}

func TestRedactedSaysWhere(t *testing.T) {
	got := parse(t, "postgres://u:secret@h:1/d?sslmode=require&sslpassword=secret&Password=secret", endpoint.TLS{})
	if want := "postgres://u@h:1/d?sslmode=require"; got.String() != want || strings.Contains(printed(got), "secret") {
		t.Errorf("printed as %s, want %s", printed(got), want)
	}
}

func TestOpenNamesABadSettingButNoPassword(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.pem")
	for query, want := range map[string]string{
		"sslmode=sometimes": "sslmode", "connect_timeout=soon": "connect_timeout", "pool_max_conns=many": "pool_max_conns",
		"sslrootcert=" + url.QueryEscape(missing): missing,
	} {
		text := "postgres://u:secret@h/d?password=secret&passwd=secret&" + query
		_, err := parse(t, text, endpoint.TLS{}).Open(t.Context(), endpoint.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("opening with %s gave %v, want %q and no password", query, err, want)
		}
	}
}

func TestReadOnlySQLiteCreatesNothingAndTakesNoLock(t *testing.T) {
	dir := t.TempDir()
	file := parse(t, "sqlite://"+dir+"/new/a.db?_journal=WAL", endpoint.TLS{})
	readOnly := endpoint.Options{ReadOnly: true}
	if db, err := file.Open(t.Context(), readOnly); db != nil || !errors.Is(err, backend.ErrNoStore) {
		t.Errorf("opening a missing file gave %v, %v", db, err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("it created %v", entries)
	}
	writer, err := file.Open(t.Context(), endpoint.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	if _, err := file.Open(t.Context(), endpoint.Options{}); !errors.Is(err, backend.ErrLocked) {
		t.Errorf("a second writer got %v", err)
	}
	reader, err := file.Open(t.Context(), readOnly)
	if err != nil {
		t.Fatalf("a reader beside a writer got %v", err)
	}
	reader.Close()
}
