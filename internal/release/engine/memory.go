package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/drift"
	"pawl.dev/pawl/internal/release/execute"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// Memory spares one declaration repeated work from pass to pass. Losing it
// changes no decision. One pass at a time may use it.
type Memory struct {
	charts  resolve.Memory
	execute execute.Memory
	drift   drift.Memory
	// command is nil in a controller.
	command *decide.Command

	waiter *cluster.Waiter
	turn   budget.Turn
	// remote is the cluster that the last pass used, if that is another. identified is the one whose UID is known.
	remote, identified *cluster.Remote
	remoteUID          string
	// position is where the last pass left the history.
	position records.Position
	mirrored *mirroredHistory
	// failures counts the passes in a row that ended in one that may pass.
	failures int
	backoff  backoff
	awaited  awaitedPlan
	// offerSeen is when this process first saw the offer of the declaration offeredBy.
	offeredBy types.UID
	offerSeen time.Time
	// judged holds the resourceVersion at which each object that should be absent was last judged.
	judged map[records.AbsentObject]string
}

// mirroredHistory seemed to call for a new revision or an uninstall. The pass that follows may
// begin with it, since either is confirmed before it has any effect. That spares a list of
// the records, which costs the API server a scan of the namespace's Secrets.
type mirroredHistory struct {
	intent  *release.Intent
	history records.History
}

// NewMemory returns an empty Memory. wake asks for another pass, and must not block.
func NewMemory(wake func()) *Memory { return &Memory{waiter: &cluster.Waiter{Wake: wake}} }

// NewCommandMemory is NewMemory for a command that was started at began.
func NewCommandMemory(wake func(), began time.Time) *Memory {
	memory := NewMemory(wake)
	memory.command = &decide.Command{Began: began.UnixMilli()}
	return memory
}

// HasLateCreates reports whether UndoLateCreates has work to do.
func (m *Memory) HasLateCreates() bool { return m.execute.Creates.Pending() != nil }

// Forget ends the watches of a declaration that is gone.
func (e *Engine) Forget(memory *Memory) {
	e.Hub.Watcher.Forget(memory.waiter)
	memory.drift.Close()
	memory.turn.Leave()
	memory.useRemote(nil)
}

// giveBack ends a pass's claim on the memory budget, and drops what that has covered.
func (m *Memory) giveBack(room *budget.Claim) {
	if room.Size() > 0 {
		m.execute.DropRevision()
	}
	m.turn.End(room, m.waiter.Wake)
}

// forgetWaits ends the interests that the last pass registered.
func (e *Engine) forgetWaits(memory *Memory) {
	e.Hub.Watcher.Forget(memory.waiter)
	if memory.remote != nil {
		memory.remote.Forget(memory.waiter)
	}
}

func (m *Memory) useRemote(remote *cluster.Remote) {
	if m.remote != nil && m.remote != remote {
		m.remote.Leave(m.waiter)
	}
	m.remote = remote
}
