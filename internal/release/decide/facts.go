package decide

import (
	"cmp"
	"slices"
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Facts are all that a decision rests on. A declaration's status is not among them.
type Facts struct {
	Intent *release.Intent
	Now    time.Time
	Observation
	Progress

	PollDue bool
	// DriftDue is set if some of the head's objects may have changed, and Repairable if some are known to have.
	DriftDue, Repairable bool
	// ForeignTimeout is how long someone else's pending revision is left alone after its last write.
	ForeignTimeout time.Duration
	// Command is nil in a controller.
	Command *Command
	// SkipChores is for those who only look. It passes over the work that changes nothing that runs.
	SkipChores bool
}

// Freshness says how far an Observation can be trusted.
type Freshness int

// The degrees of freshness.
const (
	// Unread means that there is no observation.
	Unread Freshness = iota
	// Mirrored means that the history came from a watch, and only its head has been read again.
	Mirrored
	Live
	// Aged means that an operation has run since, which may have taken long.
	Aged
)

// Observation is what the Observe step has found.
type Observation struct {
	Freshness Freshness
	History   records.History
	// Want holds the digests of the declared inputs. Values is empty if they could
	// not be read, and Chart unless a poll has resolved it since the head was made.
	Want     records.Inputs
	Clusters Clusters
	// OtherOwner is the name of the living declaration that owns the release, if that is not this one.
	OtherOwner string
	// OwnerIsElsewhere is set if another Pawl serves it.
	OwnerIsElsewhere bool
	// OtherWriter is like Intent.OtherWriter, for a controller that the front end does not know of.
	OtherWriter string
	// Spared says why a deleted declaration's release is orphaned although its policy is to delete it.
	Spared string
	// Successor names a declaration that may take the release from a deleted one, which waits for SuccessorWait.
	Successor     string
	SuccessorWait time.Duration
}

// Progress is what the steps since the observation have found.
type Progress struct {
	// Taken lists the steps that are done.
	Taken []Action

	Chart *Chart
	// Reproduced is the operation that adopts the head, if the declaration would make the same objects.
	Reproduced *records.Operation
	Blocker    *release.Blocker
	// Plan names the next revision for an approval. It is to be made again at PlanExpires.
	Plan        records.Digest
	PlanExpires time.Time
	// Checked is set once the next revision has passed its checks.
	Checked bool
	// Unrecorded is an object of the release that runs although there are no records.
	Unrecorded    *manifest.Key
	AccountIsGone bool
	// Recovered is set if the objects that were too late for the head are healthy now.
	Recovered bool

	// Yielded is set once the head's operation has stopped for a newer intent, and Waiting once it must wait.
	Yielded bool
	Waiting *release.Status
	// Obstacle is the wait or failure of a step toward the next revision. A failure counts until its backoff ends.
	Obstacle *Stop
	// Stop is that of any other step.
	Stop *Stop
}

// Chart is what matters of the chart that has been fetched.
type Chart struct {
	Content records.Digest
	// Commit, Resolved and Refresh are as in a records.Operation.
	Commit, Resolved string
	Refresh          records.Digest
}

// NoteOn returns entry, whose chart is equal, with this one's commit and refresh token.
func (c Chart) NoteOn(entry records.Entry) records.Entry {
	if entry.Operation != nil {
		entry.Operation = entry.Operation.Clone()
		entry.Operation.Chart.Commit, entry.Operation.Refresh = c.Commit, c.Refresh
		entry.Operation.Resolved = cmp.Or(c.Resolved, entry.Operation.Resolved)
	}
	return entry
}

// Stop is a step that has had to wait, or has failed.
type Stop struct {
	release.Status
	Action Action
	// Tries counts the failures in a row. It is 0 for a wait.
	Tries int
	// Permanent is set if trying again cannot help.
	Permanent bool
	// RefusedSince is set for a lack of rights or of a kubeconfig, and says when that began.
	RefusedSince time.Time
}

func (f Facts) lacks(step Action) bool { return !slices.Contains(f.Taken, step) }

func (f Facts) owned() bool { return f.Intent.Owns(f.History) }

// Comparable reports whether the head's manifest says what should be in the cluster.
func (f Facts) Comparable() bool {
	return f.History.Head().Status == records.Deployed && f.owned() && !f.Intent.Deleting()
}
