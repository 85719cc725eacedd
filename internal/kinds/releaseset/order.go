package releaseset

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/kinds/order"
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
	others, err := m.dependencies(ctx, set, t)
	if err != nil {
		return fault.Transient(release.ReasonDependencyNotReady, "cannot read its dependencies: %w", err)
	}
	slices.SortFunc(others, func(a, b *v1alpha1.Release) int { return strings.Compare(order.Name(a, set), order.Name(b, set)) })
	for _, other := range others {
		if metav1.IsControlledBy(other, set) || other.DeletionTimestamp != nil {
			continue
		}
		if at := positionOf(other); next.differsFrom(at) {
			if next.git != nil {
				m.followers[t.variant.origin.key].recheck(at.commit, m.wake)
			}
			return fault.Transient(release.ReasonDependencyNotReady,
				"waiting for Release %s, which is at commit %.12s and must first take %.12s",
				order.Name(other, set), at.commit, next.commit)
		}
	}
	return nil
}

// dependencies returns the Releases that a target's own would depend on, as far as that may know of them.
// The cache holds one shard, so a dependency that it lacks is looked for live, as is one in another namespace.
func (m *memory) dependencies(ctx context.Context, set *v1alpha1.ReleaseSet, t *target) (all []*v1alpha1.Release, _ error) {
	var cached v1alpha1.ReleaseList
	err := kinds.ListShared(ctx, m.cache, &cached, set.Namespace, client.MatchingFields{v1alpha1.ClusterLabel: t.cluster})
	if err != nil {
		return nil, err
	}
	turn := order.Turn{Peers: m.peers(), Front: native.FrontEnd{}, Self: t.build(set, nil)}
	for _, entry := range turn.Front.DependsOn(turn.Self) {
		before, isForeign := len(all), entry.Namespace != "" && entry.Namespace != set.Namespace
		for i := range cached.Items {
			if order.Matches(entry, turn.Self, &cached.Items[i]) {
				all = append(all, &cached.Items[i])
			}
		}
		if isForeign {
			m.watchesAbroad.Store(true)
		} else if len(all) > before || m.shared.Shard.Empty() {
			continue
		}
		found, _, err := turn.Resolve(ctx, entry) // The Release itself reports a lack of rights.
		if err != nil {
			return nil, err
		}
		for _, other := range found {
			all = append(all, other.(*v1alpha1.Release))
		}
	}
	return all, nil
}

func (m *memory) peers() kinds.Peers {
	return kinds.Peers{Cached: m.cache, Live: m.shared.Live, Cluster: m.shared.Cluster, Trust: m.shared.Trust}
}
