package controller

import (
	"context"

	"k8s.io/client-go/metadata"

	"pawl.dev/pawl/internal/release/records"
)

// mirrors follow Helm's records. The kinds that hold records also hold values, so one watch of each serves both.
type mirrors map[records.Driver]*records.Mirror

// startMirrors does not wait for the lease, so that a replica on standby can take over at once.
func startMirrors(ctx context.Context, client metadata.Interface) mirrors {
	started := mirrors{}
	for _, driver := range []records.Driver{records.Secrets, records.ConfigMaps} {
		started[driver] = records.NewMirror(client, driver)
		go started[driver].Run(ctx)
	}
	return started
}

// listen calls changed for each later change, and returns once the mirrors are filled.
func (m mirrors) listen(ctx context.Context, changed func(records.Driver, records.Change)) error {
	for driver, mirror := range m {
		mirror.Listen(func(change records.Change) { changed(driver, change) })
	}
	return m.await(ctx)
}

func (m mirrors) await(ctx context.Context) error {
	for _, mirror := range m {
		select {
		case <-mirror.Filled():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
