package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

// leased is a lease and the one revision that attached its keys.
type leased struct {
	id, revision int64
	// It was granted between these times.
	asked, answered time.Time
}

func (n *node) putLeased(seconds int64, names ...string) leased {
	n.t.Helper()
	for {
		l := leased{asked: time.Now()}
		lease, err := n.LeaseGrant(n.ctx(), &pb.LeaseGrantRequest{TTL: seconds})
		must(n.t, err)
		l.id, l.answered = lease.ID, time.Now()
		var txn pb.TxnRequest
		for _, name := range names {
			put := &pb.PutRequest{Key: []byte(keyPrefix + name), Value: []byte("x"), Lease: l.id}
			txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
		}
		response, err := n.Txn(n.ctx(), &txn)
		// A busy machine can outlast a short lease.
		if !errors.Is(err, rpctypes.ErrGRPCLeaseNotFound) || time.Since(l.asked) < time.Duration(seconds)*time.Second {
			must(n.t, err)
			l.revision = response.Header.Revision
			return l
		}
	}
}

// clockSlack allows for a process's estimate of the database's clock.
const clockSlack = time.Second

// expectDeadline requires that the lease has what is left of seconds since its grant.
func (n *node) expectDeadline(l leased, seconds int64) {
	n.t.Helper()
	granted := time.Duration(seconds) * time.Second
	most := granted - time.Since(l.answered) + clockSlack
	response, err := n.LeaseTimeToLive(n.ctx(), &pb.LeaseTimeToLiveRequest{ID: l.id})
	must(n.t, err)
	least := (granted - time.Since(l.asked) - clockSlack).Truncate(time.Second)
	if left := time.Duration(response.TTL) * time.Second; left < least || left > most {
		n.t.Errorf("the lease has %v left, want %v to %v", left, least, most)
	}
}

func TestLeaseExpiresOnce(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		nodes := startNodes(t, 3, database)
		l := nodes[0].putLeased(2, "a", "b", "c")
		var watches []func() *pb.WatchResponse
		for _, n := range nodes {
			watches = append(watches, n.watchFrom(l.revision+1))
		}
		for _, next := range watches {
			events := next().Events
			if len(events) != 3 {
				t.Fatalf("want three deletions, got %v", events)
			}
			for _, e := range events {
				if e.Type != mvccpb.DELETE || e.Kv.ModRevision != l.revision+1 || e.PrevKv.GetLease() != l.id {
					t.Errorf("want a deletion at revision %d, got %v", l.revision+1, e)
				}
			}
		}
		if lasted := time.Since(l.asked); lasted < 2*time.Second-clockSlack {
			t.Errorf("the lease lasted only %v", lasted)
		}
		// A second expiry would take this key, or at least a revision.
		nodes[1].put("a", "unleased")
		clock.Elapse(time.Second)
		if revision := nodes[2].put("b", "unleased"); revision != l.revision+3 || len(nodes[0].list()) != 2 {
			t.Errorf("after the expiry at %d and two writes, the store has %v at %d", l.revision+1, nodes[0].list(), revision)
		}
		query := fmt.Sprintf(`SELECT count(*) FROM pawl_log WHERE leases->'ended' @> '%d'`, l.id)
		if isMySQL(database) {
			query = `SELECT count(*) FROM pawl_log WHERE leases LIKE '%ended%'`
		}
		if ends := scalar[int](t, database, query); ends != 1 {
			t.Errorf("%d commits ended the lease", ends)
		}
	})
}

func TestLeaseKeepsItsDeadlineAcrossRestarts(t *testing.T) {
	t.Parallel()
	for name, newEndpoint := range storetest.Databases() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, newEndpoint(t))
			long, short := n.putLeased(3600, "long"), n.putLeased(2, "short")
			n.Kill()
			clock.Elapse(3 * time.Second) // The short lease runs out while no process is there.
			n.Restart()
			n.expectDeadline(long, 3600)
			expectEvent(t, n.watchFrom(short.revision+1), short.revision+1)
			if values := n.list(); len(values) != 1 || values["long"] == "" {
				t.Errorf("want only the key of the long lease, got %v", values)
			}
		})
	}
}

// A process reads the database's clock from its replies, and a late one shows the past.
func TestSlowReplyShortensNoLease(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		n, peer := startProxiedNode(t, database), startNode(t, database)
		n.proxy.trap(pulls, func(l *link, f flight) {
			l.replying.Lock()
			defer l.replying.Unlock()
			l.send(f.bytes)
			clock.Elapse(4 * time.Second)
		})
		absorbed, granted := make(chan struct{}), make(chan struct{})
		n.proxy.trap(pulls, func(l *link, f flight) {
			close(absorbed)
			pauseUntil(t.Context(), granted)
			l.send(f.bytes)
		})
		await(t, "the late reply", absorbed)
		l := n.putLeased(3600, "key")
		close(granted)
		peer.expectDeadline(l, 3600)
	})
}
