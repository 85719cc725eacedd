package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/test/store/storetest"
)

func TestMySQLSettingsThatBreakThePromiseAreNamed(t *testing.T) {
	t.Parallel()
	server := mysqlserver.StartForTest(t, mysqlserver.Options{Replicable: true})
	database := newDatabase(t, server)
	set := func(name, value string) {
		must(t, server.Exec(t.Context(), fmt.Sprintf("SET GLOBAL %s = %s", name, value)))
	}
	for _, c := range [][3]string{
		{"innodb_flush_log_at_trx_commit", "2", "1"}, {"sync_binlog", "0", "1"},
		{"binlog_format", "STATEMENT", "ROW"}, {"max_allowed_packet", "4194304", "16777216"},
	} {
		set(c[0], c[1])
		expectRefusalToStart(t, database, c[0]+"="+c[1], "set it to")
		set(c[0], c[2])
	}

	// These change under open connections, and this user's writes get past read_only.
	n := startNode(t, server.AdminURL(mysqlserver.DatabaseName(database)))
	for _, c := range [][3]string{{"sync_binlog", "0", "1"}, {"read_only", "ON", "OFF"}} {
		next := n.watchFrom(n.put("key", "before") + 1)
		set(c[0], c[1])
		_, err := n.tryPut("key", "during")
		expectUnavailable(t, err, c[0])
		eventually(t, "health to be NOT_SERVING", func() bool { return !n.isServing() })
		set(c[0], c[2])
		n.awaitRecovery()
		expectEvent(t, next, n.put("key", "after"))
	}
}

// The reserve is made anew each time that it is lent, and the binary log may be on the same full disk.
func TestTheReserveStaysOutOfTheBinaryLog(t *testing.T) {
	t.Parallel()
	server := mysqlserver.StartForTest(t, mysqlserver.Options{Replicable: true})
	must(t, server.Exec(t.Context(), `SET GLOBAL binlog_format = ROW`))
	database := newDatabase(t, server)
	startNode(t, database)
	eventually(t, "the reserve", func() bool { return scalar[int](t, database, `SELECT count(*) FROM pawl_filler`) == 1000 })
	sizeOf := func(pattern string) (bytes int64) {
		paths, err := filepath.Glob(filepath.Join(server.DataDir(), pattern))
		must(t, err)
		for _, path := range paths {
			info, err := os.Stat(path)
			must(t, err)
			bytes += info.Size()
		}
		return bytes
	}
	if reserved, logged := sizeOf("*/pawl_filler.ibd"), sizeOf("binlog.*"); reserved < 7e6 || logged == 0 || logged > reserved/16 {
		t.Errorf("a reserve of %d bytes took %d in the binary log", reserved, logged)
	}
}

// MariaDB's max_allowed_packet is the least that is accepted, and a zero byte is escaped as two.
func TestCommitsLargerThanAPacket(t *testing.T) {
	t.Parallel()
	const keys, keyBytes = 10, 1 << 20
	database := mysqlserver.Database(t)
	nodes := startNodes(t, 2, database)
	value := strings.Repeat("\x00", 2<<20-keyBytes-100)
	for i := range keys {
		nodes[i%2].put(fmt.Sprint(i, strings.Repeat("\x00", keyBytes)), value)
	}
	for _, got := range nodes[0].list() {
		if got != value {
			t.Fatalf("a value of %d bytes came back as %d", len(value), len(got))
		}
	}
	deleted, err := nodes[0].DeleteRange(nodes[0].ctx(), &pb.DeleteRangeRequest{Key: allKeys().Key, RangeEnd: allKeys().RangeEnd})
	must(t, err)
	if left := len(nodes[1].list()); deleted.Deleted != keys || left != 0 {
		t.Errorf("%d keys were deleted, and the other process has %d left", deleted.Deleted, left)
	}
}

// Someone else's transaction, or a dump without --single-transaction, can hold a lock for any time.
func TestWritesWaitOutALockOnMySQL(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{
		"on a row":   `BEGIN; SELECT * FROM pawl_anchor FOR UPDATE`,
		"on a table": `LOCK TABLES pawl_changes READ`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := mysqlserver.Database(t)
			n := startNode(t, database)
			next := n.watchFrom(n.put("key", "before") + 1)
			holder := session(t, database, lock)
			if _, err := n.tryPut("key", "during"); err == nil {
				t.Error("a write got past the lock")
			}
			if value := n.list()["key"]; value != "before" {
				t.Errorf("meanwhile the key is %q", value)
			}
			_, err := holder.ExecContext(t.Context(), `UNLOCK TABLES; ROLLBACK`)
			must(t, err)
			// The write that got no answer may land now.
			for after, last := n.put("key", "after"), int64(0); last < after; {
				events := next().Events
				last = events[len(events)-1].Kv.ModRevision
			}
			if value := n.list()["key"]; value != "after" {
				t.Errorf("in the end the key is %q", value)
			}
		})
	}
}

func TestMySQLMistakesEndTheStart(t *testing.T) {
	t.Parallel()
	server, database := mysqlserver.Shared(t), mysqlserver.Database(t)
	expectRefusalToStart(t, strings.Replace(database, "@", "wrong@", 1), "refused the login")
	expectRefusalToStart(t, server.URL("forbidden"), "lacks a privilege")
	expectRefusalToStart(t, database+"?no_such_setting=1", "no_such_setting", "check the endpoint")
	storetest.Start(t, server.URL("db-is`Created"))
}
