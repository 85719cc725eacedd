package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// DefinedKind returns the kind that a CRD defines.
func DefinedKind(crd *Object) schema.GroupKind {
	return schema.GroupKind{Group: Text(crd, "spec", "group"), Kind: Text(crd, "spec", "names", "kind")}
}

// ServedKinds returns the kinds that the CRDs among objects define: in each served version, and in the empty one.
func ServedKinds(objects []*Object) map[schema.GroupVersionKind]bool {
	kinds := map[schema.GroupVersionKind]bool{}
	for _, crd := range OnlyCRDs(objects) {
		kinds[DefinedKind(crd).WithVersion("")] = true
		for _, version := range Items(crd, "spec", "versions") {
			if Field(version, "served") == true {
				kinds[DefinedKind(crd).WithVersion(Text(version, "name"))] = true
			}
		}
	}
	return kinds
}

// DroppedVersion returns a version that live has stored objects in and desired lacks, or "".
func DroppedVersion(live, desired *Object) string {
	kept := map[any]bool{}
	for _, version := range Items(desired, "spec", "versions") {
		kept[Text(version, "name")] = true
	}
	stored, _ := Field(live, "status", "storedVersions").([]any)
	for _, version := range stored {
		if name, isText := version.(string); isText && !kept[name] {
			return name
		}
	}
	return ""
}

// Established reports whether objects of a CRD can be created.
func Established(crd *Object) bool {
	return TrueCondition(crd, "Established") != nil && crd.GetDeletionTimestamp() == nil
}

// NameConflict says why the API server has refused a CRD's names, or returns "". crd may be nil.
func NameConflict(crd *Object) string {
	if crd == nil {
		return ""
	}
	for _, condition := range Items(crd, "status", "conditions") {
		if Text(condition, "type") == "NamesAccepted" && Text(condition, "status") == "False" {
			return Text(condition, "message")
		}
	}
	return ""
}

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(object *Object) bool { return KindOf(object) == CRD }

// OnlyCRDs returns those of objects that are.
func OnlyCRDs(objects []*Object) []*Object {
	return slices.DeleteFunc(slices.Clone(objects), func(object *Object) bool { return !IsCRD(object) })
}
