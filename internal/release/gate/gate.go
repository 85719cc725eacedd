// Package gate says what may be deleted. Every delete of a release's objects passes through it, and it only reads.
//
// An object is due if the release has dropped it, and it is still the release's and has no keep policy (due.go).
// Of those, the gate keeps, unless the declaration consents:
//
//   - a claim or volume that has been bound, and whatever owns one (volumes.go)
//   - the claims of a StatefulSet, which itself may go (statefulset.go)
//   - a Namespace that contains anything else (namespace.go)
//
// It also keeps a CRD while objects of its kind stay (crds.go). An automatic rollback deletes none of these kinds.
//
// What may go is put in order of need (order.go, need.go).
package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Gate holds back what would take data with it.
type Gate struct {
	view *release.View
	// staying holds the objects that the release goes on declaring.
	staying map[manifest.Key]bool
	// needed lists the namespaces of the records and of the declaration, unless the release is being uninstalled.
	needed []string
	// consent lets data go.
	consent   bool
	crdsInUse release.CRDsInUse
	// recovering keeps each claim, volume, Namespace and CRD, whatever is in it.
	recovering bool
}

// Verdict divides the objects that were due for deletion.
type Verdict struct {
	Delete []*manifest.Object
	Keep   []Kept
	// Spared would have been due but for their keep policy.
	Spared []*manifest.Object
	// Claims has the bound claims of the StatefulSets to delete, which must be made safe first.
	Claims map[types.UID][]*manifest.Object
	// populated marks the CRDs whose deletion may take other objects along.
	populated map[types.UID]bool
}

// Kept is an object that the gate has held back. Why follows the word "because".
type Kept struct {
	Live *manifest.Object
	Why  string
}

// ForUninstall returns the gate of a release that keeps no object.
func ForUninstall(v *release.View) Gate {
	return Gate{view: v, consent: v.Intent.DeleteData, crdsInUse: v.Intent.CRDsInUse}
}

// ForUpgrade returns the gate of a release that goes on, with staying as its objects. They must have been placed.
func ForUpgrade(v *release.View, staying []*manifest.Object) Gate {
	g := ForUninstall(v)
	g.staying, g.needed = manifest.KeysOf(staying), []string{v.Intent.Release.Namespace, v.Intent.Location().Namespace}
	if v.Intent.Remote == nil {
		g.needed = append(g.needed, v.Intent.Owner.Namespace)
	}
	return g
}

// ForOperation is ForUpgrade for an operation that may be a rollback.
func ForOperation(v *release.View, staying []*manifest.Object, operation *records.Operation) Gate {
	if operation.Verb == records.Rollback {
		return ForUpgrade(v, staying).InRollback(operation.Requested)
	}
	return ForUpgrade(v, staying)
}

// InRollback keeps a remedy from destroying data, and from stalling on a CRD.
// Consent counts only if a person asked for it.
func (g Gate) InRollback(requested bool) Gate {
	if !requested || !g.consent {
		g.consent, g.recovering = false, true
	}
	if g.crdsInUse == release.StallOnCRDsInUse {
		g.crdsInUse = release.LeaveCRDsInUse
	}
	return g
}

// WithoutConsent returns the gate that lets no data go, and stalls on nothing.
func (g Gate) WithoutConsent() Gate {
	g.consent, g.crdsInUse = false, release.LeaveCRDsInUse
	return g
}

// Consents reports whether the gate lets data go.
func (g Gate) Consents() bool { return g.consent }

// Stays reports whether the release goes on declaring an object.
func (g Gate) Stays(key manifest.Key) bool { return g.staying[key] }

// judgement is one use of a gate.
type judgement struct {
	Gate
	verdict Verdict
	// going holds the objects that are not known to be kept, and goingKinds the kinds that the CRDs among them define.
	going      map[types.UID]bool
	goingKinds map[schema.GroupKind]bool
	volumes    volumeOwners
	// dependents has, for each CRD, an object that goes only if its owner's kind does.
	dependents map[*manifest.Object]map[schema.GroupKind]manifest.Key
	// examples has the first object that stays in each scope, and keptExamples says how many of the kept ones it covers.
	examples     map[manifest.Key]manifest.Key
	keptExamples int
}

