package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// clearTheWay finds what would make a revision fail before it costs one, and
// only then writes what must exist before its record: the namespace and crds/.
func (p *pass) clearTheWay(ctx context.Context, prepared *plan, crdFiles []render.File, operation *records.Operation) error {
	crds, err := p.readCRDs(ctx, crdFiles)
	if err != nil {
		return err
	}
	if err := p.check(ctx, prepared, crds, operation); err != nil {
		return err
	}
	if err := p.prepareNamespace(ctx); err != nil {
		return err
	}
	if err := p.writeCRDs(ctx, crds, prepared); err != nil {
		return err
	}
	if len(operation.ForeignCRDs) > 0 {
		p.warn(release.EventForeignCRD, "%s", p.intent.ExplainForeignCRDs(operation.ForeignCRDs))
	}
	return nil
}

// check writes nothing if the pass is readOnly. Otherwise it may take over fields that were applied client-side.
func (p *pass) check(ctx context.Context, prepared *plan, crds *crdSet, operation *records.Operation) (err error) {
	if err := p.checkContent(ctx, prepared); err != nil {
		return err
	}
	if err := p.placeObjects(ctx, prepared); err != nil {
		return err
	}
	past := p.crdPastOf(p.history, operation)
	past.files, past.fetches = crds.desired, true
	if err := p.judgeCRDs(ctx, crds, prepared, past); err != nil {
		return err
	}
	if err := p.checkObjects(ctx, prepared, crds.afterwards(), operation); err != nil {
		return err
	}
	if err := p.checkNamespaced(ctx, prepared); err != nil {
		return err
	}
	if prepared.seen, err = p.readAll(ctx, prepared.objects); err != nil {
		return err
	}
	earlier, err := p.objectsWith(ctx, prepared.parsed, p.history.Live())
	if err == nil {
		err = p.place(ctx, earlier)
	}
	if err != nil {
		return err
	}
	if err := p.checkOwnership(ctx, prepared, keysOf(earlier), past); err != nil {
		return err
	}
	if err := p.checkCRDs(ctx, prepared, crds, earlier, operation); err != nil {
		return err
	}
	if err := p.checkScaleDown(ctx, prepared, operation); err != nil {
		return err
	}
	var unchanged map[manifest.Key]bool
	if len(p.history.Live()) == 1 && p.history.Head().Status == records.Deployed {
		unchanged = unchangedSince(earlier, prepared.objects)
	}
	prepared.markSettled(unchanged, operation.Options)
	err = p.dryRun(ctx, prepared, crds, unchanged)
	if cluster.IsRejected(err) && len(operation.ForeignCRDs) > 0 {
		return fault.Permanent(release.ReasonRejected, "%w; %s", err, p.intent.ExplainForeignCRDs(operation.ForeignCRDs))
	}
	return err
}

// checkCRDs looks at the CRDs among the templates and hooks, and notes on the operation those that are another's.
func (p *pass) checkCRDs(ctx context.Context, prepared *plan, crds *crdSet, earlier []*manifest.Object, operation *records.Operation) error {
	hooks, foreign := onlyCRDs(p.dueHooks(prepared, operation)), slices.Clone(crds.foreign)
	if err := p.checkDroppedCRDs(ctx, slices.Concat(prepared.objects, crds.desired, hooks), earlier); err != nil {
		return err
	}
	live, err := p.readAll(ctx, hooks)
	for i := 0; i < len(hooks) && err == nil; i++ {
		var verdict crdVerdict
		if live[i] != nil {
			verdict, err = p.judgeCRDHook(ctx, prepared, hooks[i], live[i], operation, p.history)
		}
		if verdict == leaveForeignCRD {
			foreign = append(foreign, hooks[i].GetName())
		}
	}
	if err != nil {
		return err
	}
	slices.Sort(foreign)
	if operation.ForeignCRDs = slices.Compact(foreign); p.readOnly && p.memory.command != nil && len(foreign) > 0 {
		p.warn(release.EventForeignCRD, "%s", p.intent.ExplainForeignCRDs(operation.ForeignCRDs))
	}
	prepared.leftCRDs, err = p.crdsToLeave(ctx, prepared, prepared.seen, operation, p.history)
	return err
}

func (p *pass) dueHooks(prepared *plan, operation *records.Operation) (objects []*manifest.Object) {
	steps := []records.Step{records.PreHooks, records.PostHooks}
	if p.intent.Options.Test {
		steps = append(steps, records.Test)
	}
	for _, step := range steps {
		for _, hook := range prepared.hooksFor(eventOf(operation.Verb, step)) {
			objects = append(objects, hook.object)
		}
	}
	return objects
}

func unchangedSince(earlier, objects []*manifest.Object) map[manifest.Key]bool {
	deployed, unchanged := map[manifest.Key]*manifest.Object{}, map[manifest.Key]bool{}
	for _, object := range earlier {
		deployed[manifest.KeyOf(object)] = object
	}
	for _, object := range objects {
		key := manifest.KeyOf(object)
		unchanged[key] = manifest.Equal(object, deployed[key])
	}
	return unchanged
}

// markSettled leaves out the objects whose fields change hands, since an apply must then remove some.
func (p *plan) markSettled(unchanged map[manifest.Key]bool, options records.Options) {
	p.settled = map[manifest.Key]bool{}
	for i, live := range p.seen {
		key := manifest.KeyOf(p.objects[i])
		p.settled[key] = unchanged[key] && live != nil && !options.Replace && !cluster.WrittenClientSide(live, options.Predecessor)
	}
}

