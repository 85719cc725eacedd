package mark

import (
	"cmp"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/manifest"
)

// KeptLabel is on each object that the gate has kept. The annotation of that name holds a Kept.
const KeptLabel = "pawl.dev/kept"

// Kept says who kept an object, and why. The helm CLI leaves it on an object that it takes up again.
type Kept struct {
	Format    int    `json:"format"`
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
	// Why follows the word "because", and has been redacted.
	Why string `json:"why"`
	// StatefulSet names the one that a claim was made for, in the claim's namespace.
	StatefulSet string `json:"statefulSet,omitempty"`
}

// KeptOf reports whether an object has been marked as kept, and how.
func KeptOf(live *manifest.Object) (mark Kept, kept bool) {
	err := json.Unmarshal([]byte(manifest.Annotation(live, KeptLabel)), &mark)
	return mark, err == nil && mark.Format == Format
}

// KeptBy returns the release that kept the object.
func (m Kept) KeptBy() manifest.Release {
	return manifest.Release{Namespace: m.Namespace, Name: m.Release}
}

// IsTakenUp reports whether the marked object is in use again. declared is of the release's newest revision.
func (m Kept) IsTakenUp(live *manifest.Object, declared Declared) bool {
	if owner := manifest.ReleaseOf(live); owner.Name != "" && owner != m.KeptBy() {
		return true
	}
	needed := manifest.KeyOf(live)
	if m.StatefulSet != "" {
		needed = manifest.NewKey(manifest.StatefulSet, needed.Namespace, m.StatefulSet)
	}
	return declared[needed]
}

// Declared holds the keys of a manifest's objects, both in their namespaces and as if their kinds had none.
type Declared map[manifest.Key]bool

// DeclaredIn takes objects that have not been placed.
func DeclaredIn(namespace string, objects []*manifest.Object) Declared {
	declared := Declared{}
	for _, object := range objects {
		kind, name := manifest.KindOf(object), object.GetName()
		declared[manifest.NewKey(kind, "", name)] = true
		declared[manifest.NewKey(kind, cmp.Or(object.GetNamespace(), namespace), name)] = true
	}
	return declared
}

// Put marks an object.
func (m Kept) Put(object *manifest.Object) {
	m.Format = Format
	text, _ := json.Marshal(m) // It holds only plain values.
	manifest.SetLabel(object, KeptLabel, "true")
	manifest.SetAnnotation(object, KeptLabel, string(text))
}

// IsKept reports whether an object has that mark.
func IsKept(live *manifest.Object) bool {
	_, kept := KeptOf(live)
	return kept
}

// TakeUp removes the mark from an object that is declared again.
func TakeUp(live *manifest.Object) {
	unstructured.RemoveNestedField(live.Object, "metadata", "labels", KeptLabel)
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", KeptLabel)
	// With that mark, it would pass for a late create of the release that was uninstalled.
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", manifest.CreatedUnderAnnotation)
}

// DeleteCommand returns the words of the command that deletes an object.
func DeleteCommand(key manifest.Key) []string {
	words := []string{"kubectl", "delete", strings.ToLower(key.GroupKind().String()) + "/" + key.Name}
	if key.Namespace != "" {
		words = append(words, "-n", key.Namespace)
	}
	return words
}
