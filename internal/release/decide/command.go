package decide

import (
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Command is what a process remembers that serves one person's command and then ends.
type Command struct {
	// Began is when it was started, as in a stamp.
	Began int64
	// ran is the stamp of the last unfinished operation that was as the command declares, or nil.
	ran *records.Stamp
	// looked is set once it has seen the records. skewed is the Began that they had then, if that was yet to come.
	looked bool
	skewed int64
}

// See takes note of the facts before each decision.
func (c *Command) See(f Facts) {
	// A machine whose clock is ahead must not lock the others out.
	if stamp := f.History.LastStamp(); !c.looked && stamp != nil && stamp.Began > f.Now.UnixMilli() {
		c.skewed = stamp.Began
	}
	c.looked = true
	if head := f.History.Head(); head.Resumable() && f.owned() && head.Stamp.Tried().SameDeclaration(f.Want) {
		c.ran = head.Stamp
	}
}

// HasRun reports whether the command has had an operation to run.
func (c *Command) HasRun() bool { return c.ran != nil }

// overtaken lets the later of two commands with different files have the last word. c may be nil.
func (c *Command) overtaken(history records.History, owner records.Owner, want records.Inputs) bool {
	stamp, last := history.LastStamp(), history.Head().Operation
	switch {
	case c == nil || stamp == nil:
		return false
	case stamp.Began > c.Began && stamp.Began != c.skewed && !stamp.Tried().SameDeclaration(want):
		return true
	case c.ran == nil:
		return false
	case stamp.Revision < c.ran.Revision:
		return false // A sweeper has withdrawn the claim, as it may with any from a file.
	case stamp.Owner != owner:
		return true
	case stamp.Tried().SameDeclaration(want):
		return last != nil && last.Failure != nil && last.Failure.Reason == release.ReasonSuperseded
	}
	return !stamp.Tried().SameDeclaration(c.ran.Tried())
}

func commandWasOvertaken(f Facts) Decision {
	if f.Command.overtaken(f.History, f.Intent.Owner, f.Want) && f.OtherOwner == "" {
		return report(release.Stalled, release.ReasonSuperseded,
			"a later change to the release has replaced this one; see helm history")
	}
	return Decision{}
}
