package store

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Lag is how long a background loop has had work that it has not finished. It is a metric.
type Lag struct {
	prometheus.Collector
	since atomic.Pointer[time.Time]
}

// NewLag returns the lag of the named loop, which starts with nothing to do.
func NewLag(loop string) *Lag {
	l := &Lag{}
	l.Collector = prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: metricPrefix + "lag_seconds", ConstLabels: prometheus.Labels{"loop": loop},
		Help: "How long a background loop has had work that it has not finished.",
	}, func() float64 { return l.duration().Seconds() })
	return l
}

// Due notes work that has been due since the given time, unless older work is still waiting.
func (l *Lag) Due(since time.Time) { l.since.CompareAndSwap(nil, &since) }

// Done notes that no work is waiting.
func (l *Lag) Done() { l.since.Store(nil) }

// track runs work that is due now. If it fails, the lag goes on growing.
func (l *Lag) track(work func() error) error {
	l.Due(time.Now())
	err := work()
	if err == nil {
		l.Done()
	}
	return err
}

func (l *Lag) duration() time.Duration {
	if since := l.since.Load(); since != nil {
		return max(0, time.Since(*since))
	}
	return 0
}

// lags has one for each of the store's loops.
type lags struct{ commit, follow, expire, compact, sweep, tidy, kine *Lag }
