package records

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
)

// operationAnnotation holds an Operation. Helm drops it when it rewrites a
// record, which is how Pawl learns that a revision is no longer its own to run.
const operationAnnotation = "pawl.dev/operation"

// An operation shares out the 256 KiB that a record has for annotations.
const (
	// MaxAbsentBytes is for Absent, and maxRunsBytes for Runs.
	MaxAbsentBytes = 32 << 10
	maxRunsBytes   = 200 << 10
	// runBytes is what a run takes beside its key once it is compressed: mostly its UID, digest and times.
	runBytes = 96
)

// HoldsRuns reports whether an operation has room for a run of each of some objects.
func HoldsRuns(objects []manifest.Key) bool {
	return len(Marshal(objects))+len(objects)*runBytes <= maxRunsBytes
}

// Verb is what an operation does.
type Verb string

// The operations.
const (
	Install   Verb = "install"
	Upgrade   Verb = "upgrade"
	Rollback  Verb = "rollback"
	Uninstall Verb = "uninstall"
	Adopt     Verb = "adopt"
)

// Step is a part of an operation. Each can be repeated from its start.
type Step string

// The steps. Claimed is the state of a record on which no progress has been saved.
const (
	Claimed   Step = "claim"
	PreHooks  Step = "pre-hooks"
	Apply     Step = "apply"
	Prune     Step = "prune"
	Delete    Step = "delete"
	Wait      Step = "wait"
	PostHooks Step = "post-hooks"
	Test      Step = "test"
	Finish    Step = "finish"
)

