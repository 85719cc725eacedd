package trouble

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

// asAdmin runs statements in a database of the shared server, which they may name as %[1]s.
func asAdmin(t *testing.T, database, statements string) {
	t.Helper()
	name := pgserver.DatabaseName(database)
	storetest.Execute(t, pgserver.Shared(t).AdminURL(name), strings.ReplaceAll(statements, "%[1]s", name))
}

func TestOldRowsAreDeletedWhateverTheDatabasesOwnerDoes(t *testing.T) {
	t.Parallel()
	slowDeletes := func(each string, seconds float64) string {
		return fmt.Sprintf(`
			CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(%v); RETURN OLD; END $$;
			CREATE TRIGGER dawdle BEFORE DELETE ON pawl_changes FOR EACH %s EXECUTE FUNCTION dawdle();
			ALTER DATABASE %%[1]s SET statement_timeout = '500ms'`, seconds, each)
	}
	for name, change := range map[string]string{
		"a publication of all tables": `CREATE PUBLICATION everything FOR ALL TABLES`,
		"slow rows and a timeout":     slowDeletes("ROW", 0.002),
		"a slow statement":            slowDeletes("STATEMENT", 0.6),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := pgserver.Database(t)
			first := serve(t, open(t, database), store.Options{})
			first.fill("", 200, nil)
			first.Close()
			asAdmin(t, database, change)
			db := open(t, database)
			s := serve(t, db, store.Options{CompactTimeout: 400 * time.Millisecond})
			s.dropAll()
			eventually(t, "the sweep", func() bool { return storedChanges(t, db) == 1 && s.lag("sweep") == 0 })
		})
	}
}

func TestWritesResumeAfterTheDatabaseWasReadOnly(t *testing.T) {
	t.Parallel()
	databases := map[string]storetest.Database{"direct": pgserver.Database, "PgBouncer": pgserver.BouncedDatabase}
	for name, newDatabase := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := newDatabase(t)
			p := storetest.Start(t, database, storetest.WithMetrics)
			client := p.Client(t)
			_, err := client.Put(patient(t), "key", "before")
			must(t, err)
			asAdmin(t, database, `ALTER DATABASE %[1]s SET default_transaction_read_only = on`)
			asAdmin(t, database, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
				WHERE datname = '%[1]s' AND pid <> pg_backend_pid()`)
			// No write has to fail for that to show.
			awaitReadiness(t, p, "the database is read-only")
			read, err := client.Get(patient(t), "key")
			if err != nil || read.Count != 1 || p.Metric("pawl_store_database_writable") != 0 {
				t.Errorf("a read gave %v and %v", read, err)
			}
			late := storetest.Start(t, database, storetest.WithMetrics)
			awaitReadiness(t, late, "the database is read-only")

			storetest.Execute(t, pgserver.Shared(t).AdminURL("postgres"),
				`ALTER DATABASE `+pgserver.DatabaseName(database)+` RESET default_transaction_read_only`)
			for _, p := range []*storetest.Process{p, late} {
				awaitReadiness(t, p, "ok")
				client := p.Client(t)
				eventually(t, "a write", func() bool {
					_, err := client.Put(patient(t), "key", "after")
					return err == nil
				})
			}
		})
	}
}

// hideTimeline does what reports say of Aurora. A built-in function that is merely replaced still runs.
const hideTimeline = `ALTER FUNCTION pg_current_wal_lsn RENAME TO hidden;
	CREATE FUNCTION pg_catalog.pg_current_wal_lsn() RETURNS pg_lsn LANGUAGE plpgsql AS $$
	BEGIN RAISE EXCEPTION 'wal_level must be set to logical' USING ERRCODE = '55000'; END $$`

func TestAServerThatHidesItsTimelineIsServed(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]string{
		"it raises an error": hideTimeline,
		"it is forbidden":    `REVOKE EXECUTE ON FUNCTION pg_walfile_name FROM PUBLIC`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := pgserver.Database(t)
			asAdmin(t, database, hide)
			a, b := serve(t, open(t, database), store.Options{}), serve(t, open(t, database), store.Options{})
			if first, second := a.put("a", nil), b.put("b", nil); first != 2 || second != 3 || a.count() != 2 {
				t.Errorf("two writes got the revisions %d and %d", first, second)
			}
		})
	}
}

// Without the timeline, a restart cannot be told from a promotion that lost writes.
func TestClientsRelistWhenSuchAServerRestarts(t *testing.T) {
	t.Parallel()
	server := pgserver.StartForTest(t, pgserver.Options{})
	database, err := server.NewDatabase(t.Context())
	must(t, err)
	storetest.Execute(t, server.AdminURL(pgserver.DatabaseName(database)), hideTimeline)
	s := serve(t, open(t, database), store.Options{})
	before := s.put("key", nil)
	must(t, server.Stop(t.Context()))
	must(t, server.Resume(t.Context()))
	eventually(t, "the revision to leap", func() bool { return s.Revision() > before+1_000_000 })
	if s.count() != 1 {
		t.Error("the key is gone")
	}
}

func TestASnapshotOutlastsTheServersTimeouts(t *testing.T) {
	t.Parallel()
	database := pgserver.Database(t)
	serve(t, open(t, database), store.Options{}).fill("", 3, nil)
	// The view fails unless the store has lifted the limit that it sets on its own connections.
	asAdmin(t, database, `
		ALTER DATABASE %[1]s SET statement_timeout = '1s'; ALTER DATABASE %[1]s SET idle_in_transaction_session_timeout = '1s';
		ALTER TABLE pawl_leases RENAME TO leases;
		CREATE VIEW pawl_leases AS SELECT * FROM leases UNION ALL SELECT 1, 1, 1 / (current_setting('tcp_user_timeout') = '0')::int;
		GRANT SELECT ON pawl_leases TO PUBLIC`)
	keys := 0
	must(t, open(t, database).Snapshot(patient(t), backend.Visitor{
		Head:   func(backend.Mark, []backend.Lease) error { clock.Elapse(1500 * time.Millisecond); return nil },
		Record: func(backend.Record) error { keys++; return nil },
	}))
	if keys != 3 {
		t.Errorf("the snapshot has %d keys", keys)
	}
}
