package engine

import (
	"cmp"
	"context"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// addressPrefix starts the ID of a cluster whose UID may not be read.
const addressPrefix = "address-"

// whereabouts identify the two clusters of a declaration that has a kubeconfig. A UID is "" if it may not be read.
type whereabouts struct {
	hub          string
	uid, address string
}

// identified spares a connection a second look at its cluster's UID.
type identified struct {
	remote *cluster.Remote
	uid    string
}

// locate asks again whenever the records are not the declaration's own, since one address may come to serve another cluster.
func (p *pass) locate(ctx context.Context, history records.History) (found whereabouts, err error) {
	remote, known := p.memory.remote, &p.memory.identified
	if p.intent.Remote == nil {
		return found, nil
	}
	if known.remote != remote || !(facts{intent: p.intent, history: history}).owned() {
		uid, err := remote.UID(ctx)
		if err != nil {
			return found, err
		}
		*known = identified{remote, uid}
	}
	found.uid, found.address = known.uid, addressPrefix+string(remote.Address())
	found.hub, err = p.hubUID(ctx)
	return found, err
}

// clusterID returns what the declaration should say of its cluster, or "" if that is the hub.
func (f facts) clusterID() string {
	if f.whereabouts.uid == "" && f.intent.HasFinalizer && f.knowsClusterUID() {
		return f.intent.ClusterID // Credentials with fewer rights do not make the cluster less known.
	}
	return cmp.Or(f.whereabouts.uid, f.whereabouts.address)
}

func (f facts) knowsClusterUID() bool {
	return f.intent.ClusterID != "" && !strings.HasPrefix(f.intent.ClusterID, addressPrefix)
}

// isInItsCluster goes by UIDs where it has both, and otherwise by the address or the declaration's own stamp.
func (f facts) isInItsCluster() bool {
	if f.knowsClusterUID() && f.whereabouts.uid != "" {
		return f.intent.ClusterID == f.whereabouts.uid
	}
	return f.intent.ClusterID == f.whereabouts.address || f.owned()
}

// clusterHasChanged keeps a kubeconfig that leads elsewhere from abandoning one release and installing a second.
func clusterHasChanged(f facts) decision {
	if f.intent.Remote == nil || f.intent.InFile() || !f.intent.HasFinalizer || !f.intent.Inventory.Stored() || f.isInItsCluster() {
		return decision{}
	}
	if f.intent.Deleting() && f.intent.Orphan {
		return do(actLetGo, "it is in another cluster")
	}
	remedy := "To leave it running there and deploy in the new cluster, " +
		f.intent.AnnotateCommand(v1alpha1.ClusterIDAnnotation, cmp.Or(f.whereabouts.uid, f.whereabouts.address))
	if f.intent.Deleting() {
		remedy = "To leave it running there, set deletionPolicy: Orphan"
	}
	return report(release.Stalled, release.ReasonClusterChanged, "Secret %s no longer leads to the cluster that release %s was installed in; point it back. %s",
		f.intent.Remote.Secret, f.intent.Release, remedy)
}

func (p *pass) noteCluster(ctx context.Context) error {
	return p.annotate(ctx, v1alpha1.ClusterIDAnnotation, &p.intent.ClusterID, p.facts().clusterID())
}
