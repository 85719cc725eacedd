package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/manifest"
)

// A pin keeps a release in place under a declaration whose schema lets its name or namespace be edited.
const (
	// PinAnnotation holds "NAMESPACE/NAME" of the Helm release, from before its first write.
	PinAnnotation = "pawl.dev/release"
	// pinnedForAnnotation holds "NAMESPACE/NAME" of the declaration, so that a copy does not inherit the pin.
	pinnedForAnnotation = "pawl.dev/release-of"
)

// Pin notes on a declaration where its release is.
func Pin(object client.Object, release manifest.Release) {
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{
		PinAnnotation: release.Namespace + "/" + release.Name, pinnedForAnnotation: client.ObjectKeyFromObject(object).String(),
	}))
}

// Unpin takes that note off.
func Unpin(object client.Object) {
	delete(object.GetAnnotations(), PinAnnotation)
	delete(object.GetAnnotations(), pinnedForAnnotation)
}

// Pinned reads it.
func Pinned(object client.Object) (release manifest.Release, pinned bool) {
	annotations := object.GetAnnotations()
	if original, noted := annotations[pinnedForAnnotation]; noted && original != client.ObjectKeyFromObject(object).String() {
		return release, false
	}
	release.Namespace, release.Name, pinned = strings.Cut(annotations[PinAnnotation], "/")
	return release, pinned
}
