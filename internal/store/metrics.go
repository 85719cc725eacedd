package store

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const metricPrefix = "pawl_store_"

type metrics struct {
	all []prometheus.Collector

	commitSeconds, batchWrites          prometheus.Histogram
	failedCommits, staleCommits         prometheus.Counter
	rewinds, historyReads               prometheus.Counter
	doubtsLanded, doubtsFenced, unknown prometheus.Counter
	watchers                            prometheus.Gauge
}

func collect[C prometheus.Collector](m *metrics, collector C) C {
	m.all = append(m.all, collector)
	return collector
}

func newMetrics(s *Store) *metrics {
	m := &metrics{}
	counter := func(name, help string) prometheus.Counter {
		return collect(m, prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}))
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		options := prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: buckets}
		return collect(m, prometheus.NewHistogram(options))
	}
	gauge := func(name, help string, read func(*state) int64) {
		value := func() float64 { return float64(read(s.state.Load())) }
		collect(m, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, value))
	}
	m.commitSeconds = histogram("commit_duration_seconds", "Time to decide and commit a batch.",
		prometheus.ExponentialBuckets(0.00025, 2, 16))
	m.batchWrites = histogram("commit_writes", "Requests in a batch.", prometheus.ExponentialBuckets(1, 2, 10))
	m.failedCommits = counter("failed_commits_total", "Batches whose requests got an error because of the database.")
	m.staleCommits = counter("stale_commits_total", "Batches that were decided again because another process committed first.")
	m.rewinds = counter("rewinds_total",
		"Times that this process found the database restored or promoted, and made clients relist.")
	m.historyReads = counter("history_reads_total",
		"Reads of changes that were no longer in memory, for a slow watch or an old revision.")
	doubts := collect(m, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "lost_replies_total", Help: "Commits whose reply was lost, by what became of them.",
	}, []string{"outcome"}))
	m.doubtsLanded, m.doubtsFenced = doubts.WithLabelValues("committed"), doubts.WithLabelValues("fenced")
	m.unknown = doubts.WithLabelValues("unknown")
	m.watchers = collect(m, prometheus.NewGauge(prometheus.GaugeOpts{Name: metricPrefix + "watches", Help: "Open watches."}))
	gauge("revision", "The newest revision that this process has seen.", func(s *state) int64 { return s.Revision })
	gauge("compacted_revision", "The oldest revision that can be read.", func(s *state) int64 { return s.Floor })
	gauge("keys", "Live keys.", func(s *state) int64 { return int64(s.keys.Len()) })
	gauge("leases", "Live leases.", func(s *state) int64 { return int64(s.leases.Len()) })
	holds := func(name, help string, check func() error) {
		gauge(name, help, func(*state) int64 {
			if check() != nil {
				return 0
			}
			return 1
		})
	}
	holds("database_up", "1 if the database answered the last query for its head.", s.health.reading.err)
	holds("database_writable", "1 unless the database is read-only, full or failing commits.", s.writable)
	lag := func(loop string) *Lag { return collect(m, NewLag(loop)) }
	s.lags = lags{
		commit: lag("commit"), follow: lag("follow"), expire: lag("expire"),
		compact: lag("compact"), sweep: lag("sweep"), tidy: lag("tidy"), kine: lag("kine"),
	}
	return m
}

func (m *metrics) register(registry prometheus.Registerer) error {
	if registry == nil {
		return nil
	}
	for _, collector := range m.all {
		if err := registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}

func (m *metrics) committed(writes int, took time.Duration, err error) {
	m.commitSeconds.Observe(took.Seconds())
	m.batchWrites.Observe(float64(writes))
	if err != nil {
		m.failedCommits.Inc()
	}
}

func (m *metrics) resolvedDoubt(landed bool, err error) {
	switch {
	case err != nil:
		m.unknown.Inc()
	case landed:
		m.doubtsLanded.Inc()
	default:
		m.doubtsFenced.Inc()
	}
}
