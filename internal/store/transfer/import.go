package transfer

import (
	"context"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// Source is a datastore to import, as it was when it was opened. It is never written to.
type Source interface {
	extent() extent
	// scan reads each live key from the datastore, anew on each call.
	scan(ctx context.Context, visit func(backend.Record) error) error
	// leases describes the leases that scanned keys have.
	leases(ctx context.Context, ids map[int64]bool) ([]backend.Lease, error)
	// checkUnmoved gives ErrBusy if there have been writes that a scan does not show.
	checkUnmoved(ctx context.Context) error
	Close() error
}

type extent struct{ revision, keys int64 }

// Import replaces the store by the source's live keys, with their revisions, and verifies the copy.
// Before the commit, the source is read a second time and the store is read back.
func Import(ctx context.Context, from Source, to backend.Backend, options Options) (Summary, error) {
	replaced, err := headOf(ctx, to)
	if err != nil {
		return Summary{}, err
	}
	job := importJob{from: from, progress: options.Progress}
	job.origin.Verify = job.readBack
	job.origin.Revision = from.extent().revision + 1
	if replaced.Seq > 1 && replaced.Revision >= from.extent().revision {
		// Clients have seen the next revisions with other contents.
		job.origin.Revision = backend.LeapFrom(replaced.Revision, time.Now())
	}
	err = to.Seed(ctx, options.Overwrite, func(add func(backend.Record) error) (backend.Origin, error) {
		err := job.fill(ctx, add)
		return job.origin, err
	})
	if err != nil {
		return Summary{}, explainSeed(err)
	}
	leases := int64(len(job.origin.Leases))
	return Summary{Keys: job.copied.keys, Bytes: job.copied.bytes, Leases: leases, Revision: job.origin.Revision}, nil
}

type importJob struct {
	from     Source
	progress Progress
	copied   tally
	origin   backend.Origin
}

func (j *importJob) fill(ctx context.Context, add func(backend.Record) error) (err error) {
	leases := map[int64]bool{}
	j.copied, err = j.pass(ctx, "Copying", func(record backend.Record) error {
		if record.Lease != 0 {
			leases[record.Lease] = true
		}
		return add(record)
	})
	if err != nil {
		return err
	}
	again, err := j.pass(ctx, "Reading the source again", func(backend.Record) error { return nil })
	if err != nil {
		return err
	}
	if j.origin.Leases, err = j.from.leases(ctx, leases); err != nil {
		return err
	}
	if err := j.from.checkUnmoved(ctx); err != nil {
		return err
	}
	if err := again.matches(j.copied); err != nil {
		return fmt.Errorf("%w; stop whatever writes to the source, and run the command again", err)
	}
	if want := j.from.extent().keys; j.copied.keys != want {
		return fmt.Errorf("%w: the source counted %d keys and sent %d; check it for damage", ErrMismatch, want, j.copied.keys)
	}
	return nil
}

func (j *importJob) pass(ctx context.Context, name string, visit func(backend.Record) error) (read tally, err error) {
	stage := j.progress.begin(name, j.from.extent().keys)
	defer stage.end()
	err = j.from.scan(ctx, func(record backend.Record) error {
		stage.count(record.Key, record.Value)
		read.add(record)
		return visit(record)
	})
	return read, err
}

func (j *importJob) readBack(snapshot func(backend.Visitor) error) error {
	stage := j.progress.begin("Reading the copy", j.copied.keys)
	defer stage.end()
	var stored tally
	err := snapshot(backend.Visitor{
		Values: true,
		Head: func(head backend.Mark, leases []backend.Lease) error {
			if head.Revision != j.origin.Revision || len(leases) != len(j.origin.Leases) {
				return fmt.Errorf("%w: it has revision %d and %d leases, not %d and %d",
					ErrMismatch, head.Revision, len(leases), j.origin.Revision, len(j.origin.Leases))
			}
			return nil
		},
		Record: func(record backend.Record) error {
			stage.count(record.Key, record.Value)
			stored.add(record)
			return nil
		},
	})
	if err == nil {
		err = j.copied.matches(stored)
	}
	if err != nil {
		return fmt.Errorf("the copy could not be verified, and nothing was stored; run the command again: %w", err)
	}
	return nil
}
