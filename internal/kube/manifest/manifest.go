// Package manifest turns the text that Helm stores into objects, and compares and orders them.
package manifest

import (
	"cmp"
	"slices"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Kinds that Pawl treats specially.
var (
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}
	Pod         = schema.GroupKind{Kind: "Pod"}
	Secret      = schema.GroupKind{Kind: "Secret"}
	ConfigMap   = schema.GroupKind{Kind: "ConfigMap"}
	Service     = schema.GroupKind{Kind: "Service"}
	Namespace   = schema.GroupKind{Kind: "Namespace"}
	Claim       = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Volume      = schema.GroupKind{Kind: "PersistentVolume"}
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	Autoscaler  = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	CRD         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// Key identifies an object. It has no version, because one object is served under several.
type Key struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewKey returns the key of a named object of a kind.
func NewKey(kind schema.GroupKind, namespace, name string) Key {
	return Key{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// RunsToCompletion reports whether objects with this key have an outcome.
func (k Key) RunsToCompletion() bool { return k.GroupKind() == Job || k.GroupKind() == Pod }

// KeyOf returns the key of an object.
func KeyOf(object *Object) Key {
	return NewKey(KindOf(object), object.GetNamespace(), object.GetName())
}

// KindOf returns the group and kind of an object.
func KindOf(object *Object) schema.GroupKind { return object.GroupVersionKind().GroupKind() }

// GroupKind returns the key's group and kind.
func (k Key) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Kind + " " + k.Name
	}
	return k.Kind + " " + k.Namespace + "/" + k.Name
}

// Compare orders keys by each of their fields in turn.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Group, other.Group), cmp.Compare(k.Kind, other.Kind),
		cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// LastOfEach leaves out each object that a later one replaces. One that names no namespace is in defaultNamespace.
func LastOfEach(objects []*Object, defaultNamespace string) []*Object {
	seen := make(map[Key]bool, len(objects))
	kept := make([]*Object, 0, len(objects))
	for _, object := range slices.Backward(objects) {
		key := KeyOf(object)
		if key.Namespace = cmp.Or(key.Namespace, defaultNamespace); !seen[key] {
			seen[key], kept = true, append(kept, object)
		}
	}
	slices.Reverse(kept)
	return kept
}

// ByKind splits objects into runs of one kind, keeping their order.
func ByKind(objects []*Object) [][]*Object {
	var runs [][]*Object
	for i, object := range objects {
		if i == 0 || KindOf(object) != KindOf(objects[i-1]) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], object)
	}
	return runs
}

// SortForUninstall puts objects in the order in which Helm deletes them.
func SortForUninstall(objects []*Object) {
	rank := func(object *Object) int {
		if i := slices.Index(releaseutil.UninstallOrder, object.GetKind()); i >= 0 {
			return i
		}
		return len(releaseutil.UninstallOrder)
	}
	slices.SortStableFunc(objects, func(a, b *Object) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetKind(), b.GetKind()))
	})
}

// Text returns the string at a path, or "".
func Text(object *Object, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

// Field returns the value at a path without copying it, or nil.
func Field(object *Object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return value
}

// Items returns the maps in the list at a path, without copying them.
func Items(object *Object, path ...string) []*Object {
	list, _ := Field(object, path...).([]any)
	var items []*Object
	for _, item := range list {
		if fields, isMap := item.(map[string]any); isMap {
			items = append(items, &Object{Object: fields})
		}
	}
	return items
}

// TrueCondition returns the status condition of that type if it is true, or nil.
func TrueCondition(object *Object, conditionType string) *Object {
	for _, condition := range Items(object, "status", "conditions") {
		if Text(condition, "type") == conditionType && Text(condition, "status") == "True" {
			return condition
		}
	}
	return nil
}

// KeysOf returns the set of the objects' keys.
func KeysOf(objects []*Object) map[Key]bool {
	keys := make(map[Key]bool, len(objects))
	for _, object := range objects {
		keys[KeyOf(object)] = true
	}
	return keys
}

// HeldBy names an object's finalizers, as the end of a sentence about it.
func HeldBy(live *Object) string {
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return " (held by finalizer " + strings.Join(finalizers, ", ") + ")"
	}
	return ""
}

// WithoutBookkeeping returns a copy of an object that lacks what the API server keeps for itself.
func WithoutBookkeeping(object *Object) *Object {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	// This copy can hold secrets that have since been replaced.
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", CreatedUnderAnnotation)
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	return object
}
