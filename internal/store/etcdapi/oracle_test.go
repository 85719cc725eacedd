package etcdapi_test

import (
	"context"
	"errors"
	"io"
	"net/url"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
)

func startEtcd(t *testing.T) client {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync, config.EnableGRPCGateway, config.LogLevel = t.TempDir(), true, false, "fatal"
	config.ListenClientUrls, config.AdvertiseClientUrls = anyPort, anyPort
	config.ListenPeerUrls, config.AdvertisePeerUrls = nil, anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	server, err := embed.StartEtcd(config)
	must(t, err)
	<-server.Server.ReadyNotify()
	t.Cleanup(server.Close)
	return dial(t, server.Clients[0].Addr().String())
}

// TestAnswersAreEtcds sends the same random requests to etcd and to pawl-store. So
// little history is kept in memory that old revisions come from the database.
func TestAnswersAreEtcds(t *testing.T) {
	t.Parallel()
	options := store.Options{HistoryBytes: 1000}
	for name, start := range map[string]func(*testing.T) []client{
		"sqlite": func(t *testing.T) []client { return []client{serve(t, openSQLite(t), options)} },
		"two stores on mysql": func(t *testing.T) []client {
			url := mysqlserver.Database(t)
			return []client{serve(t, openServer(t, url), options), serve(t, openServer(t, url), options)}
		},
		"two stores on postgres": func(t *testing.T) []client {
			url := pgserver.Database(t)
			return []client{serve(t, openServer(t, url), options), serve(t, openServer(t, url), options)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The stores carry on from case to case, so a failure is repeated by its seed and does not shrink.
			pair := &pair{ctx: t.Context(), etcd: startEtcd(t), stores: start(t), head: 1}
			rapid.Check(t, func(t *rapid.T) {
				t.Repeat(map[string]func(*rapid.T){
					"txn": pair.txn, "another txn": pair.txn, "put": pair.put, "another put": pair.put,
					"range": pair.get, "stream": pair.stream, "lease": pair.lease, "compact": pair.compact, "watch": pair.watch,
				})
			})
			if pair.head < 300 || pair.floor == 0 || pair.events < 100 {
				t.Errorf("too little was compared: revision %d, floor %d, %d events", pair.head, pair.floor, pair.events)
			}
		})
	}
}

type pair struct {
	ctx         context.Context
	etcd        client
	stores      []client
	head, floor int64
	events      int
}

type answer interface {
	proto.Message
	GetHeader() *pb.ResponseHeader
}

func same[A answer](t *rapid.T, p *pair, request proto.Message, call func(client) (A, error)) (ok bool) {
	want, wantErr := call(p.etcd)
	got, gotErr := call(p.stores[rapid.IntRange(0, len(p.stores)-1).Draw(t, "store")])
	diff := cmp.Diff([]any{status.Convert(wantErr).Proto(), want}, []any{status.Convert(gotErr).Proto(), got},
		protocmp.Transform(), protocmp.IgnoreFields(&pb.ResponseHeader{}, "cluster_id", "member_id", "raft_term"))
	if diff != "" {
		t.Fatalf("%v (-etcd +pawl-store):\n%s", request, diff)
	}
	p.head = max(p.head, want.GetHeader().GetRevision())
	return wantErr == nil
}

var keys = []string{"/a", "/a/", "/a/\x00", "/a/B", "/a/b", "/a/\xff", "/a0", "/b", "\xff"}

func drawKey(t *rapid.T) []byte { return []byte(rapid.SampledFrom(keys).Draw(t, "key")) }

func drawEnd(t *rapid.T) []byte {
	return []byte(rapid.SampledFrom(append([]string{"", "", "", "", "\x00", "\x00"}, keys...)).Draw(t, "end"))
}

func drawLease(t *rapid.T) int64 { return rapid.SampledFrom([]int64{0, 0, 0, 1, 2}).Draw(t, "lease") }

