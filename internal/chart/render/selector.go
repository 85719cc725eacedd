package render

import (
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Selector picks objects as the target of a patch does.
type Selector struct{ matcher matcher }

// NewSelector compiles a target.
func NewSelector(target Target) (Selector, error) {
	compiled, err := newMatcher(target)
	return Selector{compiled}, err
}

// Matches judges an object that has been given its namespace.
func (s Selector) Matches(object *manifest.Object) bool {
	m, kind := s.matcher, object.GroupVersionKind()
	return m.identity.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
		m.identity.MatchName(object.GetName()) && m.identity.MatchNamespace(object.GetNamespace()) &&
		m.labels.Matches(labels.Set(object.GetLabels())) && m.annotations.Matches(labels.Set(object.GetAnnotations()))
}
