package mysqlserver

import (
	"context"
	"fmt"
	"os"
	"testing"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// shared is the server that the tests of one binary share.
var shared daemon.Lazy[*Server]

// StartForTest starts a server that one test has to itself, and closes it when the test ends.
func StartForTest(t testing.TB, options Options) *Server {
	t.Helper()
	server, err := Start(t.Context(), options)
	daemon.Check(t, err)
	server.daemon.EndWithTest(t, "MySQL", server.Close)
	return server
}

// Shared returns the one server of this test binary, which a test must neither stop nor change.
func Shared(t testing.TB) *Server {
	t.Helper()
	return shared.Get(t, func(ctx context.Context) (*Server, error) { return Start(ctx, Options{}) })
}

// Database returns the URL of an empty database on the shared server, which keeps it until CloseShared.
func Database(t testing.TB) string {
	t.Helper()
	url, err := Shared(t).NewDatabase(t.Context())
	if err != nil {
		t.Fatalf("create a database: %v", err)
	}
	return url
}

// CloseShared ends the shared server and deletes its data. Call it from TestMain, after the tests.
func CloseShared() {
	if err := shared.Close(); err != nil {
		fmt.Fprintf(os.Stderr, "close the shared MySQL: %v\n", err)
	}
}
