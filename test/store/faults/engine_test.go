package faults

import (
	"context"
	"database/sql"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/store/storetest"
)

// server is a database server that one test has to itself.
type server interface {
	NewDatabase(ctx context.Context) (string, error)
	Stop(ctx context.Context) error
	Crash(ctx context.Context) error
	Resume(ctx context.Context) error
	DataDir() string
	Log() string
}

// engine is a kind of server on which several processes can share a store.
type engine struct {
	start func(*testing.T) server
	// shared makes a database on a server that a test must leave running.
	shared storetest.Database
	// dump saves such a database with the server's own tool, and returns the means to load that over it.
	dump func(t *testing.T, database string) (restore func())
	// evicted and recovered match the server's log when it throws out an idle holder of the lock, and starts after a crash.
	evicted, recovered *regexp.Regexp
}

var (
	postgresEngine = engine{
		start:  func(t *testing.T) server { return pgserver.StartForTest(t, pgserver.Options{}) },
		shared: pgserver.Database,
		dump: func(t *testing.T, database string) func() {
			file := dump(t, pgserver.Shared(t), database)
			return func() { restore(t, pgserver.Shared(t), database, file, "--clean", "--if-exists") }
		},
		evicted:   regexp.MustCompile(`idle-in-transaction timeout`),
		recovered: regexp.MustCompile(`automatic recovery in progress`),
	}
	mysqlEngine = engine{
		start:  func(t *testing.T) server { return mysqlserver.StartForTest(t, mysqlserver.Options{}) },
		shared: mysqlserver.Database,
		dump: func(t *testing.T, database string) func() {
			text := dumpMySQL(t, database)
			return func() { loadMySQL(t, database, text) }
		},
		evicted:   regexp.MustCompile(`Got timeout reading|because of inactivity`),
		recovered: regexp.MustCompile(`Starting crash recovery`),
	}
)

func onEachEngine(t *testing.T, test func(*testing.T, engine)) {
	t.Parallel()
	for name, e := range map[string]engine{"PostgreSQL": postgresEngine, "MySQL": mysqlEngine} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, e)
		})
	}
}

func isMySQL(database string) bool { return strings.HasPrefix(database, "mysql://") }

func newDatabase(t *testing.T, on server) string {
	t.Helper()
	database, err := on.NewDatabase(t.Context())
	must(t, err)
	return database
}

// connect returns a pool that the caller closes. A query may hold several statements.
func connect(t *testing.T, database string) (db *sql.DB) {
	t.Helper()
	if isMySQL(database) {
		var err error
		db, err = mysqlserver.Connect(database)
		must(t, err)
	} else {
		config, err := pgx.ParseConfig(database)
		must(t, err)
		config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol // For PgBouncer.
		db = stdlib.OpenDB(*config)
	}
	return db
}

// session returns a connection that keeps its transaction and locks until the test ends.
func session(t *testing.T, database, statements string) *sql.Conn {
	t.Helper()
	db := connect(t, database)
	conn, err := db.Conn(t.Context())
	must(t, err)
	t.Cleanup(func() {
		conn.Close()
		db.Close()
	})
	_, err = conn.ExecContext(t.Context(), statements)
	must(t, err)
	return conn
}

func execute(t *testing.T, database, statements string) {
	t.Helper()
	db := connect(t, database)
	defer db.Close()
	_, err := db.ExecContext(t.Context(), statements)
	must(t, err)
}

func scalar[T any](t *testing.T, database, query string) (result T) {
	t.Helper()
	db := connect(t, database)
	defer db.Close()
	must(t, db.QueryRowContext(t.Context(), query).Scan(&result))
	return result
}
