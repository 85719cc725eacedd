package frontend

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/manifest"
)

// KindIsBeingRemoved reports whether the CRD of a kind is being deleted, or is gone. The API server then deletes
// every object of the kind, which says nothing about what anyone wants for them.
//
// The CRD is marked before its objects are, so ask after seeing an object go, and with a client that has no cache.
func KindIsBeingRemoved(ctx context.Context, live client.Client, kind schema.GroupKind) (bool, error) {
	mapping, err := live.RESTMapper().RESTMapping(kind)
	if err == nil {
		crd := &metav1.PartialObjectMetadata{}
		crd.SetGroupVersionKind(manifest.CRD.WithVersion("v1"))
		if err = live.Get(ctx, client.ObjectKey{Name: mapping.Resource.GroupResource().String()}, crd); err == nil {
			return crd.DeletionTimestamp != nil, nil
		}
	}
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return true, nil
	}
	return false, fmt.Errorf("read the CRD of %s: %w", kind.Kind, err)
}
