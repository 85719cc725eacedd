package pgserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// The servers that the tests of one binary share.
var (
	sharedServer  daemon.Lazy[*Server]
	sharedBouncer daemon.Lazy[*Bouncer]
)

// StartForTest starts a server that one test has to itself, and closes it when the test ends.
func StartForTest(t testing.TB, options Options) *Server {
	t.Helper()
	server, err := Start(t.Context(), options)
	daemon.Check(t, err)
	server.daemon.EndWithTest(t, "PostgreSQL", server.Close)
	return server
}

// Shared returns the one server of this test binary, which a test must not stop.
func Shared(t testing.TB) *Server {
	t.Helper()
	return sharedServer.Get(t, func(ctx context.Context) (*Server, error) { return Start(ctx, Options{}) })
}

// Database returns the URL of an empty database on the shared server. It is dropped when the test ends.
func Database(t testing.TB) string {
	t.Helper()
	server := Shared(t)
	return server.URL(temporaryDatabase(t, server))
}

// BouncedDatabase is like Database, but the URL leads through a shared Bouncer.
func BouncedDatabase(t testing.TB) string {
	t.Helper()
	server := Shared(t)
	bouncer := sharedBouncer.Get(t, server.StartBouncer)
	return bouncer.URL(temporaryDatabase(t, server))
}

func temporaryDatabase(t testing.TB, server *Server) string {
	t.Helper()
	name, err := server.createDatabase(t.Context())
	if err != nil {
		t.Fatalf("create a database: %v", err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), daemon.WaitLimit)
		defer cancel()
		// Only space is at stake, and CloseShared frees that anyway.
		if err := server.exec(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)"); err != nil {
			t.Logf("drop the database: %v", err)
		}
	})
	return name
}

// CloseShared ends the shared servers and deletes their data. Call it from TestMain, after the tests.
func CloseShared() {
	if err := errors.Join(sharedBouncer.Close(), sharedServer.Close()); err != nil {
		fmt.Fprintf(os.Stderr, "close the shared PostgreSQL: %v\n", err)
	}
}