// Operation is the journal of one operation: all that another process needs to carry it on.
type Operation struct {
	Format int  `json:"format"`
	Verb   Verb `json:"verb"`
	// Why is the reason for the operation, as decide gave it. An earlier Pawl stored none.
	Why string `json:"why,omitempty"`
	// Generation is that of the declaration for which the revision was claimed. An earlier Pawl stored none.
	Generation int64 `json:"generation,omitempty"`
	// Base is the UID of the record that was the head when this one was claimed.
	Base types.UID `json:"base,omitempty"`
	// Reopened counts the times that the operation has gone on after a timeout, and BaseReopened those of Base when it was claimed.
	Reopened     int `json:"reopened,omitempty"`
	BaseReopened int `json:"baseReopened,omitempty"`
	// PriorStatus is what an uninstall found on the head, and PriorVersion the head's resourceVersion then.
	PriorStatus  Status  `json:"priorStatus,omitempty"`
	PriorVersion string  `json:"priorVersion,omitempty"`
	Options      Options `json:"options,omitzero"`
	Chart        Chart   `json:"chart,omitzero"`
	// Resolved lists what a Git chart's unlocked dependencies were resolved to, as in "db@1.2.0 cache@3.1.4".
	Resolved string `json:"resolved,omitempty"`
	// Refresh is the digest of the last refresh token that has been served.
	Refresh Digest `json:"refresh,omitempty"`
	// Objects is the digest of the manifest's inventory.
	Objects Digest `json:"objects,omitempty"`
	// ReusesValues is set if the values are not declared, but carried on from before a takeover.
	ReusesValues bool `json:"reusesValues,omitempty"`
	// SecretValues is set if the declaration took values from a Secret. It outlasts that reference.
	SecretValues bool `json:"secretValues,omitempty"`
	// Approval is the digest of the plan that a person approved.
	Approval Digest `json:"approval,omitempty"`
	// TakesUp is set on an upgrade by which a person answered a loss of records.
	TakesUp bool `json:"takesUp,omitempty"`
	// Requested is set on a rollback that a person asked for.
	Requested bool `json:"requested,omitempty"`
	// Absent lists the objects to look out for once the operation has ended.
	Absent []AbsentObject `json:"absent,omitempty"`
	// ForeignCRDs names the CRDs that differ from the chart's copies, and were left because they are not this release's.
	ForeignCRDs []string `json:"foreignCRDs,omitempty"`

	Step Step `json:"step"`
	// BlockedSince is when the current step, or its current hook, first had to wait.
	BlockedSince time.Time `json:"blockedSince,omitzero"`
	Runs         []Run     `json:"runs,omitempty"`
	// Inherited lists the install hooks that succeeded in earlier tries at this install.
	Inherited []Digest `json:"inherited,omitempty"`
	// SkipHooks names hooks that a person chose to pass over.
	SkipHooks []string `json:"skipHooks,omitempty"`
	// Failure is set once the operation can only end as failed.
	Failure *Failure `json:"failure,omitempty"`
	// Evidence outlasts the rollback or the TTL that removes what failed.
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Options are fixed when an operation is claimed, so that it resumes as it began.
type Options struct {
	Wait              bool          `json:"wait,omitempty"`
	WaitForJobs       bool          `json:"waitForJobs,omitempty"`
	Timeout           time.Duration `json:"timeout,omitempty"`
	Test              bool          `json:"test,omitempty"`
	ForceConflicts    bool          `json:"forceConflicts,omitempty"`
	RecreateImmutable bool          `json:"recreateImmutable,omitempty"`
	TakeOwnership     bool          `json:"takeOwnership,omitempty"`
	// WaitAfterHooks runs the post-hooks before the health wait.
	WaitAfterHooks bool `json:"waitAfterHooks,omitempty"`
	// WaitWithoutLimit keeps the health wait from failing.
	WaitWithoutLimit bool `json:"waitWithoutLimit,omitempty"`
	// ClientSide wins conflicts, as Helm's client-side apply does, and has the record name that method.
	ClientSide bool `json:"clientSide,omitempty"`
	// Replace also removes the fields that others have added to an object.
	Replace bool `json:"replace,omitempty"`
	// Predecessor is the field manager of the controller that Pawl replaces.
	Predecessor string `json:"predecessor,omitempty"`
	// NoHooks leaves out all hooks but the tests.
	NoHooks bool `json:"noHooks,omitempty"`
	// WaitForBuiltIn leaves custom resources out of the health wait.
	WaitForBuiltIn bool `json:"waitForBuiltIn,omitempty"`
	// CleanUp has a failed operation delete the objects that it has added.
	CleanUp bool `json:"cleanUp,omitempty"`
	// Tests matter if Test is set.
	Tests   TestOptions `json:"tests,omitzero"`
	Removal Removal     `json:"removal,omitzero"`
}

// TestOptions say how a chart's tests run.
type TestOptions struct {
	// Timeout, if set, replaces the operation's.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Only, if set, names the tests to run, and Skip those to leave out.
	Only []string `json:"only,omitempty"`
	Skip []string `json:"skip,omitempty"`
	// IgnoreFailures lets the operation succeed in spite of them.
	IgnoreFailures bool `json:"ignoreFailures,omitempty"`
}

// Selects reports whether the test of that name is to run.
func (t TestOptions) Selects(name string) bool {
	return (len(t.Only) == 0 || slices.Contains(t.Only, name)) && !slices.Contains(t.Skip, name)
}

// Removal holds the options of an uninstall.
type Removal struct {
	// KeepHistory leaves the records, with the head marked as uninstalled.
	KeepHistory bool `json:"keepHistory,omitempty"`
	// NoWait ends it without waiting until the deleted objects are gone.
	NoWait bool `json:"noWait,omitempty"`
	// Propagation is Background unless it is set.
	Propagation metav1.DeletionPropagation `json:"propagation,omitempty"`
}

// Timeout returns that of the current step.
func (o *Operation) Timeout() time.Duration {
	if o.Step == Test {
		return cmp.Or(o.Options.Tests.Timeout, o.Options.Timeout)
	}
	return o.Options.Timeout
}

// Failure says why an operation failed. Its message has been redacted.
type Failure struct {
	Reason  fault.Reason `json:"reason"`
	Message string       `json:"message"`
	// Late names objects that outlasted the health wait, if the operation is to go on once they are healthy.
	Late []manifest.Key `json:"late,omitempty"`
	// Checks is the digest of the health rules that were then declared, if any.
	Checks Digest `json:"checks,omitempty"`
}

// RunState is how far a hook or Job has come.
type RunState string

// The states of a run.
const (
	// RunDue means that no object has been chosen yet.
	RunDue RunState = "due"
	// RunCreating is saved before creating a Pod that cannot be gated.
	RunCreating RunState = "creating"
	// RunChosen means that the object with the run's UID, and no other, may start.
	RunChosen    RunState = "chosen"
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
	RunTimedOut  RunState = "timed-out"
	// RunLost means that the object was destroyed before its outcome was known.
	RunLost    RunState = "lost"
	RunSkipped RunState = "skipped"
)

// Open reports whether the run may still create, start or wait for an object.
func (s RunState) Open() bool { return s == RunDue || s == RunCreating || s == RunChosen }

// Run is one execution of a hook, or of a Job in the manifest.
type Run struct {
	Step Step `json:"step"`
	// Index is the position of a hook in its step. It is 0 for a Job in the manifest.
	Index  int          `json:"index,omitempty"`
	Object manifest.Key `json:"object"`
	// Content is the digest of a hook's text and event.
	Content Digest `json:"content,omitempty"`
	// Try counts how often a person has had this run repeated.
	Try   int       `json:"try,omitempty"`
	State RunState  `json:"state"`
	UID   types.UID `json:"uid,omitempty"`
	// Detail is what Kubernetes said of a failure, redacted.
	Detail  string    `json:"detail,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

// NeedsPerson reports whether the run has ended in a way that only a retry mends.
func (r Run) NeedsPerson() bool {
	return r.State == RunFailed || r.State == RunTimedOut || r.State == RunLost
}

// MayStillRun reports whether the run has a Job or Pod that is not known to have ended.
func (r Run) MayStillRun() bool {
	return r.Object.RunsToCompletion() && r.UID != "" && r.State != RunSucceeded && r.State != RunFailed && r.State != RunSkipped
}

// Steps lists those of the operation, in order.
func (o *Operation) Steps() []Step {
	switch {
	case o.Verb == Adopt:
		return nil
	case o.Verb == Uninstall:
		return []Step{PreHooks, Delete, PostHooks, Finish}
	case o.Options.WaitAfterHooks:
		return []Step{Claimed, PreHooks, Apply, Prune, PostHooks, Wait, Test, Finish}
	}
	return []Step{Claimed, PreHooks, Apply, Prune, Wait, PostHooks, Test, Finish}
}

// FindRun returns the run of an object in a step, or nil. The result points into the operation.
func (o *Operation) FindRun(step Step, index int, object manifest.Key) *Run {
	for i := range o.Runs {
		if run := &o.Runs[i]; run.Step == step && run.Index == index && run.Object == object {
			return run
		}
	}
	return nil
}

// SetRun adds a run, or replaces its earlier state.
func (o *Operation) SetRun(run Run) {
	if existing := o.FindRun(run.Step, run.Index, run.Object); existing != nil {
		*existing = run
		return
	}
	o.Runs = append(o.Runs, run)
}

// Clone returns a copy whose progress can change independently.
func (o *Operation) Clone() *Operation {
	clone := *o
	clone.Runs = slices.Clone(o.Runs)
	return &clone
}

func (o *Operation) annotation() string {
	versioned := *o
	versioned.Format = format
	return Marshal(versioned)
}

// parseOperation returns nil if the annotations hold no operation.
func parseOperation(annotations map[string]string) (*Operation, error) {
	text, found := annotations[operationAnnotation]
	if !found {
		return nil, nil
	}
	operation := &Operation{}
	err := Unmarshal(text, operation)
	if operation.Format > format {
		return nil, fmt.Errorf("its operation has format %d, which only a newer Pawl can read; upgrade Pawl", operation.Format)
	}
	if err != nil || operation.Format != format {
		return nil, fmt.Errorf("its annotation %s is damaged; remove the annotation", operationAnnotation)
	}
	return operation, nil
}
