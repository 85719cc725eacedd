package engine

import (
	"fmt"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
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
	// Suspended means that there is work to do, which the declaration forbids.
	Suspended
	// Gone means that the declaration no longer needs Pawl.
	Gone
)

// Reasons that the engine gives. Sources, rendering and the ledger have their own.
const (
	ReasonDeployed           fault.Reason = "Deployed"
	ReasonInstalling         fault.Reason = "Installing"
	ReasonUpgrading          fault.Reason = "Upgrading"
	ReasonRollingBack        fault.Reason = "RollingBack"
	ReasonUninstalling       fault.Reason = "Uninstalling"
	ReasonPreparing          fault.Reason = "Preparing"
	ReasonSuspended          fault.Reason = "Suspended"
	ReasonAwaitingApproval   fault.Reason = "AwaitingApproval"
	ReasonRolledBack         fault.Reason = "RolledBack"
	ReasonForeignOperation   fault.Reason = "ForeignOperation"
	ReasonForeignRevision    fault.Reason = "ForeignRevision"
	ReasonReleaseConflict    fault.Reason = "ReleaseConflict"
	ReasonOtherWriter        fault.Reason = "OtherWriter"
	ReasonHandingOver        fault.Reason = "HandingOver"
	ReasonRecordsMissing     fault.Reason = "RecordsMissing"
	ReasonOwnershipConflict  fault.Reason = "OwnershipConflict"
	ReasonValuesInvalid      fault.Reason = "ValuesInvalid"
	ReasonReferenceMissing   fault.Reason = "ReferenceMissing"
	ReasonNamespaceMissing   fault.Reason = "NamespaceMissing"
	ReasonKindMissing        fault.Reason = "KindMissing"
	ReasonForbidden          fault.Reason = "Forbidden"
	ReasonRecordTooLarge     fault.Reason = "RecordTooLarge"
	ReasonRejected           fault.Reason = "ObjectRejected"
	ReasonFieldConflict      fault.Reason = "FieldConflict"
	ReasonImmutableField     fault.Reason = "ImmutableField"
	ReasonCRDInUse           fault.Reason = "CRDInUse"
	ReasonCRDVersionInUse    fault.Reason = "CRDVersionInUse"
	ReasonHookFailed         fault.Reason = "HookFailed"
	ReasonJobFailed          fault.Reason = "JobFailed"
	ReasonJobStillRunning    fault.Reason = "JobStillRunning"
	ReasonOutcomeUnknown     fault.Reason = "OutcomeUnknown"
	ReasonUnhealthy          fault.Reason = "Unhealthy"
	ReasonTimeout            fault.Reason = "Timeout"
	ReasonSuperseded         fault.Reason = "Superseded"
	ReasonOperationFailed    fault.Reason = "OperationFailed"
	ReasonDeletionBlocked    fault.Reason = "DeletionBlocked"
	ReasonClusterUnavailable fault.Reason = "ClusterUnavailable"
)

// Reasons of a Drift, beside ReasonForeignRevision.
const (
	ReasonNoDrift        fault.Reason = "NoDrift"
	ReasonObjectsChanged fault.Reason = "ObjectsChanged"
	ReasonContested      fault.Reason = "Contested"
	ReasonRepairFailed   fault.Reason = "RepairFailed"
	ReasonNotCompared    fault.Reason = "NotCompared"
)

// Reasons that only events have.
const (
	EventInstalled           fault.Reason = "Installed"
	EventUpgraded            fault.Reason = "Upgraded"
	EventRolledBack          fault.Reason = "RolledBack"
	EventUninstalled         fault.Reason = "Uninstalled"
	EventAdopted             fault.Reason = "Adopted"
	EventOrphaned            fault.Reason = "Orphaned"
	EventInstallFailed       fault.Reason = "InstallFailed"
	EventUpgradeFailed       fault.Reason = "UpgradeFailed"
	EventRollbackFailed      fault.Reason = "RollbackFailed"
	EventUninstallIncomplete fault.Reason = "UninstallIncomplete"
	EventPollFailed          fault.Reason = "PollFailed"
	EventInputWarning        fault.Reason = "InputWarning"
	EventDriftDetected       fault.Reason = "DriftDetected"
	EventDriftCorrected      fault.Reason = "DriftCorrected"
)

// Outcome is the engine's report on a release. All of its text has been redacted.
type Outcome struct {
	State   State
	Reason  fault.Reason
	Message string
	// Head describes the newest revision. It is nil if the history could not be read.
	Head   *Head
	Drift  Drift
	Health Health
	Events []Event
	Ended  []Ended
	// After is when to look again even if nothing wakes the release. Zero means never.
	After time.Duration
	// NextTry tells a retry that the declaration asks for from trouble that may pass.
	NextTry bool
}

// Drift says how someone has changed a release. Its Reason is empty if the objects are not being compared.
type Drift struct {
	Reason  fault.Reason
	Message string
}

// Found reports whether the release is known to have drifted.
func (d Drift) Found() bool { return d.Message != "" && d.Reason != ReasonNotCompared }

// Head describes the newest revision of a release. Its Revision is 0 if there is none.
type Head struct {
	Release  manifest.Release
	Revision int
	Chart    records.Chart
	// Step is the running part of an operation.
	Step string
	// LastDeployed is nil if the head is deployed. Its Revision is 0 if none is.
	LastDeployed *v1alpha1.DeployedRevision
}

// Event is something that happened once.
type Event struct {
	Reason  fault.Reason
	Message string
	Warning bool
	// Standing marks one that tells of a state, and is no news if the status already shows that.
	Standing bool
}

// pause ends a pass with a report. It travels as an error so that any step can raise it.
type pause struct {
	state   State
	reason  fault.Reason
	message string
	after   time.Duration
}

func (p *pause) Error() string { return p.message }

func paused(state State, reason fault.Reason, after time.Duration, format string, args ...any) error {
	return &pause{state: state, reason: reason, after: after, message: fmt.Sprintf(format, args...)}
}

// soonest returns the shortest of the delays that are set, or zero.
func soonest(delays ...time.Duration) time.Duration {
	var shortest time.Duration
	for _, delay := range delays {
		if delay != 0 && (shortest == 0 || delay < shortest) {
			shortest = delay
		}
	}
	return shortest
}

// until returns a delay that ends at a time, and is never zero.
func until(deadline time.Time) time.Duration { return max(time.Until(deadline), time.Millisecond) }

// backoff doubles from first with each try, counted from 1, up to limit.
func backoff(try int, first, limit time.Duration) time.Duration {
	return min(first<<min(max(try-1, 0), 20), limit)
}
