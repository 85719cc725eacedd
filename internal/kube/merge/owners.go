// Package merge works out, with no I/O, what a chart's author meant by an object, and what that makes of the live one.
// An object's managedFields stand in for its schema: they tell which lists have keys, and which maps are atomic.
package merge

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Owners divides the owned fields of a live object, or of a part of it. What the API server fills in has no owner.
type Owners struct{ Helm, Others *fieldpath.Set }

func (o Owners) below(element fieldpath.PathElement) Owners {
	return Owners{o.Helm.WithPrefix(element), o.Others.WithPrefix(element)}
}

// At reports who owns a field, or something in it.
func (o Owners) At(path fieldpath.Path) (helm, others bool) {
	last := len(path) - 1
	for _, element := range path[:last] {
		o = o.below(element)
	}
	return touches(o.Helm, path[last]), touches(o.Others, path[last])
}

// isAtomic reports whether a map or a list is owned, and so replaced, as a whole.
func (o Owners) isAtomic(element fieldpath.PathElement) bool {
	inside := o.below(element)
	return (o.Helm.Members.Has(element) || o.Others.Members.Has(element)) && inside.Helm.Empty() && inside.Others.Empty()
}

// touches reports whether a set has an element, or something in it.
func touches(set *fieldpath.Set, element fieldpath.PathElement) bool {
	_, inside := set.Children.Get(element)
	return inside || set.Members.Has(element)
}

// itemNamer returns what names an item of a list in managedFields, or nil if the list has no keys.
func (o Owners) itemNamer() func(item any) fieldpath.PathElement {
	var sample fieldpath.PathElement
	for _, set := range []*fieldpath.Set{o.Helm, o.Others} {
		set.Members.Iterate(func(element fieldpath.PathElement) { sample = element })
		set.Children.Iterate(func(element fieldpath.PathElement) { sample = element })
	}
	switch {
	case sample.Value != nil:
		return func(item any) fieldpath.PathElement { return fieldpath.ValueElement(value.NewValueInterface(item)) }
	case sample.Key == nil:
		return nil
	}
	return func(item any) fieldpath.PathElement {
		fields, _ := item.(map[string]any)
		var key value.FieldList
		for _, part := range *sample.Key {
			key = append(key, value.Field{Name: part.Name, Value: value.NewValueInterface(fields[part.Name])})
		}
		return fieldpath.PathElement{Key: &key}
	}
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
		part := fields[key.Name]
		if part == nil && key.Name == "protocol" {
			part = defaultProtocol
		}
		if part == nil {
			continue // A chart may leave part of a key to its default.
		}
		if matched = value.Equals(value.NewValueInterface(part), key.Value); !matched {
			return false
		}
	}
	return matched
}

// At returns what a tree has at a path of managedFields.
func At(tree any, path fieldpath.Path) (_ any, found bool) {
	for _, element := range path {
		if element.FieldName != nil {
			fields, _ := tree.(map[string]any)
			if tree, found = fields[*element.FieldName]; !found {
				return nil, false
			}
			continue
		}
		items, _ := tree.([]any)
		i := indexOf(items, element)
		if i < 0 {
			return nil, false
		}
		tree = items[i]
	}
	return tree, true
}

func indexOf(items []any, element fieldpath.PathElement) int {
	return slices.IndexFunc(items, func(item any) bool { return IsItem(item, element) })
}
