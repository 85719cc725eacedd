package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/etcdapi"
	"pawl.dev/pawl/internal/version"
)

// shutdownGrace lets a write that is under way learn its outcome.
const shutdownGrace = store.DefaultTimeout + time.Second

// readiness holds the store for as long as it is served.
type readiness struct{ serving atomic.Pointer[store.Store] }

// check leaves the details to the log, since anyone may ask.
func (r *readiness) check() error {
	st := r.serving.Load()
	if st == nil {
		return errors.New("pawl-store is starting or stopping")
	}
	if err := st.Ready(); err != nil {
		return fmt.Errorf("%w; see pawl-store's log", err)
	}
	return nil
}

// serve runs until ctx ends. It takes its addresses before it opens the database,
// so that a mistake in them shows at once and creates nothing.
func serve(ctx context.Context, s settings, log *slog.Logger) error {
	log.Info("starting", "version", version.Get().Version, "endpoint", s.endpoint.String())
	log.Debug("settings", "poll_interval", s.store.PollInterval.String(), "progress_interval", s.api.ProgressInterval.String(),
		"compact_interval", s.store.CompactInterval.String(), "compact_min_retain", s.store.CompactMinRetain)
	certs, err := s.tls.load(log)
	if err != nil {
		return err
	}
	if certs != nil {
		s.api.TLS = certs.forClients()
	}
	listener, err := s.listen.listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	if !s.listen.isSocket() && s.tls.clientCA == "" {
		log.Warn("anyone who reaches this address, as every local user does, can read and change every object; "+
			"use unix://PATH or --trusted-ca-file", "address", s.listen.String())
	}

	var ready readiness
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.store.Log, s.store.Metrics, s.api.Metrics = log, registry, registry
	stopMetrics, err := s.metrics.start(s.metrics.handler(registry, ready.check), certs, log)
	if err != nil {
		return err
	}
	defer stopMetrics()
	if s.metrics.address != metricsOff {
		s.api.Web = metricsFlags{}.handler(registry, ready.check)
	}

	db, err := s.endpoint.Open(ctx, s.database)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer db.Close()
	st, err := openStore(ctx, db, s.endpoint, s.store)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer st.Close()
	defer s.startBackups(ctx)()
	return s.serveStore(ctx, st, listener, &ready)
}

func (s settings) serveStore(ctx context.Context, st *store.Store, listener net.Listener, ready *readiness) error {
	log := s.store.Log
	server := etcdapi.NewServer(st, s.api)
	defer server.Stop()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	ready.serving.Store(st)
	secure := s.api.TLS != nil
	log.Info("serving the etcd API", "address", listener.Addr().String(), "tls", secure, "url", s.listen.url(listener, secure),
		"revision", st.Revision())
	notifySystemd(daemon.SdNotifyReady, log)

	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	ready.serving.Store(nil)
	log.Info("shutting down")
	notifySystemd(daemon.SdNotifyStopping, log)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	server.Shutdown(grace)
	return nil
}

// unlessStopped makes a request to stop during the start a clean exit.
func unlessStopped(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// notifySystemd does nothing unless systemd asked to be told.
func notifySystemd(state string, log *slog.Logger) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn("could not notify systemd", "error", err)
	}
}
