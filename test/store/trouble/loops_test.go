package trouble

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/store/storetest"
)

var errTooMuch = errors.New("the step is too large")

// narrow is a database that takes only small steps, and none while it is shut.
type narrow struct {
	backend.Backend
	// changes and bytes are what a step may have at most, if they are positive.
	changes, bytes atomic.Int64
	shut           atomic.Bool
}

func (n *narrow) admit(changes, bytes int) error {
	exceeds := func(size int, most int64) bool { return most > 0 && int64(size) > most }
	if n.shut.Load() || exceeds(changes, n.changes.Load()) || exceeds(bytes, n.bytes.Load()) {
		return errTooMuch
	}
	return nil
}

func (n *narrow) Sweep(ctx context.Context, floor int64, limit int) (bool, error) {
	if err := n.admit(limit, 0); err != nil {
		return false, err
	}
	return n.Backend.Sweep(ctx, floor, limit)
}

func (n *narrow) Tidy(ctx context.Context) (bool, error) {
	if err := n.admit(0, 0); err != nil {
		return false, err
	}
	return n.Backend.Tidy(ctx)
}

func (n *narrow) CheckKine(ctx context.Context) error {
	if err := n.admit(0, 0); err != nil {
		return err
	}
	return n.Backend.CheckKine(ctx)
}

func (n *narrow) Append(ctx context.Context, commit *backend.Commit) error {
	bytes := 0
	for _, change := range commit.Changes {
		bytes += len(change.Value)
	}
	if err := n.admit(len(commit.Changes), bytes); err != nil {
		return err
	}
	return n.Backend.Append(ctx, commit)
}

// hasty makes a commit that is refused fail soon.
var hasty = store.Options{Timeout: time.Second}

func TestASweepShrinksUntilItFits(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &narrow{Backend: open(t, database)}
		s := serve(t, db, store.Options{})
		s.fill("", 200, nil)
		s.dropAll()
		db.changes.Store(300)
		eventually(t, "the sweep", func() bool { return storedChanges(t, db) == 1 && s.lag("sweep") == 0 })
	})
}

func TestBatchesShrinkUntilTheyFit(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &narrow{Backend: open(t, database)}
		db.bytes.Store(200 << 10)
		s := serve(t, db, hasty)
		ctx, value := patient(t), incompressible(32<<10)
		var writers sync.WaitGroup
		for i := range 32 {
			writers.Go(func() {
				for err := errTooMuch; err != nil && ctx.Err() == nil; {
					_, err = s.Txn(ctx, store.Txn{Then: []store.Op{store.Put{Key: strings.Repeat("k", i+1), Value: value}}})
				}
			})
		}
		writers.Wait()
		if s.Revision() < 33 {
			t.Errorf("the writers got only to revision %d", s.Revision())
		}
	})
}

func TestALeaseThatIsTooLargeToEndAtOnceEndsInParts(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &narrow{Backend: open(t, database)}
		s := serve(t, db, hasty)
		// A busy machine can outlast the lease, or the timeout.
		eventually(t, "the keys to be put", func() bool {
			lease, err := s.Grant(patient(t), 0, 1)
			if err != nil {
				return false
			}
			ops := make([]store.Op, 700)
			for i := range ops {
				ops[i] = store.Put{Key: strings.Repeat("k", i+1), Lease: lease.ID}
			}
			_, err = s.Txn(patient(t), store.Txn{Then: ops})
			return err == nil
		})
		db.changes.Store(600)
		var left int64
		eventually(t, "the keys to expire", func() bool {
			if leases, err := s.Leases(patient(t)); err != nil || len(leases) > 0 || s.lag("expire") > 0 {
				return false
			}
			listing, err := s.Range(patient(t), store.Query{CountOnly: true})
			left = listing.Count
			return err == nil
		})
		if left != 0 {
			t.Errorf("%d keys outlived their lease", left)
		}
	})
}

func TestEachLoopShowsItsLagAndRecoversByItself(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &narrow{Backend: open(t, database)}
		first := serve(t, db, store.Options{})
		first.fill("", 2, nil)
		first.dropAll()
		first.put("later", nil)
		_, err := first.Grant(patient(t), 0, 2)
		must(t, err)
		db.shut.Store(true)
		first.Close()

		s := serve(t, db, store.Options{Timeout: time.Second, CompactInterval: 100 * time.Millisecond})
		loops := []string{"commit", "expire", "compact", "sweep", "tidy", "kine"}
		for _, loop := range loops {
			eventually(t, loop+" to lag", func() bool { return s.lag(loop) > 1 })
		}
		if err := s.Ready(); err == nil || strings.Contains(err.Error(), errTooMuch.Error()) {
			t.Errorf("while commits fail, Ready gives %v, want a reason without the details", err)
		}

		db.shut.Store(false)
		for _, loop := range loops {
			eventually(t, loop+" to catch up", func() bool { return s.lag(loop) == 0 })
		}
		eventually(t, "the store to be ready", func() bool { return s.Ready() == nil })
	})
}

