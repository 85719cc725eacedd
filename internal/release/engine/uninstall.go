package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// blockedRecheck paces the look at what blocks a deletion, where no watch covers it.
const blockedRecheck = 5 * time.Second

// beginUninstall swaps the head to uninstalling. That write is the claim.
func (p *pass) beginUninstall(ctx context.Context) error {
	if err := p.awaitTurn(ctx); err != nil {
		return err
	}
	head := p.history.Head()
	stored, err := p.load(ctx, head)
	if err != nil {
		return err
	}
	// A Job that never ends must not keep a deletion from finishing, so this wait has a limit.
	if startsJobs(stored, records.Uninstall) && time.Since(head.LastWrite) < p.intent.Options.Timeout {
		if err := p.awaitEarlierJobs(ctx, records.Inputs{}); err != nil {
			return err
		}
	}
	operation := &records.Operation{Verb: records.Uninstall, Step: records.PreHooks, PriorStatus: head.Status, Chart: stored.ChartMetadata()}
	operation.Absent = p.stillAbsent()
	if operation.Options, err = p.options(ctx); err != nil {
		return err
	}
	if head.Status == records.Uninstalled {
		operation.Step = records.Finish // A person has done the rest.
	}
	if p.intent.AsksForRetry(p.history.LastStamp()) {
		operation.SkipHooks = p.intent.SkipHooks
	}
	stamp := records.Stamp{Owner: p.intent.Owner, Revision: head.Revision}
	if head.Stamped() {
		stamp = *head.Stamp
	}
	stamp.Retry = p.intent.RetryToken()
	head.Stamp, head.Operation = &stamp, operation
	record := *stored
	record.Info.Status, record.Info.Description, record.Info.Deleted = records.Uninstalling, wordings[records.Uninstall].underway, time.Now()
	// The swap does not notice a later revision. One claimed after this look finds the deletion, and is withdrawn.
	if err := p.confirm(ctx); err != nil {
		return err
	}
	p.unconfirmed = false
	if err := p.rewrite(ctx, head, &record); err != nil {
		return err
	}
	p.log().Info("Began to uninstall", "revision", head.Revision)
	return nil
}

// cancelUninstall ends an uninstall that its declaration no longer stands behind.
func (p *pass) cancelUninstall(ctx context.Context) error {
	head := p.history.Head()
	stored, err := p.load(ctx, head)
	if err != nil {
		return err
	}
	record := *stored
	record.Info.Status, record.Info.Description = records.Uninstalled, "Uninstall called off after objects were deleted"
	if head.Operation.Step == records.PreHooks {
		record.Info.Status, record.Info.Description, record.Info.Deleted = head.Operation.PriorStatus, "Uninstall called off", time.Time{}
	}
	p.memory.plan = nil
	return p.rewrite(ctx, head, &record)
}

// deleteObjects deletes the release's objects and waits until they are gone.
func (o *operation) deleteObjects(ctx context.Context) error {
	confirm := func(ctx context.Context) error {
		if o.history.Head().Operation.Step != records.PreHooks {
			return o.confirm(ctx)
		}
		// From the first delete on, calling the uninstall off cannot restore the release.
		if err := o.save(ctx); err != nil {
			return err
		}
		return o.confirmWrite(ctx)
	}
	return o.removeAndWait(ctx, confirm)
}

// toUninstall returns the objects that the records and the inventory know of, but for those with a resource policy.
func (p *pass) toUninstall(ctx context.Context) ([]*manifest.Object, error) {
	objects, err := p.objectsOf(ctx, p.history.Live())
	if err != nil {
		return nil, err
	}
	objects = slices.Concat(objects, p.intent.Inventory.Objects(), p.intent.Inventory.KeptObjects())
	if err := p.place(ctx, objects); err != nil {
		return nil, err
	}
	spared := map[manifest.Key]bool{}
	for _, object := range slices.Backward(objects) { // The newest revision has the last word.
		spared[manifest.KeyOf(object)] = manifest.HasResourcePolicy(object)
	}
	return slices.DeleteFunc(objects, func(object *manifest.Object) bool { return spared[manifest.KeyOf(object)] }), nil
}

