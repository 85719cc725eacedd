package engine

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// parallelRequests bounds what one release has in flight.
	parallelRequests = 8
	// maxRaces bounds how often one write is repeated because its object keeps changing.
	maxRaces = 8
)

// inParallel calls do for each index, and lets every call end so that none is
// left in doubt. It returns the error of the lowest index, which keeps reports stable.
func inParallel(count int, do func(i int) error) error {
	if count == 1 {
		return do(0) // A new goroutine would have to grow its stack.
	}
	errs := make([]error, count)
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i := range count {
		group.Go(func() error { errs[i] = fault.Guard(func() error { return do(i) }); return nil })
	}
	_ = group.Wait()
	var first, firstPause error
	for _, err := range errs {
		_, waiting := errors.AsType[*pause](err)
		switch {
		case errors.Is(err, records.ErrStale):
			return err
		case waiting && firstPause == nil:
			firstPause = err
		case !waiting && first == nil:
			first = err
		}
	}
	if first != nil {
		return first
	}
	return firstPause
}

// read returns the live form of an object, or nil.
func (p *pass) read(ctx context.Context, object *manifest.Object) (*manifest.Object, error) {
	key := manifest.KeyOf(object)
	kind := object.GroupVersionKind()
	if _, err := p.client.Resource(ctx, kind); errors.Is(err, cluster.ErrUnknownKind) {
		kind.Version = "" // It may exist under a version that is served.
	}
	return p.client.GetVersion(ctx, key, kind.Version)
}

func (p *pass) readAll(ctx context.Context, objects []*manifest.Object) ([]*manifest.Object, error) {
	live := make([]*manifest.Object, len(objects))
	return live, inParallel(len(objects), func(i int) (err error) {
		live[i], err = p.read(ctx, objects[i])
		return err
	})
}

// fenced makes a write that is based on live, which must have been read before
// the last confirmation. If the object has changed since, it reads it again,
// confirms again, and repeats the write. So no write lands on a later operation's work.
func (p *pass) fenced(ctx context.Context, confirm func(context.Context) error, object, live *manifest.Object, write func(live *manifest.Object) error) error {
	for race := 1; ; race++ {
		err := write(live)
		if !cluster.IsRace(err) || race == maxRaces {
			return err
		}
		if live, err = p.read(ctx, object); err != nil {
			return err
		}
		if err := confirm(ctx); err != nil {
			return err
		}
	}
}
