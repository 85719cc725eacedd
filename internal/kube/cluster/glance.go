package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Glance returns an object's identity, version and release as a shared watch last showed them. It returns nil if no
// running watch has the object, or that has a finalizer, a deletion or a resource policy. The answer may be stale,
// and so serves only a write that has it for a precondition.
func (w *Watcher) Glance(ctx context.Context, declared *manifest.Object) *manifest.Object {
	resource, err := w.catalog.resource(ctx, declared.GroupVersionKind())
	if err != nil {
		return nil
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	shared := w.streams[streamKey{resource: resource.GroupVersionResource, selector: manifest.OwnedSelector}]
	if shared == nil {
		return nil
	}
	_, seen := shared.lookUp(cache.MetaObjectToName(declared))
	if seen == nil || !seen.plain {
		return nil
	}
	live := MetadataObject(declared.GroupVersionKind(), &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: declared.GetNamespace(), Name: declared.GetName(),
		UID: seen.uid, ResourceVersion: seen.ResourceVersion, CreationTimestamp: seen.created,
	}})
	seen.release.Own(live)
	return live
}