func (p *pair) drawRevision(t *rapid.T) int64 {
	return rapid.Int64Range(max(1, p.floor-1), p.head+1).Draw(t, "revision")
}

func drawRange(t *rapid.T) *pb.RangeRequest {
	return &pb.RangeRequest{
		Key: drawKey(t), RangeEnd: drawEnd(t), Limit: rapid.Int64Range(0, 3).Draw(t, "limit"),
		CountOnly: rapid.IntRange(0, 5).Draw(t, "count only") == 5,
	}
}

func drawPut(t *rapid.T) *pb.PutRequest {
	value := rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "value")
	return &pb.PutRequest{Key: drawKey(t), Value: value, Lease: drawLease(t), PrevKv: rapid.Bool().Draw(t, "prev")}
}

func drawOp(t *rapid.T) *pb.RequestOp {
	switch rapid.IntRange(0, 3).Draw(t, "op") {
	case 2:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: drawRange(t)}}
	case 3:
		del := &pb.DeleteRangeRequest{Key: drawKey(t), RangeEnd: drawEnd(t), PrevKv: rapid.Bool().Draw(t, "prev")}
		if string(del.RangeEnd) == "\x00" {
			del.RangeEnd = []byte("\xff\xff") // etcd does not see that an open range overlaps a put.
		}
		return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: del}}
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: drawPut(t)}}
}

func (p *pair) drawCompare(t *rapid.T) *pb.Compare {
	compare := &pb.Compare{Key: drawKey(t), Result: pb.Compare_CompareResult(rapid.Int32Range(0, 3).Draw(t, "relation"))}
	revision := rapid.SampledFrom([]int64{0, p.head, p.head - 3}).Draw(t, "compared")
	switch rapid.IntRange(0, 3).Draw(t, "field") {
	case 0:
		compare.Target, compare.TargetUnion = pb.Compare_MOD, &pb.Compare_ModRevision{ModRevision: revision}
	case 1:
		compare.Target, compare.TargetUnion = pb.Compare_CREATE, &pb.Compare_CreateRevision{CreateRevision: revision}
	case 2:
		version := rapid.Int64Range(0, 3).Draw(t, "version")
		compare.Target, compare.TargetUnion = pb.Compare_VERSION, &pb.Compare_Version{Version: version}
	default:
		compare.Target, compare.TargetUnion = pb.Compare_LEASE, &pb.Compare_Lease{Lease: drawLease(t)}
	}
	return compare
}

func (p *pair) txn(t *rapid.T) {
	ops := rapid.SliceOfN(rapid.Custom(drawOp), 0, 3)
	r := &pb.TxnRequest{
		Compare: rapid.SliceOfN(rapid.Custom(p.drawCompare), 0, 2).Draw(t, "if"),
		Success: ops.Draw(t, "then"), Failure: ops.Draw(t, "else"),
	}
	same(t, p, r, func(c client) (*pb.TxnResponse, error) { return c.Txn(p.ctx, r) })
}

func (p *pair) put(t *rapid.T) {
	r := drawPut(t)
	same(t, p, r, func(c client) (*pb.PutResponse, error) { return c.Put(p.ctx, r) })
}

func (p *pair) drawRead(t *rapid.T) *pb.RangeRequest {
	r := drawRange(t)
	if rapid.Bool().Draw(t, "in the past") {
		r.Revision = p.drawRevision(t)
	}
	return r
}

func (p *pair) get(t *rapid.T) {
	r := p.drawRead(t)
	same(t, p, r, func(c client) (*pb.RangeResponse, error) { return c.Range(p.ctx, r) })
}

func (p *pair) stream(t *rapid.T) {
	r := p.drawRead(t)
	same(t, p, r, func(c client) (*pb.RangeResponse, error) {
		whole, _, err := c.streamRange(p.ctx, r)
		return whole, err
	})
}

