package trouble

// testdata/0ad87eb holds what the binary of that commit wrote, and what it answered when asked for it: a SQLite file and its
// journal as kill -9 left them, a dump of PostgreSQL, and a backup. Users have files like these, so a failure here is never
// cured by changing them. With PAWL_RELEASED_FIXTURES=DIR, TestWriteFixtures makes such a folder.

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/test/store/storetest"
)

const (
	releasedCommit = "0ad87eb"
	releasedDir    = "testdata/" + releasedCommit
	releasedBackup = releasedDir + "/store.backup"
	releasedKeys   = 26
	// releasedFloor is where writeHistory compacts.
	releasedFloor = 23
	century       = 100 * 365 * 24 * 60 * 60
)

// releasedProgram returns $PAWL_RELEASED_STORE_BINARY, or else builds the commit from the repository's history once.
func releasedProgram(t *testing.T) string {
	t.Helper()
	if path := os.Getenv("PAWL_RELEASED_STORE_BINARY"); path != "" {
		return path
	}
	path, err := filepath.Abs("../../../bin/pawl-store-" + releasedCommit)
	must(t, err)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	archive, err := exec.Command("git", "-C", "../../..", "archive", releasedCommit).Output()
	if err != nil {
		t.Skipf("this checkout lacks commit %s; fetch it, or set PAWL_RELEASED_STORE_BINARY", releasedCommit)
	}
	build := exec.Command("sh", "-c", `tar -x && go build -buildvcs=false -ldflags=-w -o "$0" ./cmd/pawl-store`, path)
	build.Dir, build.Stdin = t.TempDir(), bytes.NewReader(archive)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", releasedCommit, err, output)
	}
	return path
}

func startReleased(t *testing.T, program, database string) *storetest.Process {
	t.Helper()
	address := storetest.ReserveAddress(t)
	args := []string{"--endpoint=" + database, "--listen-address=" + address, "--metrics-bind-address=0"}
	p := storetest.Command{Program: program, Args: args}.Launch(t)
	p.URL = "http://" + address
	p.WaitServing()
	return p
}

// writeHistory leaves every kind of row, on both sides of the floor.
func writeHistory(t *testing.T, client *clientv3.Client) {
	do := func(ops ...clientv3.Op) {
		_, err := client.Txn(patient(t)).Then(ops...).Commit()
		must(t, err)
	}
	for i := range 20 {
		do(clientv3.OpPut(fmt.Sprintf("/registry/configmaps/default/%02d", i), strings.Repeat("data ", 10*i)))
	}
	do(clientv3.OpPut("/registry/secrets/default/large", strings.Repeat("large ", 4000)), clientv3.OpPut("/gone/early", "x"))
	do(clientv3.OpDelete("/gone/early"), clientv3.OpPut("/registry/configmaps/default/01", "second"))
	_, err := client.Compact(patient(t), releasedFloor)
	must(t, err)
	leases := clientv3.RetryLeaseClient(client)
	for id := range int64(2) {
		_, err := leases.LeaseGrant(patient(t), &pb.LeaseGrantRequest{ID: 7 + id, TTL: century})
		must(t, err)
	}
	do(clientv3.OpPut("/registry/events/default/started", "k8s\x00\xff\r\n", clientv3.WithLease(7)))
	do(clientv3.OpPut("\x00\xffbinary", "one of three"), clientv3.OpPut("/Empty", ""), clientv3.OpPut("/empty ", "three"))
	do(clientv3.OpPut("/gone/a", "x"), clientv3.OpPut("/gone/b", "y"), clientv3.OpPut("/again", "first life"))
	do(clientv3.OpDelete("/gone/", clientv3.WithPrefix()), clientv3.OpDelete("/again"))
	do(clientv3.OpPut("/again", "second life"), clientv3.OpPut("/registry/configmaps/default/01", "third"))
}

func describe(kv *mvccpb.KeyValue) string {
	if kv == nil {
		return "nothing"
	}
	return fmt.Sprintf("%q created %d, modified %d, version %d, lease %d, %d bytes %.4x",
		kv.Key, kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease, len(kv.Value), sha256.Sum256(kv.Value))
}

