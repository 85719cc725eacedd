package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// facts are all that a decision rests on. A declaration's status is not among them.
type facts struct {
	intent  *release.Intent
	history records.History
	// want holds the digests of the declared inputs. Values is empty if they could
	// not be read, and Chart unless a poll has resolved it since the head was made.
	want records.Inputs
	circumstances
	pollDue bool
	// driftDue is set if some of the head's objects may have changed, and repairable if some are known to have.
	driftDue, repairable bool
	// overtaken is set if another command has replaced the operation that this one ran.
	overtaken bool
	// tidied passes over the work that follows an operation.
	tidied         bool
	foreignTimeout time.Duration
	now            time.Time
}

// circumstances are the facts that neither the records nor the declaration give.
type circumstances struct {
	whereabouts whereabouts
	// rival is the name of the living declaration that owns the release, if that is not this one.
	rival string
	// rivalIsElsewhere is set if another Pawl serves it.
	rivalIsElsewhere bool
	// otherWriter is like Intent.OtherWriter, for a controller that the front end does not know of.
	otherWriter string
	heirWait    heirWait
	spared      string
}

// action names what the engine does next.
type action string

const (
	actReport          action = "report"
	actReportInputs    action = "report-inputs"
	actDeploy          action = "deploy"
	actAdopt           action = "adopt"
	actResume          action = "resume"
	actRollBack        action = "roll-back"
	actUninstall       action = "uninstall"
	actCancelUninstall action = "cancel-uninstall"
	actDeleteInventory action = "delete-inventory"
	actLetGo           action = "let-go"
	actWithdraw        action = "withdraw"
	actTakeOver        action = "take-over"
	actOffer           action = "offer"
	actInherit         action = "inherit"
	actNote            action = "note"
	actNoteLoss        action = "note-loss"
	actFailForeign     action = "fail-foreign"
	actTidy            action = "tidy"
	actPoll            action = "poll"
	actCompare         action = "compare"
	actRepair          action = "repair"
)

// decision is an action with its reason. The zero decision passes to the next rule.
type decision struct {
	action action
	// why is the cause of the action, or the message of a report.
	why string
	// attempt counts the tries of the same inputs, for a deploy.
	attempt int

	// The rest belongs to a report.
	state  release.State
	reason fault.Reason
	drift  string
	after  time.Duration
	// nextTry is set if the wait is for a retry that the declaration asks for.
	nextTry bool
}

const (
	firstRetryDelay = 2 * time.Second
	maxRetryDelay   = 10 * time.Minute
	// predecessorTimeout is for what the controller that Pawl replaces left pending. It has been stopped.
	predecessorTimeout = 10 * time.Second
	// rivalRecheck is needed because a rival can go without touching the records.
	rivalRecheck = 15 * time.Second
)

// rules are in order of priority. Each may rely on those before it having passed.
var rules = []func(facts) decision{
	declarationIsDone,
	clusterHasChanged,
	claimIsVoid,
	anotherControllerWrites,
	commandWasOvertaken,
	anotherHubOwnsIt,
	anotherOwnsIt,
	releaseAwaitsAnHeir,
	operationIsUnfinished,
	declarationIsDeleted,
	someoneElseIsAtWork,
	notesAreDue,
	rollbackIsRequested,
	inputsAreUnreadable,
	headIsLost,
	nothingIsStamped,
	pollIsDue,
	inputsChanged,
	personMadeTheHead,
	rollbackHolds,
	lastTryFailed,
	releaseIsSettled,
}

// decide is a pure function, and the only place that chooses an action.
func decide(f facts) decision {
	var chosen decision
	for _, rule := range rules {
		if chosen = rule(f); chosen.action != "" {
			break
		}
	}
	switch chosen.action {
	case actTakeOver:
		if f.intent.Suspend {
			chosen = report(release.Suspended, release.ReasonSuspended, "suspended, although the release is free to be taken over; end the suspension to let Pawl act")
		}
	case actDeploy, actAdopt, actRollBack, actUninstall, actDeleteInventory, actFailForeign:
		if f.intent.Suspend {
			chosen = report(release.Suspended, release.ReasonSuspended, "suspended, although %s; end the suspension to let Pawl act", chosen.why)
		}
	}
	return driftComesFirst(f, chosen)
}