// removeAndWait has no timeout: giving up would leave objects behind in silence.
func (p *pass) removeAndWait(ctx context.Context, confirm func(context.Context) error) error {
	objects, err := p.toUninstall(ctx)
	if err != nil {
		return err
	}
	judged, err := p.judge(ctx, p.uninstallGate(), objects)
	if err == nil {
		err = p.remove(ctx, confirm, judged)
	}
	if wait, ok := errors.AsType[unobserved](err); ok {
		p.watch(ctx, wait.live)
		return paused(release.Progressing, release.ReasonUninstalling, watchFallback, "%s", wait)
	}
	if fault.ReasonOf(err) == release.ReasonCRDInUse {
		return paused(release.Stalled, release.ReasonCRDInUse, blockedRecheck, "%s", err)
	}
	if err != nil {
		return err
	}
	remaining, err := p.readRemovable(ctx, judged.doomed)
	// The declaration's own namespace cannot go before the declaration does.
	own := manifest.NewKey(manifest.Namespace, "", p.intent.Owner.Namespace)
	remaining = slices.DeleteFunc(remaining, func(live *manifest.Object) bool { return manifest.KeyOf(live) == own })
	if err != nil {
		return err
	}
	if len(remaining) > 0 {
		return p.awaitDeleted(ctx, remaining)
	}
	p.announceKept(judged.kept...)
	return nil
}

// awaitDeleted pauses until objects that have been deleted are gone.
func (p *pass) awaitDeleted(ctx context.Context, remaining []*manifest.Object) (err error) {
	users := map[*manifest.Object]string{}
	for _, live := range remaining {
		p.watch(ctx, live)
		if users[live], err = p.freeClaim(ctx, live); err != nil {
			return err
		}
	}
	blocker, remedy := remaining[0], "repair the controller behind that finalizer, or remove the finalizer"
	if user := users[blocker]; user != "" {
		remedy = "delete pod " + user + ", which uses it"
	}
	message := fmt.Sprintf("waiting for %s to be deleted%s", manifest.KeyOf(blocker), heldBy(blocker))
	if len(remaining) > 1 {
		message += fmt.Sprintf(", and %d more", len(remaining)-1)
	}
	deadline := time.Now()
	if deleted := blocker.GetDeletionTimestamp(); deleted != nil {
		deadline = deleted.Time
	}
	if deadline = deadline.Add(p.intent.Options.Timeout); time.Now().Before(deadline) {
		return paused(release.Progressing, release.ReasonUninstalling, min(until(deadline), watchFallback), "%s", message)
	}
	return paused(release.Stalled, release.ReasonDeletionBlocked, watchFallback, "%s; %s", message, remedy)
}

// freeClaim deletes the finished hook pods that keep a deleted claim from going,
// and returns the name of another pod that still uses it, if there is one.
func (p *pass) freeClaim(ctx context.Context, claim *manifest.Object) (user string, err error) {
	if manifest.KindOf(claim) != manifest.Claim {
		return "", nil
	}
	err = p.client.Each(ctx, manifest.Pod.WithVersion("v1"), claim.GetNamespace(), "", func(pod *manifest.Object) (err error) {
		if !slices.ContainsFunc(manifest.Items(pod, "spec", "volumes"), func(volume *manifest.Object) bool {
			return manifest.Text(volume, "persistentVolumeClaim", "claimName") == claim.GetName()
		}) {
			return nil
		}
		hook := pod
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == manifest.Job.Kind {
			hook, err = p.client.Get(ctx, manifest.NewKey(manifest.Job, pod.GetNamespace(), owner.Name))
		}
		if err == nil && hook != nil && manifest.Annotation(hook, releasev1.HookAnnotation) != "" {
			if health, _ := cluster.Completion(hook); health != cluster.Progressing {
				return discard(ctx, p.client, pod)
			}
		}
		user = pod.GetName()
		return err
	})
	return user, ignore(err, apierrors.IsForbidden)
}

// purge deletes the records, the head last, since it alone shows that the uninstall is unfinished.
func (o *operation) purge(ctx context.Context) error {
	if o.hasPostHooks() { // They may have run before the objects were gone.
		if err := o.deleteObjects(ctx); err != nil {
			return err
		}
	}
	if o.history.Head().Operation.Step != records.Finish && len(o.history) > 1 {
		if err := o.save(ctx); err != nil {
			return err
		}
	}
	if err := o.leaveTombstone(ctx); err != nil {
		return err
	}
	for _, entry := range o.history {
		if err := o.store.Delete(ctx, entry); err != nil {
			return err
		}
	}
	o.history, o.memory.plan = nil, nil
	o.announce(release.EventUninstalled, "release %s is uninstalled", o.intent.Release)
	o.noteEnd(cmp.Or(o.plan.record.Info.Deleted, o.intent.Deleted)) // The plan may have been read before the swap.
	return o.letGo(ctx)
}