// contents lists the keys and leases, which a restore keeps.
func contents(t *testing.T, client *clientv3.Client) (text string) {
	listing, err := client.Get(patient(t), "", clientv3.WithPrefix())
	must(t, err)
	for _, kv := range listing.Kvs {
		text += describe(kv) + "\n"
	}
	leases, err := client.Leases(patient(t))
	must(t, err)
	for _, lease := range leases.Leases {
		status, err := client.TimeToLive(patient(t), lease.ID, clientv3.WithAttachedKeys())
		must(t, err)
		text += fmt.Sprintf("lease %d of %d s with %q\n", lease.ID, status.GrantedTTL, status.Keys)
	}
	return text
}

// history lists the events from the floor to the head.
func history(t *testing.T, client *clientv3.Client) (text string) {
	for response := range client.Watch(patient(t), "", clientv3.WithPrefix(), clientv3.WithRev(releasedFloor), clientv3.WithPrevKV()) {
		must(t, response.Err())
		for _, event := range response.Events {
			text += fmt.Sprintf("%s %s, after %s\n", event.Type, describe(event.Kv), describe(event.PrevKv))
		}
		if last := response.Events[len(response.Events)-1]; last.Kv.ModRevision == response.Header.Revision {
			break
		}
	}
	return text
}

func TestWriteFixtures(t *testing.T) {
	dir := os.Getenv("PAWL_RELEASED_FIXTURES")
	if dir == "" {
		t.Skip("PAWL_RELEASED_FIXTURES is not set")
	}
	must(t, os.MkdirAll(dir, 0o755))
	save := func(name string, content []byte) { must(t, os.WriteFile(filepath.Join(dir, name), content, 0o644)) }
	program, file, server := releasedProgram(t), storetest.SQLite(t), pgserver.Database(t)
	for _, database := range []string{server, file} {
		p := startReleased(t, program, database)
		client := p.Client(t)
		writeHistory(t, client)
		save("contents.txt", []byte(contents(t, client)))
		save("history.txt", []byte(history(t, client)))
		backup := storetest.Command{Program: program, Args: []string{"backup", "-", "--endpoint=" + database}}.Run(t)
		save("store.backup", []byte(backup.Stdout))
		p.Kill()
	}
	for _, suffix := range []string{"", "-wal"} {
		content, err := os.ReadFile(pathOf(file) + suffix)
		must(t, err)
		save("state.db"+suffix+".gz", pack(t, content))
	}
	dump, err := exec.Command(pgserver.Shared(t).Program("pg_dump"), "--inserts", "--no-owner", "--dbname="+server).Output()
	must(t, err)
	// Lines that start with a backslash are for psql.
	save("postgres.sql.gz", pack(t, regexp.MustCompile(`(?m)^\\.*\n`).ReplaceAll(dump, nil)))
}

func pack(t *testing.T, content []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(content)
	must(t, errors.Join(err, writer.Close()))
	return packed.Bytes()
}

func fixture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(releasedDir, name))
	must(t, err)
	if strings.HasSuffix(name, ".gz") {
		reader, err := gzip.NewReader(bytes.NewReader(content))
		must(t, err)
		content, err = io.ReadAll(reader)
		must(t, err)
	}
	return string(content)
}

func expectFixture(t *testing.T, name, got string) {
	t.Helper()
	if diff := cmp.Diff(fixture(t, name), got); diff != "" {
		t.Errorf("%s differs (-want +got):\n%s", name, diff)
	}
}

func releasedSQLite(t *testing.T) string {
	database := storetest.SQLite(t)
	for _, suffix := range []string{"", "-wal"} {
		must(t, os.WriteFile(pathOf(database)+suffix, []byte(fixture(t, "state.db"+suffix+".gz")), 0o600))
	}
	return database
}

func releasedPostgres(t *testing.T) string {
	database := pgserver.Database(t)
	storetest.Execute(t, database, fixture(t, "postgres.sql.gz"))
	return database
}

// undisturbed hides that a dump was restored, so that the database is as its last process left it.
func undisturbed(t *testing.T) string {
	database := releasedPostgres(t)
	storetest.Execute(t, database, `UPDATE pawl_log SET lineage = pawl_lineage()`)
	return database
}

