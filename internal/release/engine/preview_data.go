package engine

import (
	"context"
	"maps"
	"slices"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/release"
)

// wouldPrune returns the objects that a draft would delete, and notes in shown what becomes of data.
func (p *pass) wouldPrune(ctx context.Context, shown *Preview, next *draft, crds *crdSet) ([]*manifest.Object, error) {
	earlier, err := p.objectsOf(ctx, p.history.Live())
	if err != nil {
		return nil, err
	}
	g := p.gateFor(next.plan, next.operation)
	maps.Copy(g.staying, keysOf(crds.desired)) // One that has moved there has yet to lose its marks.
	dropped, err := p.droppedBy(ctx, g, earlier)
	if err != nil {
		return nil, err
	}
	return p.wouldDelete(ctx, shown, g, dropped)
}

func (p *pass) showUninstall(ctx context.Context, shown *Preview) error {
	objects, err := p.toUninstall(ctx)
	if err != nil {
		return err
	}
	doomed, err := p.wouldDelete(ctx, shown, p.uninstallGate(), objects)
	shown.Changes = objectdiff.Compare(doomed, nil, &p.secrets)
	return err
}

// wouldDelete finds the data that would be deleted by asking what would be kept without consent.
func (p *pass) wouldDelete(ctx context.Context, shown *Preview, g deleteGate, candidates []*manifest.Object) ([]*manifest.Object, error) {
	due, err := p.readRemovable(ctx, candidates)
	if err != nil {
		return nil, err
	}
	judged, err := g.judge(ctx, due)
	cautious := judged
	if err == nil && (g.consent || g.crdsInUse == release.DeleteCRDsInUse) {
		g.consent, g.crdsInUse = false, release.LeaveCRDsInUse
		cautious, err = g.judge(ctx, due)
	}
	if err != nil {
		return nil, err
	}
	for _, kept := range cautious.kept {
		shown.Data = append(shown.Data, p.plannedData(kept, slices.Contains(judged.doomed, kept.live)))
	}
	for _, live := range cautious.doomed {
		for _, kept := range claimsAtRisk(live, cautious.claims[live.GetUID()]) {
			shown.Data = append(shown.Data, p.plannedData(kept, len(judged.claims[live.GetUID()]) == 0))
		}
	}
	doomed := make([]*manifest.Object, len(judged.doomed))
	for i, live := range judged.doomed {
		doomed[i] = withoutBookkeeping(live)
	}
	return doomed, nil
}

func (p *pass) plannedData(held keptObject, deleted bool) PlannedData {
	key := manifest.KeyOf(held.live)
	key.Name, key.Namespace = p.secrets.Text(key.Name), p.secrets.Text(key.Namespace)
	return PlannedData{Key: key, Deleted: deleted, Why: p.printable(held.why)}
}
