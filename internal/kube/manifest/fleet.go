package manifest

// The marks that Fleet puts on the top-level metadata of each object that it deploys.
const (
	objectSetAnnotation = "objectset.rio.cattle.io/id"
	objectSetLabel      = "objectset.rio.cattle.io/hash"
)

// EquivalentToFleets is Equivalent for stored objects that Fleet has marked.
func EquivalentToFleets(stored, first, second []*Object) bool {
	// Fleet also gives CRDs a keep policy. One that only the stored CRD has is no reason for an upgrade.
	kept := map[string]bool{}
	for _, object := range first {
		if KindOf(object) == CRD {
			kept[object.GetName()] = HasResourcePolicy(object)
		}
	}
	unmarked := func(objects []*Object) []*Object {
		copies := make([]*Object, len(objects))
		for i, object := range objects {
			copies[i] = object.DeepCopy()
			removeMetadata(copies[i], "labels", objectSetLabel)
			removeMetadata(copies[i], "annotations", objectSetAnnotation)
			if KindOf(object) == CRD && !kept[object.GetName()] {
				removeMetadata(copies[i], "annotations", resourcePolicyAnnotation)
			}
		}
		return copies
	}
	return Equivalent(unmarked(stored), unmarked(first), unmarked(second))
}

// removeMetadata takes a map that has become empty away too.
func removeMetadata(object *Object, field, key string) {
	metadata, _ := object.Object["metadata"].(map[string]any)
	entries, _ := metadata[field].(map[string]any)
	if delete(entries, key); len(entries) == 0 {
		delete(metadata, field)
	}
}
