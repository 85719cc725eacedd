package manifest

import "k8s.io/apimachinery/pkg/runtime/schema"

// PodSpecPath returns where the objects of a built-in kind describe their pods, or nil.
func PodSpecPath(kind schema.GroupKind) []string {
	switch {
	case kind == Pod:
		return []string{"spec"}
	case kind.Group == "batch" && kind.Kind == "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	case kind.Group == "batch", kind.Group == "apps", kind.Group == "" && kind.Kind == "ReplicationController":
		return []string{"spec", "template", "spec"}
	}
	return nil
}

// PodSpec returns what an object has there without copying it, or nil.
func PodSpec(object *Object) *Object {
	path := PodSpecPath(KindOf(object))
	if fields, isMap := Field(object, path...).(map[string]any); isMap && path != nil {
		return &Object{Object: fields}
	}
	return nil
}
