package trouble

import (
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

// impatient gives each session the limits that an administrator might.
func impatient(t *testing.T, database string) string {
	database += "?wait_timeout=1&net_write_timeout=1"
	if mysqlserver.Shared(t).IsMariaDB() {
		return database + "&max_statement_time=0.3&idle_transaction_timeout=1&idle_readonly_transaction_timeout=1"
	}
	return database + "&max_execution_time=300"
}

func TestSlowRowsAreDeletedFromMySQL(t *testing.T) {
	t.Parallel()
	database := mysqlserver.Database(t)
	db := open(t, impatient(t, database))
	s := serve(t, db, store.Options{CompactTimeout: 400 * time.Millisecond})
	s.fill("", 200, nil)
	storetest.Execute(t, database, `CREATE TRIGGER dawdle BEFORE DELETE ON pawl_changes FOR EACH ROW DO sleep(0.005)`)
	s.dropAll()
	eventually(t, "the sweep", func() bool { return storedChanges(t, db) == 1 && s.lag("sweep") == 0 })
}

func TestASnapshotOutlastsMySQLsTimeouts(t *testing.T) {
	t.Parallel()
	// That is more than the sockets hold.
	const keys = 16
	database := mysqlserver.Database(t)
	s := serve(t, open(t, database), store.Options{})
	for range keys {
		s.fill("", 1, incompressible(megabyte))
	}
	seen := 0
	stall := func() error { clock.Elapse(1500 * time.Millisecond); return nil }
	must(t, open(t, impatient(t, database)).Snapshot(patient(t), backend.Visitor{
		Values: true,
		Head:   func(backend.Mark, []backend.Lease) error { return stall() },
		Record: func(backend.Record) error {
			if seen++; seen == 1 {
				return stall()
			}
			return nil
		},
	}))
	if seen != keys {
		t.Errorf("the snapshot has %d keys", seen)
	}
}
