package execute

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/records"
)

// hold gives the declaration its finalizer and inventory, before anything exists that would need them.
func (e *Executor) hold(ctx context.Context, inventory release.Inventory) error {
	if err := e.Annotate(ctx, v1alpha1.ClusterIDAnnotation, e.ClusterID); err != nil {
		return err
	}
	if e.Intent.HasFinalizer && e.Intent.Inventory.Stored() && e.Intent.Inventory.Digest() == inventory.Digest() {
		return nil
	}
	if err := e.Declared.Hold(ctx, inventory); err != nil {
		return err
	}
	e.Intent.HasFinalizer, e.Intent.Inventory = true, inventory
	return nil
}

// Annotate sets one of the annotations that are in the intent's Notes.
func (e *Executor) Annotate(ctx context.Context, annotation, value string) error {
	field := &e.Intent.ClusterID
	if annotation == v1alpha1.RecordsLostAnnotation {
		field = &e.Intent.RecordsLost
	}
	if *field == value {
		return nil
	}
	if err := e.Declared.Note(ctx, annotation, value); err != nil {
		return err
	}
	*field = value
	return nil
}

// SyncInventory has the declaration list the objects that the records do.
func (e *Executor) SyncInventory(ctx context.Context) error {
	objects, err := e.ObjectsOf(ctx, nil, e.History.Live())
	if err != nil {
		return err
	}
	inventory := release.InventoryOf(objects).Keeping(e.Intent.Inventory.Kept())
	if head := e.History.Head(); !head.HasPrunedAll() {
		inventory = inventory.With(e.Intent.Inventory)
	} else if head.Operation.Objects != inventory.Digest() { // An earlier Pawl took a named list for one object.
		head.Operation = head.Operation.Clone()
		head.Operation.Objects = inventory.Digest()
		if err := e.Records.Save(ctx, head); err != nil {
			return err
		}
	}
	return e.hold(ctx, inventory)
}

// Adopt saves a record with this declaration's stamp, and changes nothing else. objects are those that come with it.
func (e *Executor) Adopt(ctx context.Context, stamped records.Entry, objects release.Inventory, which string) error {
	if err := e.hold(ctx, e.Intent.Inventory.With(objects)); err != nil {
		return err
	}
	if err := e.Records.Save(ctx, stamped); err != nil {
		return err
	}
	e.Announce(release.EventAdopted, "adopted revision %d, %s", e.History.Head().Revision, which)
	return nil
}

// Offer lets another declaration take the release from this one, which is deleted.
func (e *Executor) Offer(ctx context.Context) error {
	offer := records.Offer{By: e.Intent.Owner.UID, Inventory: e.Intent.Inventory.String()}
	if err := e.Records.Offer(ctx, e.History.Head(), offer); err != nil {
		return err
	}
	return e.ConfirmWrite(ctx)
}

// LetGo ends the declaration and leaves the release as it is.
func (e *Executor) LetGo(ctx context.Context, why string) release.Result {
	// The history was read before the declaration, and so may be from before this declaration installed anything.
	if err := e.Confirm(ctx); err != nil {
		return release.ResultOf(err)
	}
	if len(e.History) > 0 {
		e.Announce(release.EventOrphaned, "release %s is left as it is: %s", e.Intent.Release, why)
	}
	return e.DropFinalizer(ctx)
}

// DropFinalizer ends the declaration. Its compare-and-swap shows that the intent is current.
func (e *Executor) DropFinalizer(ctx context.Context) release.Result {
	if err := e.Declared.LetGo(ctx); err != nil {
		return release.ResultOf(err)
	}
	return release.Wait(release.Gone, "", 0, "")
}

// closeIfHomeless marks records that outlive their release's namespace as uninstalled, if the account may.
// Otherwise the next declaration would take them over, and be Ready with nothing running.
func (e *Executor) closeIfHomeless(ctx context.Context) {
	if len(e.History) == 0 || e.Intent.Location().Namespace == e.Intent.Release.Namespace || !e.Intent.Owns(e.History) {
		return
	}
	home, err := e.Own.Namespace(ctx, e.Intent.Release.Namespace)
	if apierrors.IsNotFound(err) || (err == nil && home.DeletionTimestamp != nil) {
		_ = e.Records.Restate(ctx, e.History.Head(), records.Uninstalled, "Its namespace was deleted")
	}
}

// GiveUp ends a deletion for which the rights are lacking, and says what is left.
func (e *Executor) GiveUp(ctx context.Context, reason fault.Reason) release.Result {
	if e.Intent.HasTargetRights() {
		e.Warn(release.EventUninstallIncomplete,
			"release %s may be left running in its cluster, for want of rights; remove it there with helm uninstall",
			e.Intent.Release)
		e.Log.Warn("Gave up an uninstall for lack of rights", "reason", reason)
		return e.DropFinalizer(ctx)
	}
	e.closeIfHomeless(ctx)
	names, objects := []string{"Helm's records"}, e.Intent.Inventory.Objects()
	if err := e.Place(ctx, objects...); err != nil {
		return release.ResultOf(err)
	}
	for _, object := range objects {
		// What the account cannot even read may be there.
		if live, err := e.Cluster.Get(ctx, manifest.KeyOf(object)); err != nil || gate.IsRemovable(e.View, live) {
			names = append(names, manifest.KeyOf(object).String())
		}
	}
	left := strings.Join(names, ", ")
	e.Warn(release.EventUninstallIncomplete, "service account %s may no longer uninstall release %s, which may have left: %s",
		e.Intent.Account, e.Intent.Release, left)
	// The event may be cut short, or die with its namespace.
	e.Log.Warn("Gave up an uninstall for lack of rights", "account", e.Intent.Account.String(), "left", e.Secrets.Text(left))
	return e.DropFinalizer(ctx)
}