// driftComesFirst holds a report back until it can also tell whether the objects are as declared.
func driftComesFirst(f facts, chosen decision) decision {
	switch {
	case chosen.action != actReport || !f.comparable():
		return chosen
	case (chosen.reason == release.ReasonDeployed || chosen.reason == release.ReasonRolledBack) && f.corrects() && (f.driftDue || f.repairable):
		return do(actRepair, "objects may have changed")
	case f.driftDue:
		return do(actCompare, "objects may have changed")
	}
	return chosen
}

// comparable reports whether the head's manifest says what should be in the cluster.
func (f facts) comparable() bool {
	return f.history.Head().Status == records.Deployed && f.owned() && !f.intent.Deleting()
}

func (f facts) corrects() bool {
	return f.intent.Drift.Mode == v1alpha1.DriftCorrect && !f.intent.Suspend
}

// declarationFailed reports whether Pawl's own last try at the declaration failed.
func (f facts) declarationFailed() bool {
	for _, entry := range slices.Backward(f.history) {
		if entry.Stamped() {
			return entry.Status == records.Failed || entry.Stamp.IsRollback()
		}
	}
	return f.history.LastStamp().IsRollback()
}

func do(action action, format string, args ...any) decision {
	return decision{action: action, why: fmt.Sprintf(format, args...), attempt: 1}
}

func report(state release.State, reason fault.Reason, format string, args ...any) decision {
	return decision{action: actReport, state: state, reason: reason, why: fmt.Sprintf(format, args...)}
}

func (d decision) again(after time.Duration) decision {
	d.after = after
	return d
}

// owned reports whether this declaration made or adopted the release.
func (f facts) owned() bool {
	stamp := f.history.LastStamp()
	return stamp != nil && stamp.Owner == f.intent.Owner
}

// takingOver reports whether the head is the work of the controller that Pawl
// replaces, to which the declaration may have been given back for a while.
func (f facts) takingOver() bool {
	return f.intent.Inherited && !f.history.Head().Stamped() && (f.history.LastStamp() == nil || !f.intent.HasFinalizer || !f.intent.Inventory.Stored())
}

// change names the input that differs from tried, or returns "".
func (f facts) change(tried records.Inputs) string {
	switch {
	case f.want.Source != tried.Source:
		return "the chart reference changed"
	case f.want.Chart != "" && f.want.Chart != tried.Chart:
		return "the chart has a new version"
	case f.want.Values != tried.Values:
		return "the values, patches or force token changed"
	}
	return ""
}

func declarationIsDone(f facts) decision {
	// A claim that a stale replica made for it must still be withdrawn.
	if f.intent.Deleting() && !f.intent.HasFinalizer && !f.history.Head().Unconfirmed() {
		return report(release.Gone, "", "")
	}
	return decision{}
}

// claimIsVoid catches a claim made on a stale read. Its name was free only
// because history is pruned and releases are uninstalled.
func claimIsVoid(f facts) decision {
	head, base := f.history.Head(), f.history.BeforeHead().Head()
	switch {
	case !head.Unconfirmed():
		return decision{}
	case head.Operation.Base != base.UID || base.Busy():
		return do(actWithdraw, "revision %d was claimed on a history that has changed", head.Revision)
	case f.owned() && f.intent.Deleting(), !f.owned() && f.rival == "":
		return do(actWithdraw, "revision %d was claimed for a deleted declaration", head.Revision)
	case head.Operation.TakesUp && f.owned() && !f.intent.AsksToTakeUp():
		return do(actWithdraw, "revision %d was claimed on the answer to an earlier loss of records", head.Revision)
	}
	return decision{}
}

