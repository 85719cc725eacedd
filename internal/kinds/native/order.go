package native

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

const (
	// dependsIndex finds Releases by the names that they depend on, or by bySelector.
	dependsIndex = "dependsOn"
	bySelector   = "*"
	// unseenRecheck is for a dependency that is not in this controller's shard, and so sends it no events.
	unseenRecheck = 5 * time.Second
	maxNamed      = 5
)

// Indexes implements kinds.Ordered.
func (FrontEnd) Indexes() map[string]client.IndexerFunc {
	return map[string]client.IndexerFunc{dependsIndex: func(object client.Object) (names []string) {
		for _, dependency := range object.(*v1alpha1.Release).Spec.DependsOn {
			if dependency.Selector != nil {
				names = append(names, bySelector)
			} else {
				names = append(names, dependency.Name)
			}
		}
		return names
	}}
}

// Companions implements kinds.Accompanied. A change to a Release wakes those that may be waiting for it.
func (FrontEnd) Companions() []kinds.Companion {
	return []kinds.Companion{{Object: &v1alpha1.Release{}, Affects: waitingFor}}
}

func waitingFor(ctx context.Context, cached client.Reader, object client.Object) (keys []client.ObjectKey) {
	changed := object.(*v1alpha1.Release)
	// A synced cache does not fail.
	dependents, _ := dependentsOf(ctx, cached, changed)
	dependencies, _ := Dependencies(ctx, cached, changed)
	for _, other := range slices.Concat(dependents, dependencies) {
		if unreadiness(other) != "" {
			keys = append(keys, client.ObjectKeyFromObject(other))
		}
	}
	return keys
}

// Blocker implements kinds.Ordered.
func (FrontEnd) Blocker(
	ctx context.Context, cached, live client.Reader, object client.Object, commit string,
) (*release.Blocker, error) {
	declared := object.(*v1alpha1.Release)
	if declared.DeletionTimestamp != nil {
		return remainingDependents(ctx, cached, declared)
	}
	if cycle, err := findPath(ctx, cached, declared, declared.Name, map[string]bool{}); err != nil || cycle != nil {
		return &release.Blocker{Reason: release.ReasonDependencyInvalid, Recheck: unseenRecheck, Message: fmt.Sprintf(
			"dependsOn goes round in a cycle: %s; remove one of these entries", strings.Join(cycle, " -> "))}, err
	}
	for i, dependency := range declared.Spec.DependsOn {
		if _, err := metav1.LabelSelectorAsSelector(dependency.Selector); err != nil {
			message := fmt.Sprintf("correct spec.dependsOn[%d].selector: %s", i, err)
			return &release.Blocker{Reason: release.ReasonDependencyInvalid, Message: message}, nil
		}
		// A cache could still show a dependency as it was before the edit that came with this one.
		found, err := resolve(ctx, live, declared, dependency)
		if err != nil {
			return nil, fmt.Errorf("read spec.dependsOn[%d]: %w", i, err)
		}
		if len(found) == 0 {
			return awaitMissing(dependency), nil
		}
		if blocker := awaitAll(ctx, cached, declared, commit, found); blocker != nil {
			return blocker, nil
		}
	}
	return nil, nil
}

func awaitMissing(dependency v1alpha1.Dependency) *release.Blocker {
	missing := fmt.Sprintf("Release %s, which does not exist", dependency.Name)
	if dependency.Selector != nil {
		missing = fmt.Sprintf("a Release with the labels %s, of which there is none",
			metav1.FormatLabelSelector(dependency.Selector))
	}
	return &release.Blocker{Reason: release.ReasonDependencyNotReady, Recheck: unseenRecheck, Message: "waiting for " + missing}
}

func awaitAll(
	ctx context.Context, cached client.Reader, declared *v1alpha1.Release, commit string, found []*v1alpha1.Release,
) *release.Blocker {
	blocker := &release.Blocker{Reason: release.ReasonDependencyNotReady, Recheck: unseenRecheck}
	for _, other := range found {
		why := unreadiness(other)
		if why == "" && isAtAnotherCommit(other, declared, commit) {
			blocker.Commit = other.Status.Chart.Commit
			why = fmt.Sprintf("is at commit %.12s and must first take %.12s; "+
				"it looks at its chart.interval, unless it is suspended", blocker.Commit, commit)
		}
		if why != "" {
			if cached.Get(ctx, client.ObjectKeyFromObject(other), &v1alpha1.Release{}) == nil {
				blocker.Recheck = 0
			}
			blocker.Message = fmt.Sprintf("waiting for Release %s, which %s", other.Name, why)
			return blocker
		}
	}
	return nil
}

// isAtAnotherCommit reports whether a dependency follows the same branch as declared,
// and is not at the commit that this is about to take.
func isAtAnotherCommit(other, declared *v1alpha1.Release, commit string) bool {
	// A revision that a person made has no commit, and follows no branch.
	at, git := other.Status.Chart.Commit, other.Spec.Chart.Git
	return commit != "" && at != "" && at != commit && source.SameRef(declared.Spec.Chart.Git, git) && git.Ref.Commit == ""
}

// unreadiness says why a Release cannot be relied on as it is now declared, or returns "".
func unreadiness(declared *v1alpha1.Release) string {
	switch ready := meta.FindStatusCondition(declared.Status.Conditions, v1alpha1.ConditionReady); {
	case declared.DeletionTimestamp != nil:
		return "is being deleted"
	case ready == nil || ready.ObservedGeneration != declared.Generation || ready.Status == metav1.ConditionUnknown:
		return "is not Ready yet"
	case ready.Status != metav1.ConditionTrue:
		return "is not Ready: " + ready.Reason
	case ready.Reason == string(release.ReasonRolledBack):
		return "was rolled back on request; change its declaration, or run pawl retry on it"
	case Unhealthy(declared) != "":
		return "is not healthy: " + Unhealthy(declared)
	}
	return ""
}

