package manifest

import (
	"encoding/base64"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Equivalent reports whether stored could have come from the inputs that gave
// first and second, two renders at different clock times. Whatever differs
// between those two is random or follows the clock, and is left out.
func Equivalent(stored, first, second []*Object) bool {
	if len(stored) != len(first) || len(first) != len(second) {
		return false
	}
	stored, second = alignedTo(first, stored), alignedTo(first, second)
	for i := range first {
		if !agrees(stored[i].Object, first[i].Object, second[i].Object) {
			return false
		}
	}
	return true
}

// alignedTo puts each object at the position of its namesake in model. Those
// with none, whose names may be random, fill the gaps in order.
func alignedTo(model, objects []*Object) []*Object {
	aligned, taken := make([]*Object, len(model)), make([]bool, len(objects))
	for _, keyOf := range []func(*Object) Key{
		KeyOf,
		func(object *Object) Key { return NewKey(KindOf(object), "", "") },
		func(*Object) Key { return Key{} },
	} {
		free := map[Key][]int{}
		for i, object := range objects {
			if !taken[i] {
				free[keyOf(object)] = append(free[keyOf(object)], i)
			}
		}
		for i, wanted := range model {
			if key := keyOf(wanted); aligned[i] == nil && len(free[key]) > 0 {
				first := free[key][0]
				aligned[i], taken[first], free[key] = objects[first], true, free[key][1:]
			}
		}
	}
	return aligned
}

func agrees(stored, first, second any) bool {
	switch first := first.(type) {
	case map[string]any:
		if second, isMap := second.(map[string]any); isMap {
			stored, isMap := stored.(map[string]any)
			return (isMap || len(first) == 0) && mapsAgree(stored, first, second)
		}
	case []any:
		if second, isList := second.([]any); isList && len(second) == len(first) {
			stored, _ := stored.([]any)
			if len(stored) != len(first) {
				return false
			}
			for i := range first {
				if !agrees(stored[i], first[i], second[i]) {
					return false
				}
			}
			return true
		}
	}
	if !reflect.DeepEqual(first, second) {
		// The value is unstable, but a field that both renders have must still be there.
		return stored != nil || first == nil || second == nil
	}
	return reflect.DeepEqual(stored, first)
}

func mapsAgree(stored, first, second map[string]any) bool {
	unstableNames := 0
	for name, value := range first {
		if _, stable := second[name]; !stable {
			unstableNames++
		} else if !agrees(stored[name], value, second[name]) {
			return false
		}
	}
	for name, value := range stored {
		if _, rendered := first[name]; !rendered && value != nil {
			unstableNames--
		}
	}
	return unstableNames >= 0
}

// Canonical returns YAML in a form that key order, comments and line endings
// do not affect. Text that is not YAML is returned as it is.
func Canonical(text string) string {
	var canonical strings.Builder
	for document, err := range documents(text) {
		var asJSON []byte
		if err == nil {
			asJSON, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return text
		}
		if string(asJSON) != "null" {
			canonical.Write(append(asJSON, '\n'))
		}
	}
	return canonical.String()
}

// Equal reports whether two objects have the same content. Either may be nil.
func Equal(a, b *Object) bool {
	return a != nil && b != nil && reflect.DeepEqual(a.Object, b.Object)
}

// Differs reports whether a write changed more of an object than its bookkeeping.
func Differs(before, after *Object) bool {
	if before.GetGeneration() == 0 {
		return true // Its kind does not count changes.
	}
	return before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetLabels(), after.GetLabels()) || !maps.Equal(before.GetAnnotations(), after.GetAnnotations())
}

// Contains reports whether whole has each field of part, as a live value does that only defaults have added to.
func Contains(whole, part any) bool {
	switch part := part.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if !Contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(items, part, Contains)
	}
	return reflect.DeepEqual(whole, part)
}

// AsStored returns a Secret with its stringData folded into its data, as the API
// server stores it, and a malformed one or any other object as it is. The result shares its content.
func AsStored(object *Object) *Object {
	texts, _ := object.Object["stringData"].(map[string]any)
	if KindOf(object) != Secret || len(texts) == 0 {
		return object
	}
	declared, isMap := object.Object["data"].(map[string]any)
	if !isMap && object.Object["data"] != nil {
		return object
	}
	data := map[string]any{}
	maps.Copy(data, declared)
	for name, value := range texts {
		text, isText := value.(string)
		if !isText && value != nil {
			return object
		}
		data[name] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	stored := &Object{Object: maps.Clone(object.Object)}
	stored.Object["data"] = data
	delete(stored.Object, "stringData")
	return stored
}