func anotherOwnsIt(f facts) decision {
	stamp := f.history.LastStamp()
	switch _, offered := f.history.Offer(); {
	case stamp == nil || f.owned():
		return decision{}
	case f.intent.Deleting():
		return do(actLetGo, "the release belongs to another declaration")
	case f.inherits():
		return do(actInherit, "which its %s in namespace %s has left", stamp.Owner.Kind, stamp.Owner.Namespace)
	case offered: // A person has changed the release since, so it is compared with the declaration.
		return decision{}
	case f.rival != "" && f.uninstalling():
		return report(release.Progressing, release.ReasonReleaseConflict, "waiting for %s %s/%s to finish uninstalling Helm release %s",
			stamp.Owner.Kind, stamp.Owner.Namespace, f.rival, f.intent.Release).again(rivalRecheck)
	case f.rival != "" && f.intent.InFile():
		return report(release.Stalled, release.ReasonReleaseConflict, "Helm release %s belongs to %s %s/%s in the cluster; change that object instead, or delete it with deletionPolicy Orphan",
			f.intent.Release, stamp.Owner.Kind, stamp.Owner.Namespace, f.rival)
	case f.rival != "":
		return report(release.Stalled, release.ReasonReleaseConflict, "Helm release %s belongs to %s %s/%s; delete either one, which leaves the release to the other, or use another release name",
			f.intent.Release, stamp.Owner.Kind, stamp.Owner.Namespace, f.rival).again(rivalRecheck)
	case f.repackaged():
		return do(actAdopt, "revision %d was made from a file", f.history.Head().Revision)
	case f.history.Head().Stamped() && stamp.Owner.Kind == records.FileOwner:
		return do(actTakeOver, "which was applied from a file")
	case f.history.Head().Stamped():
		return do(actTakeOver, "whose owner no longer exists")
	}
	return decision{}
}

func operationIsUnfinished(f facts) decision {
	head := f.history.Head()
	switch {
	case !head.Resumable():
		return decision{}
	case head.Operation.Verb == records.Uninstall && (!f.intent.Deleting() || f.intent.Orphan):
		return do(actCancelUninstall, "the uninstall is no longer wanted")
	}
	return do(actResume, "the %s of revision %d is unfinished", head.Operation.Verb, head.Revision)
}

func declarationIsDeleted(f facts) decision {
	switch {
	case !f.intent.Deleting():
		return decision{}
	case f.intent.Orphan:
		return do(actLetGo, "%s", cmp.Or(f.spared, "the deletion policy is Orphan"))
	case len(f.history) == 0:
		return do(actDeleteInventory, "the declaration was deleted")
	case !f.owned() && !f.intent.Inherited:
		return do(actLetGo, "this declaration never installed or adopted it")
	case f.history.Head().Busy():
		return someoneElseIsAtWork(f)
	}
	return do(actUninstall, "the declaration was deleted")
}

func someoneElseIsAtWork(f facts) decision {
	head := f.history.Head()
	if !head.Busy() {
		return decision{}
	}
	if f.takingOver() {
		f.foreignTimeout = min(f.foreignTimeout, predecessorTimeout)
	}
	deadline := head.LastWrite.Add(f.foreignTimeout)
	if f.now.Before(deadline) {
		return report(release.Progressing, release.ReasonForeignOperation,
			"revision %d is %s and Pawl did not start that; waiting for whoever did, and marking it failed if it is not written to by %s",
			head.Revision, head.Status, deadline.UTC().Format(time.RFC3339)).again(deadline.Sub(f.now))
	}
	return do(actFailForeign, "revision %d has been %s with no write for %s", head.Revision, head.Status, f.foreignTimeout)
}

func inputsAreUnreadable(f facts) decision {
	if f.want.Values == "" {
		return do(actReportInputs, "the values cannot be read")
	}
	return decision{}
}

func nothingIsStamped(f facts) decision {
	switch head := f.history.Head(); {
	case len(f.history) == 0 || head.Status == records.Uninstalled:
		return do(actDeploy, "the release is not installed")
	case f.owned() && !f.takingOver():
		return decision{}
	case head.Status == records.Deployed:
		return do(actAdopt, "revision %d was not made by Pawl", head.Revision)
	default:
		return do(actDeploy, "revision %d is %s", head.Revision, head.Status)
	}
}

func pollIsDue(f facts) decision {
	head := f.history.Head()
	if f.pollDue && !f.intent.Suspend && head.Stamped() && head.Stamp.Tried().Source == f.want.Source {
		return do(actPoll, "the interval has passed")
	}
	return decision{}
}

func inputsChanged(f facts) decision {
	if change := f.change(f.history.LastStamp().Tried()); change != "" {
		return do(actDeploy, "%s", change)
	}
	return decision{}
}

