package manifest

// NamedRelease returns the release that an object's annotations name, whether or not it still has Helm's label.
func NamedRelease(object *Object) Release {
	return Release{Namespace: Annotation(object, releaseNamespaceAnnotation), Name: Annotation(object, releaseNameAnnotation)}
}
