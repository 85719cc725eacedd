package conformance

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/etcdapi"
	"pawl.dev/pawl/internal/store/postgres"
	"pawl.dev/pawl/internal/store/sqlite"
)

// database opens empty databases of one kind.
type database struct {
	name string
	open func(*testing.T) (backend.Backend, error)
}

var (
	sqliteDatabase = database{"sqlite", func(t *testing.T) (backend.Backend, error) {
		return sqlite.Open(t.Context(), sqlite.Config{Path: filepath.Join(t.TempDir(), "state.db")})
	}}
	postgresDatabase = database{"postgres", func(t *testing.T) (backend.Backend, error) {
		return postgres.Open(t.Context(), postgres.Config{URL: pgserver.Database(t)})
	}}
	mysqlDatabase = database{"mysql", func(t *testing.T) (backend.Backend, error) {
		where, err := endpoint.Parse(mysqlserver.Database(t), endpoint.TLS{})
		must(t, err)
		return where.Open(t.Context(), endpoint.Options{})
	}}
	everyDatabase   = []database{sqliteDatabase, postgresDatabase, mysqlDatabase}
	bouncedDatabase = database{"postgres", func(t *testing.T) (backend.Backend, error) {
		return postgres.Open(t.Context(), postgres.Config{URL: pgserver.BouncedDatabase(t)})
	}}
)

// serve runs a datastore on an empty database until the test ends, and returns its endpoint.
func serve(t *testing.T, kind database) string {
	db, err := kind.open(t)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	datastore, err := store.Open(t.Context(), db, store.Options{})
	must(t, err)
	t.Cleanup(func() { datastore.Close() })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := etcdapi.NewServer(datastore, etcdapi.Options{ProgressInterval: time.Second})
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Stop()
		if err := <-served; err != nil {
			t.Errorf("serve: %v", err)
		}
	})
	return "http://" + listener.Addr().String()
}
