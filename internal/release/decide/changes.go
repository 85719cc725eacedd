package decide

import (
	"fmt"
	"slices"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

func inputsAreUnreadable(f Facts) Decision {
	if f.Want.Values == "" {
		return do(ReportInputs, "the values cannot be read")
	}
	return Decision{}
}

// headIsLost has a release without its records wait for a person, since nothing says which hooks it
// has run, nor whether someone had rolled it back. It is then upgraded, and never installed.
func headIsLost(f Facts) Decision {
	switch {
	case !f.owned() || !f.History.LacksHead():
		return Decision{}
	case f.Intent.AsksToTakeUp():
		return do(Deploy, "a retry was asked for")
	case f.Intent.RecordsLost == "" && !f.SkipChores:
		return do(NoteLoss, "records are missing").annotating(v1alpha1.RecordsLostAnnotation, f.Intent.LossMark())
	}
	evidence := fmt.Sprintf("Helm's records after revision %d are missing", f.History.Head().Revision)
	return report(release.Stalled, release.ReasonRecordsMissing, "%s", f.explainLoss(evidence))
}

func (f Facts) explainLoss(evidence string) string {
	return evidence + "; restore them from a backup, or upgrade the live objects to the declaration, " +
		"which runs no install hook, with: " + f.Intent.RetryCommand()
}

func nothingIsStamped(f Facts) Decision {
	switch head := f.History.Head(); {
	case len(f.History) == 0 || head.Status == records.Uninstalled:
		return do(Deploy, "the release is not installed")
	case f.owned() && !f.Intent.Inherits(f.History) && !f.reclaims():
		return Decision{}
	case f.inheritedFailure().UID != "":
		return do(Adopt, "revision %d failed before Pawl took over", f.inheritedFailure().Revision).on(f.inheritedFailure())
	case head.Status == records.Deployed:
		return do(Adopt, "revision %d was not made by Pawl", head.Revision).on(head)
	default:
		return do(Deploy, "revision %d is %s", head.Revision, head.Status)
	}
}

// inheritedFailure returns the last try of the controller before Pawl, if that has failed. A takeover must not repeat it.
func (f Facts) inheritedFailure() (none records.Entry) {
	last, tried := f.Intent.LastTry, f.History.Head()
	if tried.Status == records.Deployed { // That is its rollback.
		tried = f.History.BeforeHead().Head()
	}
	if last.Failures == 0 || tried.Revision != last.Revision || tried.Stamped() || f.Intent.AsksForRetry(f.History.LastStamp()) {
		return none
	}
	return tried
}

// reclaims spares a person's rescue, which is not answered with the same failure.
func (f Facts) reclaims() bool {
	isRescue := f.declarationFailed() && f.change(f.History.LastStamp().Tried()) == "" && f.inheritedFailure().UID == ""
	return f.Intent.Reclaims && !f.History.Head().Stamped() && !isRescue
}

func pollIsDue(f Facts) Decision {
	head := f.History.Head()
	preparing := !f.lacks(FetchChart) // A short interval must not keep a revision from ever being claimed.
	if f.PollDue && !preparing && !f.Intent.Suspend && head.Stamped() && head.Stamp.Tried().Source == f.Want.Source {
		return do(Poll, "the interval has passed")
	}
	return Decision{}
}

func inputsChanged(f Facts) Decision {
	if change := f.change(f.History.LastStamp().Tried()); change != "" {
		return do(Deploy, "%s", change)
	}
	return Decision{}
}

// change names the input that differs from tried, or returns "".
func (f Facts) change(tried records.Inputs) string {
	switch {
	case f.Want.Source != tried.Source:
		return "the chart reference changed"
	case f.Want.Chart != "" && f.Want.Chart != tried.Chart:
		return "the chart has a new version"
	case f.Want.Values != tried.Values:
		return "the values, patches or force token changed"
	}
	return ""
}

func personMadeTheHead(f Facts) Decision {
	head, retry := f.History.Head(), f.Intent.RetryCommand()
	switch {
	case head.Stamped():
		return Decision{}
	case f.Intent.AsksForRetry(f.History.LastStamp()):
		return do(Deploy, "a retry was asked for")
	case f.Intent.CorrectsDrift() && !f.declarationFailed(): // A person's rescue is not answered with the same failure.
		return f.afterTidying(do(Deploy, "revision %d was made outside Pawl, and drift.mode is Correct", head.Revision))
	}
	drift := fmt.Sprintf("revision %d was made outside Pawl, and %s", head.Revision, f.standsUntil())
	standing := report(release.Ready, release.ReasonForeignRevision, "%s", drift)
	if head.Status != records.Deployed {
		standing = report(release.Stalled, release.ReasonForeignRevision,
			"revision %d was made outside Pawl and is %s; change the declaration or run: %s", head.Revision, head.Status, retry)
	}
	standing.Drift = drift
	return f.afterTidying(standing)
}

// declarationFailed reports whether Pawl's own last try at the declaration failed.
func (f Facts) declarationFailed() bool {
	for _, entry := range slices.Backward(f.History) {
		if entry.Stamped() {
			return entry.Status == records.Failed || entry.Stamp.IsRollback()
		}
	}
	return f.History.LastStamp().IsRollback()
}

func (f Facts) standsUntil() string {
	return "stands until the declaration changes or you run: " + f.Intent.RetryCommand()
}

func releaseIsSettled(f Facts) Decision {
	head := f.History.Head()
	if f.takesCRDs() {
		return f.afterTidying(do(Deploy, "takeOwnership now allows replacing a CRD"))
	}
	message := fmt.Sprintf("revision %d is deployed", head.Revision)
	if last := head.Operation; last != nil && len(last.ForeignCRDs) > 0 {
		message += "; " + f.Intent.ExplainForeignCRDs(last.ForeignCRDs)
	}
	return f.afterTidying(report(release.Ready, release.ReasonDeployed, "%s", message))
}

// takesCRDs reports whether the declaration now consents to replacing the CRDs that its head had to leave.
func (f Facts) takesCRDs() bool {
	last, next := f.History.Head().Operation, f.Intent.PolicyFor(records.Upgrade)
	return last != nil && len(last.ForeignCRDs) > 0 && !last.Options.TakeOwnership &&
		next.Options.TakeOwnership && next.CRDs == v1alpha1.CRDsCreateAndUpdate
}
