// Package etcdapi serves a store through the parts of the etcd v3 API that Kubernetes uses.
package etcdapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"pawl.dev/pawl/internal/store"
)

// Defaults for Options.
const (
	DefaultProgressInterval = 5 * time.Second
	// DefaultVersion is new enough for the API server to trust progress notifications.
	DefaultVersion = "3.6.11"
	// DefaultMaxRequestBytes is kine's, and the most that an API server sends. etcd's is a quarter less.
	DefaultMaxRequestBytes = 2 << 20
)

const (
	// grpcOverhead lets a request that is a little too large be refused with etcd's own error.
	grpcOverhead = 512 << 10
	// flowWindow is fixed, which saves the pings by which gRPC would estimate it.
	flowWindow     = 4 << 20
	writeBuffer    = 256 << 10
	streamWorkers  = 128
	healthInterval = 250 * time.Millisecond
)

// Options configure a server. Each zero value selects a default.
type Options struct {
	// ProgressInterval is how often a quiet watch that asked for it is told the revision.
	ProgressInterval time.Duration
	// Version is the version of etcd that Status reports.
	Version         string
	MaxRequestBytes int
	// TLS is nil to serve without it.
	TLS     *tls.Config
	Metrics prometheus.Registerer
	// Web, if set, answers plain HTTP requests for other paths than /version and /health.
	Web http.Handler
}

// Server answers etcd clients.
type Server struct {
	grpc     *grpc.Server
	web      *http.Server
	stopping chan struct{}
	stopOnce sync.Once
}

// service is what each gRPC service needs.
type service struct {
	store    *store.Store
	options  Options
	stopping <-chan struct{}
}

// NewServer returns a server for st.
func NewServer(st *store.Store, options Options) *Server {
	options.ProgressInterval = cmp.Or(options.ProgressInterval, DefaultProgressInterval)
	options.Version = cmp.Or(options.Version, DefaultVersion)
	options.MaxRequestBytes = cmp.Or(options.MaxRequestBytes, DefaultMaxRequestBytes)
	calls := newCallMetrics(options.Metrics)
	s := &Server{stopping: make(chan struct{})}
	shared := service{store: st, options: options, stopping: s.stopping}
	s.web = shared.newWebServer()
	s.grpc = grpc.NewServer(
		grpc.Creds(handshake{insecure.NewCredentials(), withProtocols(options.TLS), s.web}),
		grpc.MaxRecvMsgSize(options.MaxRequestBytes+grpcOverhead),
		grpc.MaxSendMsgSize(math.MaxInt32),
		grpc.StaticStreamWindowSize(flowWindow),
		grpc.StaticConnWindowSize(flowWindow),
		grpc.WriteBufferSize(writeBuffer),
		grpc.NumStreamWorkers(streamWorkers),
		// The API server pings more often than gRPC allows by default.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.UnaryInterceptor(calls.unary),
		grpc.StreamInterceptor(calls.stream),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return unimplemented(method)
		}),
	)
	pb.RegisterKVServer(s.grpc, &kvService{service: shared})
	pb.RegisterWatchServer(s.grpc, &watchService{service: shared})
	pb.RegisterLeaseServer(s.grpc, &leaseService{service: shared})
	pb.RegisterMaintenanceServer(s.grpc, &maintenanceService{service: shared})
	pb.RegisterClusterServer(s.grpc, &clusterService{service: shared})
	reflection.Register(s.grpc)
	checks := health.NewServer()
	healthpb.RegisterHealthServer(s.grpc, checks)
	go shared.reportHealth(checks)
	return s
}

func (s service) reportHealth(checks *health.Server) {
	defer checks.Shutdown()
	for {
		status := healthpb.HealthCheckResponse_SERVING
		if s.store.Health() != nil {
			status = healthpb.HealthCheckResponse_NOT_SERVING
		}
		checks.SetServingStatus("", status)
		select {
		case <-time.After(healthInterval):
		case <-s.stopping:
			return
		}
	}
}

// Serve answers connections until the server stops. It may be called for several listeners.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Shutdown sends watches elsewhere, and lets other requests finish until ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	s.stopOnce.Do(func() { close(s.stopping) })
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	_ = s.web.Close()
}

// Stop cuts all connections.
func (s *Server) Stop() {
	s.stopOnce.Do(func() { close(s.stopping) })
	s.grpc.Stop()
	_ = s.web.Close()
}