func (c client) streamRange(ctx context.Context, r *pb.RangeRequest) (whole *pb.RangeResponse, chunks int, err error) {
	whole = &pb.RangeResponse{}
	stream, err := c.RangeStream(ctx, r)
	for ; err == nil; chunks++ {
		var chunk *pb.RangeStreamResponse
		if chunk, err = stream.Recv(); errors.Is(err, io.EOF) {
			return whole, chunks, nil
		}
		proto.Merge(whole, chunk.GetRangeResponse())
	}
	return nil, 0, err
}

func (p *pair) lease(t *rapid.T) {
	id := rapid.Int64Range(1, 2).Draw(t, "lease")
	if rapid.Bool().Draw(t, "revoke") {
		r := &pb.LeaseRevokeRequest{ID: id}
		same(t, p, r, func(c client) (*pb.LeaseRevokeResponse, error) { return c.LeaseRevoke(p.ctx, r) })
		return
	}
	r := &pb.LeaseGrantRequest{ID: id, TTL: 3600}
	same(t, p, r, func(c client) (*pb.LeaseGrantResponse, error) { return c.LeaseGrant(p.ctx, r) })
}

func (p *pair) compact(t *rapid.T) {
	r := &pb.CompactionRequest{Revision: p.drawRevision(t)}
	if same(t, p, r, func(c client) (*pb.CompactionResponse, error) { return c.Compact(p.ctx, r) }) {
		p.floor = r.Revision
	}
}

// watch compares the events from a past revision on. etcd is asked for them by
// reads of each revision instead, since its watches catch up only every 100 ms.
func (p *pair) watch(t *rapid.T) {
	if p.head <= max(1, p.floor) {
		return
	}
	start := rapid.Int64Range(max(1, p.floor)+1, p.head).Draw(t, "start")
	r := &pb.WatchCreateRequest{Key: drawKey(t), PrevKv: true, StartRevision: start}
	if rapid.Bool().Draw(t, "open range") {
		r.RangeEnd = []byte{0}
	}
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	got := eventsUpToHead(t, p.stores[rapid.IntRange(0, len(p.stores)-1).Draw(t, "store")].watch(ctx, t, r))
	p.events += len(got)

	state := func(revision int64) map[string]*mvccpb.KeyValue {
		response, err := p.etcd.Range(ctx, &pb.RangeRequest{Key: r.Key, RangeEnd: r.RangeEnd, Revision: revision})
		must(t, err)
		byKey := map[string]*mvccpb.KeyValue{}
		for _, kv := range response.Kvs {
			byKey[string(kv.Key)] = kv
		}
		return byKey
	}
	replayed := state(r.StartRevision - 1)
	for revision := r.StartRevision; revision <= p.head; revision++ {
		for ; len(got) > 0 && got[0].Kv.ModRevision == revision; got = got[1:] {
			key := string(got[0].Kv.Key)
			if !proto.Equal(got[0].PrevKv, replayed[key]) {
				t.Fatalf("%v replaced %v", got[0], replayed[key])
			}
			if replayed[key] = got[0].Kv; got[0].Type == mvccpb.DELETE {
				delete(replayed, key)
			}
		}
		if diff := cmp.Diff(state(revision), replayed, protocmp.Transform()); diff != "" {
			t.Fatalf("%v at revision %d (-etcd +events):\n%s", r, revision, diff)
		}
	}
	if len(got) > 0 {
		t.Fatalf("events out of order: %v", got)
	}
}

// eventsUpToHead reads until the store answers a request for progress, which it does only once all events are sent.
func eventsUpToHead(t fataler, stream pb.Watch_WatchClient) (events []*mvccpb.Event) {
	for {
		response, err := stream.Recv()
		must(t, err)
		if response.Canceled {
			t.Fatal("the watch ended: ", response)
		}
		if response.WatchId == -1 {
			return events
		}
		events = append(events, response.Events...)
		must(t, askProgress(stream))
	}
}
