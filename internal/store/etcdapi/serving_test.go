package etcdapi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/etcdapi"
)

func start(t *testing.T) client {
	t.Parallel()
	return serve(t, openSQLite(t), store.Options{HistoryBytes: 1 << 20})
}

func next(t *testing.T, stream pb.Watch_WatchClient) *pb.WatchResponse {
	t.Helper()
	response, err := stream.Recv()
	must(t, err)
	return response
}

func TestOversizedRequestGetsEtcdsError(t *testing.T) {
	c := start(t)
	c.put(t, "fits", make([]byte, etcdapi.DefaultMaxRequestBytes-100))
	_, err := c.Put(t.Context(), &pb.PutRequest{Key: []byte("too large"), Value: make([]byte, etcdapi.DefaultMaxRequestBytes)})
	if !errors.Is(err, rpctypes.ErrGRPCRequestTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestTheRestOfTheAPIIsClearlyUnimplemented(t *testing.T) {
	c, ctx, key := start(t), t.Context(), []byte("key")
	second := func(_ any, err error) error { return err }
	nested := &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{}}}
	for what, err := range map[string]error{
		"MemberAdd":  second(pb.NewClusterClient(c.conn).MemberAdd(ctx, &pb.MemberAddRequest{})),
		"Defragment": second(pb.NewMaintenanceClient(c.conn).Defragment(ctx, &pb.DefragmentRequest{})),
		"order":      second(c.Range(ctx, &pb.RangeRequest{Key: key, SortOrder: pb.RangeRequest_DESCEND})),
		"filters":    second(c.Range(ctx, &pb.RangeRequest{Key: key, MinModRevision: 1})),
		"VALUE":      second(c.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{{Key: key, Target: pb.Compare_VALUE}}})),
		"nested":     second(c.Txn(ctx, &pb.TxnRequest{Failure: []*pb.RequestOp{nested}})),
	} {
		if message := status.Convert(err).Message(); status.Code(err) != codes.Unimplemented ||
			!strings.Contains(message, "pawl-store") || !strings.Contains(message, what) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func TestStreamedListComesInChunksAndCountsPastItsLimit(t *testing.T) {
	c := start(t)
	for i := range 300 {
		c.put(t, fmt.Sprintf("/%03d", i), bytes.Repeat([]byte{byte(i)}, 20<<10))
	}
	whole, chunks, err := c.streamRange(t.Context(), &pb.RangeRequest{Key: []byte("/"), RangeEnd: []byte("0"), Limit: 250})
	must(t, err)
	if chunks < 4 || len(whole.Kvs) != 250 || whole.Count != 300 || !whole.More {
		t.Fatalf("%d keys of %d in %d chunks, more: %t", len(whole.Kvs), whole.Count, chunks, whole.More)
	}
	for i, kv := range whole.Kvs {
		if string(kv.Key) != fmt.Sprintf("/%03d", i) || kv.Value[0] != byte(i) {
			t.Fatalf("key %d is %s, with %d", i, kv.Key, kv.Value[0])
		}
	}
}

func TestWatchThatIsNotReadHoldsUpNoWriterAndMissesNothing(t *testing.T) {
	c := start(t)
	stream := c.watch(t.Context(), t, &pb.WatchCreateRequest{Key: []byte("key"), PrevKv: true})
	next(t, stream)
	// Far more than gRPC buffers and the store keeps in memory.
	const writes = 600
	for i := range writes {
		c.put(t, "key", bytes.Repeat([]byte{byte(i)}, 64<<10))
	}
	for i := 0; i < writes; {
		for _, event := range next(t, stream).Events {
			if event.Kv.Version != int64(i+1) || event.Kv.Value[0] != byte(i) || (i > 0 && event.PrevKv.Value[0] != byte(i-1)) {
				t.Fatalf("event %d has version %d and value %d", i, event.Kv.Version, event.Kv.Value[0])
			}
			i++
		}
	}
}

func TestLargeDeletionsComeInPagesOfWholeRevisions(t *testing.T) {
	c := start(t)
	const groups, perGroup = 12, 25
	var first int64
	for i := range groups * perGroup {
		first = 1 + c.put(t, fmt.Sprintf("/%02d/%d", i/perGroup, i), make([]byte, 64<<10))
	}
	for group := range groups {
		request := &pb.DeleteRangeRequest{Key: fmt.Appendf(nil, "/%02d/", group), RangeEnd: fmt.Appendf(nil, "/%02d0", group)}
		_, err := c.DeleteRange(t.Context(), request)
		must(t, err)
	}
	request := &pb.WatchCreateRequest{Key: []byte("/"), RangeEnd: []byte("0"), StartRevision: first, PrevKv: true}
	stream := c.watch(t.Context(), t, request)
	next(t, stream)
	for seen := 0; seen < groups*perGroup; {
		events := next(t, stream).Events
		if len(events)%perGroup != 0 || len(events) > 128 || events[0].Kv.ModRevision != first+int64(seen/perGroup) {
			t.Fatalf("after %d events came %d, from revision %d", seen, len(events), events[0].Kv.ModRevision)
		}
		seen += len(events)
	}
}

func TestQuietWatchOutlivesCompactionAndALateOneDoesNot(t *testing.T) {
	c := start(t)
	quiet := c.watch(t.Context(), t, &pb.WatchCreateRequest{Key: []byte("quiet")})
	next(t, quiet)
	var floor int64
	for range 5 {
		floor = c.put(t, "busy", make([]byte, 1<<20))
	}
	_, err := c.Compact(t.Context(), &pb.CompactionRequest{Revision: floor})
	must(t, err)
	c.put(t, "quiet", nil)
	if response := next(t, quiet); len(response.Events) != 1 {
		t.Errorf("the quiet watch got %v", response)
	}

	late := c.watch(t.Context(), t, &pb.WatchCreateRequest{Key: []byte("busy"), StartRevision: floor - 1})
	if created, ended := next(t, late), next(t, late); !created.Created || !ended.Canceled || ended.CompactRevision != floor {
		t.Errorf("the late watch got %v, then %v", created, ended)
	}
}

func TestProgressIsWithheldWhileAWatchStartsInTheFuture(t *testing.T) {
	c := start(t)
	head := c.put(t, "key", nil)
	stream := c.watch(t.Context(), t, &pb.WatchCreateRequest{Key: []byte("key"), StartRevision: head + 2, WatchId: 7})
	next(t, stream)
	must(t, askProgress(stream))
	cancellation := &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: 7}}
	must(t, stream.Send(&pb.WatchRequest{RequestUnion: cancellation}))
	must(t, askProgress(stream))
	ended, progress := next(t, stream), next(t, stream)
	if !ended.Canceled || progress.WatchId != -1 || progress.Header.Revision != head {
		t.Errorf("got %v, then %v", ended, progress)
	}
}

