package drift

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/merge"
)

// Pointer is a JSON pointer, as its unescaped steps.
type Pointer []string

var (
	escaper   = strings.NewReplacer("~", "~0", "/", "~1")
	unescaper = strings.NewReplacer("~0", "~", "~1", "/")
)

// parsePointer reads text that the CRD has validated.
func parsePointer(text string) Pointer {
	steps := strings.Split(text, "/")[1:]
	for i, step := range steps {
		steps[i] = unescaper.Replace(step)
	}
	return steps
}

func (p Pointer) String() string {
	var text strings.Builder
	for _, step := range p {
		text.WriteString("/" + escaper.Replace(step))
	}
	return text.String()
}

func (p Pointer) child(step string) Pointer { return append(slices.Clip(p), step) }

// holds reports whether other is p or lies below it.
func (p Pointer) holds(other Pointer) bool {
	return len(p) <= len(other) && slices.Equal(p, other[:len(p)])
}

func (p Pointer) overlaps(other Pointer) bool { return p.holds(other) || other.holds(p) }

// in returns the value that p points at, or nil.
func (p Pointer) in(tree any) any {
	for _, step := range p {
		switch node := tree.(type) {
		case map[string]any:
			tree = node[step]
		case []any:
			i, isIndex := indexOf(step)
			if !isIndex || i >= len(node) {
				return nil
			}
			tree = node[i]
		default:
			return nil
		}
	}
	return tree
}

func indexOf(step string) (int, bool) {
	i, err := strconv.Atoi(step)
	return i, err == nil && i >= 0
}

// locate finds a path of managedFields in a tree. It returns nil if the tree lacks it.
func locate(tree any, path fieldpath.Path) Pointer {
	var found Pointer
	for _, element := range path {
		var step string
		if element.FieldName != nil {
			step = *element.FieldName
		} else {
			items, _ := tree.([]any)
			step = strconv.Itoa(slices.IndexFunc(items, func(item any) bool { return merge.IsItem(item, element) }))
		}
		if found, tree = append(found, step), (Pointer{step}).in(tree); tree == nil {
			return nil
		}
	}
	return found
}

// graft makes into as from is at each pointer.
func graft(into, from map[string]any, pointers []Pointer) {
	for _, pointer := range pointers {
		grafted(into, from, pointer)
	}
	closeGaps(into)
}

// gap holds the place of a removed item, so that later pointers keep their meaning.
type gap struct{}

func grafted(into, from any, pointer Pointer) any {
	if len(pointer) == 0 || (into == nil && pointer.in(from) != nil && isList(from)) {
		return runtime.DeepCopyJSONValue(from)
	}
	if items, isList := into.([]any); isList {
		theirs, _ := from.([]any)
		return graftedItems(items, theirs, pointer)
	}
	fields, isMap := into.(map[string]any)
	if !isMap {
		if into != nil || pointer.in(from) == nil {
			return into
		}
		fields = map[string]any{}
	}
	name := pointer[0]
	if fields[name] = grafted(fields[name], pointer[:1].in(from), pointer[1:]); fields[name] == nil {
		delete(fields, name)
	}
	return fields
}

func graftedItems(items, theirs []any, pointer Pointer) []any {
	i, isIndex := indexOf(pointer[0])
	switch {
	case !isIndex:
	case i < len(items):
		if twin := twinOf(items[i], i, theirs); twin != nil {
			items[i] = grafted(items[i], twin, pointer[1:])
		} else if len(pointer) == 1 {
			items[i] = gap{}
		}
	case i < len(theirs) && len(pointer) == 1 && twinOf(theirs[i], i, items) == nil:
		return append(items, runtime.DeepCopyJSONValue(theirs[i]))
	}
	return items
}

// twinOf finds the item at position i of one list in another: by its name if that tells items apart, since it may have moved.
func twinOf(item any, i int, others []any) any {
	name := nameOf(item)
	if i < len(others) && nameOf(others[i]) == name {
		return others[i]
	}
	if at := slices.IndexFunc(others, func(other any) bool { return nameOf(other) == name }); name != "" && at >= 0 {
		return others[at]
	}
	return nil
}

func nameOf(item any) string {
	name, _ := Pointer{"name"}.in(item).(string)
	return name
}

func isList(tree any) bool {
	_, is := tree.([]any)
	return is
}

func closeGaps(tree any) any {
	switch node := tree.(type) {
	case map[string]any:
		for name, child := range node {
			node[name] = closeGaps(child)
		}
	case []any:
		node = slices.DeleteFunc(node, func(item any) bool { _, isGap := item.(gap); return isGap })
		for i, item := range node {
			node[i] = closeGaps(item)
		}
		return node
	}
	return tree
}