func (g Gate) begin(due []*manifest.Object) *judgement {
	j := &judgement{Gate: g, going: map[types.UID]bool{}, goingKinds: map[schema.GroupKind]bool{}}
	j.dependents = map[*manifest.Object]map[schema.GroupKind]manifest.Key{}
	j.verdict.Claims, j.verdict.populated = map[types.UID][]*manifest.Object{}, map[types.UID]bool{}
	for _, live := range due {
		if j.going[live.GetUID()] = true; manifest.KindOf(live) == manifest.CRD {
			j.goingKinds[manifest.DefinedKind(live)] = true
		}
	}
	return j
}

// Judge takes the live forms of the objects that are due for deletion. It reads nothing if there are none.
// Its error has the reason ReasonCRDInUse if nothing may be deleted until a person has acted.
func (g Gate) Judge(ctx context.Context, due []*manifest.Object) (_ Verdict, err error) {
	j := g.begin(due)
	if !g.consent {
		if j.volumes, err = findVolumeOwners(ctx, g.view.Cluster, due); err != nil {
			return Verdict{}, err
		}
	}
	// What is kept keeps its CRD, and both keep their Namespace.
	turn := map[schema.GroupKind]int{manifest.CRD: 1, manifest.Namespace: 2}
	for _, live := range slices.SortedStableFunc(slices.Values(due), func(a, b *manifest.Object) int {
		return cmp.Compare(turn[manifest.KindOf(a)], turn[manifest.KindOf(b)])
	}) {
		why, err := j.reasonToKeep(ctx, live)
		if err != nil {
			return Verdict{}, err
		}
		if why != "" {
			j.keep(live, why)
			continue
		}
		j.verdict.Delete = append(j.verdict.Delete, live)
		if manifest.KindOf(live) == manifest.StatefulSet && live.GetDeletionTimestamp() == nil {
			j.verdict.Claims[live.GetUID()] = j.volumes.claimsOf(live)
		}
	}
	j.keepCRDsOfDependents()
	return j.verdict, nil
}

func (j *judgement) keep(live *manifest.Object, why string) {
	delete(j.going, live.GetUID())
	j.verdict.Keep = append(j.verdict.Keep, Kept{live, why})
}

// reasonToKeep returns "" if an object may go.
func (j *judgement) reasonToKeep(ctx context.Context, live *manifest.Object) (string, error) {
	kind := manifest.KindOf(live)
	if live.GetDeletionTimestamp() != nil {
		return "", nil
	}
	if !j.consent {
		if why := cmp.Or(WhyBound(live), j.volumes.reasonToKeep(live)); why != "" {
			return why, nil
		}
	}
	switch {
	case j.recovering && IsContainer(kind):
		return "a rollback deletes no " + kind.Kind, nil
	case kind == manifest.CRD:
		return j.reasonToKeepCRD(ctx, live)
	case kind == manifest.Namespace:
		return j.reasonToKeepNamespace(ctx, live.GetName())
	}
	return "", nil
}

// stays returns an object that is declared or has been kept, and is in a scope: a namespace or a kind.
func (j *judgement) stays(scope manifest.Key) (manifest.Key, bool) {
	if j.examples == nil {
		j.examples = map[manifest.Key]manifest.Key{}
		for key := range j.staying {
			j.addExample(key)
		}
	}
	for ; j.keptExamples < len(j.verdict.Keep); j.keptExamples++ {
		j.addExample(manifest.KeyOf(j.verdict.Keep[j.keptExamples].Live))
	}
	key, found := j.examples[scope]
	return key, found
}

func (j *judgement) addExample(key manifest.Key) {
	for _, scope := range []manifest.Key{{Namespace: key.Namespace}, {Group: key.Group, Kind: key.Kind}} {
		if first, found := j.examples[scope]; !found || key.Compare(first) < 0 {
			j.examples[scope] = key
		}
	}
}

// IsContainer reports whether deleting an object of a kind can destroy more than the object, whatever it owns.
func IsContainer(kind schema.GroupKind) bool {
	return kind == manifest.Claim || kind == manifest.Volume || kind == manifest.Namespace || kind == manifest.CRD
}

// CannotLook reports that the gate will not learn what it asked by asking again.
func CannotLook(err error) bool {
	return apierrors.IsForbidden(err) || errors.Is(err, cluster.ErrGroupUnavailable) || cluster.IsConversionFailure(err)
}

// IsAsJudged reports whether a verdict still holds for an object that has changed since.
func IsAsJudged(live, judged *manifest.Object) bool {
	return live.GetUID() == judged.GetUID() && WhyBound(live) == WhyBound(judged) &&
		deletesClaims(live, whenDeleted) == deletesClaims(judged, whenDeleted) &&
		(!hasOperatorsFinalizer(live) || hasOperatorsFinalizer(judged))
}
