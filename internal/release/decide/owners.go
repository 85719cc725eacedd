package decide

import (
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// ownerRecheck is needed because another owner can go without touching the records.
const ownerRecheck = 15 * time.Second

// troubleIsAnothers keeps Pawl from reporting a failure, or giving up a deletion, while the controller before it still runs.
func troubleIsAnothers(f Facts) Decision {
	if f.Intent.OtherWriter == "" || f.Stop == nil || f.Stop.State == release.Gone || (f.Intent.Deleting() && f.Intent.Orphan) {
		return Decision{}
	}
	return report(release.Stalled, release.ReasonOtherWriter, "%s", f.Intent.OtherWriter).again(ownerRecheck)
}

func anotherControllerWrites(f Facts) Decision {
	switch deleting := f.Intent.Deleting(); {
	case f.Intent.OtherWriter != "" && (!deleting || f.Spared == ""):
		return report(release.Stalled, release.ReasonOtherWriter, "%s", f.Intent.OtherWriter).again(ownerRecheck)
	case f.Intent.OtherWriter != "":
		return do(LetGo, "%s", f.Spared)
	case f.OtherWriter != "" && deleting:
		return do(LetGo, "another controller keeps it")
	case f.OtherWriter != "":
		return report(release.Stalled, release.ReasonOtherWriter, "%s", f.OtherWriter).again(ownerRecheck)
	}
	return Decision{}
}

// anotherHubOwnsIt keeps two Pawls from taking a release from each other. Only a person knows that the other is gone.
func anotherHubOwnsIt(f Facts) Decision {
	stamp := f.History.LastStamp()
	_, offered := f.History.Offer()
	if !f.OwnerIsElsewhere || offered || f.Intent.Deleting() {
		return Decision{}
	}
	hub, tenure := "the release's own cluster", stamp.Hub.Tenure()
	if stamp.Hub.UID != "" {
		hub = "the hub whose kube-system namespace has the UID " + stamp.Hub.UID
	}
	if f.Intent.TakeOver == tenure {
		return do(TakeOver, "which belonged to another Pawl").on(f.restamped())
	}
	return report(release.Stalled, release.ReasonOtherWriter, "Helm release %s belongs to %s %s/%s of another Pawl, in %s; "+
		"delete one of the two declarations, which leaves the release to the other. If that Pawl is gone for good, %s",
		f.Intent.Release, stamp.Owner.Kind, stamp.Owner.Namespace, f.OtherOwner, hub,
		f.Intent.AnnotateCommand(v1alpha1.TakeOverAnnotation, tenure))
}

func anotherOwnsIt(f Facts) Decision {
	stamp, head := f.History.LastStamp(), f.History.Head()
	switch _, offered := f.History.Offer(); {
	case stamp == nil || f.owned():
	case f.Intent.Deleting():
		return do(LetGo, "the release belongs to another declaration")
	case f.inherits():
		return do(Inherit, "which its %s in namespace %s has left", stamp.Owner.Kind, stamp.Owner.Namespace).on(f.restamped())
	case offered: // A person has changed the release since, so it is compared with the declaration.
	case f.OtherOwner != "":
		return f.conflict(fmt.Sprintf("%s %s/%s", stamp.Owner.Kind, stamp.Owner.Namespace, f.OtherOwner))
	case head.Status == records.Uninstalled: // Only an install makes a kept history this declaration's, and so its to delete.
	case f.repackaged():
		return do(Adopt, "revision %d was made from a file", head.Revision).on(head)
	case head.Stamped() && stamp.Owner.Kind == records.FileOwner:
		return do(TakeOver, "which was applied from a file").on(f.restamped())
	case head.Stamped():
		return do(TakeOver, "whose owner no longer exists").on(f.restamped())
	}
	return Decision{}
}

func (f Facts) conflict(owner string) Decision {
	const reason = release.ReasonReleaseConflict
	switch name := f.Intent.Release; {
	case f.History.Uninstalling():
		return report(release.Progressing, reason,
			"waiting for %s to finish uninstalling Helm release %s", owner, name).again(ownerRecheck)
	case f.Intent.InFile():
		return report(release.Stalled, reason, "Helm release %s belongs to %s in the cluster; "+
			"change that object instead, or delete it with deletionPolicy Orphan", name, owner)
	default:
		return report(release.Stalled, reason, "Helm release %s belongs to %s; "+
			"delete either one, which leaves the release to the other, or use another release name", name, owner).again(ownerRecheck)
	}
}

// inherits reports whether the release is on offer, and can be taken as it is. A person's revision
// goes on standing only if it was there when the offer was made.
func (f Facts) inherits() bool {
	offer, open := f.History.Offer()
	unchanged := offer.Inventory != "" && f.change(f.History.LastStamp().Tried()) == ""
	return open && (f.History.Head().Stamped() || unchanged || (f.OtherOwner != "" && offer.Inventory != ""))
}

// repackaged reports whether a declaration in the cluster may name the chart that was applied from a folder.
// Packaging rewrites Chart.yaml, so only a render can tell.
func (f Facts) repackaged() bool {
	head := f.History.Head()
	return head.Stamped() && head.Stamp.Owner.Kind == records.FileOwner && !f.Intent.InFile() && head.Status == records.Deployed &&
		!head.Stamp.IsRollback() && head.Stamp.Inputs.Values == f.Want.Values && head.Stamp.Inputs.Source != f.Want.Source
}

// restamped returns the record that says who owns the release, as it would be with this declaration's name.
func (f Facts) restamped() records.Entry {
	last := f.History.LastStamp()
	entry := f.History[slices.IndexFunc(f.History, func(entry records.Entry) bool { return entry.Stamp == last })]
	stamp := *last
	stamp.Owner, stamp.Hub = f.Intent.Owner, f.hubToStamp()
	entry.Stamp = &stamp
	return entry
}

// hubToStamp returns what this declaration's stamps say of its hub.
func (f Facts) hubToStamp() (hub records.Hub) {
	if f.Intent.Remote != nil && !f.Intent.InFile() && f.Clusters.Hub != "" {
		hub = records.NewHub(f.Clusters.Hub, f.Intent.Name)
	}
	if last := f.History.LastStamp(); last != nil {
		if hub.Moves = last.Hub.Moves; last.Owner != f.Intent.Owner && last.Hub.UID != hub.UID {
			hub.Moves++
		}
	}
	return hub
}
