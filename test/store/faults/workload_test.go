package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// workload is clients and watchers of one store, which must be new, and the history that they record.
type workload struct {
	t     *testing.T
	nodes []*node
	// random is for the test's own goroutine.
	random *rand.Rand
	began  time.Time

	using, watching   context.Context
	stopUsing         context.CancelFunc
	clients, watchers sync.WaitGroup
	values            atomic.Int64
	acknowledged      map[*node]*atomic.Int64
	referenced, floor atomic.Int64
	finalRevision     atomic.Int64

	mu      sync.Mutex
	history history
}

func startWorkload(t *testing.T, random *rand.Rand, nodes []*node) *workload {
	w := &workload{t: t, nodes: nodes, random: random, began: time.Now(), acknowledged: map[*node]*atomic.Int64{}}
	w.watching = t.Context()
	w.using, w.stopUsing = context.WithCancel(t.Context())
	t.Cleanup(func() {
		w.clients.Wait()
		w.watchers.Wait()
	})
	for _, n := range nodes {
		w.acknowledged[n] = &atomic.Int64{}
		w.watch(&watcher{home: n})
	}
	w.watch(&watcher{isReference: true})
	return w
}

// fork gives a goroutine its own stream of random numbers.
func (w *workload) fork() *rand.Rand {
	return rand.New(rand.NewPCG(w.random.Uint64(), w.random.Uint64()))
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func (w *workload) newValue() string { return fmt.Sprint("value ", w.values.Add(1)) }

// do makes a request and records it.
func (w *workload) do(n *node, r request, timeout time.Duration) (answer, error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), timeout)
	defer cancel()
	op := operation{request: r, Called: time.Since(w.began)}
	var err error
	op.answer, err = n.do(ctx, r)
	op.Returned, op.Unknown = time.Since(w.began), err != nil
	w.tolerate(err, r.At != 0)
	if op.Succeeded {
		w.acknowledged[n].Add(1)
	}
	if err == nil || r.writes() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.history.Operations = append(w.history.Operations, op)
	}
	return op.answer, err
}

// tolerate fails the test for an error that no fault excuses.
func (w *workload) tolerate(err error, mayBeCompacted bool) {
	excused := []codes.Code{codes.OK, codes.Unavailable, codes.DeadlineExceeded, codes.Canceled}
	if !slices.Contains(excused, status.Code(err)) && (!mayBeCompacted || !errors.Is(err, rpctypes.ErrGRPCCompacted)) {
		w.t.Errorf("a client got: %v", err)
	}
}

// addCompetitors starts clients that compete for the keys. Half of them stay with one process and wait
// for its answers, and half roam and soon give up, so that neither kind of request goes untested.
func (w *workload) addCompetitors(count int) {
	for i := range count {
		random := w.fork()
		w.clients.Go(func() {
			var seen int64
			for pause(w.using, upTo(random, 30*time.Millisecond)) {
				through := func() *node { return w.nodes[i/2%len(w.nodes)] }
				timeout := patience
				if i%2 == 1 {
					through, timeout = func() *node { return pick(random, w.nodes) }, upTo(random, 300*time.Millisecond)
				}
				read := request{Verb: verbGet, Key: random.IntN(keyCount / 2)}
				switch random.IntN(10) {
				case 0:
					read.Verb = verbList
				case 1:
					read.Verb, read.At = verbList, max(0, seen-random.Int64N(200))
				}
				found, err := w.do(through(), read, timeout)
				seen = max(seen, found.Revision)
				if err == nil && read.Verb == verbGet {
					_, _ = w.do(through(), w.writeOver(random, read.Key, found.Objects), timeout)
				}
			}
		})
	}
}

func (w *workload) writeOver(random *rand.Rand, key int, found []object) request {
	switch {
	case len(found) == 0 || random.IntN(20) == 0:
		return request{Verb: verbCreate, Key: key, Value: w.newValue()}
	case random.IntN(4) == 0:
		return request{Verb: verbDelete, Key: key, Expect: found[0].Modified}
	}
	return request{Verb: verbUpdate, Key: key, Value: w.newValue(), Expect: found[0].Modified}
}

// addCompactor compacts close behind the reference.
func (w *workload) addCompactor() {
	random := w.fork()
	w.clients.Go(func() {
		for pause(w.using, upTo(random, 2*time.Second)) {
			floor := w.referenced.Load() - random.Int64N(100)
			if floor <= emptyRevision {
				continue
			}
			w.mu.Lock()
			w.history.Floors = append(w.history.Floors, floor)
			w.mu.Unlock()
			ctx, cancel := context.WithTimeout(w.using, 5*time.Second)
			_, err := pick(random, w.nodes).Compact(ctx, &pb.CompactionRequest{Revision: floor})
			cancel()
			if w.tolerate(err, true); err == nil {
				w.floor.Store(floor)
			}
		}
	})
}

// awaitWrites returns once each of nodes has acknowledged some more writes.
func (w *workload) awaitWrites(nodes ...*node) {
	w.t.Helper()
	for _, n := range nodes {
		goal := w.acknowledged[n].Load() + 5
		eventually(w.t, "more acknowledged writes", func() bool { return w.acknowledged[n].Load() >= goal })
	}
}

// finish stops the clients, lets every watcher reach the end, and judges the history.
func (w *workload) finish() *verdict {
	w.t.Helper()
	w.stopUsing()
	w.clients.Wait()
	// A write queues behind any that its client has given up on.
	var last answer
	for _, r := range []request{{Verb: verbDelete, Expect: -1}, {Verb: verbList}} {
		for _, n := range w.nodes {
			eventually(w.t, "a last answer", func() bool {
				var err error
				last, err = w.do(n, r, patience)
				return err == nil
			})
		}
	}
	w.finalRevision.Store(last.Revision)
	ended := make(chan struct{})
	go func() {
		w.watchers.Wait()
		close(ended)
	}()
	await(w.t, "every watch to reach the last revision", ended)
	v := check(w.history)
	v.report(w.t)
	return v
}
