package releaseset

import (
	"slices"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

// place returns the numbers of the overrides that apply to a Cluster, and that of its wave.
func (d *drafter) place(cluster *v1alpha1.Cluster) (overrides []int, wave int, excluded bool) {
	overrides = d.overrides.lists(cluster)
	if last := slices.IndexFunc(overrides, func(i int) bool { return d.set.Spec.Overrides[i].Final }); last >= 0 {
		overrides = overrides[:last+1]
	}
	if len(d.chosen.lists(cluster)) == 0 || slices.ContainsFunc(overrides, func(i int) bool { return d.set.Spec.Overrides[i].Exclude }) {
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
