package report

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/kinds/releaseset"
)

// Rollout says how far a ReleaseSet, or all those of a GitRepo or HelmOp, have come. It counts releases.
type Rollout struct {
	Desired int32                     `json:"desired"`
	Updated int32                     `json:"updated"`
	Ready   int32                     `json:"ready"`
	Failed  int32                     `json:"failed"`
	Wave    string                    `json:"wave,omitempty"`
	Sources []v1alpha1.ResolvedSource `json:"sources,omitempty"`
	// Lagging has up to 20 clusters of each set, the most troubled first, and then those that have drifted.
	Lagging []Lag `json:"lagging,omitempty"`
}

// Lag says why a set's release on one cluster is not as the set wants it.
type Lag struct {
	Set string `json:"set"`
	v1alpha1.LaggingCluster
	// Release is set if the cause lies with that Release, and not with the set.
	Release string `json:"release,omitempty"`
}

func (c *Cluster) explainRollout(ctx context.Context, object client.Object, e *Explanation) error {
	e.Rollout = &Rollout{}
	var sets v1alpha1.ReleaseSetList
	var members client.MatchingLabels
	switch generator := object.(type) {
	case *v1alpha1.ReleaseSet:
		sets.Items = []v1alpha1.ReleaseSet{*generator}
		members = client.MatchingLabels{v1alpha1.ReleaseSetLabel: generator.Name}
		e.Rollout.Wave, e.Rollout.Sources = generator.Status.Wave, generator.Status.Sources
	case *fleetv1.GitRepo, *fleetv1.HelmOp:
		owner := fleet.OwnerOf(generator)
		members = owner.Ref().Labels()
		// The address is left out, since a spec that has been refused may have a password in it.
		source := v1alpha1.ResolvedSource{Reference: owner.Kind.Source, Resolved: cmp.Or(owner.Status.Commit, owner.Status.Version)}
		source.Error = owner.Status.Condition(owner.Kind.Polling).Message
		e.Rollout.Sources = []v1alpha1.ResolvedSource{source}
		if supported := owner.Status.Condition(fleetv1.ConditionSupported); supported.Status == metav1.ConditionFalse {
			e.Notes = append(e.Notes, "Not supported: "+supported.Message)
		}
		if err := c.API.List(ctx, &sets, client.InNamespace(object.GetNamespace()), members); err != nil {
			return err
		}
	}
	var releases v1alpha1.ReleaseList
	// The sets alone say most of it.
	err := c.API.List(ctx, &releases, client.InNamespace(object.GetNamespace()), members)
	e.Rollout.add(sets.Items, releases.Items)
	return err
}

func (r *Rollout) add(sets []v1alpha1.ReleaseSet, releases []v1alpha1.Release) {
	summaries := map[string]kinds.Summary{}
	var drifted []Lag
	for i := range releases {
		release := &releases[i]
		declared := NewDeclaration(native.FrontEnd{}, release)
		if summaries[release.Name] = declared.Summary; declared.Ready && declared.Drifted {
			cluster := release.Labels[v1alpha1.ClusterLabel]
			lag := v1alpha1.LaggingCluster{Cluster: cluster, Reason: v1alpha1.ConditionDrifted, Message: declared.Drift()}
			drifted = append(drifted, Lag{release.Labels[v1alpha1.ReleaseSetLabel], lag, release.Name})
		}
	}
	slices.SortStableFunc(sets, func(a, b v1alpha1.ReleaseSet) int { return int(b.Status.Failed - a.Status.Failed) })
	for _, set := range sets {
		status := set.Status
		r.Desired, r.Updated = r.Desired+status.Desired, r.Updated+status.Updated
		r.Ready, r.Failed = r.Ready+status.Ready, r.Failed+status.Failed
		for _, cluster := range status.Lagging {
			lag := Lag{Set: set.Name, LaggingCluster: cluster}
			release, exists := summaries[releaseset.ReleaseName(set.Name, cluster.Cluster)]
			if exists && (!release.Ready || release.Unhealthy != "") {
				lag.Release = release.Name
			}
			r.Lagging = append(r.Lagging, lag)
		}
	}
	r.Lagging = append(r.Lagging, drifted...)
}
