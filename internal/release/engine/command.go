package engine

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// command is what a process remembers that serves one person's command and then ends.
type command struct {
	// ran is the stamp of the last unfinished operation that was as the command declares, or nil.
	ran *records.Stamp
	// began is when it was started, as in a stamp.
	began int64
	// looked is set once it has seen the records. skewed is the Began that they had then, if that was yet to come.
	looked bool
	skewed int64
}

// NewCommandMemory is NewMemory for a command. Its passes resolve a range or branch
// at once, wait for downloads, and do not wait for further edits.
func NewCommandMemory(wake func(), began time.Time) *Memory {
	memory := NewMemory(wake)
	memory.command, memory.poll.last = &command{began: began.UnixMilli()}, time.Unix(0, 0)
	return memory
}

// beganAt returns 0 if c is nil.
func (c *command) beganAt() int64 {
	if c == nil {
		return 0
	}
	return c.began
}

func (p *pass) noteOwnOperation() {
	c := p.memory.command
	if c == nil {
		return
	}
	// A machine whose clock is ahead must not lock the others out.
	if stamp := p.history.LastStamp(); !c.looked && stamp != nil && stamp.Began > time.Now().UnixMilli() {
		c.skewed = stamp.Began
	}
	c.looked = true
	if head := p.history.Head(); head.Resumable() && p.facts().owned() && sameDeclaration(head.Stamp.Tried(), p.inputs.digests) {
		c.ran = head.Stamp
	}
}

func sameDeclaration(a, b records.Inputs) bool { return a.Source == b.Source && a.Values == b.Values }

// overtaken lets the later of two commands with different files have the last word. c may be nil.
func (c *command) overtaken(history records.History, owner records.Owner, want records.Inputs) bool {
	stamp, last := history.LastStamp(), history.Head().Operation
	switch {
	case c == nil || stamp == nil:
		return false
	case stamp.Began > c.began && stamp.Began != c.skewed && !sameDeclaration(stamp.Tried(), want):
		return true
	case c.ran == nil:
		return false
	case stamp.Revision < c.ran.Revision:
		return false // A sweeper has withdrawn the claim, as it may with any from a file.
	case stamp.Owner != owner:
		return true
	case sameDeclaration(stamp.Tried(), want):
		return last != nil && last.Failure != nil && last.Failure.Reason == release.ReasonSuperseded
	}
	return !sameDeclaration(stamp.Tried(), c.ran.Tried())
}

func commandWasOvertaken(f facts) decision {
	if f.overtaken && f.rival == "" {
		return report(release.Stalled, release.ReasonSuperseded, "a later change to the release has replaced this one; see helm history")
	}
	return decision{}
}

// repackaged reports whether a declaration in the cluster may name the chart that was applied from a folder.
// Packaging rewrites Chart.yaml, so only a render can tell.
func (f facts) repackaged() bool {
	head := f.history.Head()
	return head.Stamped() && head.Stamp.Owner.Kind == records.FileOwner && !f.intent.InFile() && head.Status == records.Deployed &&
		!head.Stamp.IsRollback() && head.Stamp.Inputs.Values == f.want.Values && head.Stamp.Inputs.Source != f.want.Source
}

// History reads the revisions of a release, wherever it runs. Its error has been redacted.
func (e *Engine) History(ctx context.Context, intent *release.Intent, memory *Memory) (records.History, error) {
	p := &pass{Engine: e, memory: memory, intent: intent}
	if err := p.connect(ctx); err != nil {
		return nil, p.forCommand(err)
	}
	history, err := p.store.History(ctx)
	return history, p.forCommand(err)
}

// SweepRelease does for one release what a controller's sweeper would: an abandoned operation can leave a Job that never starts.
func (e *Engine) SweepRelease(ctx context.Context, intent *release.Intent, memory *Memory) error {
	p := &pass{Engine: e, memory: memory, intent: intent}
	return p.forCommand(p.sweepRelease(ctx))
}

func (p *pass) sweepRelease(ctx context.Context) error {
	if err := p.connect(ctx); err != nil {
		return err
	}
	var held []*manifest.Object
	for _, kind := range []schema.GroupKind{manifest.Job, manifest.Pod} {
		err := p.client.Each(ctx, kind.WithVersion("v1"), p.intent.Release.Namespace, HeldLabel, func(live *manifest.Object) error {
			if at, known := HolderOf(live); known && at == p.intent.Location() {
				held = append(held, live)
			}
			return nil
		})
		if err != nil && !cluster.IsUnauthorized(err) {
			return err
		}
	}
	history, err := p.store.History(ctx)
	for i := 0; err == nil && i < len(held); i++ {
		err = sweep(ctx, p.client, held[i], history)
	}
	return err
}

// HolderOf returns the release for which a Job or Pod was made, if its mark is one that this version reads.
func HolderOf(live *manifest.Object) (at records.Location, known bool) {
	marked := markOf(live)
	return records.Location{Driver: marked.Driver, Namespace: marked.Namespace, Name: marked.Release}, marked.Format == markFormat
}

// HeldInVain reports whether a sweeper would take Pawl's finalizer off an object. history is its holder's, and was read after it.
func HeldInVain(live *manifest.Object, history records.History) bool {
	return isHeld(live) && !isNeeded(live, history)
}

// forCommand returns an error that is fit to show, and has a reason.
func (p *pass) forCommand(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	explained := p.explain(err)
	if p.intent.NoLocalAccess && errors.Is(err, release.ErrLocalAccess) {
		explained.why = "the declaration would read this machine's files; if you trust it, pass --trust"
	}
	if explained.state == release.Stalled {
		return fault.Permanent(explained.reason, "%s", p.printable(explained.why))
	}
	return fault.Transient(explained.reason, "%s", p.printable(explained.why))
}
