package releaseset

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

// position is the commit that a Release is declared from. It is zero if there is none, or if a person chose it.
type position struct {
	commit string
	// The commit came from the branch or tag in git, or else from the source that a CommitAnnotation names.
	git       *v1alpha1.GitSource
	generator string
}

func annotatedPosition(annotations map[string]string) (at position, found bool) {
	at.generator, at.commit, found = strings.Cut(annotations[v1alpha1.CommitAnnotation], "@")
	return at, found
}

func positionOf(release *v1alpha1.Release) position {
	if at, found := annotatedPosition(release.Annotations); found {
		return at
	}
	if git := release.Spec.Chart.Git; git != nil && release.Annotations[pinAnnotation] != "" {
		return position{commit: git.Ref.Commit, git: git}
	}
	return position{}
}

func (w *wanted) position(set *v1alpha1.ReleaseSet) position {
	if at, found := annotatedPosition(set.Spec.Template.Metadata.Annotations); found {
		return at
	}
	if git := w.variant.spec.Chart.Git; git != nil {
		return position{commit: w.pin.resolved, git: git}
	}
	return position{}
}

// differsFrom reports whether other is another commit of the same source.
func (p position) differsFrom(other position) bool {
	sameSource := p.generator == other.generator && (p.generator != "" || source.SameRef(p.git, other.git))
	return sameSource && other.commit != "" && other.commit != p.commit
}

// awaitDependencies keeps a new commit from a cluster until the Releases that it depends on there are declared from it too.
// The Release itself then waits until those are Ready. A stale cache can only make the wait longer.
func (m *memory) awaitDependencies(ctx context.Context, set *v1alpha1.ReleaseSet, t *target) error {
	next := t.position(set)
	hasIt := t.release != nil && positionOf(t.release).commit == next.commit
	if len(t.variant.spec.DependsOn) == 0 || next.commit == "" || hasIt {
		return nil
	}
	m.watchesOthers.Store(true)
	others, err := m.releasesOfCluster(ctx, set, t)
	if err != nil {
		return fault.Transient(release.ReasonDependencyNotReady, "cannot read its dependencies: %w", err)
	}
	slices.SortFunc(others, func(a, b v1alpha1.Release) int { return strings.Compare(a.Name, b.Name) })
	for i := range others {
		other := &others[i]
		if metav1.IsControlledBy(other, set) || other.DeletionTimestamp != nil || !t.dependsOn(other) {
			continue
		}
		if at := positionOf(other); next.differsFrom(at) {
			if next.git != nil {
				m.followers[t.variant.origin.key].recheck(at.commit, m.wake)
			}
			return fault.Transient(release.ReasonDependencyNotReady,
				"waiting for Release %s, which is at commit %.12s and must first take %.12s", other.Name, at.commit, next.commit)
		}
	}
	return nil
}

// releasesOfCluster returns those of a target's cluster.
// The cache holds one shard, so a dependency that it lacks is looked for live.
func (m *memory) releasesOfCluster(ctx context.Context, set *v1alpha1.ReleaseSet, t *target) ([]v1alpha1.Release, error) {
	var cached, live v1alpha1.ReleaseList
	err := kinds.ListShared(ctx, m.cache, &cached, set.Namespace, client.MatchingFields{v1alpha1.ClusterLabel: t.cluster})
	isUnseen := func(dependency v1alpha1.Dependency) bool {
		return !slices.ContainsFunc(cached.Items, func(other v1alpha1.Release) bool { return t.means(dependency, &other) })
	}
	if err != nil || m.shared.Shard.Empty() || !slices.ContainsFunc(t.variant.spec.DependsOn, isUnseen) {
		return cached.Items, err
	}
	err = kinds.ListShared(ctx, m.shared.Live, &live, set.Namespace, client.MatchingLabels{v1alpha1.ClusterLabel: t.cluster})
	return live.Items, err
}

// dependsOn is for a Release of the same cluster.
func (w *wanted) dependsOn(other *v1alpha1.Release) bool {
	return slices.ContainsFunc(w.variant.spec.DependsOn, func(on v1alpha1.Dependency) bool { return w.means(on, other) })
}

func (w *wanted) means(dependency v1alpha1.Dependency, other *v1alpha1.Release) bool {
	if dependency.Selector == nil {
		return other.Name == ReleaseName(dependency.Name, w.cluster)
	}
	selector, err := metav1.LabelSelectorAsSelector(dependency.Selector)
	return err == nil && selector.Matches(labels.Set(other.Labels))
}