// checkObjects looks at the objects that this operation will write, without the cluster's help.
func (p *pass) checkObjects(ctx context.Context, prepared *plan, crds []*manifest.Object, operation *records.Operation) error {
	objects := slices.Concat(prepared.objects, p.dueHooks(prepared, operation))
	if err := p.place(ctx, objects); err != nil {
		return err
	}
	supplied := slices.Concat(crds, objects)
	if !p.intent.Preflight {
		objects = prepared.objects // Helm looks for a hook's kind only when it is due, by when the chart's own pods may have added it.
	}
	for _, object := range objects {
		if err := manifest.CheckEnvironment(object); err != nil && !operation.Options.ClientSide {
			return err
		}
		kind := object.GroupVersionKind()
		if slices.ContainsFunc(supplied, func(crd *manifest.Object) bool { return manifest.Defines(crd, kind) }) {
			continue
		}
		if _, err := p.client.Resource(ctx, kind); err != nil {
			return fmt.Errorf("the chart needs %w", err)
		}
	}
	return nil
}

// checkOwnership refuses to take an object from someone else. Those that the
// release already lists may have lost their marks, but not gained another release's.
func (p *pass) checkOwnership(ctx context.Context, prepared *plan, listed map[manifest.Key]bool, past *crdPast) error {
	for _, live := range prepared.seen {
		if live == nil || p.intent.Options.TakeOwnership {
			continue
		}
		owner := holderOf(live)
		if owner == p.intent.Release || (owner.Name == "" && listed[manifest.KeyOf(live)]) {
			continue
		}
		if !isCRD(live) {
			return ownershipConflict(live)
		}
		if owned, err := past.owns(ctx, live); !owned {
			return cmp.Or(err, ownershipConflict(live))
		}
	}
	return nil
}

func holderOf(live *manifest.Object) manifest.Release {
	if isCRD(live) || crdMarkOf(live).Release != "" {
		return releaseOfCRD(live)
	}
	return manifest.ReleaseOf(live)
}

func ownershipConflict(live *manifest.Object) error {
	holder := "no Helm release"
	if owner := holderOf(live); owner.Name != "" {
		holder = "Helm release " + owner.String()
	}
	return fault.Permanent(release.ReasonOwnershipConflict, "%s exists and belongs to %s; remove it, rename it in the chart, or set takeOwnership", manifest.KeyOf(live), holder)
}

// dryRun has the API server try each changed object. CRDs go first, because
// the objects of one that is about to change cannot be judged by its old schema.
func (p *pass) dryRun(ctx context.Context, prepared *plan, crds *crdSet, unchanged map[manifest.Key]bool) error {
	changing, err := p.tryCRDs(ctx, crds)
	if err != nil {
		return err
	}
	changed := func(object *manifest.Object) bool { return !unchanged[manifest.KeyOf(object)] }
	for i, object := range prepared.objects {
		if live := prepared.seen[i]; live != nil && manifest.KindOf(object) == manifest.CRD && changed(object) {
			changing[manifest.DefinedKind(object)] = true
		}
	}
	if !p.intent.Preflight {
		return nil
	}
	writer := p.newWriter(prepared.objects, p.intent.Options)
	return inParallel(len(prepared.objects), func(i int) error {
		object := prepared.objects[i]
		if changing[manifest.KindOf(object)] || prepared.leftCRDs[manifest.KeyOf(object)] || (prepared.seen[i] != nil && !changed(object)) {
			return nil
		}
		if prepared.seen[i] == nil {
			return p.tryCreate(ctx, object)
		}
		return p.fenced(ctx, p.confirmIntent, object, prepared.seen[i], func(live *manifest.Object) error { return writer.try(ctx, object, live) })
	})
}

// tryCreate heeds only a lack of rights. Any other refusal of a new object may
// be for want of one that comes before it.
func (p *pass) tryCreate(ctx context.Context, object *manifest.Object) error {
	if p.intent.Account == (cluster.Account{}) && !p.intent.HasTargetRights() {
		return nil
	}
	if _, err := p.client.Apply(ctx, object, nil, cluster.ApplyOptions{DryRun: true, VerdictOnly: true}); cluster.IsUnauthorized(err) {
		return err
	}
	return nil
}

// try is the dry run of write.
func (w *writer) try(ctx context.Context, object, live *manifest.Object) error {
	if live == nil || live.GetDeletionTimestamp() != nil || isStrayCopy(live) {
		return nil
	}
	desired, _, err := w.desired(ctx, object, live)
	if err != nil {
		return err
	}
	options := cluster.ApplyOptions{Force: w.options.ForceConflicts, DryRun: true, VerdictOnly: true}
	_, err = w.client.Apply(ctx, desired, live, options)
	if cluster.IsRejected(err) && cluster.WrittenClientSide(live, w.options.Predecessor) {
		if w.readOnly {
			return nil // It is judged when the revision is about to run.
		}
		// Fields that the chart has dropped stay in a dry run until they are ours to remove.
		if live, err = w.client.TakeOverFields(ctx, live, cluster.Takeover{Predecessor: w.options.Predecessor}); err == nil {
			_, err = w.client.Apply(ctx, desired, live, options)
		}
	}
	if fields := cluster.ImmutableFields(err); fields != nil {
		return w.mayRecreate(ctx, desired, live, fields)
	}
	if cluster.IsObstructed(err) && !apierrors.IsForbidden(err) || refusesDryRun(err) {
		return nil // This very upgrade may be the repair of a broken webhook.
	}
	if apierrors.IsForbidden(err) && !cluster.IsUnauthorized(err) {
		return fault.Permanent(release.ReasonRejected, "%w; correct the chart or its values", err)
	}
	return err
}

func refusesDryRun(err error) bool {
	return apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "does not support dry run")
}
