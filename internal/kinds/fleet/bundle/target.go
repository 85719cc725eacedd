package bundle

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

const displayNameLabel = "management.cattle.io/cluster-display-name"

// member is a cluster with the groups that it is in.
type member struct {
	*fleetv1.Cluster
	groups []*fleetv1.ClusterGroup
}

// members returns the clusters of a namespace in order of name.
// A group that cannot be evaluated is an error, since taking it for empty would uninstall from its clusters.
func members(
	namespace string, clusters []fleetv1.Cluster, groups []fleetv1.ClusterGroup, used []fleetv1.GitTarget,
) ([]member, error) {
	var all []member
	for i := range clusters {
		if clusters[i].Namespace == namespace {
			all = append(all, member{Cluster: &clusters[i]})
		}
	}
	slices.SortFunc(all, func(a, b member) int { return cmp.Compare(a.Name, b.Name) })
	for i := range groups {
		group := &groups[i]
		if group.Namespace != namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
		if err != nil {
			refers := func(t fleetv1.GitTarget) bool { return t.ClusterGroup == group.Name || t.ClusterGroupSelector != nil }
			if slices.ContainsFunc(used, refers) {
				return nil, fmt.Errorf("the selector of ClusterGroup %s is not valid: %w", group.Name, err)
			}
			continue
		}
		for j := range all {
			if selector.Matches(labels.Set(all[j].Labels)) {
				all[j].groups = append(all[j].groups, group)
			}
		}
	}
	return all, nil
}

// criteria is a target with its selectors compiled.
type criteria struct {
	fleetv1.GitTarget
	clusters, groups labels.Selector
}

func compile(targets []fleetv1.GitTarget) ([]criteria, error) {
	compiled := make([]criteria, len(targets))
	for i, target := range targets {
		clusters, clustersErr := metav1.LabelSelectorAsSelector(cmp.Or(target.ClusterSelector, &metav1.LabelSelector{}))
		groups, groupsErr := metav1.LabelSelectorAsSelector(cmp.Or(target.ClusterGroupSelector, &metav1.LabelSelector{}))
		if err := cmp.Or(clustersErr, groupsErr); err != nil {
			return nil, fmt.Errorf("a selector of targets[%d] is not valid: %w", i, err)
		}
		compiled[i] = criteria{target, clusters, groups}
	}
	return compiled, nil
}

func (c criteria) matches(m member) bool {
	switch {
	case c.GitTarget == fleetv1.GitTarget{Name: c.Name},
		c.ClusterName != "" && c.ClusterName != m.Name && c.ClusterName != m.Labels[displayNameLabel],
		!c.clusters.Matches(labels.Set(m.Labels)):
		return false
	case len(m.groups) == 0:
		return c.ClusterGroup == "" && c.groups.Matches(labels.Set{})
	}
	return slices.ContainsFunc(m.groups, func(group *fleetv1.ClusterGroup) bool {
		return (c.ClusterGroup == "" || c.ClusterGroup == group.Name) && c.groups.Matches(labels.Set(group.Labels))
	})
}

// Select names, in order, the clusters of a namespace that match any of the targets.
func Select(
	namespace string, targets []fleetv1.GitTarget, clusters []fleetv1.Cluster, groups []fleetv1.ClusterGroup,
) (names []string, err error) {
	choosers, choosersErr := compile(targets)
	candidates, membersErr := members(namespace, clusters, groups, targets)
	for _, candidate := range candidates {
		if slices.ContainsFunc(choosers, func(c criteria) bool { return c.matches(candidate) }) {
			names = append(names, candidate.Name)
		}
	}
	if err := cmp.Or(choosersErr, membersErr); err != nil {
		return nil, err
	}
	return names, nil
}

// target is a cluster that gets the bundle.
type target struct {
	member
	// customizations are the positions of those that apply.
	customizations []int
}

// selection holds all the criteria of a bundle.
type selection struct {
	chosen, customized, partitioned []fleetv1.GitTarget
	// onlyFirst lets no more than one customization apply.
	onlyFirst bool
}

func (s selection) all() []fleetv1.GitTarget {
	return slices.Concat(s.chosen, s.customized, s.partitioned)
}

func (b *Bundle) selection(repo fleetv1.GitRepoSpec) selection {
	s := selection{chosen: repo.Targets, onlyFirst: b.config.Mode != allMatches}
	for _, customization := range b.config.Customizations {
		s.customized = append(s.customized, customization.GitTarget)
	}
	for _, partition := range b.config.RolloutStrategy.Partitions {
		s.partitioned = append(s.partitioned, partition.GitTarget)
	}
	if override := b.config.OverrideTargets; len(override) > 0 {
		s.chosen = override
	} else if override != nil {
		// An empty list lifts Fleet's restriction, and so the customizations become the targets.
		s.chosen, s.onlyFirst = s.customized, true
	}
	if len(s.chosen) == 0 {
		s.chosen = []fleetv1.GitTarget{{ClusterGroup: "default"}}
	}
	return s
}

// Targeted names those of some other clusters than the input's that a bundle is meant for.
func Targeted(b Bundle, in Input, clusters []fleetv1.Cluster) []string {
	in.Clusters = clusters
	targets, _ := b.targets(in) // Translate reports it.
	return names(targets)
}

func (b *Bundle) targets(in Input) ([]target, error) {
	s := b.selection(in.repo())
	choosers, choosersErr := compile(s.chosen)
	customizers, customizersErr := compile(s.customized)
	candidates, membersErr := members(in.owner().Namespace, in.Clusters, in.Groups, s.all())
	if err := cmp.Or(choosersErr, customizersErr, membersErr); err != nil {
		return nil, err
	}
	var targets []target
	for _, candidate := range candidates {
		if !slices.ContainsFunc(choosers, func(c criteria) bool { return c.matches(candidate) }) {
			continue
		}
		next, excluded := target{member: candidate}, false
		for i, customizer := range customizers {
			if customizer.matches(candidate) {
				next.customizations = append(next.customizations, i)
				if excluded = b.config.Customizations[i].DoNotDeploy; excluded || s.onlyFirst {
					break
				}
			}
		}
		if !excluded {
			targets = append(targets, next)
		}
	}
	return targets, nil
}

func names(targets []target) []string {
	all := make([]string, len(targets))
	for i, target := range targets {
		all[i] = target.Name
	}
	return all
}
