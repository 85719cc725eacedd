// Package serve tests the pawl-store binary as an operator meets it: flags, sockets, TLS, logs and signals.
package serve

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

func TestMain(m *testing.M) {
	defer pgserver.CloseShared()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient bounds calls, which an etcd client would otherwise repeat without end.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !clock.Poll(storetest.Patience, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func onBothDatabases(t *testing.T, test func(t *testing.T, endpoint string)) {
	for name, database := range map[string]func(testing.TB) string{"sqlite": storetest.SQLite, "postgres": pgserver.Database} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, database(t))
		})
	}
}

// isolated returns a command whose database and addresses are the test's own, except as flags say otherwise.
// They are set by variables, so that a test can override them either way.
func isolated(t *testing.T, flags ...string) storetest.Command {
	env := []string{"KINE_LISTEN_ADDRESS=127.0.0.1:0", "KINE_METRICS_BIND_ADDRESS=0"}
	return storetest.Command{Args: flags, Dir: t.TempDir(), Env: env}
}

// expectRefusal runs a command that must fail and say each of want. It returns all that was printed.
func expectRefusal(t *testing.T, command storetest.Command, want ...string) string {
	t.Helper()
	result := command.Run(t)
	if result.ExitCode != 1 {
		t.Errorf("%q ended with code %d, want 1", command.Args, result.ExitCode)
	}
	expectText(t, result.Stderr, want...)
	return result.Stdout + result.Stderr
}

func expectText(t *testing.T, text string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func put(t *testing.T, client *clientv3.Client, key, value string) (revision int64) {
	t.Helper()
	response, err := client.Put(patient(t), key, value)
	must(t, err)
	return response.Header.Revision
}

func expectValue(t *testing.T, client *clientv3.Client, key, want string) {
	t.Helper()
	response, err := client.Get(patient(t), key)
	must(t, err)
	if len(response.Kvs) != 1 || string(response.Kvs[0].Value) != want {
		t.Fatalf("%s holds %v, want %q", key, response.Kvs, want)
	}
}

func expectServing(t *testing.T, client *clientv3.Client) {
	t.Helper()
	put(t, client, "/probe", t.Name())
	expectValue(t, client, "/probe", t.Name())
}

func fetch(t *testing.T, config *tls.Config, url string) (status int, body string) {
	t.Helper()
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	client := http.Client{Timeout: storetest.Patience, Transport: transport}
	response, err := client.Get(url)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func expectStatus(t *testing.T, url string, want int) {
	t.Helper()
	if status, body := fetch(t, nil, url); status != want {
		t.Errorf("%s gave %d, want %d: %s", url, status, want, body)
	}
}

func connectToPostgres(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(patient(t), url)
	must(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// socketDir is short enough for a socket's path, which t.TempDir may not be.
func socketDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "pawl")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
