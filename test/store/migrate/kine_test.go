package migrate_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/store/storetest"
)

func TestImportInPlaceGuardsBothSetsOfData(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, _ database) {
		db := fresh(t)
		importHere := []string{"import", "--from", db, "--endpoint", db}
		kine := runKine(t, db)
		put(t, kine.Client, "/early", "from kine")
		refuse(t, "stop kine", importHere...)
		refuse(t, "stop kine", "import", "--from", db, "--endpoint", fresh(t))
		kine.stop()
		refuseToServe(t, "run: pawl-store import --from", db)

		succeed(t, importHere...)
		pawl := runPawl(t, db)
		put(t, pawl.Client, "/own", "from pawl-store")
		refuse(t, "still in use", importHere...)
		refuse(t, "stop the API servers and pawl-store", "export", "--to", fresh(t), "--endpoint", db)
		pawl.stop()
		refuse(t, "--overwrite", importHere...)
		refuse(t, "--overwrite", "export", "--to", db, "--endpoint", db)

		kine = runKine(t, db)
		put(t, kine.Client, "/late", "from kine")
		keys := dump(t, kine.Client)
		if _, leaked := keys["/own"]; leaked || keys["/early"].Value != "from kine" {
			t.Fatalf("kine's table has changed: %v", keys)
		}
		kine.stop()
		refuseToServe(t, "kine has written to it since the import", db)

		succeed(t, append(importHere, "--overwrite")...)
		pawl = runPawl(t, db)
		wantSame(t, "the keys", dump(t, pawl.Client), keys)

		// The way back can stay in the database too.
		put(t, pawl.Client, "/own", "again")
		keys = dump(t, pawl.Client)
		pawl.stop()
		succeed(t, "export", "--to", db, "--endpoint", db, "--overwrite")
		wantSame(t, "the keys on kine", dump(t, runKine(t, db).Client), keys)
	})
}

func TestAKineThatWritesAfterTheImportStopsWrites(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, _ database) {
		db := fresh(t)
		runKine(t, db).stop()
		succeed(t, "import", "--from", db, "--endpoint", db)
		store := storetest.Start(t, db, storetest.WithMetrics)
		client := store.Client(t)
		kine := runKine(t, db)
		put(t, client, "/own", "before")

		put(t, kine.Client, "/late", "from kine")
		const cause = "kine has written to it since the import"
		store.WaitLog(cause)
		if _, err := client.Put(patiently(t), "/own", "during"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("a write beside kine gave %v", err)
		}
		wantSame(t, "whether it is writable", store.Metric("pawl_store_database_writable"), 0)
		wantSame(t, "the value", dump(t, client)["/own"].Value, "before")

		kine.stop()
		storetest.Execute(t, db, `DROP TABLE kine`)
		eventually(t, func() error {
			_, err := client.Put(patiently(t), "/own", "after")
			return err
		})
	})
}

func TestTheLargestObjectThatKineTakesCanBeChanged(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, other database) {
		const name, size = "/registry/large", 2<<20 - 200
		source, store := fresh(t), other(t)
		kine := runKine(t, source)
		revision := put(t, kine.Client, name, strings.Repeat("\x00", size))
		kine.stop()
		succeed(t, "import", "--from", source, "--endpoint", store)

		pawl, value := runPawl(t, store), strings.Repeat("'", size)
		updated, err := pawl.Txn(patiently(t)).If(clientv3.Compare(clientv3.ModRevision(name), "=", revision)).
			Then(clientv3.OpPut(name, value)).Else(clientv3.OpGet(name)).Commit()
		if err != nil || !updated.Succeeded {
			t.Fatalf("the update failed: %v", err)
		}
		pawl.stop()
		succeed(t, "export", "--to", source, "--endpoint", store, "--overwrite")
		wantSame(t, "whether kine has the new value", dump(t, runKine(t, source).Client)[name].Value == value, true)
	})
}

func TestImportLeavesKinesFilesAlone(t *testing.T) {
	t.Parallel()
	source := storetest.SQLite(t)
	path, _ := fileOf(source)
	kine := runKine(t, source)
	fill(t, kine.Client, 5, 100)
	keys := dump(t, kine.Client)
	kine.stop()
	files := func() map[string][32]byte {
		sums := map[string][32]byte{}
		names, _ := filepath.Glob(path + "*")
		for _, name := range names {
			// SQLite rebuilds that index of the journal whenever it opens a database.
			if data, err := os.ReadFile(name); !strings.HasSuffix(name, "-shm") {
				must(t, err)
				sums[name] = sha256.Sum256(data)
			}
		}
		return sums
	}
	check := func(count int) {
		t.Helper()
		before, store := files(), storetest.SQLite(t)
		wantSame(t, "the number of files", len(before), count)
		result := succeed(t, "import", "--from", "sqlite://file:"+path+"?mode=rwc&_journal=WAL", "--endpoint", store)
		wantSame(t, "the source's files", files(), before)
		wantSame(t, "the keys", dump(t, runPawl(t, store).Client), keys)
		if !strings.Contains(result.Stderr, "Copying: 6 of 6 keys (100%)") ||
			!strings.Contains(result.Stdout, "Imported and verified 6 keys") {
			t.Errorf("the output is %+v", result)
		}
	}
	check(2)
	// Opening it to write, and closing it, folds the journal into the file.
	refuseToServe(t, "has not been imported", source)
	must(t, os.Remove(path+".lock"))
	check(1)
}

