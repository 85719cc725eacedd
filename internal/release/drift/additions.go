package drift

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// MayFindAdditions reports whether an object that has just been applied can have drifted all the same.
func (s Scope) MayFindAdditions(applied *manifest.Object) bool {
	if !s.Strict {
		return false
	}
	managers, err := cluster.ManagersOf(applied)
	return err != nil || slices.ContainsFunc(managers, s.isUnwelcome)
}

func (s Scope) isUnwelcome(manager cluster.Manager) bool {
	return manager.Role == cluster.Outsider && manager.Subresource == "" && !slices.Contains(s.allowed, manager.Name)
}

// findAdditions finds the fields that the chart does not set and that only unwelcome managers own.
func (c *Comparison) findAdditions() {
	welcome := fieldpath.NewSet()
	var unwelcome []cluster.Manager
	for _, manager := range c.managers {
		if c.scope.isUnwelcome(manager) {
			unwelcome = append(unwelcome, manager)
		} else {
			welcome = welcome.Union(manager.Fields)
		}
	}
	for _, manager := range unwelcome {
		c.addFieldsOf(manager, welcome)
	}
}

func (c *Comparison) addFieldsOf(manager cluster.Manager, welcome *fieldpath.Set) {
	// staying holds the fields that are no addition, and all that they are in.
	staying := fieldpath.NewSet()
	for path := range manager.Fields.Leaves().All() {
		field := c.additionAt(manager, path)
		if field == nil || welcome.Has(path) {
			for length := range path {
				staying.Insert(path[:length+1].Copy())
			}
		} else if !slices.ContainsFunc(c.added, func(known Change) bool { return known.Field.holds(field) }) {
			c.added = append(c.added, Change{Field: field, Verb: Added, By: manager.Name})
		}
	}
	for path := range manager.Fields.Difference(staying).All() {
		if locate(c.Desired.Object, path) == nil {
			c.Additions.Insert(path.Copy())
		}
	}
}

// additionAt returns what was added along with one of a manager's fields: the field, or the list item that it came in.
// It returns nil if the field is no addition.
func (c *Comparison) additionAt(manager cluster.Manager, path fieldpath.Path) Pointer {
	if locate(c.Desired.Object, path) != nil || !cluster.Dispensable(manifest.KindOf(c.live), path) {
		return nil
	}
	for i, element := range path {
		if item := path[:i+1]; element.FieldName == nil && manager.Fields.Has(item) && locate(c.Desired.Object, item) == nil {
			path = item
			break
		}
	}
	field := locate(c.live.Object, path)
	fields, isMap := field.in(c.live.Object).(map[string]any)
	if field == nil || (isMap && len(fields) == 0) || slices.ContainsFunc(c.scope.ignored, field.overlaps) {
		return nil
	}
	return field
}
