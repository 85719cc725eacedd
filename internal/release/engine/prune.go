package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// prune deletes what the last deployed revision, or any tried since, has and this one lacks.
func (o *operation) prune(ctx context.Context) error {
	if err := o.place(ctx, o.plan.objects); err != nil {
		return err
	}
	if err := o.takeUp(ctx); err != nil {
		return err
	}
	earlier := o.history.BeforeHead().Live()
	// An equal digest means equal objects, and spares reading the record.
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(entry records.Entry) bool {
		return entry.Stamped() && entry.Operation != nil && entry.Operation.Objects == o.journal.Objects
	})
	candidates, err := o.objectsOf(ctx, earlier)
	if err != nil {
		return err
	}
	g := o.gateFor(o.plan, o.journal)
	dropped, err := o.droppedBy(ctx, g, candidates)
	if err != nil {
		return err
	}
	judged, err := o.judge(ctx, g, dropped)
	if err == nil {
		err = o.remove(ctx, o.confirm, judged)
	}
	if wait, ok := errors.AsType[unobserved](err); ok {
		o.watch(ctx, wait.live)
		return o.block(ctx, "%s", wait)
	} else if err != nil {
		return err
	}
	return o.noteKept(ctx, g, dropped, judged)
}

// gateFor returns the gate that an operation prunes through. The plan's objects must have been placed.
func (p *pass) gateFor(planned *plan, operation *records.Operation) deleteGate {
	g := p.newGate(planned.objects)
	if operation.Verb == records.Rollback {
		return g.inRollback(operation.Requested)
	}
	return g
}

// droppedBy returns those of earlier and of the inventory that do not stay. What was
// kept before is looked at again only with consent, or when something else is due anyway.
func (p *pass) droppedBy(ctx context.Context, g deleteGate, earlier []*manifest.Object) ([]*manifest.Object, error) {
	candidates := slices.Concat(earlier, p.intent.Inventory.Objects())
	if err := p.place(ctx, candidates); err != nil {
		return nil, err
	}
	stays := func(object *manifest.Object) bool { return g.staying[manifest.KeyOf(object)] }
	if candidates = slices.DeleteFunc(candidates, stays); len(candidates) == 0 && !g.consent {
		return nil, nil
	}
	return append(candidates, slices.DeleteFunc(p.intent.Inventory.KeptObjects(), stays)...), nil
}

// noteKept announces what is newly kept, and brings the inventory's list of it up to date.
func (o *operation) noteKept(ctx context.Context, g deleteGate, dropped []*manifest.Object, judged verdict) error {
	before, lookedAt := o.intent.Inventory.Kept(), keysOf(dropped)
	after := slices.DeleteFunc(slices.Clone(before), func(key manifest.Key) bool { return g.staying[key] || lookedAt[key] })
	for _, kept := range judged.kept {
		key := manifest.KeyOf(kept.live)
		if after = append(after, key); !slices.Contains(before, key) || isUnmarked(kept) {
			o.announceKept(kept)
		}
	}
	inventory := o.intent.Inventory.Keeping(after)
	if slices.Equal(inventory.Kept(), before) {
		return nil
	}
	if err := o.declaration.Hold(ctx, inventory); err != nil {
		return err
	}
	o.intent.Inventory = inventory
	return nil
}

// removable reports whether a live object is this release's to delete.
func (p *pass) removable(live *manifest.Object) bool {
	return live != nil && manifest.ReleaseOf(live) == p.intent.Release && !manifest.Kept(live)
}

// judge takes to the gate those candidates that exist and are this release's.
func (p *pass) judge(ctx context.Context, g deleteGate, candidates []*manifest.Object) (verdict, error) {
	due, err := p.readRemovable(ctx, candidates)
	if err != nil {
		return verdict{}, err
	}
	return g.judge(ctx, due)
}

// readRemovable returns the live forms of those candidates that exist and are this release's.
func (p *pass) readRemovable(ctx context.Context, candidates []*manifest.Object) ([]*manifest.Object, error) {
	var distinct []*manifest.Object
	seen := map[manifest.Key]bool{}
	for _, object := range candidates {
		if key := manifest.KeyOf(object); !seen[key] {
			seen[key], distinct = true, append(distinct, object)
		}
	}
	live := make([]*manifest.Object, len(distinct))
	err := inParallel(len(distinct), func(i int) (err error) {
		live[i], err = p.client.Get(ctx, manifest.KeyOf(distinct[i]))
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(live, func(object *manifest.Object) bool { return !p.removable(object) }), nil
}

// remove carries out a verdict on objects that were read before this call. It deletes in Helm's order.
func (p *pass) remove(ctx context.Context, confirm func(context.Context) error, judged verdict) error {
	doomed, unmarked := judged.doomed, slices.DeleteFunc(slices.Clone(judged.kept), func(kept keptObject) bool { return !isUnmarked(kept) })
	isDue := func(live *manifest.Object) bool { return live.GetDeletionTimestamp() == nil || isHeld(live) }
	if len(unmarked) == 0 && !slices.ContainsFunc(doomed, isDue) {
		return nil
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	if err := inParallel(len(unmarked), func(i int) error { return p.markKept(ctx, confirm, unmarked[i], "") }); err != nil {
		return err
	}
	for _, live := range doomed {
		if err := p.secureClaims(ctx, confirm, live, judged.claims[live.GetUID()]); err != nil {
			return err
		}
	}
	manifest.SortForUninstall(doomed)
	for _, sameKind := range manifest.ByKind(doomed) {
		err := inParallel(len(sameKind), func(i int) error {
			return p.fenced(ctx, confirm, sameKind[i], sameKind[i], func(live *manifest.Object) error {
				switch {
				case !p.removable(live):
					return nil
				case isHeld(live):
					return discard(ctx, p.client, live)
				case live.GetDeletionTimestamp() != nil:
					return nil
				case !isAsJudged(live, sameKind[i]):
					return records.ErrStale
				}
				return p.client.Delete(ctx, live, metav1.DeletePropagationBackground)
			})
		})
		// Deleting an APIService takes its kinds with it.
		if err != nil && !errors.Is(err, cluster.ErrUnknownKind) {
			return err
		}
	}
	return nil
}

// isAsJudged reports whether a verdict still holds for an object that has changed since.
func isAsJudged(live, judged *manifest.Object) bool {
	return live.GetUID() == judged.GetUID() && whyBound(live) == whyBound(judged) &&
		deletesClaims(live, whenDeleted) == deletesClaims(judged, whenDeleted)
}

// heldBy names an object's finalizers, as the end of a sentence about it.
func heldBy(live *manifest.Object) string {
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return " (held by finalizer " + strings.Join(finalizers, ", ") + ")"
	}
	return ""
}
