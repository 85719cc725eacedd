package releaseset

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
)

// view is a set with the Clusters of its namespace and its own Releases by name.
// A cache may share its objects, so they are never changed.
type view struct {
	set      *v1alpha1.ReleaseSet
	clusters []v1alpha1.Cluster
	releases map[string]*v1alpha1.Release
	// kindRemoved is set if the set is being deleted along with its CRD. Only a live view tells.
	kindRemoved bool
}

func (v *view) ending() bool { return v.set.DeletionTimestamp != nil }

// readLive is read from the API server.
func readLive(ctx context.Context, live client.Client, key client.ObjectKey) (*view, error) {
	v, err := read(ctx, lenientReader{live}, key, client.MatchingLabels{v1alpha1.ReleaseSetLabel: key.Name})
	if v != nil && v.ending() {
		v.kindRemoved, err = kinds.KindIsBeingRemoved(ctx, live, v1alpha1.GroupVersion.WithKind(Kind.Name).GroupKind())
	}
	return v, err
}

// lenientReader finds no objects of a kind whose CRD is gone, so that Pawl's CRDs can be deleted in any order.
type lenientReader struct{ client.Client }

// List implements client.Reader.
func (r lenientReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := r.Client.List(ctx, list, options...)
	if kind, _ := r.GroupVersionKindFor(list); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
		if gone, unknown := kinds.KindIsBeingRemoved(ctx, r.Client, kind.GroupKind()); gone || unknown != nil {
			return unknown
		}
	}
	return err
}

// read returns nil if there is no such set. It takes the Releases first: whatever another replica
// wrote to one by then came from a set and Clusters no newer than those read here, and a later write conflicts.
func read(ctx context.Context, from client.Reader, key client.ObjectKey, ofSet client.ListOption) (*view, error) {
	var releases v1alpha1.ReleaseList
	if err := kinds.ListShared(ctx, from, &releases, key.Namespace, ofSet); err != nil {
		return nil, fmt.Errorf("list the Releases: %w", err)
	}
	v := &view{set: &v1alpha1.ReleaseSet{}, releases: make(map[string]*v1alpha1.Release, len(releases.Items))}
	if err := from.Get(ctx, key, v.set); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var clusters v1alpha1.ClusterList
	if err := kinds.ListShared(ctx, from, &clusters, key.Namespace); err != nil {
		return nil, fmt.Errorf("list the Clusters: %w", err)
	}
	v.clusters = clusters.Items
	for i := range releases.Items {
		// A copy that was saved under another name has the labels and the owner as well.
		if release := &releases.Items[i]; metav1.IsControlledBy(release, v.set) && strings.HasPrefix(release.Name, key.Name+".") {
			v.releases[release.Name] = release
		}
	}
	return v, nil
}

// versions tells whether a cache has caught up with a live view.
type versions map[types.UID]int64

func (v *view) versions() versions {
	found := versions{v.set.UID: v.set.Generation}
	for _, release := range v.releases {
		found[release.UID] = release.Generation
	}
	return found
}
