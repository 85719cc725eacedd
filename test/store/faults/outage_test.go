package faults

import (
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	_ "modernc.org/sqlite"

	"pawl.dev/pawl/test/store/storetest"
)

func expectUnavailable(t *testing.T, err error, cause string) {
	t.Helper()
	if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), cause) {
		t.Errorf("want Unavailable because of %q, got: %v", cause, err)
	}
}

// expectEvent requires that a watch's next response is one event.
func expectEvent(t *testing.T, next func() *pb.WatchResponse, revision int64) {
	t.Helper()
	if response := next(); len(response.Events) != 1 || response.Events[0].Kv.ModRevision != revision {
		t.Errorf("want the event of revision %d, got %v", revision, response)
	}
}

func TestUnreachableDatabase(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		server := e.start(t)
		database := newDatabase(t, server)
		n := startNode(t, database)
		next := n.watchFrom(n.put("key", "before") + 1)
		stranded, err := n.openWatch(n.ctx(), "", 0)
		must(t, err)

		must(t, server.Stop(t.Context()))
		// Its stream ends, so that the client can go to a process that still has the database.
		for err == nil {
			_, err = stranded.Recv()
		}
		expectUnavailable(t, err, "pawl-store: ")
		eventually(t, "health to be NOT_SERVING", func() bool { return !n.isServing() })
		_, readErr := n.tryList()
		expectUnavailable(t, readErr, "connection refused")
		_, writeErr := n.tryPut("key", "during")
		expectUnavailable(t, writeErr, "connection refused")
		n.WaitLog("the database is failing")

		must(t, server.Resume(t.Context()))
		n.awaitRecovery()
		if value := n.list()["key"]; value != "before" {
			t.Errorf("after the outage the key is %q", value)
		}
		expectEvent(t, next, n.put("key", "after"))
		n.WaitLog("the database has recovered")
		password := regexp.MustCompile(`:(\w+)@`).FindStringSubmatch(database)[1]
		if strings.Contains(fmt.Sprint(readErr, writeErr, n.Logs()), password) {
			t.Error("the password is in an error or in the log")
		}
	})
}

func TestSilentDatabase(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		n := startProxiedNode(t, e.shared(t))
		next := n.watchFrom(n.put("key", "before") + 1)
		silent, answering := make(chan struct{}, 100), make(chan struct{})
		for range cap(silent) {
			n.proxy.trap(pulls, func(l *link, f flight) {
				silent <- struct{}{}
				pauseUntil(t.Context(), answering)
				l.send(f.bytes)
			})
		}
		await(t, "a query that gets no answer", silent)
		_, err := n.tryList()
		expectUnavailable(t, err, "the database did not answer in time")
		eventually(t, "health to be NOT_SERVING", func() bool { return !n.isServing() })
		close(answering)
		n.awaitRecovery()
		expectEvent(t, next, n.put("key", "after"))
	})
}

const newerSchema = "it has version 99 and this build knows version"

func expectRefusalToStart(t *testing.T, endpoint string, says ...string) {
	t.Helper()
	result := storetest.Run(t, "--endpoint="+endpoint, "--listen-address="+storetest.ReserveAddress(t),
		"--metrics-bind-address=0")
	for _, text := range says {
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, text) {
			t.Errorf("the start gave %+v, want a refusal that says %q", result, text)
		}
	}
}

func TestSchemaRaisedUnderARunningProcess(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		n := startNode(t, database)
		revision := n.put("key", "before")
		execute(t, database, `UPDATE pawl_meta SET version = 99`)
		_, err := n.tryPut("key", "after")
		expectUnavailable(t, err, newerSchema)
		_, err = n.tryList()
		expectUnavailable(t, err, newerSchema)
		eventually(t, "health to be NOT_SERVING", func() bool { return !n.isServing() })
		n.WaitLog(newerSchema)
		expectRefusalToStart(t, database, newerSchema, "upgrade pawl-store")
		if head := scalar[int64](t, database, `SELECT max(revision) FROM pawl_log`); head != revision {
			t.Errorf("the head went from %d to %d in a schema that the store does not know", revision, head)
		}
	})
}

// The lock on the file keeps a newer release from raising the schema under a running process.
func TestSchemaRaisedOnSQLite(t *testing.T) {
	t.Parallel()
	endpoint := storetest.SQLite(t)
	startNode(t, endpoint).Kill()
	db, err := sql.Open("sqlite", strings.TrimPrefix(endpoint, "sqlite://"))
	must(t, err)
	_, err = db.Exec(`UPDATE pawl_meta SET version = 99`)
	must(t, err)
	must(t, db.Close())
	expectRefusalToStart(t, endpoint, newerSchema, "upgrade pawl-store")
}

func TestLongSnapshotStopsNoWrites(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		nodes := startNodes(t, 2, database)
		head := nodes[0].put("key", "first")
		// This is how a dump begins.
		begin := `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
		LOCK pawl_meta, pawl_sweep, pawl_log, pawl_changes, pawl_leases IN ACCESS SHARE MODE; SELECT FROM pawl_log`
		if isMySQL(database) {
			begin = `START TRANSACTION WITH CONSISTENT SNAPSHOT; SELECT count(*) FROM pawl_anchor, pawl_changes, pawl_cursor, pawl_log`
		}
		reader := session(t, database, begin)
		for i := range 500 {
			head = nodes[i%2].put("key", fmt.Sprint(i))
		}
		_, err := nodes[0].Compact(nodes[0].ctx(), &pb.CompactionRequest{Revision: head})
		must(t, err)
		eventually(t, "the sweep", func() bool { return scalar[int](t, database, `SELECT count(*) FROM pawl_changes`) <= 2 })
		nodes[1].put("key", "last")
		var seen []byte
		must(t, reader.QueryRowContext(t.Context(), `SELECT value FROM pawl_changes ORDER BY revision DESC LIMIT 1`).Scan(&seen))
		if string(seen) != "first" {
			t.Errorf("the snapshot did not stay open: it sees %q", seen)
		}
	})
}
