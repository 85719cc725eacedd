package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/postgres"
)

// Options are what all transfers have in common.
type Options struct {
	// Overwrite allows what the destination holds to be replaced.
	Overwrite bool
	// Compress makes a backup compressed, whatever its name.
	Compress bool
	Progress Progress
}

// CheckBackup reads a whole backup, and gives the error that Restore would find in it, or what it holds and when it was made.
func CheckBackup(ctx context.Context, in io.Reader, progress Progress) (Summary, time.Time, error) {
	decoder, err := newDecoder(in)
	if err != nil {
		return Summary{}, time.Time{}, err
	}
	stage := progress.begin("Checking", 0)
	defer stage.end()
	err = decoder.records(func(record backend.Record) error {
		stage.count(record.Key, record.Value)
		return ctx.Err()
	})
	summary := Summary{Keys: stage.keys, Bytes: stage.bytes, Leases: int64(len(decoder.leases)), Revision: decoder.header.Revision}
	return summary, time.UnixMilli(decoder.header.Made), err
}

// Restore replaces the store by a backup, or changes nothing. Keys keep their revisions,
// and the head leaps, so that every client has to relist. Leases start again.
func Restore(ctx context.Context, db backend.Backend, in io.Reader, options Options) (Summary, error) {
	decoder, err := newDecoder(in)
	if err != nil {
		return Summary{}, err
	}
	replaced, err := headOf(ctx, db)
	if err != nil {
		return Summary{}, err
	}
	var summary Summary
	err = db.Seed(ctx, options.Overwrite, func(add func(backend.Record) error) (backend.Origin, error) {
		stage := options.Progress.begin("Restoring", 0)
		defer stage.end()
		err := decoder.records(func(record backend.Record) error {
			stage.count(record.Key, record.Value)
			return add(record)
		})
		now := time.Now()
		origin := backend.Origin{Revision: backend.LeapFrom(max(decoder.header.Revision, replaced.Revision), now)}
		for _, lease := range decoder.leases {
			origin.Leases = append(origin.Leases, startLease(lease.ID, lease.TTL, now))
		}
		summary = Summary{Keys: stage.keys, Bytes: stage.bytes, Leases: int64(len(origin.Leases)), Revision: origin.Revision}
		return origin, err
	})
	return summary, explainSeed(err)
}

func startLease(id, ttl int64, now time.Time) backend.Lease {
	return backend.Lease{ID: id, TTL: ttl, Deadline: now.Add(time.Duration(ttl) * time.Second)}
}

// headOf returns the store's newest commit, which is zero if there is no store.
func headOf(ctx context.Context, db backend.Backend) (head backend.Mark, err error) {
	enough := errors.New("only the head is wanted")
	err = db.Snapshot(ctx, backend.Visitor{Head: func(mark backend.Mark, _ []backend.Lease) error {
		head = mark
		return enough
	}})
	if errors.Is(err, enough) || errors.Is(err, backend.ErrNoStore) || postgres.IsMissingDatabase(err) {
		return head, nil
	}
	return head, err
}

func explainSeed(err error) error {
	switch {
	case errors.Is(err, backend.ErrInUse):
		return fmt.Errorf("%w; choose another --endpoint, or replace that data with --overwrite", err)
	case errors.Is(err, backend.ErrInDoubt):
		return fmt.Errorf("%w; run the command again", err)
	}
	return err
}