// remainingDependents names the installed Releases that must go first.
func remainingDependents(ctx context.Context, cached client.Reader, declared *v1alpha1.Release) (*release.Blocker, error) {
	dependents, err := dependentsOf(ctx, cached, declared)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, dependent := range dependents {
		needed, err := Dependencies(ctx, cached, dependent)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(needed, func(other *v1alpha1.Release) bool { return other.Name == declared.Name }) {
			continue
		}
		// In a cycle no order is right, and waiting would never end.
		cycle, err := findPath(ctx, cached, declared, dependent.Name, map[string]bool{})
		if err != nil {
			return nil, err
		}
		if slices.Contains(dependent.Finalizers, v1alpha1.Finalizer) && (cycle == nil || dependent.DeletionTimestamp == nil) {
			names = append(names, dependent.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	if slices.Sort(names); len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return &release.Blocker{Reason: release.ReasonDependentsRemain, Message: fmt.Sprintf(
		"waiting to uninstall until no Release depends on this one: %s; delete those, or take this one out of their dependsOn",
		strings.Join(names, ", "))}, nil
}

// findPath returns the names along a chain of dependencies from one Release to another, or nil.
func findPath(
	ctx context.Context, reader client.Reader, from *v1alpha1.Release, to string, visited map[string]bool,
) ([]string, error) {
	visited[from.Name] = true
	dependencies, err := Dependencies(ctx, reader, from)
	for _, next := range dependencies {
		if next.Name == to {
			return []string{from.Name, to}, nil
		}
		if visited[next.Name] {
			continue
		}
		if path, err := findPath(ctx, reader, next, to, visited); err != nil || path != nil {
			return append([]string{from.Name}, path...), err
		}
	}
	return nil, err
}

// Dependencies returns the Releases that exist and that declared depends on.
func Dependencies(ctx context.Context, reader client.Reader, declared *v1alpha1.Release) (all []*v1alpha1.Release, err error) {
	for _, dependency := range declared.Spec.DependsOn {
		found, err := resolve(ctx, reader, declared, dependency)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// resolve returns the Releases that an entry stands for, by name. An invalid selector stands for none.
func resolve(
	ctx context.Context, reader client.Reader, declared *v1alpha1.Release, dependency v1alpha1.Dependency,
) ([]*v1alpha1.Release, error) {
	if dependency.Selector == nil {
		named := &v1alpha1.Release{}
		if err := reader.Get(ctx, client.ObjectKey{Namespace: declared.Namespace, Name: dependency.Name}, named); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return []*v1alpha1.Release{named}, nil
	}
	selector, invalid := metav1.LabelSelectorAsSelector(dependency.Selector)
	if invalid != nil {
		return nil, nil //nolint:nilerr // Blocker reports it.
	}
	matches, err := listOthers(ctx, reader, declared, client.MatchingLabelsSelector{Selector: selector})
	// One that is being deleted counts only while nothing can take its place.
	deleted := func(other *v1alpha1.Release) bool { return other.DeletionTimestamp != nil }
	if staying := slices.DeleteFunc(slices.Clone(matches), deleted); len(staying) > 0 {
		return staying, err
	}
	return matches, err
}

func dependentsOf(ctx context.Context, cached client.Reader, declared *v1alpha1.Release) ([]*v1alpha1.Release, error) {
	named, err := listOthers(ctx, cached, declared, client.MatchingFields{dependsIndex: declared.Name})
	if err != nil {
		return nil, err
	}
	selecting, err := listOthers(ctx, cached, declared, client.MatchingFields{dependsIndex: bySelector})
	for _, other := range selecting {
		selects := func(dependency v1alpha1.Dependency) bool {
			selector, err := metav1.LabelSelectorAsSelector(dependency.Selector)
			return err == nil && selector.Matches(labels.Set(declared.Labels))
		}
		names := func(dependency v1alpha1.Dependency) bool { return dependency.Name == declared.Name }
		if slices.ContainsFunc(other.Spec.DependsOn, selects) && !slices.ContainsFunc(other.Spec.DependsOn, names) {
			named = append(named, other)
		}
	}
	return named, err
}

// listOthers returns objects that may be the cache's own, and must not be changed.
func listOthers(
	ctx context.Context, reader client.Reader, declared *v1alpha1.Release, only client.ListOption,
) (others []*v1alpha1.Release, err error) {
	list := &v1alpha1.ReleaseList{}
	err = kinds.ListShared(ctx, reader, list, declared.Namespace, only)
	for i := range list.Items {
		if list.Items[i].Name != declared.Name {
			others = append(others, &list.Items[i])
		}
	}
	slices.SortFunc(others, func(a, b *v1alpha1.Release) int { return strings.Compare(a.Name, b.Name) })
	return others, err
}

// Unhealthy says which objects keep others from relying on a Release, or returns "". One that does not wait for its
// objects holds nobody back: they may need what comes later, as a claim needs its first pod.
func Unhealthy(declared *v1alpha1.Release) string {
	healthy := meta.FindStatusCondition(declared.Status.Conditions, v1alpha1.ConditionHealthy)
	if healthy == nil || healthy.Status != metav1.ConditionFalse || !ptr.Deref(declared.Spec.Wait, true) {
		return ""
	}
	return healthy.Message
}
