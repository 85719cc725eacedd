package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Work counts what this process has done.
type Work struct {
	operations                       *prometheus.CounterVec
	durations                        *prometheus.HistogramVec
	adoptions, repairs, pollFailures *prometheus.CounterVec
}

// NewWork registers the counters for the given kinds of declaration.
func NewWork(registry prometheus.Registerer, kinds []string) *Work {
	factory := promauto.With(registry)
	// Each series starts at zero, since Prometheus does not see a first sample as an increase.
	byKind := func(name, help string) *prometheus.CounterVec {
		counter := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"kind"})
		for _, kind := range kinds {
			counter.WithLabelValues(kind)
		}
		return counter
	}
	w := &Work{
		operations: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "pawl_operations_total", Help: "Operations that have ended.",
		}, []string{"kind", "operation", "outcome"}),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "pawl_operation_duration_seconds",
			Help:    "Time from the claim of an operation to its end, with hooks, waits and restarts.",
			Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800},
		}, []string{"operation", "outcome"}),
		adoptions:    byKind("pawl_adoptions_total", "Existing revisions that were taken over as they were."),
		repairs:      byKind("pawl_drift_repairs_total", "Repairs of drift."),
		pollFailures: byKind("pawl_poll_failures_total", "Looks for a newer chart that failed."),
	}
	for _, verb := range []records.Verb{records.Install, records.Upgrade, records.Rollback, records.Uninstall} {
		for _, result := range []release.Ending{release.Succeeded, release.Failed, release.Superseded} {
			if verb == records.Uninstall && result != release.Succeeded {
				continue // It stalls instead.
			}
			w.durations.WithLabelValues(string(verb), string(result))
			for _, kind := range kinds {
				w.operations.WithLabelValues(kind, string(verb), string(result))
			}
		}
	}
	return w
}

// Count takes note of one pass over a declaration.
func (w *Work) Count(kind string, outcome release.Outcome) {
	for _, ended := range outcome.Ended {
		w.operations.WithLabelValues(kind, string(ended.Verb), string(ended.Result)).Inc()
		w.durations.WithLabelValues(string(ended.Verb), string(ended.Result)).Observe(ended.Took.Seconds())
	}
	for _, event := range outcome.Events {
		switch event.Reason {
		case release.EventAdopted:
			w.adoptions.WithLabelValues(kind).Inc()
		case release.EventDriftCorrected:
			w.repairs.WithLabelValues(kind).Inc()
		case release.EventPollFailed:
			w.pollFailures.WithLabelValues(kind).Inc()
		}
	}
}
