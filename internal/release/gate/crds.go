package gate

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/remedy"
)

var errFound = errors.New("found")

// reasonToKeepCRD looks for an object of its kind that is to stay.
// Another's stalls the operation, unless the declaration says otherwise.
func (j *judgement) reasonToKeepCRD(ctx context.Context, crd *manifest.Object) (string, error) {
	kind := manifest.DefinedKind(crd)
	if key, found := j.stays(manifest.NewKey(kind, "", "")); found {
		return "deleting it would also delete " + key.String(), nil
	}
	if j.crdsInUse == release.DeleteCRDsInUse {
		j.verdict.populated[crd.GetUID()] = true
		return "", nil
	}
	var own, foreign *manifest.Object
	j.dependents[crd] = map[schema.GroupKind]manifest.Key{}
	err := j.view.Cluster.Each(ctx, kind.WithVersion(""), "", "", func(object *manifest.Object) error {
		if !j.going[object.GetUID()] {
			j.verdict.populated[crd.GetUID()] = true
		}
		switch {
		case object.GetDeletionTimestamp() != nil || j.going[object.GetUID()]:
		case j.goesWithOwnerOrHooks(crd, object):
			if len(j.volumes.owned[object.GetUID()]) > 0 {
				own = object
			}
		case manifest.ReleaseOf(object) == j.view.Intent.Release:
			own = object
		default:
			foreign = object
			return errFound
		}
		return nil
	})
	switch {
	case foreign != nil && j.crdsInUse == release.StallOnCRDsInUse && !mark.IsKept(crd):
		return "", fault.Permanent(release.ReasonCRDInUse,
			"deleting CRD %s would also delete %s, which is not this release's to delete; "+
				"remove such objects first, or "+remedy.DeleteCRDs,
			crd.GetName(), manifest.KeyOf(foreign))
	case foreign != nil:
		return "deleting it would also delete " + manifest.KeyOf(foreign).String(), nil
	case CannotLook(err):
		return "its objects cannot be seen: " + err.Error(), nil
	case err == nil && own != nil:
		return "deleting it would also delete " + manifest.KeyOf(own).String(), nil
	}
	return "", err
}

// goesWithOwnerOrHooks reports whether an object is a hook, or has an owner that is going or is judged itself.
func (j *judgement) goesWithOwnerOrHooks(crd, object *manifest.Object) bool {
	for _, owner := range object.GetOwnerReferences() {
		if j.going[owner.UID] {
			return true
		}
		if kind := kindOfOwner(owner); j.goingKinds[kind] {
			j.dependents[crd][kind] = manifest.KeyOf(object)
			return true
		}
	}
	return j.isOwnHook(object)
}

// keepCRDsOfDependents follows each kept CRD, and each that this adds, to those whose objects it owns.
func (j *judgement) keepCRDsOfDependents() {
	for i := 0; i < len(j.verdict.Keep); i++ {
		owners := j.verdict.Keep[i].Live
		if !manifest.IsCRD(owners) {
			continue
		}
		j.verdict.Delete = slices.DeleteFunc(j.verdict.Delete, func(crd *manifest.Object) bool {
			dependent, stays := j.dependents[crd][manifest.DefinedKind(owners)]
			if stays {
				j.keep(crd, "deleting it would also delete "+dependent.String())
			}
			return stays
		})
	}
}

// CheckDroppedCRDs refuses an upgrade that would stall on pruning a CRD that others still use.
func (g Gate) CheckDroppedCRDs(ctx context.Context, earlier []*manifest.Object) error {
	if g.crdsInUse != release.StallOnCRDsInUse {
		return nil
	}
	stays := func(crd *manifest.Object) bool { return g.staying[manifest.KeyOf(crd)] }
	dropped, err := Due(ctx, g.view, slices.DeleteFunc(manifest.OnlyCRDs(earlier), stays))
	j := g.begin(dropped)
	for i := 0; err == nil && i < len(dropped); i++ {
		_, err = j.reasonToKeep(ctx, dropped[i])
	}
	return err
}
