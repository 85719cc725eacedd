package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"pawl.dev/pawl/internal/devcluster/pgserver"
)

const rewinds = "pawl_store_rewinds_total"

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(program), err, output)
	}
}

func dump(t *testing.T, server *pgserver.Server, database string) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "dump")
	run(t, server.Program("pg_dump"), "--format=custom", "--file="+file, "--dbname="+database)
	return file
}

func restore(t *testing.T, server *pgserver.Server, database, file string, flags ...string) {
	t.Helper()
	run(t, server.Program("pg_restore"), append(flags, "--exit-on-error", "--dbname="+database, file)...)
}

// eitherOf names both servers in one URL, as for a failover.
func eitherOf(database string, primary, standby *pgserver.Server) string {
	return strings.Replace(database, primary.Addr(), primary.Addr()+","+standby.Addr(), 1)
}

func startStandby(t *testing.T, primary *pgserver.Server) *pgserver.Server {
	t.Helper()
	standby, err := primary.StartStandby(t.Context())
	must(t, err)
	t.Cleanup(func() { standby.Close() })
	return standby
}

// keepWriting puts new keys through each node, whatever the errors. stop returns the revision of each that was acknowledged.
func keepWriting(t *testing.T, nodes []*node) (stop func() map[string]int64) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	acknowledged := make([]map[string]int64, len(nodes))
	for i, n := range nodes {
		acknowledged[i] = map[string]int64{}
		writers.Go(func() {
			for count := 0; pause(ctx, 5*time.Millisecond); count++ {
				name := fmt.Sprintf("busy-%d-%d", i, count)
				if revision, err := n.tryPut(name, "x"); err == nil {
					acknowledged[i][name] = revision
				}
			}
		})
	}
	return func() map[string]int64 {
		cancel()
		writers.Wait()
		all := map[string]int64{}
		for _, some := range acknowledged {
			maps.Copy(all, some)
		}
		return all
	}
}

// rewinding follows clients through a rewind of their database.
type rewinding struct {
	t     *testing.T
	nodes []*node
	// lost is the last revision that the clients are known to have seen.
	lost        int64
	watches     []func() *pb.WatchResponse
	stopWriting func() map[string]int64
}

// beforeRewind writes what the rewind keeps, calls save, and writes what it loses.
func beforeRewind(t *testing.T, nodes []*node, save func()) *rewinding {
	t.Helper()
	r := &rewinding{t: t, nodes: nodes, stopWriting: func() map[string]int64 { return nil }}
	nodes[0].put("changed", "old")
	save()
	for _, n := range nodes {
		n.awaitRecovery()
		n.put("lost", "new")
		r.lost = n.put("changed", "new")
	}
	for _, n := range nodes {
		n.list() // A process can miss only what it has seen.
	}
	return r
}

// stayBusy keeps watches open and writes coming until verify.
func (r *rewinding) stayBusy() {
	for _, n := range r.nodes {
		r.watches = append(r.watches, n.watchFrom(r.lost+1))
	}
	r.stopWriting = keepWriting(r.t, r.nodes)
}

func (r *rewinding) verify() {
	t := r.t
	t.Helper()
	for _, n := range r.nodes {
		n.awaitRecovery()
		r.watches = append(r.watches, n.watchFrom(r.lost+1))
	}
	floor := r.nodes[0].count("pawl_store_compacted_revision")
	if floor <= r.lost {
		t.Fatalf("the floor is %d, so the rewind from revision %d went unnoticed", floor, r.lost)
	}
	for _, next := range r.watches {
		response := next()
		for ; !response.Canceled; response = next() {
			if last := response.Events[len(response.Events)-1]; last.Kv.ModRevision >= floor {
				t.Fatalf("a watch went on across the rewind: %v", last)
			}
		}
		if response.CompactRevision != floor {
			t.Errorf("a watch was cancelled with compact_revision %d, want %d", response.CompactRevision, floor)
		}
	}
	busy := r.stopWriting()
	revisions := slices.Collect(maps.Values(busy))
	for i, n := range r.nodes {
		revision := n.put(fmt.Sprint("after-", i), "x")
		if revisions = append(revisions, revision); revision <= floor {
			t.Errorf("a write after the leap to %d got revision %d", floor, revision)
		}
		if _, err := n.do(n.ctx(), request{Verb: verbList, At: r.lost}); !errors.Is(err, rpctypes.ErrGRPCCompacted) {
			t.Errorf("a list at a lost revision gave %v", err)
		}
		values := n.list()
		if values["changed"] != "old" || values["lost"] != "" {
			t.Errorf("after the rewind, changed is %q and lost is %q", values["changed"], values["lost"])
		}
		for name, revision := range busy {
			if revision > floor && values[name] == "" {
				t.Errorf("%s was acknowledged after the leap, and is gone", name)
			}
		}
	}
	if slices.Sort(revisions); revisions[0] <= r.lost || len(slices.Compact(slices.Clone(revisions))) != len(revisions) {
		t.Errorf("a revision was used twice: after %d came %v", r.lost, revisions)
	}
	if leaps := total(r.nodes, rewinds); leaps != 1 {
		t.Errorf("the store leapt %d times", leaps)
	}
}

