package merge

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Merge does what server-side apply does: it sets what is declared, removes what Helm alone owns and no longer declares,
// and keeps the rest. It returns the paths of that rest, less those in without. The result shares content with both objects.
func Merge(declared, live *manifest.Object, owners Owners, without ...fieldpath.Path) (*manifest.Object, []fieldpath.Path) {
	m := &merger{without: fieldpath.NewSet(without...)}
	merged := m.maps(declared.Object, live.Object, nil, owners)
	return &manifest.Object{Object: merged}, m.undeclared
}

type merger struct {
	without    *fieldpath.Set
	undeclared []fieldpath.Path
}

// both merges a field or an item that is declared and live. owners are those of its parent.
func (m *merger) both(declared, live any, path fieldpath.Path, owners Owners) any {
	element := path[len(path)-1]
	if owners.isAtomic(element) {
		return declared
	}
	switch declared := declared.(type) {
	case map[string]any:
		current, _ := live.(map[string]any)
		return m.maps(declared, current, path, owners.below(element))
	case []any:
		current, _ := live.([]any)
		return m.lists(declared, current, path, owners.below(element))
	}
	return declared
}

func (m *merger) maps(declared, live map[string]any, path fieldpath.Path, owners Owners) map[string]any {
	merged := maps.Clone(declared)
	for _, name := range slices.Sorted(maps.Keys(live)) {
		at := append(path.Copy(), fieldpath.FieldNameElement(name))
		if field, isDeclared := declared[name]; isDeclared {
			merged[name] = m.both(field, live[name], at, owners)
		} else if field, stays := m.liveOnly(live[name], at, owners); stays {
			merged[name] = field
		}
	}
	return merged
}

// lists keeps another's item behind the declared one that it follows now, since their order can matter.
func (m *merger) lists(declared, live []any, path fieldpath.Path, owners Owners) []any {
	nameOf := owners.itemNamer()
	if nameOf == nil {
		return declared
	}
	merged, followers, last := slices.Clone(declared), make([][]any, len(declared)+1), -1
	for _, item := range live {
		at := append(path.Copy(), nameOf(item))
		if i := indexOf(declared, at[len(path)]); i >= 0 {
			merged[i], last = m.both(declared[i], item, at, owners), i
		} else if item, stays := m.liveOnly(item, at, owners); stays {
			followers[last+1] = append(followers[last+1], item)
		}
	}
	all := append([]any{}, followers[0]...)
	for i, item := range merged {
		all = append(append(all, item), followers[i+1]...)
	}
	return all
}

// liveOnly returns what stays of a field or an item that is not declared.
func (m *merger) liveOnly(live any, path fieldpath.Path, owners Owners) (_ any, stays bool) {
	element := path[len(path)-1]
	isItem, isShared := element.FieldName == nil, owners.Others.Members.Has(element)
	switch inside := owners.below(element); {
	case m.without.Has(path):
		return nil, false
	case !touches(owners.Helm, element), isShared && (isItem || inside.Helm.Empty()):
		m.undeclared = append(m.undeclared, path)
		return live, true
	case isItem || inside.Others.Empty():
		return nil, false
	}
	m.undeclared = append(m.undeclared, path)
	if _, isList := live.([]any); isList {
		return m.both([]any{}, live, path, owners), true
	}
	return m.both(map[string]any{}, live, path, owners), true
}
