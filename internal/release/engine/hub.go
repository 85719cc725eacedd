package engine

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/writers"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Hub is what a process has learnt of the cluster that holds its declarations. The zero Hub is ready for use.
type Hub struct {
	writers census

	mutex sync.Mutex
	uid   string
}

// hubUID returns "" if that may not be read.
func (e *Engine) hubUID(ctx context.Context) (_ string, err error) {
	e.Hub.mutex.Lock()
	defer e.Hub.mutex.Unlock()
	if e.Hub.uid == "" {
		e.Hub.uid, err = e.home().Cluster.UID(ctx)
	}
	return e.Hub.uid, err
}

// hubToStamp returns what this declaration's stamps say of its hub.
func (p *pass) hubToStamp() (hub records.Hub) {
	if p.intent.Remote != nil && !p.intent.InFile() && p.whereabouts.hub != "" {
		hub = records.NewHub(p.whereabouts.hub, p.intent.Name)
	}
	if last := p.history.LastStamp(); last != nil {
		if hub.Moves = last.Hub.Moves; last.Owner != p.intent.Owner && last.Hub.UID != hub.UID {
			hub.Moves++
		}
	}
	return hub
}

// findRival looks for the declaration that a stamp names. One in another hub cannot be seen, and counts as living.
func (p *pass) findRival(ctx context.Context, stamp *records.Stamp) (name string, elsewhere bool, err error) {
	if stamp == nil || stamp.Owner == p.intent.Owner || stamp.Owner.Kind == records.FileOwner {
		return "", false, nil
	}
	if name, err = p.FindOwner(ctx, stamp.Owner); name != "" || err != nil {
		return name, false, err
	}
	if stamp.Hub.UID != "" {
		if own, err := p.hubUID(ctx); err != nil || own == stamp.Hub.UID {
			return "", false, err
		}
		return cmp.Or(stamp.Hub.Declaration, "with UID "+string(stamp.Owner.UID)), true, nil
	}
	if p.intent.Remote != nil {
		name, err = p.findOwnerBesideRecords(ctx, stamp.Owner)
	}
	return name, name != "", err
}

// findOwnerBesideRecords finds the declaration of a Pawl that serves the release's own cluster.
func (p *pass) findOwnerBesideRecords(ctx context.Context, owner records.Owner) (name string, err error) {
	for _, kind := range []schema.GroupKind{v1alpha1.GroupVersion.WithKind("Release").GroupKind(), writers.HelmChart, writers.Chart} {
		if kind.Kind == owner.Kind {
			err = p.eachServed(ctx, kind, owner.Namespace, func(candidate *manifest.Object) {
				if candidate.GetUID() == owner.UID {
					name = candidate.GetName()
				}
			})
		}
	}
	if cluster.IsUnauthorized(err) {
		return "with UID " + string(owner.UID), nil
	}
	return name, err
}

// anotherHubOwnsIt keeps two Pawls from taking a release from each other. Only a person knows that the other is gone.
func anotherHubOwnsIt(f facts) decision {
	stamp := f.history.LastStamp()
	_, offered := f.history.Offer()
	if !f.rivalIsElsewhere || offered || f.intent.Deleting() {
		return decision{}
	}
	hub, tenure := "the release's own cluster", stamp.Hub.Tenure()
	if stamp.Hub.UID != "" {
		hub = "the hub whose kube-system namespace has the UID " + stamp.Hub.UID
	}
	if f.intent.TakeOver == tenure {
		return do(actTakeOver, "which belonged to another Pawl")
	}
	return report(release.Stalled, release.ReasonOtherWriter, "Helm release %s belongs to %s %s/%s of another Pawl, in %s; "+
		"delete one of the two declarations, which leaves the release to the other. If that Pawl is gone for good, %s",
		f.intent.Release, stamp.Owner.Kind, stamp.Owner.Namespace, f.rival, hub, f.intent.AnnotateCommand(v1alpha1.TakeOverAnnotation, tenure))
}
