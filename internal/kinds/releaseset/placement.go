package releaseset

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

// place returns the numbers of the overrides that apply to a Cluster, and that of its wave.
func (d *drafter) place(cluster *v1alpha1.Cluster) (overrides []int, wave int, excluded bool) {
	overrides = d.overrides.lists(cluster)
	if last := slices.IndexFunc(overrides, func(i int) bool { return d.set.Spec.Overrides[i].Final }); last >= 0 {
		overrides = overrides[:last+1]
	}
	excludes := func(i int) bool { return d.set.Spec.Overrides[i].Exclude }
	if len(d.chosen.lists(cluster)) == 0 || slices.ContainsFunc(overrides, excludes) {
		return nil, len(d.set.Spec.Rollout.Waves), true
	}
	return overrides, d.waveOf(cluster), false
}

func (d *drafter) waveOf(cluster *v1alpha1.Cluster) int {
	if waves := d.waves.lists(cluster); len(waves) > 0 {
		return waves[0]
	}
	return len(d.set.Spec.Rollout.Waves)
}

// Stage is a wave with the names of its Clusters.
type Stage struct {
	// Name is empty if the set declares no waves.
	Name     string   `json:"name"`
	Clusters []string `json:"clusters"`
}

// Stages sorts the Clusters that a set chooses into its waves, and leaves out the waves that get none.
func Stages(set *v1alpha1.ReleaseSet, clusters []*v1alpha1.Cluster) ([]Stage, error) {
	d, err := newDrafter(set, generator.Shared{})
	if err != nil {
		return nil, err
	}
	waves := set.Spec.Rollout.Waves
	stages := make([]Stage, len(waves)+1)
	for i, wave := range waves {
		stages[i].Name, stages[len(waves)].Name = wave.Name, restWave
	}
	for _, cluster := range clusters {
		if _, wave, excluded := d.place(cluster); !excluded {
			stages[wave].Clusters = append(stages[wave].Clusters, cluster.Name)
		}
	}
	return slices.DeleteFunc(stages, func(stage Stage) bool { return len(stage.Clusters) == 0 }), nil
}

// matcher finds which of many lists of ClusterMatches a Cluster is in. It looks names up,
// so a list for each of a thousand clusters costs no more than one.
type matcher struct {
	byName  map[string][]rule
	unnamed []rule
}

type rule struct {
	list     int
	selector labels.Selector
}

// add files entries under the number of their list. field names them in an error.
func (m *matcher) add(list int, field string, entries []v1alpha1.ClusterMatch) error {
	if m.byName == nil {
		m.byName = map[string][]rule{}
	}
	for i, entry := range entries {
		compiled := rule{list, labels.Everything()}
		if entry.Selector != nil {
			var err error
			if compiled.selector, err = metav1.LabelSelectorAsSelector(entry.Selector); err != nil {
				return fmt.Errorf("%s[%d].selector is not a label selector: %w", field, i, err)
			}
			if len(entry.Names) == 0 {
				m.unnamed = append(m.unnamed, compiled)
			}
		}
		for _, name := range entry.Names {
			m.byName[name] = append(m.byName[name], compiled)
		}
	}
	return nil
}

// lists returns the numbers of the lists that match, in order.
func (m *matcher) lists(cluster *v1alpha1.Cluster) []int {
	var found []int
	for _, candidate := range slices.Concat(m.byName[cluster.Name], m.unnamed) {
		if candidate.selector.Matches(labels.Set(cluster.Labels)) {
			found = append(found, candidate.list)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
