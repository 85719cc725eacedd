package ui

import (
	"cmp"
	"encoding/json"
	"path"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/releaseset"
)

// row is all that the page learns of an object from a watch. It holds nothing of the spec, and so no values.
type row struct {
	kinds.Summary
	Drift    string      `json:"drift,omitempty"`
	Deleting bool        `json:"deleting,omitempty"`
	Since    metav1.Time `json:"since"`
	// Tried is the chart of a revision that has not succeeded. The row's own Chart is then the one that runs.
	Tried v1alpha1.ChartStatus `json:"tried,omitzero"`
	// Repo, Set and Cluster say what generated it, and for where.
	Repo    string `json:"repo,omitempty"`
	Set     string `json:"set,omitempty"`
	Cluster string `json:"cluster,omitempty"`

	// Status is set for a rollout: a ReleaseSet or a GitRepo.
	Status *v1alpha1.ReleaseSetStatus `json:"status,omitempty"`
	// Stages is empty if the user may not read Clusters.
	Stages []releaseset.Stage `json:"stages,omitempty"`
}

func idOf(kind string, object client.Object) string {
	return path.Join(kind, object.GetNamespace(), object.GetName())
}

func describe(reporter kinds.Reporter, object client.Object) row {
	conditions, labels := conditionsOf(object), object.GetLabels()
	described := row{
		Summary: kinds.Summarize(reporter, object), Deleting: object.GetDeletionTimestamp() != nil, Since: since(object, conditions),
		Repo: labels[bundle.RepoLabel], Set: labels[v1alpha1.ReleaseSetLabel], Cluster: labels[v1alpha1.ClusterLabel],
	}
	if drifted := meta.FindStatusCondition(conditions, v1alpha1.ConditionDrifted); drifted != nil && described.Drifted {
		if described.Drift = drifted.Message; described.Ready && !drifted.LastTransitionTime.IsZero() {
			described.Since = drifted.LastTransitionTime
		}
	}
	described.Chart, described.Tried = described.Running()
	if healthy := meta.FindStatusCondition(conditions, v1alpha1.ConditionHealthy); healthy != nil && described.Ready && described.Unhealthy != "" {
		described.Since = cmp.Or(healthy.LastTransitionTime, described.Since)
	}
	switch rollout := object.(type) {
	case *v1alpha1.ReleaseSet:
		described.Status = rollout.Status.DeepCopy()
		described.Status.Conditions = nil
	case *fleetv1.GitRepo:
		counts := rollout.Status.Summary
		described.Status = &v1alpha1.ReleaseSetStatus{
			Desired: int32(counts.DesiredReady), Updated: int32(counts.DesiredReady - counts.Pending - counts.OutOfSync),
			Ready: int32(counts.Ready + counts.Modified), Failed: int32(counts.ErrApplied), Drifted: int32(counts.Modified),
		}
		described.Chart.Commit = rollout.Status.Commit
	}
	return described
}

// since returns when an object last became ready, or ceased to be.
func since(object client.Object, conditions []metav1.Condition) metav1.Time {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && !ready.LastTransitionTime.IsZero() {
		return ready.LastTransitionTime
	}
	return object.GetCreationTimestamp()
}

// conditionsOf goes by way of JSON, which is all that the kinds' conditions have in common.
func conditionsOf(object client.Object) []metav1.Condition {
	if release, ok := object.(*v1alpha1.Release); ok {
		return release.Status.Conditions
	}
	var common struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if text, err := json.Marshal(object); err != nil || json.Unmarshal(text, &common) != nil {
		return nil
	}
	return common.Status.Conditions
}
