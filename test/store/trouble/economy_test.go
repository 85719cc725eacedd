package trouble

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/sqlite"
	"pawl.dev/pawl/test/store/storetest"
)

// On one core, nothing can gather while a commit is being made. The test is not parallel, since it takes the others away.
func TestABurstOfWritesSharesItsCommitsOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	db, err := sqlite.Open(t.Context(), sqlite.Config{Path: t.TempDir() + "/state.db", NoSync: true})
	must(t, err)
	t.Cleanup(func() { db.Close() })
	s := serve(t, db, store.Options{})
	const writes = 64
	var writers sync.WaitGroup
	for i := range writes {
		writers.Go(func() {
			if _, err := s.Txn(patient(t), store.Txn{Then: []store.Op{store.Put{Key: fmt.Sprint(i)}}}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	tail, err := db.Pull(patient(t), backend.Mark{}, 0)
	must(t, err)
	if commits := tail.Head.Seq - 1; commits > writes/8 || s.count() != writes {
		t.Errorf("%d of %d writes took %d commits", s.count(), writes, commits)
	}
}

func connect(t *testing.T, database string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(patient(t), pgserver.Shared(t).AdminURL(pgserver.DatabaseName(database)))
	must(t, err)
	t.Cleanup(func() { conn.Close(patient(t)) })
	return conn
}

// noteNames records for each commit whether its statement had a name, and then runs the given statement.
func noteNames(t *testing.T, database, then string) (named func() []bool) {
	t.Helper()
	asAdmin(t, database, `CREATE TABLE names (seq bigint, named boolean); GRANT ALL ON names TO PUBLIC;
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO names SELECT NEW.seq, EXISTS (SELECT FROM pg_prepared_statements WHERE statement = current_query());
			`+then+`; RETURN NEW; END $$;
		CREATE TRIGGER note BEFORE INSERT ON pawl_log FOR EACH ROW EXECUTE FUNCTION note()`)
	return func() (named []bool) {
		must(t, connect(t, database).QueryRow(patient(t), `SELECT array_agg(named ORDER BY seq) FROM names`).Scan(&named))
		return named
	}
}

func TestStatementsAreNamedOnlyWhereNamesLast(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		database    storetest.Database
		afterCommit string
		first, last bool
	}{
		"direct":    {pgserver.Database, `NULL`, true, true},
		"PgBouncer": {pgserver.BouncedDatabase, `NULL`, false, false},
		// The next commit meets what it would behind a pooler that passed for a server.
		"names get lost": {pgserver.Database, `EXECUTE 'DEALLOCATE ALL'`, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := c.database(t)
			s := serve(t, open(t, database), store.Options{})
			named := noteNames(t, database, c.afterCommit)
			const writes = 8 // More than there are connections to commit on.
			for i := range int64(writes) {
				if revision := s.put("key", nil); revision != 2+i {
					t.Fatalf("write %d got the revision %d", i, revision)
				}
			}
			if got := named(); len(got) != writes || got[0] != c.first || got[writes-1] != c.last {
				t.Errorf("the commits were named: %v", got)
			}
		})
	}
}

func TestSignalsAreSparseUntilAPeerIsHeard(t *testing.T) {
	t.Parallel()
	database := pgserver.Database(t)
	// This listener never greets, like a released process that has not written yet.
	listener := connect(t, database)
	_, err := listener.Exec(patient(t), `LISTEN pawl_store`)
	must(t, err)
	var signals atomic.Int64
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(func() {
		for _, err := listener.WaitForNotification(t.Context()); err == nil; _, err = listener.WaitForNotification(t.Context()) {
			signals.Add(1)
		}
	})
	started := time.Now()
	// sparse allows a signal at once and after each gap of 50 ms, beside two greetings.
	sparse := func() bool { return signals.Load() <= 3+int64(time.Since(started)/(50*time.Millisecond)) }
	s := serve(t, open(t, database), store.Options{})
	eventually(t, "signals", func() bool { s.put("key", nil); return signals.Load() >= 10 })
	if !sparse() {
		t.Errorf("a lone process sent %d signals in %v", signals.Load(), time.Since(started))
	}

	serve(t, open(t, database), store.Options{})
	eventually(t, "signals to come more often", func() bool {
		started = time.Now()
		signals.Store(0)
		for range 200 {
			s.put("key", nil)
		}
		return !sparse()
	})
}

func TestProcessesHearOfEachOtherBeforeEitherCommits(t *testing.T) {
	t.Parallel()
	database := pgserver.Database(t)
	first, second := open(t, database), open(t, database)
	must(t, first.Prepare(patient(t)))
	observer := connect(t, database)
	eventually(t, "the first to have greeted", func() (greeted bool) {
		must(t, observer.QueryRow(patient(t), `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND state = 'idle' AND query LIKE 'SELECT pg_notify%')`).Scan(&greeted))
		return greeted
	})
	must(t, second.Prepare(patient(t)))
	eventually(t, "a signal for each", func() bool { return len(first.Peers()) > 0 && len(second.Peers()) > 0 })
}