func TestAKilledImportCanBeRunAgain(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, _ database) {
		db := fresh(t)
		kine := runKine(t, db)
		fill(t, kine.Client, 50, 256<<10)
		keys := dump(t, kine.Client)
		kine.stop()
		// This also empties SQLite's journal.
		refuseToServe(t, "has not been imported", db)

		// It reports progress before it commits, so a full pipe holds it in the transaction.
		cmd := exec.Command(storetest.Binary(t), "import", "--from", db, "--endpoint", db)
		cmd.Stderr, cmd.Env = fullPipe(t), []string{}
		process, err := child.Start(cmd)
		must(t, err)
		defer process.Kill()
		eventually(t, func() error { return hasUncommittedRows(t, db) })
		process.Kill()

		refuseToServe(t, "has not been imported", db)
		succeed(t, "import", "--from", db, "--endpoint", db)
		wantSame(t, "the keys", dump(t, runPawl(t, db).Client), keys)
	})
}

func fullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(reader.Close(), writer.Close())) })
	for written := 0; written == 0; {
		must(t, writer.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		written, _ = writer.Write(make([]byte, 4<<20))
	}
	return writer
}

func hasUncommittedRows(t *testing.T, db string) error {
	if path, isFile := fileOf(db); isFile {
		if info, err := os.Stat(path + "-wal"); err != nil || info.Size() < 4<<20 {
			return errors.New("the journal has not grown")
		}
		return nil
	}
	if strings.HasPrefix(db, "mysql://") {
		pool, err := mysqlserver.Connect(db)
		must(t, err)
		defer pool.Close()
		return pool.QueryRowContext(t.Context(), `SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED;
			SELECT revision FROM pawl_changes LIMIT 1`).Scan(new(int64))
	}
	conn, err := pgx.Connect(t.Context(), db)
	must(t, err)
	defer conn.Close(t.Context())
	var pid int
	return conn.QueryRow(t.Context(), `SELECT pid FROM pg_stat_activity
		WHERE datname = current_database() AND state = 'idle in transaction' AND query ILIKE 'copy%pawl_changes%'`).Scan(&pid)
}

func TestKineGoesOnFromARestoredStore(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, other database) {
		store, kineDB := other(t), fresh(t)
		succeed(t, "restore", smallBackup(t), "--endpoint", store)
		pawl := runPawl(t, store)
		head := put(t, pawl.Client, "/beyond/32/bits", "x")
		pawl.stop()
		succeed(t, "export", "--to", kineDB, "--endpoint", store)

		kine := runKine(t, kineDB)
		wantSame(t, "a key", dump(t, kine.Client)["/beyond/32/bits"], key{Value: "x", Create: head, Mod: head})
		if _, err := kine.Get(patiently(t), "/kept", clientv3.WithRev(head-1)); !errors.Is(err, rpctypes.ErrCompacted) {
			t.Errorf("a read of history that kine lacks gave %v", err)
		}
		// A client that had seen everything need not list again.
		watch := kine.Watch(patiently(t), "/kept", clientv3.WithRev(head+1))
		next := put(t, kine.Client, "/kept", "changed")
		if seen := <-watch; next <= head || len(seen.Events) != 1 || seen.Events[0].Kv.ModRevision != next {
			t.Fatalf("after revision %d kine wrote %d, and a watch gave %+v", head, next, seen)
		}
		_, err := kine.Compact(patiently(t), next)
		must(t, err)
		keys := dump(t, kine.Client)
		values := []string{keys["/kept"].Value, keys["/beyond/32/bits"].Value}
		wantSame(t, "the values after a compaction", values, []string{"changed", "x"})
	})
}

func TestKineIsNotMistakenForEtcd(t *testing.T) {
	t.Parallel()
	kine := runKine(t, storetest.SQLite(t))
	refuse(t, "if it is kine, stop it and name its database",
		"import", "--from", kine.Endpoints()[0], "--endpoint", storetest.SQLite(t))
}

func TestPasswordsStayOutOfTheOutput(t *testing.T) {
	t.Parallel()
	source, store := pgserver.Database(t), storetest.SQLite(t)
	runKine(t, source).stop()
	parsed, err := url.Parse(source)
	must(t, err)
	password, _ := parsed.User.Password()
	run := func(code int, variable, value string, args ...string) {
		t.Helper()
		result := storetest.Command{Args: append(args, "--endpoint", store), Env: []string{variable + "=" + value + "\r"}}.Run(t)
		if output := fmt.Sprint(result); result.ExitCode != code || strings.Contains(output, password) {
			t.Errorf("%s with %s gave %s", args[0], value, output)
		}
	}
	run(0, "PAWL_STORE_IMPORT_FROM", source, "import")
	run(0, "PAWL_STORE_EXPORT_TO", source, "export", "--overwrite")
	for _, bad := range []string{
		strings.Replace(source, password, password+"x", 1),
		strings.Replace(source, password, "/"+password, 1),
		strings.Replace(source, "sslmode=disable", "sslmode=nonsense&password="+password, 1),
		"https://root:" + password + "/@" + parsed.Host,
		"https://root:" + password + ",x@" + parsed.Host,
		"root:" + password + "@" + parsed.Host,
	} {
		run(1, "PAWL_STORE_IMPORT_FROM", bad, "import")
		run(1, "PAWL_STORE_EXPORT_TO", bad, "export")
	}
	run(1, "PAWL_STORE_IMPORT_FROM", "", "import", source)
	run(1, "PAWL_STORE_IMPORT_FROM", "", "import")
}