func personMadeTheHead(f facts) decision {
	head := f.history.Head()
	if head.Stamped() {
		return decision{}
	}
	if f.intent.AsksForRetry(f.history.LastStamp()) {
		return do(actDeploy, "a retry was asked for")
	}
	if needsTidying(f) {
		return do(actTidy, "revision %d has ended", head.Revision)
	}
	// A person's rescue of a failed release is not answered with the same failure.
	if f.corrects() && !f.declarationFailed() {
		return do(actDeploy, "revision %d was made outside Pawl, and drift.mode is Correct", head.Revision)
	}
	drift := fmt.Sprintf("revision %d was made outside Pawl, and stands until the declaration changes or you run: %s", head.Revision, f.intent.RetryCommand())
	standing := report(release.Ready, release.ReasonForeignRevision, "%s", drift)
	if head.Status != records.Deployed {
		standing = report(release.Stalled, release.ReasonForeignRevision, "revision %d was made outside Pawl and is %s; change the declaration or run: %s",
			head.Revision, head.Status, f.intent.RetryCommand())
	}
	standing.drift = drift
	return standing
}

func lastTryFailed(f facts) decision {
	head := f.history.Head()
	if head.Status == records.Deployed && !head.Stamp.IsRollback() {
		return decision{}
	}
	failure, account := f.failure()
	_, canRollBack := f.history.LastDeployed()
	switch {
	case f.intent.AsksForRetry(head.Stamp):
		return do(actDeploy, "a retry was asked for")
	case failure.Reason == release.ReasonSuperseded:
		return do(actDeploy, "revision %d was abandoned", head.Revision)
	case f.intent.RollbackOnFailure && canRollBack && head.Status == records.Failed && !head.Stamp.IsRollback():
		return do(actRollBack, "revision %d failed", head.Revision)
	case needsTidying(f):
		return do(actTidy, "revision %d has ended", head.Revision)
	case head.Stamp.Attempt > f.intent.Retries:
		return report(release.Stalled, failure.Reason, "%s; correct the cause, then change the declaration or run: %s", account, f.intent.RetryCommand())
	}
	next := head.Stamp.Attempt + 1
	if due := head.LastWrite.Add(backoff(head.Stamp.Attempt, firstRetryDelay, maxRetryDelay)); f.now.Before(due) {
		waiting := report(release.Retrying, failure.Reason, "%s; try %d of %d follows", account, next, f.intent.Retries+1).again(due.Sub(f.now))
		waiting.nextTry = true
		return waiting
	}
	retry := do(actDeploy, "try %d of %d is due", next, f.intent.Retries+1)
	retry.attempt = next
	return retry
}

func failureOf(entry records.Entry) records.Failure {
	if entry.Operation == nil || entry.Operation.Failure == nil {
		return records.Failure{Reason: release.ReasonOperationFailed, Message: "see helm history"}
	}
	return *entry.Operation.Failure
}

// failure returns what went wrong with the declared inputs, and a sentence about it.
func (f facts) failure() (records.Failure, string) {
	head := f.history.Head()
	own := failureOf(head)
	if !head.Stamp.IsRollback() {
		return own, fmt.Sprintf("revision %d failed: %s", head.Revision, own.Message)
	}
	cause := failureOf(f.history.BeforeHead().Head())
	if head.Status == records.Deployed {
		return cause, fmt.Sprintf("revision %d failed and was rolled back: %s", head.Revision-1, cause.Message)
	}
	return own, fmt.Sprintf("revision %d failed: %s; so did its rollback: %s", head.Revision-1, cause.Message, own.Message)
}

func releaseIsSettled(f facts) decision {
	head := f.history.Head()
	if needsTidying(f) {
		return do(actTidy, "revision %d has ended", head.Revision)
	}
	if f.takesCRDs() {
		return do(actDeploy, "takeOwnership now allows replacing a CRD")
	}
	if last := head.Operation; last != nil && len(last.ForeignCRDs) > 0 {
		return report(release.Ready, release.ReasonDeployed, "revision %d is deployed; %s", head.Revision, f.intent.ExplainForeignCRDs(last.ForeignCRDs))
	}
	return report(release.Ready, release.ReasonDeployed, "revision %d is deployed", head.Revision)
}
