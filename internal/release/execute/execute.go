// Package execute makes every write to a release: its claims, hooks, applies, deletes and notes.
// Each step can be repeated from its start, so that any process can carry on what another began.
package execute

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// Executor writes to one release, with that release's rights.
type Executor struct {
	*release.View
	Client  *cluster.Client
	Records *records.Writer
	// Declared is the View's Declaration, with its writes.
	Declared release.Declaration
	Memory   *Memory
	// ClusterID is what the declaration is to say of its cluster once it has a finalizer.
	ClusterID string

	// claimed is the record that has been created since the release was observed.
	claimed types.UID
	// judged is the verdict on which an uninstall has just begun, until it is carried out.
	judged *gate.Verdict
	// gone holds the UIDs of the objects whose delete has shown that they went at once.
	gone sync.Map
}

// Memory is what an Executor keeps from pass to pass. Losing it changes no result.
type Memory struct {
	Creates    Creates
	Refusals   Refusals
	PlacedCRDs *prepare.PlacedCRDs
	running    *running
	doubt      doubt
}

// DropRevision has the next pass load the revision of the operation in progress again.
func (m *Memory) DropRevision() { m.running = nil }

// running is the revision of the operation in progress, which is never rendered again.
type running struct {
	uid types.UID
	*release.Revision
	// Only the process that has checked the revision has these. See prepare.Checked.
	seen              []*manifest.Object
	settled, leftCRDs map[manifest.Key]bool
}

// Refusals times a run of passes that have each been refused something.
type Refusals struct {
	since  time.Time
	inPass bool
}

// Add notes one, and returns when the run began.
func (r *Refusals) Add(now time.Time) time.Time {
	if r.inPass = true; r.since.IsZero() {
		r.since = now
	}
	return r.since
}

// EndPass ends the run, unless this pass was part of it.
func (r *Refusals) EndPass() {
	if !r.inPass {
		r.since = time.Time{}
	}
	r.inPass = false
}

// amend changes an object that was read before the last confirmation, unless it has gone.
func (e *Executor) amend(ctx context.Context, confirm release.Confirmer, seen *manifest.Object, change func(*manifest.Object)) error {
	return e.Fenced(ctx, confirm, seen, seen, func(live *manifest.Object) error {
		if live == nil || live.GetUID() != seen.GetUID() {
			return nil
		}
		_, err := e.Client.Amend(ctx, live, change)
		return err
	})
}

// waitFor returns a wait for an object to change.
func waitFor(live *manifest.Object, format string, args ...any) release.Result {
	return release.Wait(release.Progressing, release.ReasonPreparing, release.MaxWait, format, args...).On(live)
}
