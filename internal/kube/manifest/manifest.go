// Package manifest turns the text that Helm stores into objects, and compares and orders them.
package manifest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/fault"
)

// ReasonInvalid marks rendered text that is not a set of Kubernetes objects.
const ReasonInvalid fault.Reason = "ManifestInvalid"

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Kinds that Pawl treats specially.
var (
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}
	Pod         = schema.GroupKind{Kind: "Pod"}
	Secret      = schema.GroupKind{Kind: "Secret"}
	ConfigMap   = schema.GroupKind{Kind: "ConfigMap"}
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

// Parse reads YAML documents in order. It passes over empty ones and unpacks lists.
// origin names the text in errors, for documents that have no "# Source:" comment.
func Parse(text, origin string) ([]*Object, error) { return Parsed(nil).Parse(text, origin) }

// Parsed holds objects by the text of their document. Most documents of a revision are also in the one before it.
type Parsed map[string][]*Object

// Parse returns the very objects that it has returned before for an equal document. A nil Parsed remembers nothing.
func (p Parsed) Parse(text, origin string) ([]*Object, error) {
	var objects []*Object
	for document, err := range documents(text) {
		found, known := p[string(document)]
		if err == nil && !known {
			found, err = parseDocument(document)
		}
		if err != nil {
			source := cmp.Or(sourceOf(string(document)), origin)
			return nil, fault.Permanent(ReasonInvalid, "%s: %w; correct the chart or its values", source, err)
		}
		if p != nil && !known {
			p[string(document)] = found
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func documents(text string) iter.Seq2[[]byte, error] {
	if !strings.HasSuffix(text, "\n") {
		text += "\n" // The reader can lose a long last line that has none.
	}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))))
	return func(yield func([]byte, error) bool) {
		for {
			document, err := reader.Read()
			if errors.Is(err, io.EOF) || !yield(document, err) || err != nil {
				return
			}
		}
	}
}

func sourceOf(document string) string {
	_, rest, _ := strings.Cut(document, "# Source: ")
	path, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(path)
}

func parseDocument(document []byte) ([]*Object, error) {
	asJSON, err := yaml.YAMLToJSON(document)
	if err != nil {
		return nil, err
	}
	var content any
	if err := utiljson.Unmarshal(asJSON, &content); err != nil {
		return nil, err
	}
	return appendContent(nil, content)
}

func appendContent(objects []*Object, content any) ([]*Object, error) {
	if content == nil {
		return objects, nil
	}
	fields, isMap := content.(map[string]any)
	if !isMap {
		return nil, errors.New("a document is not an object")
	}
	object := &Object{Object: fields}
	if items, has := fields["items"]; has && strings.HasSuffix(object.GetKind(), "List") && object.GetName() == "" {
		list, _ := items.([]any)
		var err error
		for _, item := range list {
			if objects, err = appendContent(objects, item); err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	if err := checkMetadata(object); err != nil {
		return nil, err
	}
	return append(objects, object), nil
}

// checkMetadata refuses what the accessors of an Object would silently read as empty.
func checkMetadata(object *Object) error {
	if object.GroupVersionKind().Version == "" || object.GetKind() == "" {
		return errors.New("an object lacks its apiVersion or kind")
	}
	if object.GetName() == "" {
		return fmt.Errorf("a %s has no text in metadata.name (generateName cannot be resumed, so it is not supported)",
			object.GetKind())
	}
	metadata := object.Object["metadata"].(map[string]any)
	if _, isText := metadata["namespace"].(string); !isText && metadata["namespace"] != nil {
		return fmt.Errorf("metadata.namespace of %s is not text, so quote it", KeyOf(object))
	}
	for _, field := range []string{"labels", "annotations"} {
		entries, isMap := metadata[field].(map[string]any)
		if !isMap && metadata[field] != nil {
			return fmt.Errorf("metadata.%s of %s is not a map", field, KeyOf(object))
		}
		for name, value := range entries {
			if value == nil {
				entries[name] = "" // As the API server reads it.
			} else if _, isText := value.(string); !isText {
				return fmt.Errorf("metadata.%s[%s] of %s is not text, so quote it", field, name, KeyOf(object))
			}
		}
	}
	return nil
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

// IsCustom reports whether a kind is none of Kubernetes' own.
func IsCustom(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
}