// deleteInventory uninstalls a release whose records are gone, as when its namespace was deleted first.
func (p *pass) deleteInventory(ctx context.Context) error {
	if err := p.awaitTurn(ctx); err != nil {
		return err
	}
	if err := p.removeAndWait(ctx, p.confirmIntent); err != nil {
		return err
	}
	if err := p.confirm(ctx); err != nil { // See leave.
		return err
	}
	return p.letGo(ctx)
}

// leave ends the declaration and leaves the release as it is.
func (p *pass) leave(ctx context.Context, why string) error {
	// The history was read before the declaration, and so may be from before this declaration installed anything.
	if err := p.confirm(ctx); err != nil {
		return err
	}
	if len(p.history) > 0 {
		p.announce(release.EventOrphaned, "release %s is left as it is: %s", p.intent.Release, why)
	}
	return p.letGo(ctx)
}

func (p *pass) letGo(ctx context.Context) error {
	if err := p.declaration.LetGo(ctx); err != nil {
		return err
	}
	return &pause{state: release.Gone}
}

// giveUpIfLockedOut ends a deletion that the release's account may no longer
// carry out, and says what is left. Pawl's own rights are never a fallback.
func (p *pass) giveUpIfLockedOut(ctx context.Context, cause error) error {
	if _, waiting := errors.AsType[*pause](cause); waiting || errors.Is(cause, records.ErrStale) {
		return cause
	}
	if p.intent.HasTargetRights() && p.intent.HasFinalizer && cluster.IsUnauthorized(cause) {
		return p.leaveRemote(ctx, release.ReasonForbidden, p.diagnose(cause))
	}
	lockedOut := cluster.IsUnauthorized(cause) && p.intent.Account != (cluster.Account{})
	if !p.intent.HasFinalizer || (p.intent.Orphan && (lockedOut || fault.IsPermanent(cause))) {
		return p.letGo(ctx)
	}
	if !lockedOut {
		return cause
	}
	gone, err := p.accountIsGone(ctx)
	if err != nil {
		return err
	}
	if deadline := p.refusedSince().Add(p.intent.Options.Timeout); !gone && time.Now().Before(deadline) {
		return paused(release.Retrying, release.ReasonForbidden, min(until(deadline), blockedRecheck), "%s; after %s of this, Pawl gives up and leaves the release's objects",
			p.diagnose(cause), p.intent.Options.Timeout)
	}
	left := []string{"Helm's records"}
	for _, object := range p.intent.Inventory.Objects() {
		if err := p.client.Place(ctx, object, p.intent.Release.Namespace); err != nil {
			return err
		}
		// What the account cannot even read may be there.
		if live, err := p.client.Get(ctx, manifest.KeyOf(object)); err != nil || p.removable(live) {
			left = append(left, manifest.KeyOf(object).String())
		}
	}
	p.warn(release.EventUninstallIncomplete, "service account %s may no longer uninstall release %s, which may have left: %s",
		p.intent.Account, p.intent.Release, strings.Join(left, ", "))
	// The event may be cut short, or die with its namespace.
	p.log().Warn("Gave up an uninstall for lack of rights", "account", p.intent.Account.String(), "left", p.secrets.Text(strings.Join(left, ", ")))
	return p.letGo(ctx)
}

// accountIsGone reports that no one is likely to restore the account's rights.
func (p *pass) accountIsGone(ctx context.Context) (bool, error) {
	own, err := p.Cluster.As(cluster.Account{})
	if err != nil {
		return false, err
	}
	_, err = own.Core.ServiceAccounts(p.intent.Account.Namespace).Get(ctx, p.intent.Account.Name, metav1.GetOptions{})
	if err != nil {
		return true, ignore(err, apierrors.IsNotFound)
	}
	// The account's rights in another namespace die with that namespace.
	target, err := own.Core.Namespaces().Get(ctx, p.intent.Release.Namespace, metav1.GetOptions{})
	return err != nil || target.DeletionTimestamp != nil, ignore(err, apierrors.IsNotFound)
}

func ignore(err error, expected func(error) bool) error {
	if expected(err) {
		return nil
	}
	return err
}
