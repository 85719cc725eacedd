package cluster

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/merge"
)

// IsAsApplied reports whether applying desired again would certainly change nothing: no outsider
// has written to the object, it has each declared value, and Helm has applied nothing more to it.
func IsAsApplied(desired, live *manifest.Object) bool {
	byOutsider := func(entry managedEntry) bool { return entry.Subresource == "" && roleOf(entry) == Outsider }
	entries := live.GetManagedFields()
	helms := slices.IndexFunc(entries, isHelmsApply)
	if helms < 0 || slices.ContainsFunc(entries, byOutsider) {
		return false
	}
	stored := manifest.AsStored(desired).Object
	applied, err := fieldsOf(entries[helms])
	return err == nil && manifest.Contains(live.Object, stored) &&
		!AnyPath(applied, func(path fieldpath.Path) bool { return !hasPath(desired.Object, path) && !hasPath(stored, path) })
}

// AnyPath reports whether a path in a set matches.
// Leaving a loop over Set.All early panics, since it ignores the request to stop.
func AnyPath(set *fieldpath.Set, matches func(fieldpath.Path) bool) (found bool) {
	set.Iterate(func(path fieldpath.Path) { found = found || matches(path) })
	return found
}

func hasPath(tree any, path fieldpath.Path) bool {
	_, found := merge.At(tree, path)
	return found
}
