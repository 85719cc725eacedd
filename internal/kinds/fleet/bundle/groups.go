package bundle

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

// GroupsAnnotation holds the ClusterGroups that have a say in a set. A selector of groups does not show that one is missing.
const GroupsAnnotation = "pawl.dev/cluster-groups"

// knownGroup is what is remembered of a ClusterGroup.
type knownGroup struct {
	Name     string                `json:"name"`
	Labels   map[string]string     `json:"labels,omitempty"`
	Selector *metav1.LabelSelector `json:"selector"`
}

// matters reports whether a target refers to the group, and it has one of the clusters.
func (g knownGroup) matters(used []criteria, clusters []fleetv1.Cluster) bool {
	refers := func(c criteria) bool {
		bySelector := c.ClusterGroup == "" && c.ClusterGroupSelector != nil
		return (c.ClusterGroup == g.Name || bySelector) && c.groups.Matches(labels.Set(g.Labels))
	}
	selector, err := metav1.LabelSelectorAsSelector(g.Selector)
	return err == nil && slices.ContainsFunc(used, refers) &&
		slices.ContainsFunc(clusters, func(cluster fleetv1.Cluster) bool { return selector.Matches(labels.Set(cluster.Labels)) })
}

// groupsInUse returns the value of GroupsAnnotation, or "". It fails if a group that the existing set rests on is gone:
// going on would uninstall from its clusters, or take their customization away.
func (b *Bundle) groupsInUse(in Input) (string, error) {
	used, err := compile(b.selection(in.repo()).all())
	if err != nil {
		return "", err
	}
	var present, remembered []knownGroup
	for _, found := range in.Groups {
		if g := (knownGroup{found.Name, found.Labels, found.Spec.Selector}); g.matters(used, in.Clusters) {
			present = append(present, g)
		}
	}
	if in.Existing != nil {
		_ = json.Unmarshal([]byte(in.Existing.Annotations[GroupsAnnotation]), &remembered) // Without it, none is remembered.
	}
	for _, g := range remembered {
		exists := slices.ContainsFunc(in.Groups, func(found fleetv1.ClusterGroup) bool { return found.Name == g.Name })
		if !exists && g.matters(used, in.Clusters) {
			return "", problemWith(b.Dir, "ClusterGroup %s is gone, so the bundle's releases stay as they are; "+
				"create it again, with no selector if its clusters are to leave it, or take it out of the targets", g.Name)
		}
	}
	if len(present) == 0 {
		return "", nil
	}
	slices.SortFunc(present, func(a, b knownGroup) int { return cmp.Compare(a.Name, b.Name) })
	text, err := json.Marshal(present)
	return string(text), err
}
