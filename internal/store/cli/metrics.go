package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
)

const metricsOff = "0"

type metricsFlags struct {
	address              string
	profiling, ignoreTLS bool
}

func (m *metricsFlags) register(flags *pflag.FlagSet) {
	flags.Var(newChecked(&m.address, defaultMetricsAddress, "address", parseMetricsAddress),
		"metrics-bind-address", "where to serve /metrics, /healthz and /readyz; 0 for nowhere")
	flags.BoolVar(&m.profiling, "metrics-enable-profiling", false, "serve /debug/pprof/ there too")
	flags.BoolVar(&m.ignoreTLS, "metrics-ignore-tls-config", false, "serve metrics without TLS even with --server-cert-file")
}

func parseMetricsAddress(text string) (string, error) {
	if text != metricsOff && !isHostAndPort(text) {
		return "", errors.New("use HOST:PORT, or 0 to serve no metrics")
	}
	return text, nil
}

func (m metricsFlags) handler(registry prometheus.Gatherer, ready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// A restart does not help a database that is down, so liveness ignores it.
	for _, path := range []string{"/healthz", "/livez"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	}
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	if m.profiling {
		// There is no cmdline, which would show a password in --endpoint.
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

// start serves handler in the background until stop is called. certs may be nil.
func (m metricsFlags) start(handler http.Handler, certs *certificates, log *slog.Logger) (stop func(), err error) {
	if m.address == metricsOff {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", m.address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --metrics-bind-address, or 0 to serve no metrics", err)
	}
	scheme := "http://"
	if certs != nil && !m.ignoreTLS {
		scheme, listener = "https://", tls.NewListener(listener, certs.forMetrics())
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("metrics are no longer served", "error", err)
		}
	}()
	log.Info("serving metrics", "url", scheme+listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
