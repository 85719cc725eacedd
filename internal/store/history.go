package store

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"pawl.dev/pawl/internal/store/backend"
)

// A large read is split into queries that run side by side, so that the database and this process both keep busy.
const (
	valuesPerQuery = 250
	queriesPerRead = 2
)

// changePage holds the changes to a range in whole revisions, up to reached.
type changePage struct {
	changes   []backend.Change
	reached   int64
	hasValues bool
}

// changes reads on from revision first towards last: from memory, or else up to window revisions from the database.
func (s *Store) changes(ctx context.Context, keys backend.KeyRange, first, last, window int64) (changePage, error) {
	if changes, reached, ok := s.feed.read(keys, first, last); ok {
		return changePage{changes: changes, reached: reached, hasValues: true}, nil
	}
	if floor := s.state.Load().Floor; first < floor {
		return changePage{}, &CompactedError{Floor: floor}
	}
	s.metrics.historyReads.Inc()
	page := changePage{reached: min(last, first+window-1)}
	err := s.patiently(ctx, func(ctx context.Context) (err error) {
		page.changes, err = s.db.History(ctx, keys, first, page.reached)
		return err
	})
	if err != nil {
		return changePage{}, err
	}
	return page, s.confirmKept(ctx, first)
}

// confirmKept shows that nothing at revision had been swept or lost when an earlier query ran.
func (s *Store) confirmKept(ctx context.Context, revision int64) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	if floor := s.state.Load().Floor; revision < floor {
		return &CompactedError{Floor: floor}
	}
	return nil
}

// fillValues gives each record its value. All are kept for as long as the floor is not above revision.
func (s *Store) fillValues(ctx context.Context, records []*backend.Record, revision int64) error {
	if len(records) == 0 {
		return nil
	}
	missing := s.feed.fill(records)
	if len(missing) <= valuesPerQuery {
		return s.fillFromDatabase(ctx, missing, revision)
	}
	// Each query then reads rows that lie together.
	slices.SortFunc(missing, byRef)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(queriesPerRead)
	for chunk := range slices.Chunk(missing, valuesPerQuery) {
		group.Go(func() error { return s.fillFromDatabase(ctx, chunk, revision) })
	}
	return group.Wait()
}

func byRef(a, b *backend.Record) int { return a.Compare(b.Ref) }

func (s *Store) fillFromDatabase(ctx context.Context, records []*backend.Record, revision int64) error {
	if len(records) == 0 {
		return nil
	}
	absent, err := s.fetchValues(ctx, records)
	if absent == nil {
		return err
	}
	if err := s.confirmKept(ctx, revision); err != nil {
		return err
	}
	return fmt.Errorf("the value of %q at revision %d is missing from the database; restore a backup",
		absent.Key, absent.Revision)
}

// fetchValues returns one of the records that the database lacks, or nil if it had them all.
func (s *Store) fetchValues(ctx context.Context, records []*backend.Record) (absent *backend.Record, err error) {
	slices.SortFunc(records, byRef)
	refs := make([]backend.Ref, len(records))
	for i, record := range records {
		refs[i] = record.Ref
	}
	found := make([]bool, len(records))
	visit := func(ref backend.Ref, key, value []byte) {
		at, _ := slices.BinarySearchFunc(refs, ref, backend.Ref.Compare)
		// A database that has just been rewound may have another key in this place.
		for ; at < len(refs) && refs[at] == ref && records[at].Key == string(key); at++ {
			records[at].Value, found[at] = value, true
		}
	}
	err = s.patiently(ctx, func(ctx context.Context) error { return s.db.Values(ctx, slices.Compact(slices.Clone(refs)), visit) })
	if at := slices.Index(found, false); err == nil && at >= 0 {
		return records[at], nil
	}
	return nil, err
}
