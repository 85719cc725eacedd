package decide

import (
	"cmp"
	"time"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// refusalRecheck paces the tries of an uninstall that lacks its rights.
const refusalRecheck = 5 * time.Second

// deletionIsLockedOut ends a deletion that Pawl may no longer carry out. Its own rights are never a fallback.
// A cluster that may come back is waited for. One without a kubeconfig, as in a deleted namespace, never will.
func deletionIsLockedOut(f Facts) Decision {
	stop, intent := f.Stop, f.Intent
	if stop == nil || !intent.Deleting() || stop.State == release.Gone || (stop.Tries == 0 && stop.Action != Observe) ||
		stop.Action == DropFinalizer || stop.Action == GiveUp || stop.Action == FindAccount {
		return Decision{}
	}
	lockedOut := !stop.RefusedSince.IsZero() && intent.IsRestricted()
	timeout := intent.PolicyFor(records.Uninstall).Options.Timeout
	deadline, left := stop.RefusedSince.Add(timeout), "the release's objects"
	switch {
	case !intent.HasFinalizer, intent.Orphan && (lockedOut || stop.Permanent || stop.Reason == release.ReasonClusterUnreachable):
		return do(DropFinalizer, "the release is not to be uninstalled")
	case !lockedOut:
		return Decision{}
	case !f.Now.Before(deadline) || f.AccountIsGone:
		return do(GiveUp, "the rights to uninstall are not likely to return")
	case intent.HasTargetRights():
		left = "the release running"
	case f.lacks(FindAccount):
		return do(FindAccount, "the release's account has been refused")
	}
	return report(release.Retrying, stop.Reason, "%s; after %s of this, Pawl gives up and leaves %s",
		stop.Message, timeout, left).again(min(release.Until(f.Now, deadline), refusalRecheck))
}

func declarationIsDone(f Facts) Decision {
	// A claim that a stale replica made for it must still be withdrawn.
	if f.Intent.Deleting() && !f.Intent.HasFinalizer && !f.History.Head().Unconfirmed() {
		return report(release.Gone, "", "")
	}
	return Decision{}
}

// releaseAwaitsASuccessor allows for a rename, which deletes one declaration and creates another, in either order.
// The deleted one offers its release on the head, and waits a moment. Another takes it by writing the stamp with
// its own rights, and the uninstall begins with a write to the same record, so only one of the two happens.
func releaseAwaitsASuccessor(f Facts) Decision {
	message := "waiting a moment before the uninstall, in case this is a rename"
	if f.Successor != "" {
		message = "waiting for " + f.Successor + " to take the release over"
	}
	switch head := f.History.Head(); {
	case !f.Intent.Deleting() || f.SkipChores || len(f.History.Live()) == 0 || (!f.owned() && !f.Intent.Inherited):
	case f.History.Uninstalling() || (head.Busy() && !head.Resumable()):
	case head.Offer.By != f.Intent.Owner.UID:
		return do(Offer, "the declaration was deleted")
	case !f.Intent.Orphan && f.SuccessorWait > 0:
		return report(release.Progressing, release.ReasonHandingOver, "%s", message).again(f.SuccessorWait)
	}
	return Decision{}
}

func declarationIsDeleted(f Facts) Decision {
	switch {
	case !f.Intent.Deleting():
		return Decision{}
	case f.Intent.Orphan:
		return do(LetGo, "%s", cmp.Or(f.Spared, "the deletion policy is Orphan"))
	case len(f.History) == 0:
		return do(DeleteInventory, "the declaration was deleted")
	case !f.owned() && !f.Intent.Inherited:
		return do(LetGo, "this declaration never installed or adopted it")
	case f.History.Head().Busy():
		return someoneElseIsAtWork(f)
	case f.History.Head().Status == records.Uninstalled && f.Intent.PolicyFor(records.Uninstall).Options.Removal.KeepHistory:
		return do(DropFinalizer, "the release is uninstalled, and its history is to stay")
	}
	return do(Uninstall, "the declaration was deleted")
}
