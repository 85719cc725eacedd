package manifest

// CreatedUnderAnnotation holds the resourceVersion of the release's head as the creator of an object last saw it.
// It tells a create that arrived after an uninstall from the work of a later release of the same name.
const CreatedUnderAnnotation = "pawl.dev/created-under"

// KeepCreationMark carries the mark of live's creation into desired, so that the mark never makes the two differ.
func KeepCreationMark(desired, live *Object) {
	if version := Annotation(live, CreatedUnderAnnotation); version != "" {
		SetAnnotation(desired, CreatedUnderAnnotation, version)
	}
}
