package releaseset

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
)

// otherSets are the living sets beside one. A renamed set is among them, and its waves may be far from a Release that it will take over.
type otherSets []*drafter

func (m *memory) otherSets(ctx context.Context, from client.Reader, set *v1alpha1.ReleaseSet) (others otherSets, _ error) {
	var list v1alpha1.ReleaseSetList
	if err := from.List(ctx, &list, client.InNamespace(set.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list the ReleaseSets: %w", err)
	}
	for i := range list.Items {
		if other := &list.Items[i]; other.UID != set.UID && other.DeletionTimestamp == nil {
			if d, invalid := newDrafter(other, m.shared); invalid == nil {
				others = append(others, d)
			}
		}
	}
	return others, nil
}

// declare reports whether one of the sets wants a Release's Helm release on its cluster.
func (o otherSets) declare(release *v1alpha1.Release, cluster *v1alpha1.Cluster) bool {
	return slices.ContainsFunc(o, func(d *drafter) bool {
		overrides, _, excluded := d.place(cluster)
		if excluded {
			return false
		}
		v, err := d.variantOf(overrides, cluster.Spec.KubeConfig != nil)
		return err == nil && v.spec.ReleaseName == release.Spec.ReleaseName && v.spec.TargetNamespace == release.Spec.TargetNamespace
	})
}