func TestPromotionOfAStandbyThatMissedWrites(t *testing.T) {
	t.Parallel()
	primary := pgserver.StartForTest(t, pgserver.Options{})
	database, standby := newDatabase(t, primary), startStandby(t, primary)
	r := beforeRewind(t, startNodes(t, 2, eitherOf(database, primary, standby)), func() {
		admin := primary.AdminURL("postgres")
		written := scalar[string](t, admin, `SELECT pg_current_wal_lsn()::text`)
		eventually(t, "the standby to catch up", func() bool {
			return scalar[bool](t, admin, `SELECT count(*) > 0 FROM pg_stat_replication WHERE flush_lsn >= '`+written+`'`)
		})
		must(t, standby.Stop(t.Context()))
	})
	r.stayBusy()
	must(t, primary.Crash(t.Context()))
	must(t, standby.Resume(t.Context()))
	must(t, standby.Promote(t.Context()))
	r.verify()
}

func TestRestoreOfADumpUnderRunningProcesses(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		var restore func()
		r := beforeRewind(t, startNodes(t, 2, database), func() { restore = e.dump(t, database) })
		r.stayBusy()
		restore()
		r.verify()
	})
}

// A parallel restore finishes the small tables first, so for a while there is a log without the keys.
func TestHalfARestoreIsNotServed(t *testing.T) {
	t.Parallel()
	server, database := pgserver.Shared(t), pgserver.Database(t)
	var file string
	r := beforeRewind(t, startNodes(t, 2, database), func() { file = dump(t, server, database) })
	r.stayBusy()
	restore(t, server, database, file, "--clean", "--if-exists", "--section=pre-data")
	restore(t, server, database, file, "--data-only",
		"--table=pawl_log", "--table=pawl_meta", "--table=pawl_sweep", "--table=pawl_leases")
	for _, n := range r.nodes {
		values, err := n.tryList()
		if err == nil {
			t.Fatalf("half a restore was served: %v", values)
		}
		expectUnavailable(t, err, "being restored")
	}
	restore(t, server, database, file, "--data-only", "--table=pawl_changes")
	restore(t, server, database, file, "--section=post-data")
	r.verify()
}

func (r *rewinding) whileStopped(change func()) {
	for _, n := range r.nodes {
		n.Kill()
	}
	change()
	for _, n := range r.nodes {
		n.Restart()
	}
}

func TestRestoreOfADumpWhileStopped(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		nodes := startNodes(t, 2, database)
		var restore func()
		// The second dump is of a store that has just leapt, and each is restored twice.
		for range 2 {
			r := beforeRewind(t, nodes, func() { restore = e.dump(t, database) })
			for range 2 {
				r.watches = nil
				r.whileStopped(restore)
				r.verify()
				r.lost = nodes[0].put("lost", "again")
			}
			_, err := nodes[0].DeleteRange(nodes[0].ctx(), &pb.DeleteRangeRequest{Key: []byte(keyPrefix + "lost")})
			must(t, err)
		}
	})
}

// New servers that are set up alike give a restored table the same object ID, on the same timeline.
func TestRestoreOfADumpOntoAnIdenticalServer(t *testing.T) {
	t.Parallel()
	original := pgserver.Database(t)
	startNode(t, original).Kill()
	file := dump(t, pgserver.Shared(t), original)
	onNewServer := func() (*pgserver.Server, string, []*node) {
		server := pgserver.StartForTest(t, pgserver.Options{})
		database := newDatabase(t, server)
		restore(t, server, database, file)
		return server, database, startNodes(t, 1, database)
	}
	server, database, nodes := onNewServer()
	r := beforeRewind(t, nodes, func() { file = dump(t, server, database) })
	_, _, r.nodes = onNewServer()
	r.verify()
}

// Only a process that saw the lost writes can tell, so this rewind is not tried with all of them stopped.
func TestCopyOfTheDataDirectoryPutBack(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		server := e.start(t)
		data := server.DataDir()
		r := beforeRewind(t, startNodes(t, 2, newDatabase(t, server)), func() {
			must(t, server.Stop(t.Context()))
			run(t, "cp", "-Rp", data, data+".copy")
			must(t, server.Resume(t.Context()))
		})
		r.stayBusy()
		must(t, server.Stop(t.Context()))
		must(t, os.Rename(data, data+".lost"))
		must(t, os.Rename(data+".copy", data))
		must(t, server.Resume(t.Context()))
		r.verify()
	})
}

func TestLeapThatLosesItsConnection(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		n := startProxiedNode(t, database)
		var restore func()
		r := beforeRewind(t, []*node{n}, func() { restore = e.dump(t, database) })
		r.stayBusy()
		var lost <-chan struct{}
		for range 10 {
			lost = n.proxy.trap(commitsUnderLock, loseRequest)
		}
		restore()
		await(t, "attempts to leap", lost)
		r.verify()
	})
}
