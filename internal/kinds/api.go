package kinds

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	crds := StubList(manifest.CRD.WithVersion("v1"))
	if err == nil {
		err = live.List(ctx, crds, client.MatchingFields{"metadata.name": mapping.Resource.GroupResource().String()})
	}
	if err != nil {
		return false, fmt.Errorf("read the CRD of %s: %w", kind.Kind, err)
	}
	return len(crds.Items) == 0 || crds.Items[0].DeletionTimestamp != nil, nil
}

// DropFinalizers takes finalizers off an object that is being deleted, and is still as it was read.
//
// It sends a whole object and not a patch. The API server deletes the object in a second step, for which only
// an update gives it a UID: a slow patch can delete a successor that has since been given the same name.
func DropFinalizers(ctx context.Context, live client.Client, object client.Object, names ...string) error {
	whole, err := readWhole(ctx, live, object)
	if err != nil {
		return err
	}
	return updateWithout(ctx, live, whole, object, names)
}

// readWhole reads an object with the fields that the cluster's CRD has and Pawl's own types may lack.
func readWhole(ctx context.Context, live client.Client, object client.Object) (*unstructured.Unstructured, error) {
	kind, err := live.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	whole := &unstructured.Unstructured{}
	whole.SetGroupVersionKind(kind)
	return whole, live.Get(ctx, client.ObjectKeyFromObject(object), whole)
}

// updateWithout is the write of DropFinalizers.
func updateWithout(
	ctx context.Context, live client.Client, whole *unstructured.Unstructured, object client.Object, names []string,
) error {
	whole.SetUID(object.GetUID())
	whole.SetResourceVersion(object.GetResourceVersion())
	whole.SetFinalizers(slices.DeleteFunc(whole.GetFinalizers(), func(name string) bool { return slices.Contains(names, name) }))
	whole.SetManagedFields(nil) // The API server then keeps those that it has, and need not parse them.
	return live.Update(ctx, whole)
}

// Stub names an object of which only the metadata is read.
func Stub(kind schema.GroupVersionKind, namespace, name string) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	object.SetGroupVersionKind(kind)
	return object
}

// StubList takes the metadata of a kind's objects.
func StubList(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	listKind := metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind + "List"}
	return &metav1.PartialObjectMetadataList{TypeMeta: listKind}
}

// LockedMergeFrom is a merge patch that conflicts unless the object is still as before was read.
func LockedMergeFrom(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// DeleteAsRead conflicts if the object has changed since it was read.
func DeleteAsRead(ctx context.Context, live client.Writer, object client.Object) error {
	uid, version := object.GetUID(), object.GetResourceVersion()
	return live.Delete(ctx, object, client.Preconditions{UID: &uid, ResourceVersion: &version})
}

// ListShared lists a namespace's objects without copying them. They may be a cache's own, and must not be changed.
func ListShared(ctx context.Context, from client.Reader, list client.ObjectList, in string, only ...client.ListOption) error {
	return from.List(ctx, list, append(only, client.InNamespace(in), client.UnsafeDisableDeepCopy)...)
}

// NewEvent returns an event about an object. With a name that follows from its content, a repeat adds no copy.
func NewEvent(name string, kind schema.GroupVersionKind, about client.Object, eventType, reason, message string) *corev1.Event {
	now, namespace := metav1.Now(), about.GetNamespace()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: kind.GroupVersion().String(), Kind: kind.Kind,
			Namespace: namespace, Name: about.GetName(), UID: about.GetUID(),
		},
		Type: eventType, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: "pawl"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
