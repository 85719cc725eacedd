package cluster

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"pawl.dev/pawl/internal/kube/manifest"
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

func hasPath(tree any, path fieldpath.Path) (found bool) {
	for _, element := range path {
		if element.FieldName != nil {
			fields, _ := tree.(map[string]any)
			if tree, found = fields[*element.FieldName]; !found {
				return false
			}
			continue
		}
		items, _ := tree.([]any)
		i := slices.IndexFunc(items, func(item any) bool { return IsItem(item, element) })
		if i < 0 {
			return false
		}
		tree = items[i]
	}
	return true
}

// IsItem reports whether an element of a path in managedFields stands for a list's item.
func IsItem(item any, element fieldpath.PathElement) bool {
	if element.Value != nil {
		return value.Equals(value.NewValueInterface(item), *element.Value)
	}
	fields, _ := item.(map[string]any)
	if element.Key == nil || fields == nil {
		return false
	}
	matched := false
	for _, key := range *element.Key {
		if fields[key.Name] == nil {
			continue // A chart may leave part of a key, such as a port's protocol, to its default.
		}
		if matched = value.Equals(value.NewValueInterface(fields[key.Name]), key.Value); !matched {
			return false
		}
	}
	return matched
}