func TestLeaseExpiryDeletesItsKeysInOneRevision(t *testing.T) {
	c := start(t)
	stream := c.watch(t.Context(), t, &pb.WatchCreateRequest{
		Key: []byte("a"), RangeEnd: []byte("z"), Filters: []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_NOPUT},
	})
	next(t, stream)
	lease, err := c.LeaseGrant(t.Context(), &pb.LeaseGrantRequest{TTL: 3})
	must(t, err)
	txn := &pb.TxnRequest{}
	for _, key := range []string{"a", "b", "detached"} {
		put := &pb.PutRequest{Key: []byte(key), Lease: lease.ID}
		txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
	}
	_, err = c.Txn(t.Context(), txn)
	must(t, err)
	head := c.put(t, "detached", nil)

	var deleted []string
	for _, event := range next(t, stream).Events {
		if event.Type == mvccpb.DELETE && event.Kv.ModRevision == head+1 {
			deleted = append(deleted, string(event.Kv.Key))
		}
	}
	left, err := c.LeaseTimeToLive(t.Context(), &pb.LeaseTimeToLiveRequest{ID: lease.ID})
	must(t, err)
	if fmt.Sprint(deleted) != "[a b]" || left.TTL != -1 {
		t.Errorf("deleted %v, and the lease has %d s left", deleted, left.TTL)
	}
}

func TestKeepAliveRenewsOnlyALiveLease(t *testing.T) {
	c := start(t)
	lease, err := c.LeaseGrant(t.Context(), &pb.LeaseGrantRequest{TTL: 600})
	must(t, err)
	stream, err := c.LeaseKeepAlive(t.Context())
	must(t, err)
	for id, ttl := range map[int64]int64{lease.ID: 600, lease.ID - 1: 0} {
		must(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: id}))
		if renewed, err := stream.Recv(); err != nil || renewed.TTL != ttl {
			t.Errorf("got %v and %v, want a TTL of %d", renewed, err, ttl)
		}
	}
}

func TestStoreCompactsByItselfIfAskedTo(t *testing.T) {
	t.Parallel()
	c := serve(t, openSQLite(t), store.Options{CompactInterval: 20 * time.Millisecond, CompactMinRetain: 5})
	var head int64
	for range 20 {
		head = c.put(t, "key", nil)
	}
	read := func(revision int64) error {
		_, err := c.Range(t.Context(), &pb.RangeRequest{Key: []byte("key"), Revision: revision})
		return err
	}
	compacted := func(context.Context) (bool, error) { return errors.Is(read(head-6), rpctypes.ErrGRPCCompacted), nil }
	if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, compacted) != nil {
		t.Fatal("nothing was compacted")
	}
	must(t, read(head-5))
}
