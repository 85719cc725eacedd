package decide

import (
	"cmp"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/remedy"
)

// AddressPrefix starts the ID of a cluster whose UID may not be read.
const AddressPrefix = "address-"

// Clusters identifies the two clusters of a declaration that has a kubeconfig. A UID is "" if it may not be read.
type Clusters struct {
	// Hub is the UID of the one that holds the declaration. UID and Address are those of the release's.
	Hub, UID, Address string
}

// ClusterID returns what the declaration should say of its cluster, or "" if that is the hub.
func (f Facts) ClusterID() string {
	if f.Clusters.UID == "" && f.Intent.HasFinalizer && f.knowsClusterUID() {
		return f.Intent.ClusterID // Credentials with fewer rights do not make the cluster less known.
	}
	return cmp.Or(f.Clusters.UID, f.Clusters.Address)
}

func (f Facts) knowsClusterUID() bool {
	return f.Intent.ClusterID != "" && !strings.HasPrefix(f.Intent.ClusterID, AddressPrefix)
}

// isInItsCluster goes by UIDs where it has both, and otherwise by the address or the declaration's own stamp.
func (f Facts) isInItsCluster() bool {
	if f.knowsClusterUID() && f.Clusters.UID != "" {
		return f.Intent.ClusterID == f.Clusters.UID
	}
	return f.Intent.ClusterID == f.Clusters.Address || f.owned()
}

// clusterHasChanged keeps a kubeconfig that leads elsewhere from abandoning one release and installing a second.
func clusterHasChanged(f Facts) Decision {
	isHome := (f.Intent.Remote == nil && f.Intent.ClusterID == "") || (f.Intent.Remote != nil && f.isInItsCluster())
	if isHome || f.Intent.InFile() || !f.Intent.HasFinalizer || !f.Intent.Inventory.Stored() {
		return Decision{}
	}
	if f.Intent.Deleting() && f.Intent.Orphan {
		return do(LetGo, "it is in another cluster")
	}
	advice := "To leave it running there and deploy in the new cluster, " +
		f.Intent.AnnotateCommand(v1alpha1.ClusterIDAnnotation, cmp.Or(f.Clusters.UID, f.Clusters.Address))
	if f.Intent.Deleting() {
		advice = "To leave it running there, " + remedy.Orphan
	}
	if f.Intent.Remote == nil {
		return report(release.Stalled, release.ReasonClusterChanged,
			"release %s was installed in another cluster; put kubeConfig back. %s", f.Intent.Release, advice)
	}
	return report(release.Stalled, release.ReasonClusterChanged,
		"Secret %s no longer leads to the cluster that release %s was installed in; point it back. %s",
		f.Intent.Remote.Secret, f.Intent.Release, advice)
}
