package bundle

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
)

// Fleet's defaults.
const (
	defaultBudget             = "100%"
	defaultPartitionSize      = "25%"
	defaultPartitionThreshold = 200
)

var amountText = regexp.MustCompile(`^(\d{1,9}(\.\d+)?%|[1-9]\d{0,8})$`)

func (s rolloutStrategy) check(at place, warnings *problems) error {
	if s.MaxNew != nil {
		warnings.add(at.key("maxNew").unsupported("has no effect: new clusters get the bundle as soon as their wave does; remove it"))
	}
	for i, partition := range s.Partitions {
		at := at.key("partitions").item(i)
		amountErr := checkAmount(partition.MaxUnavailable, at.key("maxUnavailable"))
		if err := cmp.Or(amountErr, checkCriteria(partition.GitTarget, at, warnings)); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkAmount(s.MaxUnavailable, at.key("maxUnavailable")),
		checkAmount(s.MaxUnavailablePartitions, at.key("maxUnavailablePartitions")),
		checkAmount(s.AutoPartitionSize, at.key("autoPartitionSize")))
}

func checkAmount(amount *intstr.IntOrString, at place) error {
	if amount != nil && amount.Type == intstr.String && !amountText.MatchString(amount.StrVal) {
		return at.that("must be a number without quotes, or a percentage such as 25%%")
	}
	return nil
}

// portion says how many of count an amount stands for. A percentage rounds down, but never to 0.
func portion(amount *intstr.IntOrString, count int) int {
	digits, isPercentage := strings.CutSuffix(amount.StrVal, "%")
	if !isPercentage {
		return min(count, max(0, amount.IntValue()))
	}
	percent, _ := strconv.ParseFloat(digits, 64)
	return max(1, int(float64(count)*min(percent, 100))/100)
}

// stage is a partition with its clusters. They may be in an earlier one too, which then has them.
type stage struct {
	name     string
	clusters []string
	budget   *intstr.IntOrString
}

// rollout gives each wave one number as both its limit and its tolerance, for Fleet uses maxUnavailable as both.
func (b *Bundle) rollout(targets []target) (v1alpha1.Rollout, error) {
	strategy := b.config.RolloutStrategy
	if len(targets) == 0 || strategy.MaxUnavailable == nil && len(strategy.Partitions) == 0 {
		return v1alpha1.Rollout{}, nil
	}
	stages := strategy.automaticStages(names(targets))
	if len(strategy.Partitions) > 0 {
		var err error
		if stages, err = b.declaredStages(targets); err != nil {
			return v1alpha1.Rollout{}, err
		}
	}

	rollout := v1alpha1.Rollout{OnUnreachable: v1alpha1.UnreachableWait, WaitForPaused: true}
	if strategy.MaxUnavailable != nil {
		rollout.MaxUnavailable = new(intstr.FromInt(portion(strategy.MaxUnavailable, len(targets))))
	}
	if strategy.MaxUnavailablePartitions != nil {
		rollout.MaxFailingWaves = int32(portion(strategy.MaxUnavailablePartitions, cmp.Or(len(strategy.Partitions), len(stages))))
	}
	taken := map[string]bool{}
	for i, stage := range stages {
		if len(stage.clusters) == 0 {
			continue
		}
		name := stage.name
		for taken[name] || name == "" {
			name = fmt.Sprintf("%s-%d", cmp.Or(name, "partition"), i+1)
		}
		taken[name] = true
		amount := cmp.Or(stage.budget, strategy.MaxUnavailable, new(intstr.FromString(defaultBudget)))
		budget := intstr.FromInt(portion(amount, len(stage.clusters)))
		rollout.Waves = append(rollout.Waves, v1alpha1.Wave{
			Name: name, Clusters: named(stage.clusters), MaxUnavailable: new(budget), Tolerance: new(budget),
		})
	}
	return rollout, nil
}

func (s rolloutStrategy) automaticStages(clusters []string) []stage {
	size := portion(cmp.Or(s.AutoPartitionSize, new(intstr.FromString(defaultPartitionSize))), len(clusters))
	threshold := ptr.Deref(s.AutoPartitionThreshold, defaultPartitionThreshold)
	if size == 0 || threshold <= 0 || len(clusters) < threshold {
		return []stage{{name: "all", clusters: clusters}}
	}
	var stages []stage
	for chunk := range slices.Chunk(clusters, size) {
		stages = append(stages, stage{clusters: chunk})
	}
	return stages
}

func (b *Bundle) declaredStages(targets []target) ([]stage, error) {
	var stages []stage
	for _, partition := range b.config.RolloutStrategy.Partitions {
		compiled, err := compile([]fleetv1.GitTarget{partition.GitTarget})
		if err != nil {
			return nil, err
		}
		next := stage{name: partition.Name, budget: partition.MaxUnavailable}
		for _, target := range targets {
			if compiled[0].matches(target.member) {
				next.clusters = append(next.clusters, target.Name)
			}
		}
		stages = append(stages, next)
	}
	return stages, nil
}

// partitioned leaves out the clusters that no partition has, since Fleet never deploys to those.
// If one has the bundle already, that would uninstall it, so the bundle stops. existing may be nil.
func (b *Bundle) partitioned(targets []target, existing *v1alpha1.ReleaseSet, warnings *problems) ([]target, error) {
	stages, err := b.declaredStages(targets)
	if err != nil || len(stages) == 0 {
		return targets, err
	}
	placed := map[string]bool{}
	for _, stage := range stages {
		for _, name := range stage.clusters {
			placed[name] = true
		}
	}
	at := b.origin.key("rolloutStrategy").key("partitions")
	rest := slices.DeleteFunc(names(targets), func(name string) bool { return placed[name] })
	for _, name := range rest {
		hasCluster := func(match v1alpha1.ClusterMatch) bool { return slices.Contains(match.Names, name) }
		if existing != nil && slices.ContainsFunc(existing.Spec.Clusters, hasCluster) {
			return nil, at.that("leave out cluster %s, which has the bundle; "+
				"add a partition to go on changing it there, or doNotDeploy to uninstall it", name)
		}
	}
	if len(rest) > 0 {
		warnings.add(at.that(
			"leave out %s, and as in Fleet such a cluster does not get the bundle; add a partition, or doNotDeploy", some(rest)))
	}
	return slices.DeleteFunc(targets, func(t target) bool { return !placed[t.Name] }), nil
}

// some names the first of the clusters and counts the others.
func some(clusters []string) string {
	if len(clusters) == 1 {
		return "cluster " + clusters[0]
	}
	return fmt.Sprintf("cluster %s and %d more", clusters[0], len(clusters)-1)
}

func named(clusters []string) []v1alpha1.ClusterMatch {
	if len(clusters) == 0 {
		return []v1alpha1.ClusterMatch{}
	}
	return []v1alpha1.ClusterMatch{{Names: clusters}}
}