func TestAStoreIsReadyAgainWithoutAnyClientsWrite(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &narrow{Backend: open(t, database)}
		s := serve(t, db, hasty)
		db.shut.Store(true)
		if _, err := s.Txn(patient(t), store.Txn{Then: []store.Op{store.Put{Key: "key"}}}); err == nil {
			t.Fatal("the write was not refused")
		}
		// A refused compare stores nothing, and so proves nothing.
		_, _ = s.Txn(patient(t), store.Txn{If: []store.Condition{{Key: "key", Value: 7}}})
		if s.Ready() == nil {
			t.Error("a store whose writes fail is ready")
		}
		db.shut.Store(false)
		eventually(t, "the store to be ready", func() bool { return s.Ready() == nil })
		if s.Revision() != 1 {
			t.Errorf("finding that out took it to revision %d", s.Revision())
		}
	})
}

// fading is a database that refuses one commit, and is silent about the next.
type fading struct {
	backend.Backend
	refused atomic.Bool
}

func (f *fading) Append(ctx context.Context, _ *backend.Commit) error {
	if !f.refused.Swap(true) {
		return errTooMuch
	}
	<-ctx.Done()
	return ctx.Err()
}

func TestAWriteThatRunsOutOfTimeNamesTheFailureBefore(t *testing.T) {
	t.Parallel()
	s := serve(t, &fading{Backend: open(t, storetest.SQLite(t))}, hasty)
	if _, err := s.Txn(patient(t), store.Txn{Then: []store.Op{store.Put{Key: "key"}}}); !errors.Is(err, errTooMuch) {
		t.Errorf("the write gave %v", err)
	}
}

// outrun is a database whose head moves on by more than each pull brings.
type outrun struct {
	backend.Backend
	peer    served
	running atomic.Bool
}

func (o *outrun) Pull(ctx context.Context, after backend.Mark, valueBytes int) (backend.Tail, error) {
	for i := 0; i < 2 && o.running.Load(); i++ {
		if _, err := o.peer.Txn(ctx, store.Txn{Then: []store.Op{store.Put{Key: "busy"}}}); err != nil {
			return backend.Tail{}, err
		}
	}
	tail, err := o.Backend.Pull(ctx, after, valueBytes)
	tail.Commits = tail.Commits[:min(1, len(tail.Commits))]
	return tail, err
}

func TestAReadDoesNotChaseAMovingHead(t *testing.T) {
	onEachServer(t, func(t *testing.T, database string) {
		db := &outrun{Backend: open(t, database), peer: serve(t, open(t, database), store.Options{})}
		s := serve(t, db, store.Options{})
		db.running.Store(true)
		written := db.peer.put("key", nil)
		must(t, s.Sync(patient(t)))
		if s.Revision() < written {
			t.Errorf("a read after revision %d would be of %d", written, s.Revision())
		}
	})
}

// forgetful is a database that has to be loaded anew, and falls silent in the first attempt.
type forgetful struct {
	backend.Backend
	forgot, silent atomic.Bool
}

func (f *forgetful) Pull(ctx context.Context, after backend.Mark, valueBytes int) (backend.Tail, error) {
	tail, err := f.Backend.Pull(ctx, after, valueBytes)
	if f.forgot.Load() {
		tail.Head.Floor = after.Revision + 2
	}
	return tail, err
}

func (f *forgetful) Snapshot(ctx context.Context, visitor backend.Visitor) error {
	if f.silent.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	f.forgot.Store(false)
	return f.Backend.Snapshot(ctx, visitor)
}

func TestASilentReloadIsReportedAndTriedAgain(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &forgetful{Backend: open(t, database)}
		s := serve(t, db, hasty)
		db.silent.Store(true)
		db.forgot.Store(true)
		eventually(t, "the store not to be ready", func() bool { return s.Ready() != nil && s.lag("follow") > 1 })
		db.silent.Store(false)
		eventually(t, "the store to be ready", func() bool { return s.Ready() == nil && !db.forgot.Load() })
	})
}
