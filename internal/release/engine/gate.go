package engine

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
)

// deleteGate stands before every delete, and holds back what would take data with it. It only reads.
type deleteGate struct {
	client  *cluster.Client
	release manifest.Release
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

// verdict divides the objects that were due for deletion.
type verdict struct {
	doomed []*manifest.Object
	kept   []keptObject
	// claims has the bound claims of the doomed StatefulSets, which must be made safe first.
	claims map[types.UID][]*manifest.Object
}

// keptObject is one that the gate has held back. why follows the word "because".
type keptObject struct {
	live *manifest.Object
	why  string
}

// newGate is for a release that goes on, with staying as its objects.
func (p *pass) newGate(staying []*manifest.Object) deleteGate {
	g := p.uninstallGate()
	g.staying, g.needed = keysOf(staying), []string{p.intent.Release.Namespace}
	if p.intent.Remote == nil {
		g.needed = append(g.needed, p.intent.Owner.Namespace)
	}
	return g
}

func (p *pass) uninstallGate() deleteGate {
	return deleteGate{client: p.client, release: p.intent.Release, consent: p.intent.DeleteData, crdsInUse: p.intent.CRDsInUse}
}

// inRollback keeps a remedy from destroying data, and from stalling on a CRD. Consent counts only if a person asked for it.
func (g deleteGate) inRollback(requested bool) deleteGate {
	if !requested || !g.consent {
		g.consent, g.recovering = false, true
	}
	if g.crdsInUse == release.StallOnCRDsInUse {
		g.crdsInUse = release.LeaveCRDsInUse
	}
	return g
}

// judgement is one use of a gate.
type judgement struct {
	deleteGate
	verdict verdict
	// going holds the objects that are not known to be kept, and goingKinds the kinds that the CRDs among them define.
	going      map[types.UID]bool
	goingKinds map[schema.GroupKind]bool
	volumes    volumeOwners
	// dependents has, for each CRD, an object that goes only if its owner's kind does.
	dependents map[*manifest.Object]map[schema.GroupKind]manifest.Key
}

func (g deleteGate) begin(due []*manifest.Object) *judgement {
	j := &judgement{deleteGate: g, going: map[types.UID]bool{}, goingKinds: map[schema.GroupKind]bool{}}
	j.dependents = map[*manifest.Object]map[schema.GroupKind]manifest.Key{}
	j.verdict.claims = map[types.UID][]*manifest.Object{}
	for _, live := range due {
		if j.going[live.GetUID()] = true; manifest.KindOf(live) == manifest.CRD {
			j.goingKinds[manifest.DefinedKind(live)] = true
		}
	}
	return j
}

// judge takes the live forms of the objects that are due for deletion. It reads nothing if there are none.
// Its error has the reason ReasonCRDInUse if nothing may be deleted until a person has acted.
func (g deleteGate) judge(ctx context.Context, due []*manifest.Object) (_ verdict, err error) {
	j := g.begin(due)
	if !g.consent {
		if j.volumes, err = findVolumeOwners(ctx, g.client, due); err != nil {
			return verdict{}, err
		}
	}
	// What is kept keeps its CRD, and both keep their Namespace.
	turn := map[schema.GroupKind]int{manifest.CRD: 1, manifest.Namespace: 2}
	for _, live := range slices.SortedStableFunc(slices.Values(due), func(a, b *manifest.Object) int {
		return cmp.Compare(turn[manifest.KindOf(a)], turn[manifest.KindOf(b)])
	}) {
		why, err := j.reasonToKeep(ctx, live)
		if err != nil {
			return verdict{}, err
		}
		if why != "" {
			j.keep(live, why)
			continue
		}
		j.verdict.doomed = append(j.verdict.doomed, live)
		if manifest.KindOf(live) == manifest.StatefulSet && live.GetDeletionTimestamp() == nil {
			j.verdict.claims[live.GetUID()] = j.volumes.claimsOf(live)
		}
	}
	j.keepCRDsOfDependents()
	return j.verdict, nil
}

func (j *judgement) keep(live *manifest.Object, why string) {
	delete(j.going, live.GetUID())
	j.verdict.kept = append(j.verdict.kept, keptObject{live, why})
}

// reasonToKeep returns "" if an object may go.
func (j *judgement) reasonToKeep(ctx context.Context, live *manifest.Object) (string, error) {
	kind := manifest.KindOf(live)
	if live.GetDeletionTimestamp() != nil {
		return "", nil
	}
	if !j.consent {
		if why := cmp.Or(whyBound(live), j.volumes.reasonToKeep(live)); why != "" {
			return why, nil
		}
	}
	switch {
	case j.recovering && isContainer(kind):
		return "a rollback deletes no " + kind.Kind, nil
	case kind == manifest.CRD:
		return j.reasonToKeepCRD(ctx, live)
	case kind == manifest.Namespace:
		return j.reasonToKeepNamespace(ctx, live.GetName())
	}
	return "", nil
}

// stays returns an object that matches, and that is declared or has been kept.
func (j *judgement) stays(matches func(manifest.Key) bool) (manifest.Key, bool) {
	var keys []manifest.Key
	for key := range j.staying {
		keys = append(keys, key)
	}
	for _, kept := range j.verdict.kept {
		keys = append(keys, manifest.KeyOf(kept.live))
	}
	if keys = slices.DeleteFunc(keys, func(key manifest.Key) bool { return !matches(key) }); len(keys) == 0 {
		return manifest.Key{}, false
	}
	return slices.MinFunc(keys, manifest.Key.Compare), true
}

// isContainer reports whether deleting an object of a kind can destroy more than the object, whatever it owns.
func isContainer(kind schema.GroupKind) bool {
	return kind == manifest.Claim || kind == manifest.Volume || kind == manifest.Namespace || kind == manifest.CRD
}

// cannotLook reports that the gate will not learn what it asked by asking again.
func cannotLook(err error) bool {
	return apierrors.IsForbidden(err) || errors.Is(err, cluster.ErrGroupUnavailable)
}
