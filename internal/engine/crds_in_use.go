package engine

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/manifest"
)

// checkDroppedCRDs refuses an upgrade that would prune a CRD that others still use.
func (p *pass) checkDroppedCRDs(ctx context.Context, objects, earlier []*manifest.Object) error {
	if p.intent.CRDsInUse != StallOnCRDsInUse {
		return nil
	}
	wanted := keysOf(objects)
	dropped := slices.DeleteFunc(slices.Clone(earlier), func(object *manifest.Object) bool {
		return manifest.KindOf(object) != manifest.CRD || wanted[manifest.KeyOf(object)]
	})
	live, err := p.readAll(ctx, dropped)
	if err != nil {
		return err
	}
	_, err = p.spareCRDsInUse(ctx, slices.DeleteFunc(live, func(crd *manifest.Object) bool { return !p.removable(crd) }))
	return err
}

var errFound = errors.New("found")

// spareCRDsInUse looks among doomed for CRDs whose deletion would take someone
// else's objects with it. It returns what may be deleted, or the reason to delete nothing.
func (p *pass) spareCRDsInUse(ctx context.Context, doomed []*manifest.Object) ([]*manifest.Object, error) {
	if p.intent.CRDsInUse == DeleteCRDsInUse {
		return doomed, nil
	}
	doomedUIDs, doomedKinds := map[types.UID]bool{}, map[schema.GroupKind]bool{}
	for _, object := range doomed {
		doomedUIDs[object.GetUID()] = true
		if manifest.KindOf(object) == manifest.CRD {
			doomedKinds[manifest.DefinedKind(object)] = true
		}
	}
	// A dependent goes with its owner, which is either ours or is judged itself.
	goesAnyway := func(object *manifest.Object) bool {
		for _, owner := range object.GetOwnerReferences() {
			if doomedUIDs[owner.UID] || doomedKinds[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()] {
				return true
			}
		}
		return p.removable(object) || object.GetDeletionTimestamp() != nil || object.GetLabels()[operationLabel] != ""
	}
	spared := map[*manifest.Object]bool{}
	for _, crd := range doomed {
		if manifest.KindOf(crd) != manifest.CRD || crd.GetDeletionTimestamp() != nil {
			continue
		}
		var user manifest.Key
		err := p.client.Each(ctx, manifest.DefinedKind(crd).WithVersion(""), "", "", func(object *manifest.Object) error {
			if goesAnyway(object) {
				return nil
			}
			user = manifest.KeyOf(object)
			return errFound
		})
		switch spared[crd] = errors.Is(err, errFound); {
		case spared[crd] && p.intent.CRDsInUse == LeaveCRDsInUse:
			p.warn(ReasonCRDInUse, "CRD %s is left in place, because deleting it would also delete %s", crd.GetName(), user)
		case spared[crd]:
			return nil, fault.Permanent(ReasonCRDInUse, "deleting CRD %s would also delete %s, which is not this release's to delete; remove such objects first, or set deleteCRDsInUse",
				crd.GetName(), user)
		case err != nil:
			return nil, err
		}
	}
	return slices.DeleteFunc(doomed, func(object *manifest.Object) bool { return spared[object] }), nil
}
