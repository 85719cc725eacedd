package storetest

import (
	"testing"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
)

// Database returns the endpoint of an empty database.
type Database func(testing.TB) string

// Databases returns each kind, by name. A package that uses them calls CloseDatabases from TestMain.
func Databases() map[string]Database {
	return map[string]Database{"SQLite": SQLite, "PostgreSQL": pgserver.Database, "MySQL": mysqlserver.Database}
}

// CloseDatabases ends the servers that the tests have shared.
func CloseDatabases() {
	pgserver.CloseShared()
	mysqlserver.CloseShared()
}
