package standalone

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pawl.dev/pawl/api/v1alpha1"
)

// dependencies returns those among all that a declaration depends on, and the entries of dependsOn that match none.
func (d *Declaration) dependencies(all []*Declaration) (found []*Declaration, unmatched []string, err error) {
	release, isRelease := d.Object.(*v1alpha1.Release)
	if !isRelease {
		return nil, nil, nil
	}
	for i, dependency := range release.Spec.DependsOn {
		selector, err := metav1.LabelSelectorAsSelector(dependency.Selector)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: correct spec.dependsOn[%d].selector: %w", d, i, err)
		}
		before := len(found)
		for _, other := range all {
			selected := other != d && selector.Matches(labels.Set(other.Object.GetLabels()))
			named := other.Object.GetName() == dependency.Name
			if other.Kind == d.Kind && other.Object.GetNamespace() == release.Namespace && (selected || named) {
				found = append(found, other)
			}
		}
		if len(found) == before {
			unmatched = append(unmatched, fmt.Sprintf("spec.dependsOn[%d]", i))
		}
	}
	return found, unmatched, nil
}

// inOrder puts each declaration after its dependencies, and otherwise keeps the order.
func inOrder(all []*Declaration) ([]*Declaration, error) {
	var ordered []*Declaration
	var visit func(next *Declaration, path []string) error
	visit = func(next *Declaration, path []string) error {
		name := next.Object.GetName()
		if slices.Contains(ordered, next) {
			return nil
		}
		if start := slices.Index(path, name); start >= 0 {
			return fmt.Errorf("dependsOn goes round in a cycle: %s -> %s; remove one of these entries",
				strings.Join(path[start:], " -> "), name)
		}
		dependencies, _, err := next.dependencies(all)
		for i := 0; err == nil && i < len(dependencies); i++ {
			err = visit(dependencies[i], append(path, name))
		}
		ordered = append(ordered, next)
		return err
	}
	for i, declared := range all {
		for _, other := range all[:i] {
			a, b := declared.Intent, other.Intent
			if a.Location() == b.Location() && fmt.Sprint(a.Remote) == fmt.Sprint(b.Remote) {
				return nil, fmt.Errorf("%s and %s are both Helm release %s; rename one", other, declared, a.Release)
			}
		}
		if err := visit(declared, nil); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}
