package faults

import (
	"testing"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
)

// stallInserts makes 2% of inserts take 30 ms, which is enough to reorder
// commits that are numbered from a sequence. It returns a count of the stalls.
func stallInserts(t *testing.T, database string) (stalls func() int64) {
	t.Helper()
	if isMySQL(database) {
		execute(t, database, `
			CREATE TABLE stalls (id serial PRIMARY KEY);
			CREATE TRIGGER stall BEFORE INSERT ON pawl_changes FOR EACH ROW
			IF rand() < 0.02 THEN
				INSERT INTO stalls VALUES ();
				DO sleep(0.03);
			END IF`)
		return func() int64 { return scalar[int64](t, database, `SELECT count(*) FROM stalls`) }
	}
	execute(t, database, `
		CREATE SEQUENCE stalls;
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF random() < 0.02 THEN
				PERFORM nextval('stalls'), pg_sleep(0.03);
			END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER stall BEFORE INSERT ON pawl_changes FOR EACH ROW EXECUTE FUNCTION stall()`)
	return func() int64 {
		return scalar[int64](t, database, `SELECT last_value - (NOT is_called)::int FROM stalls`)
	}
}

func TestStalledInserts(t *testing.T) {
	t.Parallel()
	const cycles = 63 // With 16 writers and three writes each, 3,024 writes.
	databases := map[string]func(testing.TB) string{
		"PostgreSQL": pgserver.Database, "PgBouncer": pgserver.BouncedDatabase, "MySQL": mysqlserver.Database,
	}
	for name, newDatabase := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := newDatabase(t)
			nodes := startNodes(t, 2, database)
			stalls := stallInserts(t, database)
			w := startWorkload(t, seeded(t), nodes)
			// Each writer has a key to itself, so none has a reason to be refused.
			for key := range keyCount {
				random := w.fork()
				w.clients.Go(func() {
					for range cycles {
						var last answer
						for _, v := range []verb{verbCreate, verbUpdate, verbDelete} {
							r := request{Verb: v, Key: key, Expect: last.Revision}
							if v != verbDelete {
								r.Value = w.newValue()
							}
							last, _ = w.do(pick(random, nodes), r, patience)
						}
					}
				})
			}
			w.clients.Wait()
			if v := w.finish(); v.acknowledged != keyCount*cycles*3 {
				t.Errorf("%d of %d writes were acknowledged", v.acknowledged, keyCount*cycles*3)
			}
			stalled, raced := stalls(), total(nodes, "pawl_store_stale_commits_total")
			t.Logf("%d inserts stalled, and %d commits lost a race to the other process", stalled, raced)
			if stalled == 0 || raced == 0 {
				t.Error("the run did not provoke the race")
			}
		})
	}
}
