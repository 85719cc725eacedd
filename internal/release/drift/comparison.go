// Package drift tells whether the objects of a deployed revision are as declared and healthy, and repairs them.
package drift

import (
	"encoding/json"
	"hash/maphash"
	"slices"
	"time"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Comparison is one object beside its live form.
type Comparison struct {
	// Desired is what a repair applies: the chart's object, with what is ignored as it is live.
	Desired *manifest.Object
	// Additions are the fields of outsiders that a strict repair removes.
	Additions *fieldpath.Set

	scope    Scope
	live     *manifest.Object
	managers []cluster.Manager
	// candidates holds the differences from Desired, some of which the API server's normalising may explain.
	candidates []Change
	added      []Change
	// shared is set if an outsider owns a declared field, and surplus if Helm owns one that is not declared.
	shared, surplus bool
}

// Compare sets declared, which has its release's marks, beside live.
func Compare(declared, live *manifest.Object, scope Scope) (*Comparison, error) {
	managers, err := cluster.ManagersOf(live)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Additions: fieldpath.NewSet(), scope: scope, live: live, managers: managers}
	if c.Desired, err = cluster.AsMeant(declared, live); err != nil {
		return nil, err
	}
	manifest.KeepCreationMark(c.Desired, live)
	c.scope.ignored = slices.Concat(scope.ignored, filledIn(c.Desired, live), c.declaredOf(cluster.ControlPlane))
	c.shared = slices.ContainsFunc(c.declaredOf(cluster.Outsider), func(field Pointer) bool { return !c.ignores(field) })
	c.surplus = c.helmOwnsSurplus()
	if scope.Strict {
		c.findAdditions()
	}
	// What the chart leaves out needs no copy unless an apply turns out to remove it.
	isUndeclared := func(field Pointer) bool { return field.in(c.Desired.Object) == nil }
	graft(c.Desired.Object, live.Object, slices.DeleteFunc(slices.Clone(c.scope.ignored), isUndeclared))
	local := differ{partial: true}
	local.compare(nil, c.Desired.Object, live.Object)
	c.candidates = local.changes
	return c, nil
}

// declaredOf returns the declared fields that the managers of a role own.
func (c *Comparison) declaredOf(role cluster.Role) []Pointer {
	var fields []Pointer
	for _, manager := range c.managers {
		if manager.Role != role {
			continue
		}
		for path := range manager.Fields.Leaves().All() {
			// Of a map whose entries have gone, the manager may still own the shell.
			field := locate(c.Desired.Object, path)
			if field != nil && (role == cluster.Outsider || !isMap(field.in(c.Desired.Object))) {
				fields = append(fields, field)
			}
		}
	}
	return fields
}

func isMap(tree any) bool {
	_, is := tree.(map[string]any)
	return is
}

func (c *Comparison) helmOwnsSurplus() bool {
	isSurplus := func(path fieldpath.Path) bool {
		field := locate(c.live.Object, path)
		return field != nil && !c.ignores(field) && locate(c.Desired.Object, path) == nil
	}
	return slices.ContainsFunc(c.managers, func(manager cluster.Manager) bool {
		return manager.Applies && cluster.AnyPath(manager.Fields.Leaves(), isSurplus)
	})
}

func (c *Comparison) ignores(field Pointer) bool {
	return slices.ContainsFunc(c.scope.ignored, func(ignored Pointer) bool { return ignored.holds(field) })
}

// NeedsTrial reports whether only a dry run of Desired can tell what has changed.
// Equal values prove nothing about a field that an outsider owns: it may be a selector that has grown.
func (c *Comparison) NeedsTrial() bool { return len(c.candidates) > 0 || c.shared || c.surplus }

// Changes returns the drift. tried is the result of a dry run of Desired, or nil
// if there is none: then a value that the API server normalises looks changed.
// It gives Desired the ignored fields that the dry run lost.
func (c *Comparison) Changes(tried *manifest.Object) []Change {
	changes := c.candidates
	if tried != nil {
		exact := differ{}
		exact.compare(nil, tried.Object, c.live.Object)
		lost := slices.DeleteFunc(slices.Clone(c.scope.ignored), func(ignored Pointer) bool {
			return !slices.ContainsFunc(exact.changes, func(change Change) bool { return change.Field.overlaps(ignored) })
		})
		graft(c.Desired.Object, c.live.Object, lost)
		graft(tried.Object, c.live.Object, lost)
		exact.changes = nil
		exact.compare(nil, tried.Object, c.live.Object)
		changes = slices.DeleteFunc(exact.changes, c.isStamp)
	}
	for i, change := range changes {
		changes[i].By = c.authorOf(change)
	}
	return slices.Concat(changes, c.added)
}

// isStamp recognises an annotation that admission writes anew on each request, the dry run included.
func (c *Comparison) isStamp(change Change) bool {
	field := change.Field
	return change.Verb != Added && len(field) > 2 && field[len(field)-2] == "annotations" && field.in(c.Desired.Object) == nil
}

// authorOf returns the outsider that wrote a field last.
func (c *Comparison) authorOf(change Change) (name string) {
	var when time.Time
	for _, manager := range c.managers {
		if manager.Role != cluster.Outsider || manager.Time.Before(when) {
			continue
		}
		for path := range manager.Fields.Leaves().All() {
			if field := locate(c.live.Object, path); field != nil && field.holds(change.Field) {
				name, when = manager.Name, manager.Time
			}
		}
	}
	return name
}

// Attention says how closely to watch an object that has not drifted, or has just been applied.
func (s Scope) Attention(object *manifest.Object) cluster.Attention {
	switch {
	case manifest.KindOf(object) == manifest.Secret: // No manager owns the data that came from stringData.
		return cluster.ToEverything
	case s.Strict:
		return cluster.ToAdditions
	}
	return cluster.ToHelmsFields
}

// Attention says how closely to watch the object if it has not drifted.
func (c *Comparison) Attention() cluster.Attention {
	if c.shared {
		return cluster.ToEverything
	}
	return c.scope.Attention(c.live)
}

var editSeed = maphash.MakeSeed()

// Edit hashes what changes have made of the object, to recognise the same edit later.
func (c *Comparison) Edit(changes []Change) uint64 {
	values := map[string]any{}
	for _, change := range changes {
		values[change.Field.String()] = change.Field.in(c.live.Object)
	}
	encoded, _ := json.Marshal(values) // They came from JSON.
	return maphash.Bytes(editSeed, encoded)
}
