package engine

import (
	"context"
	"fmt"
	"slices"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/crd"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// ownObjects are the release's objects before and after an operation.
type ownObjects struct {
	before func() ([]*manifest.Object, error)
	after  []*manifest.Object
}

func (p *pass) ownObjects(ctx context.Context, history records.History, after []*manifest.Object) ownObjects {
	return ownObjects{after: after, before: func() ([]*manifest.Object, error) {
		objects, err := p.objectsOf(ctx, history.Live())
		if err != nil {
			return nil, err
		}
		return objects, p.place(ctx, objects)
	}}
}

// checkCRDUpdate refuses to replace live with desired if stored objects would become unreadable or lose a field.
// A field that the release itself has set, and now drops, is no loss.
func (p *pass) checkCRDUpdate(ctx context.Context, live, desired *manifest.Object, own ownObjects) error {
	if !isCRD(live) || crd.Matches(live, desired) {
		return nil
	}
	if version := manifest.DroppedVersion(live, desired); version != "" {
		return fault.Permanent(release.ReasonCRDVersionInUse,
			"the chart drops version %s of CRD %s, in which objects may be stored; migrate them and remove it from the CRD's status.storedVersions, or keep the version",
			version, live.GetName())
	}
	for _, narrowing := range crd.Narrowings(live, desired) {
		var before []*manifest.Object
		if own.before != nil {
			var err error
			if before, err = own.before(); err != nil {
				return err
			}
		}
		err := p.client.Each(ctx, manifest.DefinedKind(live).WithVersion(narrowing.Version), "", "", func(stored *manifest.Object) error {
			key, lost := manifest.KeyOf(stored), narrowing.Lost(stored)
			if len(lost) > 0 && manifest.ReleaseOf(stored) == p.intent.Release {
				was, is := lostByDeclared(narrowing, before, key), lostByDeclared(narrowing, own.after, key)
				lost = slices.DeleteFunc(lost, func(path string) bool { return slices.Contains(was, path) && !slices.Contains(is, path) })
			}
			if len(lost) == 0 {
				return nil
			}
			return fault.Permanent(release.ReasonCRDFieldInUse,
				"the chart's copy of CRD %s lacks %s, and would erase it from %s; use a chart that has the field, remove it from such objects, or apply that CRD by hand",
				live.GetName(), lost[0], key)
		})
		if fault.ReasonOf(err) == release.ReasonCRDFieldInUse {
			return err
		} else if err != nil {
			return fmt.Errorf("the chart's copy of CRD %s has fewer fields, so its objects must be checked: %w", live.GetName(), err)
		}
	}
	return nil
}

func lostByDeclared(narrowing crd.Narrowing, declared []*manifest.Object, key manifest.Key) (lost []string) {
	for _, object := range declared {
		if manifest.KeyOf(object) == key {
			lost = append(lost, narrowing.Lost(object)...)
		}
	}
	return lost
}

// checkCRDRepair is for a repair of drift, which has no operation to consent to anything. It passes other kinds.
func (p *pass) checkCRDRepair(ctx context.Context, live, desired *manifest.Object) error {
	if !isCRD(live) || manifest.Field(desired, "spec", "versions") == nil {
		return nil
	}
	if release := releaseOfCRD(live); release.Name != "" && release != p.intent.Release {
		return ownershipConflict(live)
	}
	return p.checkCRDUpdate(ctx, live, desired, ownObjects{})
}

// crdsToLeave checks the updates of a manifest's CRDs, and returns those that must not be written. The operation follows history.
func (p *pass) crdsToLeave(ctx context.Context, planned *plan, seen []*manifest.Object, operation *records.Operation, history records.History) (map[manifest.Key]bool, error) {
	left, past := map[manifest.Key]bool{}, p.crdPastOf(history, operation)
	for i, object := range planned.objects {
		live := seen[i]
		if live == nil || !isCRD(live) || live.GetDeletionTimestamp() != nil || crd.Matches(live, object) {
			continue
		}
		// Someone has upgraded it by hand, and the chart has nothing new to say.
		unchanged, err := past.unchanged(ctx, object)
		leave := unchanged && manifest.ReleaseOf(live) == p.intent.Release && !crd.Restores(live, object)
		if err == nil && !leave {
			leave, err = p.sparedByRollback(operation, p.checkCRDUpdate(ctx, live, object, p.ownObjects(ctx, history, planned.objects)))
		}
		if err != nil {
			return nil, err
		}
		if leave {
			left[manifest.KeyOf(object)] = true
		}
	}
	return left, nil
}

// sparedByRollback lets a recovery go on without a CRD's update that has been refused. The newer CRD serves the older objects.
func (p *pass) sparedByRollback(operation *records.Operation, refusal error) (bool, error) {
	reason := fault.ReasonOf(refusal)
	if operation.Verb != records.Rollback || (reason != release.ReasonCRDFieldInUse && reason != release.ReasonCRDVersionInUse) {
		return false, refusal
	}
	p.warn(reason, "the rollback leaves a CRD as it is: %s", refusal)
	return true, nil
}

// judgeCRDHook is for a hook that is a CRD which exists.
func (p *pass) judgeCRDHook(ctx context.Context, planned *plan, copied, live *manifest.Object, operation *records.Operation, history records.History) (crdVerdict, error) {
	verdict, err := p.crdPastOf(history, operation).judge(ctx, copied, live, operation.Options.TakeOwnership)
	if verdict == leaveCRD && manifest.ReleaseOf(live) == p.intent.Release && !keysOf(planned.objects)[manifest.KeyOf(live)] {
		verdict = writeCRD // It was a template, and would be pruned with the marks that it has.
	}
	if err != nil || verdict != writeCRD {
		return verdict, err
	}
	if spared, err := p.sparedByRollback(operation, p.checkCRDUpdate(ctx, live, copied, p.ownObjects(ctx, history, planned.objects))); spared || err != nil {
		return leaveCRD, err
	}
	return writeCRD, nil
}

// leavesCRD reports whether a hook is a CRD that exists and must stay as it is.
func (o *operation) leavesCRD(ctx context.Context, hook, live *manifest.Object) (bool, error) {
	if live == nil || !isCRD(live) {
		return false, nil
	}
	history := o.history.BeforeHead()
	if o.uninstalling() {
		history = o.history
	}
	verdict, err := o.judgeCRDHook(ctx, o.plan, hook, live, o.journal, history)
	return verdict != writeCRD, err
}
