package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The marks by which Helm knows the objects of a release.
const (
	managedByLabel             = "app.kubernetes.io/managed-by"
	managedByHelm              = "Helm"
	releaseNameAnnotation      = "meta.helm.sh/release-name"
	releaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	resourcePolicyAnnotation   = "helm.sh/resource-policy"

	// OwnedSelector matches the manifest objects of all Helm releases.
	OwnedSelector = managedByLabel + "=" + managedByHelm
)

// Release names a Helm release.
type Release struct{ Namespace, Name string }

func (r Release) String() string { return r.Namespace + "/" + r.Name }

// ReleaseOf returns the release that an object says it belongs to, or the zero Release.
func ReleaseOf(object *Object) Release {
	if Text(object, "metadata", "labels", managedByLabel) != managedByHelm {
		return Release{}
	}
	return NamedRelease(object)
}

// Own marks an object as belonging to the release.
func (r Release) Own(object *Object) {
	SetLabel(object, managedByLabel, managedByHelm)
	SetAnnotation(object, releaseNameAnnotation, r.Name)
	SetAnnotation(object, releaseNamespaceAnnotation, r.Namespace)
}

// Disown removes the marks that name an object's release.
func Disown(object *Object) {
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", releaseNameAnnotation)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", releaseNamespaceAnnotation)
}

// Kept reports whether an object asks to outlive its place in a release.
func Kept(object *Object) bool {
	return strings.EqualFold(strings.TrimSpace(Annotation(object, resourcePolicyAnnotation)), "keep")
}

// HasResourcePolicy reports whether a stored object escapes uninstall, which in Helm any policy does.
func HasResourcePolicy(object *Object) bool {
	return Field(object, "metadata", "annotations", resourcePolicyAnnotation) != nil
}

// Annotation returns one annotation of an object, or "".
func Annotation(object *Object, name string) string {
	return Text(object, "metadata", "annotations", name)
}

// SetLabel sets one label of an object.
func SetLabel(object *Object, name, value string) {
	object.SetLabels(with(object.GetLabels(), name, value))
}

// SetAnnotation sets one annotation of an object.
func SetAnnotation(object *Object, name, value string) {
	object.SetAnnotations(with(object.GetAnnotations(), name, value))
}

func with(entries map[string]string, name, value string) map[string]string {
	if entries == nil {
		entries = map[string]string{}
	}
	entries[name] = value
	return entries
}

// RecordPrefix starts the name of each of Helm's records.
const RecordPrefix = "sh.helm.release.v1."

// ReleaseByRecordName returns the release that a Helm record with a name would belong to, or "".
func ReleaseByRecordName(name string) string {
	rest, isRecord := strings.CutPrefix(name, RecordPrefix)
	if end := strings.LastIndex(rest, ".v"); isRecord && end > 0 {
		return rest[:end]
	}
	return ""
}

// NamedRelease returns the release that an object's annotations name, whether or not it still has Helm's label.
func NamedRelease(object *Object) Release {
	return Release{Namespace: Annotation(object, releaseNamespaceAnnotation), Name: Annotation(object, releaseNameAnnotation)}
}

// CreatedUnderAnnotation holds the resourceVersion of the release's head as the creator of an object last saw it.
// It tells a create that arrived after an uninstall from the work of a later release of the same name.
const CreatedUnderAnnotation = "pawl.dev/created-under"

// KeepCreationMark carries the mark of live's creation into desired, so that the mark never makes the two differ.
func KeepCreationMark(desired, live *Object) {
	if version := Annotation(live, CreatedUnderAnnotation); version != "" {
		SetAnnotation(desired, CreatedUnderAnnotation, version)
	}
}
