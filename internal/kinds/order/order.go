// Package order is dependsOn, for any kind that is [kinds.Ordered]: what an entry stands for, whom a change wakes,
// what holds a declaration back (await.go), and what holds back its uninstall (dependents.go).
package order

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
)

// Index is the field of a cache by which declarations are found from what they depend on.
const Index = "dependsOn"

// bySelector stands in the index for any name.
const bySelector = "*"

// Indexer gives the values of Index.
func Indexer(front kinds.Ordered) client.IndexerFunc {
	return func(object client.Object) (keys []string) {
		for _, entry := range front.DependsOn(object) {
			keys = append(keys, namespaceOf(entry, object)+"/"+cmp.Or(entry.Name, bySelector))
		}
		return keys
	}
}

// Companion has a change to a declaration wake those that may be waiting for it.
func Companion(front kinds.Ordered) kinds.Companion {
	affects := func(ctx context.Context, cached client.Reader, changed client.Object) (keys []client.ObjectKey) {
		// A synced cache does not fail.
		dependents, _ := dependentsOf(ctx, front, cached, changed)
		dependencies, _ := Dependencies(ctx, front, cached, changed)
		for _, other := range slices.Concat(dependents, dependencies) {
			if other.GetDeletionTimestamp() != nil || front.Summarize(other).State != kinds.StateReady {
				keys = append(keys, client.ObjectKeyFromObject(other))
			}
		}
		return keys
	}
	return kinds.Companion{Object: front.Kind().NewObject(), Affects: affects}
}

func namespaceOf(entry kinds.Dependency, self client.Object) string {
	return cmp.Or(entry.Namespace, self.GetNamespace())
}

func isSame(a, b client.Object) bool {
	return client.ObjectKeyFromObject(a) == client.ObjectKeyFromObject(b)
}

// Name is how other is named to self: with its namespace only if that is another.
func Name(other, self client.Object) string {
	return nameIn(other.GetNamespace(), other.GetName(), self)
}

func nameIn(namespace, name string, self client.Object) string {
	if namespace == self.GetNamespace() {
		return name
	}
	return namespace + "/" + name
}

// Matches reports whether an entry of self names or selects other.
func Matches(entry kinds.Dependency, self, other client.Object) bool {
	if other.GetNamespace() != namespaceOf(entry, self) {
		return false
	}
	if entry.Selector == nil {
		return other.GetName() == entry.Name
	}
	selector, err := metav1.LabelSelectorAsSelector(entry.Selector)
	return err == nil && !isSame(other, self) && selector.Matches(labels.Set(other.GetLabels()))
}

// Dependencies returns the declarations that exist and that self depends on, whatever its own rights.
// They may be a cache's own, and must not be changed.
func Dependencies(ctx context.Context, front kinds.Ordered, from client.Reader, self client.Object) (all []client.Object, _ error) {
	for _, entry := range front.DependsOn(self) {
		found, err := resolve(ctx, front, from, self, entry)
		if err != nil {
			return all, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// resolve returns the declarations that an entry stands for, by name. An invalid selector stands for none.
func resolve(
	ctx context.Context, front kinds.Ordered, from client.Reader, self client.Object, entry kinds.Dependency,
) ([]client.Object, error) {
	if entry.Selector == nil {
		named := front.Kind().NewObject()
		if err := from.Get(ctx, client.ObjectKey{Namespace: namespaceOf(entry, self), Name: entry.Name}, named); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return []client.Object{named}, nil
	}
	selector, invalid := metav1.LabelSelectorAsSelector(entry.Selector)
	if invalid != nil {
		return nil, nil //nolint:nilerr // Await reports it.
	}
	matches, err := listOthers(ctx, front, from, self, namespaceOf(entry, self), client.MatchingLabelsSelector{Selector: selector})
	// One that is being deleted counts only while nothing can take its place.
	deleted := func(other client.Object) bool { return other.GetDeletionTimestamp() != nil }
	if staying := slices.DeleteFunc(slices.Clone(matches), deleted); len(staying) > 0 {
		return staying, err
	}
	return matches, err
}

// dependentsOf returns the declarations of any namespace that name or select self.
func dependentsOf(ctx context.Context, front kinds.Ordered, cached client.Reader, self client.Object) ([]client.Object, error) {
	var found []client.Object
	for _, name := range []string{self.GetName(), bySelector} {
		candidates, err := listOthers(ctx, front, cached, self, "", client.MatchingFields{Index: self.GetNamespace() + "/" + name})
		if err != nil {
			return nil, err
		}
		for _, other := range candidates {
			if slices.ContainsFunc(front.DependsOn(other), func(entry kinds.Dependency) bool { return Matches(entry, other, self) }) {
				found = append(found, other)
			}
		}
	}
	slices.SortFunc(found, byKey)
	return slices.CompactFunc(found, isSame), nil
}

func listOthers(
	ctx context.Context, front kinds.Ordered, from client.Reader, self client.Object, namespace string, only client.ListOption,
) (others []client.Object, _ error) {
	list := front.Kind().NewList()
	if err := kinds.ListShared(ctx, from, list, namespace, only); err != nil {
		return nil, err
	}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		if other := item.(client.Object); !isSame(other, self) {
			others = append(others, other)
		}
		return nil
	})
	slices.SortFunc(others, byKey)
	return others, err
}

func byKey(a, b client.Object) int {
	return cmp.Or(strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
}
