package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

// replicaPair has two processes that reach the primary by an address that can be moved.
type replicaPair struct {
	primary, replica *mysqlserver.Server
	database         string
	nodes            []*node
}

func startReplicaPair(t *testing.T) replicaPair {
	t.Helper()
	primary := mysqlserver.StartForTest(t, mysqlserver.Options{Replicable: true})
	replica, err := primary.StartReplica(t.Context())
	must(t, err)
	t.Cleanup(func() { replica.Close() })
	database := newDatabase(t, primary)
	return replicaPair{primary, replica, database, []*node{startProxiedNode(t, database), startProxiedNode(t, database)}}
}

func (p replicaPair) awaitReplica(t *testing.T) {
	t.Helper()
	name := mysqlserver.DatabaseName(p.database)
	head, replica := scalar[int64](t, p.database, `SELECT seq FROM pawl_anchor`), connect(t, p.replica.URL(name))
	defer replica.Close()
	eventually(t, "the replica to catch up", func() bool {
		var seq int64
		return replica.QueryRowContext(t.Context(), `SELECT seq FROM pawl_anchor`).Scan(&seq) == nil && seq >= head
	})
}

func (p replicaPair) moveAddress() {
	for _, n := range p.nodes {
		n.proxy.redirect(p.replica.Addr())
	}
}

// The old primary stays up, and keeps the connections that it has.
func TestPromotionOfAReplicaThatMissedWrites(t *testing.T) {
	t.Parallel()
	p := startReplicaPair(t)
	r := beforeRewind(t, p.nodes, func() {
		p.awaitReplica(t)
		must(t, p.replica.Exec(t.Context(), `STOP REPLICA IO_THREAD`))
	})

	// read_only lets this user write. A backup only reads.
	onReplica := "--endpoint=" + p.replica.AdminURL(mysqlserver.DatabaseName(p.database))
	args := []string{onReplica, "--listen-address=" + storetest.ReserveAddress(t), "--metrics-bind-address=0"}
	for _, c := range [][2]string{{"OFF", "_SQL_Running=Yes) with read_only off"}, {"ON", "it has read_only on, as a replica does"}} {
		must(t, p.replica.Exec(t.Context(), `SET GLOBAL read_only = `+c[0]))
		process := storetest.Command{Args: args}.Launch(t)
		process.WaitLog(c[1])
		process.Stop()
	}
	if result := storetest.Run(t, "backup", t.TempDir()+"/backup", onReplica); result.ExitCode != 0 {
		t.Errorf("a backup of the replica gave %+v", result)
	}

	r.stayBusy()
	p.moveAddress()
	must(t, p.primary.Exec(t.Context(), `SET GLOBAL read_only = ON`))
	for _, n := range p.nodes {
		_, err := n.tryList()
		expectUnavailable(t, err, "read_only")
	}
	must(t, p.replica.Promote(t.Context()))
	r.verify()
}

func TestSemiSynchronousReplica(t *testing.T) {
	t.Parallel()
	p := startReplicaPair(t)
	must(t, p.primary.Synchronize(t.Context()))
	source := "source"
	if p.primary.IsMariaDB() {
		source = "master"
	}
	// With AFTER_COMMIT, which is MariaDB's default, the server itself shows a commit that the replica lacks.
	for _, point := range []string{"AFTER_SYNC", "AFTER_COMMIT"} {
		must(t, p.primary.Exec(t.Context(), fmt.Sprintf(`SET GLOBAL rpl_semi_sync_%s_wait_point = %s`, source, point)))
		p.nodes[0].put("key", "replicated")
		must(t, p.replica.Exec(t.Context(), `STOP REPLICA IO_THREAD`))
		answered := make(chan error, 1)
		go func() {
			_, err := p.nodes[0].tryPut("key", "waiting")
			answered <- err
		}()
		eventually(t, "the commit to wait", func() bool {
			return scalar[bool](t, p.database, `SELECT count(*) > 0 FROM information_schema.processlist
				WHERE state LIKE '%semi-sync%'`)
		})
		if values, err := p.nodes[1].tryList(); err == nil && values["key"] != "replicated" {
			t.Fatalf("with %s, a reader saw %q, which the replica lacks", point, values["key"])
		} else if err != nil && point == "AFTER_SYNC" {
			t.Fatalf("reads failed while a commit waited: %v", err)
		}
		clock.Elapse(100 * time.Millisecond)
		if len(answered) > 0 {
			expectUnavailable(t, <-answered, "pawl-store: ")
		}
		must(t, p.replica.Exec(t.Context(), `START REPLICA IO_THREAD`))
		eventually(t, "the commit to show", func() bool {
			values, _ := p.nodes[1].tryList()
			return values["key"] == "waiting"
		})
	}

	expectNoLossInFailover(t, p.nodes, func() {
		must(t, p.primary.Crash(t.Context()))
		must(t, p.replica.Promote(t.Context()))
		p.moveAddress()
	})
}

func dumpMySQL(t *testing.T, database string) string {
	t.Helper()
	text, err := mysqlserver.Shared(t).Dump(t.Context(), database).Output()
	must(t, err)
	return string(text)
}

func loadMySQL(t *testing.T, database, text string) {
	t.Helper()
	// Tables that are created anew within the second look like the same ones.
	eventually(t, "the next second", func() bool {
		return scalar[bool](t, database, `SELECT now() > create_time FROM information_schema.tables
			WHERE table_schema = database() AND table_name = 'pawl_anchor'`)
	})
	load := mysqlserver.Shared(t).Load(t.Context(), database)
	load.Stdin = strings.NewReader(text)
	if output, err := load.CombinedOutput(); err != nil {
		t.Fatalf("load the dump: %v\n%s", err, output)
	}
}

// A dump replaces the tables one by one, while the processes go on writing.
func TestHalfAMySQLDumpIsNotServed(t *testing.T) {
	t.Parallel()
	database := mysqlserver.Database(t)
	var parts []string
	r := beforeRewind(t, startNodes(t, 2, database), func() { parts = strings.SplitAfter(dumpMySQL(t, database), "UNLOCK TABLES;") })
	r.stayBusy()
	header, _, _ := strings.Cut(parts[0], "DROP TABLE")
	// Service resumes with the log, so all that changes must be back by then.
	log := slices.IndexFunc(parts, func(part string) bool { return strings.Contains(part, "CREATE TABLE `pawl_log`") })
	if rest := strings.Join(parts[log+1:], ""); strings.Count(rest, "CREATE TABLE") != 1 || !strings.Contains(rest, "pawl_meta") {
		t.Errorf("want only pawl_meta after the log, got %.2000s", rest)
	}
	for _, part := range parts[:log] {
		loadMySQL(t, database, header+part)
		for _, n := range r.nodes {
			_, err := n.tryList()
			expectUnavailable(t, err, "being restored")
		}
	}
	loadMySQL(t, database, header+strings.Join(parts[log:], ""))
	r.verify()
}
