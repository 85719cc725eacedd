// Package store gives etcd's semantics to a SQL database.
//
// The database holds a chain of commits. Each process keeps the keys, without
// their values, as of some commit. It decides a batch of transactions against
// that state, and the database accepts the result only if that commit is still
// the head. So commit order is revision order, and every compare was true or
// false of the real state.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"pawl.dev/pawl/internal/store/backend"
)

// Defaults for Options.
const (
	DefaultPollInterval     = 100 * time.Millisecond
	DefaultHistoryBytes     = 32 << 20
	DefaultCompactBatchSize = 1000
	DefaultCompactTimeout   = 5 * time.Second
	// DefaultTimeout is what etcd allows a request.
	DefaultTimeout = 7 * time.Second
)

// Options tune a store. Each zero value selects a default.
type Options struct {
	// PollInterval is how often to look for other processes' commits, in case their signals are lost.
	PollInterval time.Duration
	// Timeout bounds a wait for the database.
	Timeout time.Duration
	// HistoryBytes bounds the recent changes that are kept in memory for watches.
	HistoryBytes int
	// CompactInterval makes the store compact by itself, to the revision of one
	// interval ago. By default that is left to the API server.
	CompactInterval time.Duration
	// CompactMinRetain is how many revisions the store's own compaction always keeps.
	CompactMinRetain int64
	// CompactBatchSize and CompactTimeout bound one deletion of compacted changes.
	CompactBatchSize int
	CompactTimeout   time.Duration
	// A commit that takes longer than SlowCommit is logged. By default none is.
	SlowCommit time.Duration
	Log        *slog.Logger
	Metrics    prometheus.Registerer
}

// Refusals, which leave the store unchanged.
var (
	ErrFutureRevision = errors.New("the revision is in the future")
	ErrLeaseNotFound  = errors.New("the lease does not exist")
	ErrLeaseExists    = errors.New("the lease already exists")
)

// ErrClosed is the answer of a store that is shutting down.
var ErrClosed = errors.New("pawl-store is shutting down")

// CompactedError says that a revision is no longer available.
type CompactedError struct{ Floor int64 }

func (e *CompactedError) Error() string {
	return fmt.Sprintf("revisions below %d have been compacted", e.Floor)
}

// Store serves one database. Other processes may serve it too, if its backend allows.
type Store struct {
	db      backend.Backend
	options Options
	metrics *metrics
	health  *health
	lags    lags
	// pulled paces the bytes of values that come with other processes' commits.
	pulled *pace

	// advancing is held to replace state.
	advancing sync.Mutex
	state     atomic.Pointer[state]
	feed      *feed
	views     viewCache
	// clockOffset is the database's clock less ours.
	clockOffset atomic.Int64
	// rival says that kine has written to the database, or is nil.
	rival atomic.Pointer[error]

	writes  chan *write
	rounds  rounds
	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open loads the keys and starts serving. The caller closes db after the store.
func Open(ctx context.Context, db backend.Backend, options Options) (*Store, error) {
	options.PollInterval = cmp.Or(options.PollInterval, DefaultPollInterval)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	options.HistoryBytes = cmp.Or(options.HistoryBytes, DefaultHistoryBytes)
	options.CompactBatchSize = cmp.Or(options.CompactBatchSize, DefaultCompactBatchSize)
	options.CompactTimeout = cmp.Or(options.CompactTimeout, DefaultCompactTimeout)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s := &Store{
		db:      db,
		options: options,
		health:  newHealth(options.Log),
		pulled:  newPace(leastPullBytes, lockedPullBytes, mostPullBytes),
		feed:    newFeed(options.HistoryBytes),
		writes:  make(chan *write, maxBatchWrites),
		rounds:  rounds{wanted: make(chan struct{}, 1)},
	}
	s.metrics = newMetrics(s)
	s.running, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.start(ctx); err != nil {
		s.stop()
		return nil, err
	}
	for _, worker := range []func(){
		s.commitBatches, s.follow, s.probe, s.expireLeases, s.compactPeriodically, s.compactWhileFull, s.sweep, s.tidy,
		s.watchKine,
	} {
		s.workers.Go(worker)
	}
	return s, nil
}

func (s *Store) start(ctx context.Context) error {
	if err := s.db.Prepare(ctx); err != nil {
		return err
	}
	if err := s.reload(ctx, nil); err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return s.metrics.register(s.options.Metrics)
}

// Close stops the store. Requests in progress fail.
func (s *Store) Close() {
	s.stop()
	s.workers.Wait()
}

// Revision returns the newest revision that this process has seen.
func (s *Store) Revision() int64 { return s.state.Load().Revision }

// Size returns the bytes that the store takes on disk.
func (s *Store) Size(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	return s.db.Size(ctx)
}

// now is the database's time, so that processes agree on when a lease ends.
func (s *Store) now() time.Time {
	return time.Now().Add(time.Duration(s.clockOffset.Load())).UTC()
}

// patiently runs a read of unknown size, which fails only once the database has been silent for the timeout.
func (s *Store) patiently(ctx context.Context, read func(context.Context) error) error {
	return backend.Patiently(ctx, s.options.Timeout, read)
}

// every calls task at each interval until the store closes.
func (s *Store) every(interval time.Duration, task func()) {
	for sleep(s.running, interval) {
		task()
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// signal wakes the receiver of a channel with a buffer of one, without waiting for it.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
