package etcdapi

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
)

// callMetrics stands around every call, to translate its error and count it.
type callMetrics struct {
	total   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

func newCallMetrics(registry prometheus.Registerer) callMetrics {
	factory := promauto.With(registry)
	return callMetrics{
		total: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "pawl_store_requests_total", Help: "Finished calls, by method and gRPC code.",
		}, []string{"method", "code"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pawl_store_request_duration_seconds", Help: "Time to answer a call that is not a stream.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}, []string{"method"}),
	}
}

func (m callMetrics) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	started := time.Now()
	response, err := handle(ctx, request)
	m.seconds.WithLabelValues(path.Base(info.FullMethod)).Observe(time.Since(started).Seconds())
	return response, m.finish(ctx, info.FullMethod, err)
}

func (m callMetrics) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return m.finish(stream.Context(), info.FullMethod, handle(server, stream))
}

func (m callMetrics) finish(ctx context.Context, method string, err error) error {
	err = statusOf(ctx, err)
	code := status.Code(err)
	if code == codes.Unimplemented {
		method = "other" // The client chose the name, so it must not become a label.
	}
	m.total.WithLabelValues(path.Base(method), code.String()).Inc()
	return err
}

func unimplemented(what string) error {
	return status.Errorf(codes.Unimplemented, "pawl-store serves only what Kubernetes needs of etcd, and not %s", what)
}

// statusOf gives etcd's own error where there is one, since clients know them by their text.
func statusOf(ctx context.Context, err error) error {
	_, compacted := errors.AsType[*store.CompactedError](err)
	switch {
	case err == nil:
		return nil
	case compacted:
		return rpctypes.ErrGRPCCompacted
	case errors.Is(err, store.ErrFutureRevision):
		return rpctypes.ErrGRPCFutureRev
	case errors.Is(err, store.ErrLeaseNotFound):
		return rpctypes.ErrGRPCLeaseNotFound
	case errors.Is(err, store.ErrLeaseExists):
		return rpctypes.ErrGRPCLeaseExist
	case errors.Is(err, backend.ErrNoSpace) && !errors.Is(err, backend.ErrInDoubt):
		return rpctypes.ErrGRPCNoSpace
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	}
	if known, ok := status.FromError(err); ok {
		if known.Code() == codes.Unimplemented && strings.HasPrefix(known.Message(), "method ") {
			return unimplemented(strings.TrimSuffix(known.Message(), " not implemented"))
		}
		return err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the database did not answer in time: %w", err)
	}
	// A client repeats a read after this code, and never a write, whose outcome may be unknown.
	return status.Error(codes.Unavailable, "pawl-store: "+err.Error())
}
