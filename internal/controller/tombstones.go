package controller

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"

	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/execute"
	"pawl.dev/pawl/internal/release/records"
)

// everyTombstone stands in the queue for a list of them.
const everyTombstone = ""

// sweepTombstones looks out for the late creates of uninstalled releases, until ctx ends.
// It has its own queue, since a tombstone may lead to a cluster that is slow to answer.
func sweepTombstones(ctx context.Context, in *engine.Engine) {
	due := workqueue.NewTypedDelayingQueue[string]()
	context.AfterFunc(ctx, due.ShutDown)
	in.Hub.Mirrors[records.Secrets].Listen(func(change records.Change) {
		if change == (records.Change{}) || in.Tombstones.Has(change.Namespace, change.Name) {
			due.AddAfter(change.Name, sweepDelay)
		}
	})
	type watched struct {
		*execute.Uninstalled
		memory *engine.Memory
	}
	known := map[string]watched{}
	sweep := func(name string) (after time.Duration, err error) {
		if name == everyTombstone {
			names, err := in.Tombstones.List(ctx)
			for _, name := range names {
				due.Add(name)
			}
			return 0, err
		}
		if known[name].Uninstalled == nil {
			left, err := in.Tombstones.Read(ctx, name)
			if left == nil {
				return 0, err
			}
			known[name] = watched{left, engine.NewMemory(func() { due.Add(name) })}
		}
		if after, err = in.SweepUninstalled(ctx, known[name].Uninstalled, known[name].memory); after > 0 {
			return after, err
		}
		delete(known, name)
		return 0, in.Tombstones.Delete(ctx, name)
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
