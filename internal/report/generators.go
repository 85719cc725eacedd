package report

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// Generators returns the kinds that write Releases and report on them.
func Generators() []kinds.Reporter { return []kinds.Reporter{releaseSets{}, gitRepos{}} }

type releaseSets struct{}

func (releaseSets) Kind() kinds.Kind {
	return kinds.Kind{
		GroupVersionKind: v1alpha1.GroupVersion.WithKind("ReleaseSet"),
		NewObject:        func() client.Object { return &v1alpha1.ReleaseSet{} },
		NewList:          func() client.ObjectList { return &v1alpha1.ReleaseSetList{} },
	}
}

func (releaseSets) Summarize(object client.Object) kinds.Summary {
	set := object.(*v1alpha1.ReleaseSet)
	summary := kinds.SummarizeConditions(set.Status.Conditions, set.Generation)
	if summary.State == kinds.StateReady && set.Status.ObservedRefresh != set.Annotations[v1alpha1.RefreshAnnotation] {
		summary = outdated(summary, "the refresh")
	}
	summary.Drifted, summary.Suspended = set.Status.Drifted > 0, set.Spec.Paused
	return summary
}

type gitRepos struct{}

func (gitRepos) Kind() kinds.Kind {
	return kinds.Kind{
		GroupVersionKind: fleetv1.GroupVersion.WithKind("GitRepo"),
		NewObject:        func() client.Object { return &fleetv1.GitRepo{} },
		NewList:          func() client.ObjectList { return &fleetv1.GitRepoList{} },
	}
}

func (gitRepos) Summarize(object client.Object) kinds.Summary {
	repo := object.(*fleetv1.GitRepo)
	ready, counts := fleetCondition(repo, fleetv1.ConditionReady), repo.Status.Summary
	summary := kinds.Summary{
		State: kinds.StateProgressing, Reason: ready.Reason, Message: ready.Message,
		Drifted: counts.Modified > 0, Suspended: repo.Spec.Paused,
	}
	switch {
	case repo.Status.ObservedGeneration != repo.Generation || ready.Status == "":
		return outdated(summary, "this generation")
	case ready.Status == metav1.ConditionTrue:
		summary.State = kinds.StateReady
		if summary.Message == "" {
			summary.Message = repo.Status.Display.ReadyBundleDeployments + " releases are ready"
		}
	// Fleet does not count a drifted release as ready, and Pawl does.
	case ready.Reason == string(fleetv1.StateModified) && counts.Ready+counts.Modified == counts.DesiredReady:
		summary.State = kinds.StateReady
	case fleetCondition(repo, fleetv1.ConditionAccepted).Status == metav1.ConditionFalse,
		ready.Reason == fleet.ReasonBundleStopped:
		summary.State = kinds.StateStalled
	case fleetCondition(repo, fleetv1.ConditionStalled).Status == metav1.ConditionTrue, counts.ErrApplied > 0:
		summary.State = kinds.StateRetrying
	case repo.Spec.Paused:
		summary.State = kinds.StateSuspended
	}
	return summary
}

// summarizeGenerator also asks a GitRepo's sets, since Fleet's states do not say whether a failure is tried again.
func (c *Cluster) summarizeGenerator(ctx context.Context, declared Declaration) kinds.Summary {
	summary := declared.Summary
	_, isRepo := declared.Reporter.(gitRepos)
	if !isRepo || summary.Reason != string(fleetv1.StateErrApplied) || summary.State != kinds.StateRetrying {
		return summary
	}
	var sets v1alpha1.ReleaseSetList // Without them, the weaker verdict stands.
	_ = c.API.List(ctx, &sets, client.InNamespace(summary.Namespace), client.MatchingLabels{bundle.RepoLabel: summary.Name})
	if slices.ContainsFunc(sets.Items, func(set v1alpha1.ReleaseSet) bool {
		return releaseSets{}.Summarize(&set).State == kinds.StateStalled
	}) {
		summary.State = kinds.StateStalled
	}
	return summary
}

func fleetCondition(repo *fleetv1.GitRepo, conditionType string) fleetv1.Condition {
	if i := slices.IndexFunc(repo.Status.Conditions, func(c fleetv1.Condition) bool { return c.Type == conditionType }); i >= 0 {
		return repo.Status.Conditions[i]
	}
	return fleetv1.Condition{}
}
