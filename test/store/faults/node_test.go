package faults

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"pawl.dev/pawl/test/store/storetest"
)

// node is a pawl-store process and a bare connection to it. etcd's own client would hide errors by trying again.
type node struct {
	*storetest.Process
	pb.KVClient
	pb.LeaseClient
	t    *testing.T
	conn *grpc.ClientConn
	// proxy is nil if the process reaches its database directly.
	proxy *proxy
}

func startNode(t *testing.T, endpoint string) *node {
	t.Helper()
	process := storetest.Start(t, endpoint, storetest.WithMetrics, "--watch-progress-notify-interval=200ms")
	conn, err := grpc.NewClient(strings.TrimPrefix(process.URL, "http://"),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(1<<30)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: 20 * time.Millisecond},
			MinConnectTimeout: patience,
		}))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return &node{Process: process, KVClient: pb.NewKVClient(conn), LeaseClient: pb.NewLeaseClient(conn), t: t, conn: conn}
}

func startNodes(t *testing.T, count int, endpoint string) (nodes []*node) {
	t.Helper()
	for range count {
		nodes = append(nodes, startNode(t, endpoint))
	}
	return nodes
}

func startProxiedNode(t *testing.T, database string) *node {
	t.Helper()
	target := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(database)
	p := startProxy(t, database, target)
	n := startNode(t, strings.Replace(database, target, p.addr(), 1))
	n.proxy = p
	return n
}

// signal may be called from any goroutine.
func (n *node) signal(signal syscall.Signal) {
	if err := syscall.Kill(n.PID(), signal); err != nil {
		n.t.Errorf("send %v: %v", signal, err)
	}
}

func (n *node) count(metric string) int64 { return int64(n.Metric(metric)) }

// standing says how far the process has come with freeing space.
func (n *node) standing() string {
	return fmt.Sprintf("revision %d, floor %d, %d keys, writable %d; the sweep lags by %d s, and tidying by %d s",
		n.count("pawl_store_revision"), n.count("pawl_store_compacted_revision"), n.count("pawl_store_keys"),
		n.count("pawl_store_database_writable"),
		n.count(`pawl_store_lag_seconds{loop="sweep"}`), n.count(`pawl_store_lag_seconds{loop="tidy"}`))
}

func total(nodes []*node, metric string) (sum int64) {
	for _, n := range nodes {
		sum += n.count(metric)
	}
	return sum
}

// ctx bounds one call.
func (n *node) ctx() context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	return ctx
}

func (n *node) isServing() bool {
	n.t.Helper()
	response, err := healthpb.NewHealthClient(n.conn).Check(n.ctx(), &healthpb.HealthCheckRequest{})
	must(n.t, err)
	return response.Status == healthpb.HealthCheckResponse_SERVING
}

func allKeys() *pb.RangeRequest {
	return &pb.RangeRequest{Key: []byte(keyPrefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(keyPrefix))}
}

func (n *node) do(ctx context.Context, r request) (answer, error) {
	key := []byte(keyName(r.Key))
	read := &pb.RangeRequest{Key: key}
	if r.Verb == verbList {
		read = allKeys()
		read.Revision = r.At
	}
	if !r.writes() {
		response, err := n.Range(ctx, read)
		return answer{Revision: response.GetHeader().GetRevision(), Objects: objectsOf(response.GetKvs())}, err
	}
	txn := &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: r.Expect}}},
		Success: []*pb.RequestOp{{
			Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: []byte(r.Value)}},
		}},
	}
	if r.Verb == verbDelete {
		txn.Success[0].Request = &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}
	}
	if r.Verb != verbCreate {
		txn.Failure = []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: read}}}
	}
	response, err := n.Txn(ctx, txn)
	a := answer{Revision: response.GetHeader().GetRevision(), Succeeded: response.GetSucceeded()}
	for _, result := range response.GetResponses() {
		a.Objects = objectsOf(result.GetResponseRange().GetKvs())
	}
	return a, err
}

func (n *node) tryPut(name, value string) (revision int64, err error) {
	response, err := n.Put(n.ctx(), &pb.PutRequest{Key: []byte(keyPrefix + name), Value: []byte(value)})
	return response.GetHeader().GetRevision(), err
}

func (n *node) put(name, value string) (revision int64) {
	n.t.Helper()
	revision, err := n.tryPut(name, value)
	must(n.t, err)
	return revision
}

// tryList returns values by the names that they were put with.
func (n *node) tryList() (map[string]string, error) {
	response, err := n.Range(n.ctx(), allKeys())
	values := map[string]string{}
	for _, kv := range response.GetKvs() {
		values[strings.TrimPrefix(string(kv.Key), keyPrefix)] = string(kv.Value)
	}
	return values, err
}

func (n *node) list() map[string]string {
	n.t.Helper()
	values, err := n.tryList()
	must(n.t, err)
	return values
}

// awaitRecovery returns once the process serves reads again.
func (n *node) awaitRecovery() {
	n.t.Helper()
	eventually(n.t, "service to resume", func() bool {
		_, err := n.tryList()
		return err == nil && n.isServing()
	})
}

// openWatch watches one key, or all if only is empty.
func (n *node) openWatch(ctx context.Context, only string, start int64) (pb.Watch_WatchClient, error) {
	create := &pb.WatchCreateRequest{Key: []byte(only), StartRevision: start, PrevKv: true, ProgressNotify: true}
	if only == "" {
		create.Key, create.RangeEnd = allKeys().Key, allKeys().RangeEnd
	}
	stream, err := pb.NewWatchClient(n.conn).Watch(ctx)
	if err == nil {
		request := &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}
		_ = stream.Send(request) // Recv gives the cause.
	}
	return stream, err
}

// watchFrom watches all keys on one stream, which must not break. next skips progress notifications.
func (n *node) watchFrom(start int64) (next func() *pb.WatchResponse) {
	n.t.Helper()
	stream, err := n.openWatch(n.ctx(), "", start)
	must(n.t, err)
	next = func() *pb.WatchResponse {
		n.t.Helper()
		for {
			response, err := stream.Recv()
			if status.Code(err) == codes.Unavailable { // A client resumes.
				stream, err = n.openWatch(n.ctx(), "", start)
			}
			must(n.t, err)
			if events := response.GetEvents(); len(events) > 0 {
				start = events[len(events)-1].Kv.ModRevision + 1
			}
			if response.GetCanceled() || len(response.GetEvents()) > 0 {
				return response
			}
		}
	}
	_, err = stream.Recv()
	must(n.t, err)
	return next
}
