package storetest

import (
	"database/sql"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // The driver.
	_ "modernc.org/sqlite"             // The driver.

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
)

// Database returns the endpoint of an empty database.
type Database func(testing.TB) string

// Databases returns each kind, by name. A package that uses them calls CloseDatabases from TestMain.
func Databases() map[string]Database {
	return map[string]Database{"SQLite": SQLite, "PostgreSQL": pgserver.Database, "MySQL": mysqlserver.Database}
}

// Execute runs SQL in the database at an endpoint.
func Execute(t testing.TB, endpoint, statements string) {
	t.Helper()
	var db *sql.DB
	var err error
	switch scheme, path, _ := strings.Cut(endpoint, "://"); scheme {
	case "sqlite":
		db, err = sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)")
	case "mysql":
		db, err = mysqlserver.Connect(endpoint)
	default:
		db, err = sql.Open("pgx", endpoint)
	}
	if err == nil {
		defer db.Close()
		_, err = db.ExecContext(t.Context(), statements)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// CloseDatabases ends the servers that the tests have shared.
func CloseDatabases() {
	pgserver.CloseShared()
	mysqlserver.CloseShared()
}
