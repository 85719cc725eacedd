package trouble

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/internal/clock"
)

// cramped is a database whose disk has room only for values up to a size.
type cramped struct {
	backend.Backend
	room atomic.Int64
	// probes counts the times that it was asked for room.
	probes atomic.Int64
}

func crampedTo(room int64, db backend.Backend) *cramped {
	c := &cramped{Backend: db}
	c.room.Store(room)
	return c
}

func (c *cramped) Append(ctx context.Context, commit *backend.Commit) error {
	for _, change := range commit.Changes {
		if int64(len(change.Value)) > c.room.Load() {
			return backend.ErrNoSpace
		}
	}
	return c.Backend.Append(ctx, commit)
}

func (c *cramped) Probe(ctx context.Context, bytes int) error {
	if bytes > 0 {
		c.probes.Add(1)
	}
	if int64(bytes) > c.room.Load() {
		return backend.ErrNoSpace
	}
	return c.Backend.Probe(ctx, bytes)
}

func (s served) expectNoSpace(bytes int) {
	s.t.Helper()
	_, err := s.Txn(patient(s.t), store.Txn{Then: []store.Op{store.Put{Key: "refused", Value: make([]byte, bytes)}}})
	if !errors.Is(err, backend.ErrNoSpace) {
		s.t.Fatalf("a put of %d bytes gave %v, want no space", bytes, err)
	}
}

// The floor's own revision is kept, and on a full disk no put comes after it.
func TestAFullDiskIsFreedOfADeletionThatLiesAtTheFloor(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := crampedTo(0, open(t, database))
		s := serve(t, db, store.Options{})
		s.fill("", 20, nil)
		deleted := s.do(store.Delete{})
		_, err := s.Compact(patient(t), deleted)
		must(t, err)
		s.Close()

		s = serve(t, db, store.Options{})
		s.expectNoSpace(1)
		eventually(t, "the deleted rows to go", func() bool { return storedChanges(t, db) == 0 })
		clock.Elapse(2 * time.Second)
		if !s.Full() || s.Revision() != deleted+1 {
			t.Errorf("it took %d empty revisions, want one; full is %v", s.Revision()-deleted, s.Full())
		}
	})
}

func TestALargePutThatFindsNoSpaceDropsHistoryAndLeavesTheStoreReady(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := crampedTo(100<<10, open(t, database))
		s := serve(t, db, store.Options{})
		s.fill("", 20, nil)
		s.do(store.Delete{})
		eventually(t, "the deleted rows to go", func() bool {
			s.expectNoSpace(200 << 10)
			must(t, s.Ready())
			return db.probes.Load() > 0 && storedChanges(t, db) == 0
		})
		s.put("small", make([]byte, 10<<10))
	})
}

func TestTheStoreIsFullForAsLongAsSmallPutsFindNoSpace(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := crampedTo(0, open(t, database))
		s := serve(t, db, store.Options{})
		s.expectNoSpace(200 << 10)
		eventually(t, "the store to be full", s.Full)
		db.room.Store(100 << 10)
		eventually(t, "the store to be ready", func() bool { return s.Ready() == nil })
	})
}
