package etcdapi_test

import (
	"context"
	"math"
	"net"
	"os"
	"path/filepath"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/etcdapi"
	"pawl.dev/pawl/internal/store/sqlite"
)

func TestMain(m *testing.M) {
	code := m.Run()
	pgserver.CloseShared()
	mysqlserver.CloseShared()
	os.Exit(code)
}

// client speaks the bare protocol, so that no retry or resumption hides a fault.
type client struct {
	pb.KVClient
	pb.WatchClient
	pb.LeaseClient
	conn *grpc.ClientConn
}

type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, address string) client {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return client{pb.NewKVClient(conn), pb.NewWatchClient(conn), pb.NewLeaseClient(conn), conn}
}

func serve(t *testing.T, db backend.Backend, options store.Options) client {
	st, err := store.Open(t.Context(), db, options)
	must(t, err)
	t.Cleanup(st.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := etcdapi.NewServer(st, etcdapi.Options{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return dial(t, listener.Addr().String())
}

func openSQLite(t *testing.T) backend.Backend {
	db, err := sqlite.Open(t.Context(), sqlite.Config{Path: filepath.Join(t.TempDir(), "state.db"), NoSync: true})
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func openServer(t *testing.T, url string) backend.Backend {
	where, err := endpoint.Parse(url, endpoint.TLS{})
	must(t, err)
	db, err := where.Open(t.Context(), endpoint.Options{})
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func (c client) put(t *testing.T, key string, value []byte) (revision int64) {
	t.Helper()
	response, err := c.Put(t.Context(), &pb.PutRequest{Key: []byte(key), Value: value})
	must(t, err)
	return response.Header.Revision
}

func (c client) watch(ctx context.Context, t fataler, requests ...*pb.WatchCreateRequest) pb.Watch_WatchClient {
	stream, err := c.Watch(ctx)
	must(t, err)
	for _, request := range requests {
		must(t, stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}}))
	}
	return stream
}

func askProgress(stream pb.Watch_WatchClient) error {
	request := &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}
	return stream.Send(&pb.WatchRequest{RequestUnion: request})
}