func TestAReleasedDatabaseOpensWithItsHistory(t *testing.T) {
	t.Parallel()
	for name, newDatabase := range map[string]func(*testing.T) string{"SQLite": releasedSQLite, "PostgreSQL": undisturbed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := newDatabase(t)
			p := storetest.Start(t, database)
			client := p.Client(t)
			expectFixture(t, "contents.txt", contents(t, client))
			expectFixture(t, "history.txt", history(t, client))
			p.Stop()

			db := open(t, database)
			s := serve(t, db, store.Options{})
			_, err := s.Compact(patient(t), s.put("new", nil))
			must(t, err)
			eventually(t, "the sweep", func() bool { return storedChanges(t, db) == releasedKeys+1 })
			if count := s.count(); count != releasedKeys+1 {
				t.Errorf("%d keys are left", count)
			}
		})
	}
}

func TestAReleasedDumpOpensOnAServerThatHidesItsTimeline(t *testing.T) {
	t.Parallel()
	database := releasedPostgres(t)
	asAdmin(t, database, hideTimeline)
	expectFixture(t, "contents.txt", contents(t, storetest.Start(t, database).Client(t)))
}

func TestAReleasedBackupRestoresAnywhere(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		succeed(t, "restore", releasedBackup, "--endpoint="+database)
		expectFixture(t, "contents.txt", contents(t, storetest.Start(t, database).Client(t)))
	})
}

func TestTheReleasedProgramWorksBesideTodays(t *testing.T) {
	t.Parallel()
	program := releasedProgram(t)
	for _, first := range []string{"released", "today's"} {
		t.Run("on PostgreSQL that "+first+" made", func(t *testing.T) {
			t.Parallel()
			database := pgserver.Database(t)
			if first == "released" {
				startReleased(t, program, database).Kill()
			}
			shareCounter(t, storetest.Start(t, database).Client(t), startReleased(t, program, database).Client(t))
		})
	}
	t.Run("on SQLite they take turns", func(t *testing.T) {
		t.Parallel()
		database := storetest.SQLite(t)
		args := []string{"--endpoint=" + database, "--listen-address=127.0.0.1:0", "--metrics-bind-address=0"}
		today := storetest.Start(t, database)
		writeHistory(t, today.Client(t))
		expectFailure(t, storetest.Command{Program: program, Args: args}.Run(t), "has the database open")
		today.Kill()
		released := startReleased(t, program, database).Client(t)
		expectFailure(t, storetest.Run(t, args...), "has the database open")
		expectFixture(t, "contents.txt", contents(t, released))
		expectFixture(t, "history.txt", history(t, released))
	})
}

// shareCounter has all clients add to one number, and requires that each sees every step once.
func shareCounter(t *testing.T, clients ...*clientv3.Client) {
	const writersEach, steps = 2, 15
	ctx, padding := patient(t), strings.Repeat("x", 300<<10)
	var workers sync.WaitGroup
	start, err := clients[0].Put(ctx, "counter", "")
	must(t, err)
	for _, client := range clients {
		events := client.Watch(ctx, "counter", clientv3.WithRev(start.Header.Revision+1))
		workers.Go(func() {
			for seen := 0; seen < len(clients)*writersEach*steps; {
				response := <-events
				for _, event := range response.Events {
					if seen++; strings.Count(string(event.Kv.Value), "+") != seen {
						t.Errorf("event %d is of version %d", seen, event.Kv.Version)
					}
				}
				if len(response.Events) == 0 {
					t.Errorf("a watch ended after %d events: %v", seen, response.Err())
					return
				}
			}
		})
		for range writersEach {
			workers.Go(func() {
				for done := 0; done < steps; {
					read, err := client.Get(ctx, "counter")
					if err != nil {
						t.Error(err)
						return
					}
					// Some values are large enough to be sent ahead of the lock.
					value := strings.TrimRight(string(read.Kvs[0].Value), "x") + "+"
					if done%5 == 0 {
						value += padding
					}
					unchanged := clientv3.Compare(clientv3.ModRevision("counter"), "=", read.Kvs[0].ModRevision)
					if result, err := client.Txn(ctx).If(unchanged).Then(clientv3.OpPut("counter", value)).Commit(); err != nil {
						t.Error(err)
						return
					} else if result.Succeeded {
						done++
					}
				}
			})
		}
	}
	workers.Wait()
	for i, client := range clients {
		put, err := client.Put(ctx, "last", "")
		must(t, err)
		_, err = client.Compact(ctx, put.Header.Revision)
		must(t, err)
		read, err := clients[(i+1)%len(clients)].Get(ctx, "counter")
		must(t, err)
		if got := strings.Count(string(read.Kvs[0].Value), "+"); got != len(clients)*writersEach*steps {
			t.Errorf("the counter stands at %d", got)
		}
	}
}
