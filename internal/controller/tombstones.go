package controller

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"

	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/records"
)

// everyTombstone stands in the queue for a list of them.
const everyTombstone = ""

// sweepTombstones looks out for the late creates of uninstalled releases, until ctx ends.
// It has its own queue, since a tombstone may lead to a cluster that is slow to answer.
func sweepTombstones(ctx context.Context, in *engine.Engine) {
	due := workqueue.NewTypedDelayingQueue[string]()
	context.AfterFunc(ctx, due.ShutDown)
	in.Mirrors[records.Secrets].Listen(func(change records.Change) {
		if change == (records.Change{}) || in.IsTombstone(change.Namespace, change.Name) {
			due.AddAfter(change.Name, sweepDelay)
		}
	})
	lookouts := map[string]*engine.Lookout{}
	sweep := func(name string) (after time.Duration, err error) {
		if name == everyTombstone {
			names, err := in.Tombstones(ctx)
			for _, name := range names {
				due.Add(name)
			}
			return 0, err
		}
		if lookouts[name] == nil {
			lookouts[name] = engine.NewLookout(name, func() { due.Add(name) })
		}
		if after, err = in.SweepTombstone(ctx, lookouts[name]); after == 0 && err == nil {
			delete(lookouts, name)
		}
		return after, err
	}
	due.Add(everyTombstone)
	for name, stopped := due.Get(); !stopped; name, stopped = due.Get() {
		after, err := sweep(name)
		if err != nil && ctx.Err() == nil {
			in.Log.Warn("Cannot sweep", "tombstone", name, "error", err)
			after = sweepDelay
		}
		if after > 0 {
			due.AddAfter(name, after)
		}
		due.Done(name)
	}
}
