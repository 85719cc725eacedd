package kinds

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/manifest"
)

// KindIsBeingRemoved reports whether the CRD of a kind is being deleted, or is gone. The API server then deletes
// every object of the kind, which says nothing about what anyone wants for them.
//
// The CRD is marked before its objects are, so ask after seeing an object go, and with a client that has no cache.
func KindIsBeingRemoved(ctx context.Context, live client.Client, kind schema.GroupKind) (bool, error) {
	mapping, err := live.RESTMapper().RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return true, nil
	}
	crds := &metav1.PartialObjectMetadataList{}
	crds.SetGroupVersionKind(schema.GroupVersionKind{Group: manifest.CRD.Group, Version: "v1", Kind: manifest.CRD.Kind + "List"})
	if err == nil {
		err = live.List(ctx, crds, client.MatchingFields{"metadata.name": mapping.Resource.GroupResource().String()})
	}
	if err != nil {
		return false, fmt.Errorf("read the CRD of %s: %w", kind.Kind, err)
	}
	return len(crds.Items) == 0 || crds.Items[0].DeletionTimestamp != nil, nil
}
