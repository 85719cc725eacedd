package engine

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/records"
)

// chartName is in the labels of the objects of Pawl's own chart.
const chartName = "pawl"

var (
	deploymentKind     = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}
)

// spareIfKindGoes orphans the release of a declaration that is deleted along with its CRD.
// An uninstall that has begun to delete was asked for, and is finished.
func (p *pass) spareIfKindGoes(ctx context.Context, history records.History) error {
	if !p.Intent.Deleting() || p.Intent.Orphan || !p.Intent.HasFinalizer || history.HasBegunDeleting() {
		return nil
	}
	// The deletion of the CRD does not touch a declaration that was already waiting, and so sends no event.
	p.recheck = release.Soonest(p.recheck, release.MaxWait)
	removed, err := p.Declaration.KindIsBeingRemoved(ctx)
	if removed {
		p.spare("the CRD of its declaration is being deleted")
	}
	return err
}

// spareIfOwn orphans the release that holds Pawl, which would delete its own pod or rights half way through an uninstall.
func (p *pass) spareIfOwn(ctx context.Context, history records.History) error {
	clusters := p.observation.Clusters
	inHub := p.Intent.Remote == nil || (clusters.Hub != "" && clusters.Hub == clusters.UID)
	if !p.Intent.Deleting() || p.Intent.Orphan || !inHub || history.Uninstalling() {
		return nil
	}
	for _, object := range p.Intent.Inventory.Objects() {
		own, err := p.isPartOfPawl(ctx, history.Head(), object)
		if own {
			p.spare("it holds Pawl itself; to remove it, use helm uninstall")
		}
		if own || err != nil {
			return err
		}
	}
	return nil
}

// isPartOfPawl recognises the Deployment of Pawl's chart, and the account of this process with whatever Deployment uses it.
func (p *pass) isPartOfPawl(ctx context.Context, head records.Entry, object *manifest.Object) (bool, error) {
	kind := manifest.KindOf(object)
	if kind != deploymentKind && kind != serviceAccountKind {
		return false, nil
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), p.Intent.Release.Namespace))
	own := p.engine.Hub.Cluster.OwnAccount()
	isOwn := func(name string) bool { return own == cluster.Account{Namespace: object.GetNamespace(), Name: name} }
	if kind == serviceAccountKind && !isOwn(object.GetName()) {
		return false, nil
	}
	// Outside the account's namespace only the label can tell, and a manifest without the word does not have that.
	if record := p.Loaded(head); record != nil && head.HasPrunedAll() && object.GetNamespace() != own.Namespace &&
		!strings.Contains(record.Manifest, chartName) {
		return false, nil
	}
	live, err := p.Cluster.Get(ctx, manifest.KeyOf(object))
	if !gate.IsRemovable(p.View, live) {
		return false, release.Ignore(err, cluster.IsUnauthorized) // What may not be read is not deleted either.
	}
	return kind == serviceAccountKind || live.GetLabels()["app.kubernetes.io/name"] == chartName ||
		isOwn(manifest.Text(live, "spec", "template", "spec", "serviceAccountName")), nil
}

// spare changes a copy, since the intent may be the caller's hint.
func (p *pass) spare(why string) {
	spared := *p.Intent
	spared.Orphan, p.observation.Spared = true, why
	p.Intent = &spared
}
