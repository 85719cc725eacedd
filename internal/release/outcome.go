package release

import (
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// State sums up where a release stands.
type State int

// The states of a release.
const (
	// Progressing means that an operation is under way or about to be.
	Progressing State = iota
	// Ready means that the release is as declared.
	Ready
	// Retrying means that something failed and Pawl will try again.
	Retrying
	// Stalled means that nothing more will happen until a person acts.
	Stalled
	// Suspended means that there is work to do, which the declaration forbids, by a suspension or until a window opens.
	Suspended
	// Gone means that the declaration no longer needs Pawl.
	Gone
)

// Status is where a release stands, and why.
type Status struct {
	State   State
	Reason  fault.Reason
	Message string
	// After is when to look again even if nothing wakes the release. Zero means never.
	After time.Duration
}

// Outcome is the engine's report on a release. All of its text has been redacted.
type Outcome struct {
	Status
	// Head describes the newest revision. It is nil if the history could not be read.
	Head   *Head
	Drift  Drift
	Health Health
	Events []Event
	Ended  []Ended
	// Window is nil if no windows bind the release.
	Window *v1alpha1.WindowStatus
	// Polling is set while the search for a newer chart goes on after the pass.
	Polling bool
	// NextTry tells a retry that the declaration asks for from trouble that may pass.
	NextTry bool
	// AboutLastTry is set if the status tells of the failure that is on record, and not of one to prepare the next revision.
	AboutLastTry bool
}

// WithoutHealth returns the outcome that lets the last report of health stand.
func (o Outcome) WithoutHealth() Outcome {
	o.Health = Health{}
	return o
}

// Drift says how someone has changed a release. Its Reason is empty if the objects are not being compared.
type Drift struct {
	Reason  fault.Reason
	Message string
}

// Found reports whether the release is known to have drifted.
func (d Drift) Found() bool { return d.Message != "" && d.Reason != ReasonNotCompared }

// Health says whether the objects of the deployed revision work. Its Reason is empty while the last report is to stand.
type Health struct {
	Reason  fault.Reason
	Message string
}

// Head describes the newest revision of a release. Its Revision is 0 if there is none.
type Head struct {
	Release  manifest.Release
	Revision int
	Chart    records.Chart
	// Step is the running part of an operation.
	Step string
	// LastDeployed is nil if the head is deployed. Its Revision is 0 if none is.
	LastDeployed *v1alpha1.DeployedRevision

	// Declared is the chart that the declaration stands for.
	Declared source.Ref
	// Tried is the Git commit from which this process last set out to make a revision, or "".
	Tried string
	// History is empty if the release is another declaration's.
	History records.History
	// Read returns one of its revisions, with the objects placed and nothing redacted. It may cost a request.
	Read func(records.Entry) (*Revision, error)
}

// Event is something that happened once.
type Event struct {
	Reason  fault.Reason
	Message string
	Warning bool
	// Standing marks one that tells of a state, and is no news if the status already shows that.
	Standing bool
}

// Ending is how an operation ended.
type Ending string

// The endings. An operation that gave way to a newer intent has not failed.
const (
	Succeeded  Ending = "succeeded"
	Failed     Ending = "failed"
	Superseded Ending = "superseded"
)

// Ended describes an operation that a pass brought to its end.
type Ended struct {
	Verb   records.Verb
	Result Ending
	// Took counts from the claim, which another process may have made.
	Took time.Duration
}
