package decide

import (
	"time"

	"pawl.dev/pawl/internal/release"
)

// passingTries is how often the API server may fail a newer intent before the running operation goes on without it.
const passingTries = 3

// operationIsUnfinished carries on the head's operation, whoever began it, and has it give way to a newer intent.
func operationIsUnfinished(f Facts) Decision {
	head, intent := f.History.Head(), f.Intent
	if !head.Resumable() {
		return Decision{}
	}
	resume := do(Resume, "the %s of revision %d is unfinished", head.Operation.Verb, head.Revision)
	_, rollsBack := f.requestedTarget()
	switch change := f.change(head.Stamp.Tried()); {
	case f.History.Uninstalling() && (!intent.Deleting() || intent.Orphan):
		return do(CancelUninstall, "the uninstall is no longer wanted")
	case f.pollsWhileRunning():
		return resume.by(Poll)
	case f.History.Uninstalling():
		return f.carryOn(resume)
	case intent.Deleting() && (f.Yielded || (f.Waiting != nil && f.Waiting.State == release.Stalled)):
		return do(Abandon, "the declaration was deleted")
	case intent.Deleting():
		// A release that is to stay, if only until its window, is finished first, unless that needs a person.
		resume.Yield = !intent.Orphan && f.windowIsOpen()
	case rollsBack && !f.windowIsOpen():
	case rollsBack && !intent.Suspend && f.Yielded:
		return do(Abandon, "a rollback was asked for")
	case rollsBack && !intent.Suspend:
		resume.Yield = true
	case change == "":
	case f.Want.Values == "" && f.Waiting != nil:
		return inputsAreUnreadable(f)
	case f.Want.Values == "" || intent.Suspend || !f.windowIsOpen():
	case f.Yielded:
		return f.supersede(resume, f.towardRevision(do(Deploy, "%s", change)))
	default:
		resume.Yield = true
	}
	return f.carryOn(resume)
}

func (f Facts) carryOn(resume Decision) Decision {
	if f.Waiting != nil {
		return resume.reporting(*f.Waiting)
	}
	return resume
}

// supersede lets a newer intent take over only once it is known to be sound. Until then the operation goes on.
func (f Facts) supersede(resume, next Decision) Decision {
	if f.Waiting != nil && next.Action != Report { // It has gone on, perhaps into a hook, and so must yield anew.
		return f.carryOn(resume).again(time.Millisecond)
	}
	if next.Action != Report || f.Waiting != nil {
		return next
	}
	awaitsOthers := next.Reason == release.ReasonDependencyNotReady || next.Reason == release.ReasonAwaitingApproval
	preparing := next.State == release.Progressing && !awaitsOthers
	// One failed request is no reason to go on with what is no longer declared.
	if preparing || (next.Reason == release.ReasonClusterUnavailable && f.Obstacle.Tries <= passingTries) {
		return next
	}
	return resume
}

// pollsWhileRunning lets a new commit end the wait for an operation that may
// never get healthy, and a new version one that has no limit.
func (f Facts) pollsWhileRunning() bool {
	if f.Intent.Chart.Git == nil && !f.History.Head().Operation.Options.WaitWithoutLimit {
		return false
	}
	hasRun := f.Yielded || f.Waiting != nil
	return !hasRun && f.Command == nil && f.Want.Values != "" && !f.Intent.Deleting() && pollIsDue(f).Goal == Poll
}

// claimIsVoid catches a claim that was made on a stale read, or has missed its window.
func claimIsVoid(f Facts) Decision {
	var cause string
	switch head := f.History.Head(); {
	case !head.Unconfirmed():
		return Decision{}
	case f.History.HasStaleClaim():
		cause = "on a history that has changed"
	case f.owned() && f.Intent.Deleting(), !f.owned() && f.OtherOwner == "":
		cause = "for a deleted declaration"
	case f.owned() && head.Operation.Generation < f.Intent.Generation:
		cause = "for a declaration that has changed"
	case head.Operation.TakesUp && f.owned() && !f.Intent.AsksToTakeUp():
		cause = "on the answer to an earlier loss of records"
	case f.owned() && !f.claimMayBegin():
		cause = "in a maintenance window that has closed"
	default:
		return Decision{}
	}
	return do(Withdraw, "revision %d was claimed %s", f.History.Head().Revision, cause).on(f.History.Head())
}

func aStepHasStopped(f Facts) Decision {
	if f.Stop != nil {
		return do(Report, "%s", f.Stop.Message).reporting(f.Stop.Status)
	}
	return Decision{}
}

func nothingIsObserved(f Facts) Decision {
	if f.Freshness == Unread {
		return do(Observe, "the release has not been read")
	}
	return Decision{}
}

// predecessorTimeout is for what the controller that Pawl replaces left pending. It has been stopped.
const predecessorTimeout = 10 * time.Second

func someoneElseIsAtWork(f Facts) Decision {
	head := f.History.Head()
	if !head.Busy() {
		return Decision{}
	}
	if f.Intent.Inherits(f.History) {
		f.ForeignTimeout = min(f.ForeignTimeout, predecessorTimeout)
	}
	deadline := head.LastWrite.Add(f.ForeignTimeout)
	if f.Now.Before(deadline) {
		return report(release.Progressing, release.ReasonForeignOperation,
			"revision %d is %s and Pawl did not start that; waiting for whoever did, "+
				"and marking it failed if it is not written to by %s",
			head.Revision, head.Status, deadline.UTC().Format(time.RFC3339)).again(deadline.Sub(f.Now))
	}
	return do(FailForeign, "revision %d has been %s with no write for %s", head.Revision, head.Status, f.ForeignTimeout)
}
