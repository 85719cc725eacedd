package releaseset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/release"
)

// Reasons that a Cluster gives.
const (
	reasonReleasesReady fault.Reason = "ReleasesReady"
	reasonNoReleases    fault.Reason = "NoReleases"
	reasonReached       fault.Reason = "Reached"
	reasonNotTried      fault.Reason = "NotTried"
)

const (
	// clusterSettle is long, since nothing is decided from a Cluster's status.
	clusterSettle = time.Second
	// otherShardsRecheck is how soon a Cluster shows what happened in another shard.
	otherShardsRecheck = time.Minute
)

// clusterReporter keeps the status of Clusters.
type clusterReporter struct {
	shared generator.Shared
	cache  client.Reader
}

func addClusterReporter(mgr manager.Manager, shared generator.Shared) error {
	return builder.ControllerManagedBy(mgr).
		Named("cluster").
		WithOptions(controllerOptions()).
		Watches(&v1alpha1.Cluster{}, after(clusterSettle, itself)).
		Watches(&v1alpha1.Release{}, after(clusterSettle, namedBy(v1alpha1.ClusterLabel))).
		Complete(&clusterReporter{shared, mgr.GetCache()})
}

// Reconcile reports on one Cluster.
func (r *clusterReporter) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	cluster := &v1alpha1.Cluster{}
	if err := r.cache.Get(ctx, request.NamespacedName, cluster); err != nil || !r.shared.Shard.Matches(labels.Set(cluster.Labels)) {
		return result, client.IgnoreNotFound(err)
	}
	var releases v1alpha1.ReleaseList
	if r.shared.Shard.Empty() {
		err = r.cache.List(ctx, &releases, client.InNamespace(cluster.Namespace), client.MatchingFields{v1alpha1.ClusterLabel: cluster.Name}, client.UnsafeDisableDeepCopy)
	} else {
		// The cache holds one shard only.
		result.RequeueAfter = otherShardsRecheck
		err = r.shared.Live.List(ctx, &releases, client.InNamespace(cluster.Namespace), client.MatchingLabels{v1alpha1.ClusterLabel: cluster.Name})
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	status := clusterStatus(cluster, releases.Items)
	if equality.Semantic.DeepEqual(status, cluster.Status) {
		return result, nil
	}
	cluster.Status = status
	if err := staleIfOvertaken(r.shared.Live.Status().Update(ctx, cluster)); err != nil && !errors.Is(err, errStale) {
		return reconcile.Result{}, err
	}
	return result, nil // A write that got in first raises an event.
}

func clusterStatus(cluster *v1alpha1.Cluster, releases []v1alpha1.Release) v1alpha1.ClusterStatus {
	status := v1alpha1.ClusterStatus{ObservedGeneration: cluster.Generation, Releases: int32(len(releases)), Conditions: slices.Clone(cluster.Status.Conditions)}
	slices.SortFunc(releases, func(a, b v1alpha1.Release) int { return cmp.Compare(a.Name, b.Name) })
	worst, worstName := lag{trouble: queued}, ""
	for i := range releases {
		state, report := healthOf(&releases[i])
		status.Ready += count(state == ready)
		status.Failed += count(state == failed)
		status.Drifted += count(report.Drifted)
		if found := lagOfRelease(cluster.Name, report); state != ready && found.trouble < worst.trouble {
			worst, worstName = found, releases[i].Name
		}
	}
	summary := verdict{kinds.StateReady, reasonReleasesReady, fmt.Sprintf("%d of %d Releases are ready", status.Ready, status.Releases)}
	switch {
	case len(releases) == 0:
		summary.reason, summary.message = reasonNoReleases, "no ReleaseSet has made a Release for this cluster"
	case worstName != "":
		summary = verdict{worst.trouble.state(), worst.reason, fmt.Sprintf("%s; %s: %s", summary.message, worstName, worst.message)}
	}
	summary.setReady(&status.Conditions, cluster.Generation)
	reachable := reachability(cluster, releases)
	reachable.Type, reachable.ObservedGeneration = v1alpha1.ConditionReachable, cluster.Generation
	meta.SetStatusCondition(&status.Conditions, reachable)
	return status
}

// reachability goes by the Releases' last reports, whatever their generation.
func reachability(cluster *v1alpha1.Cluster, releases []v1alpha1.Release) metav1.Condition {
	reached := cluster.Spec.KubeConfig == nil
	var unusable *metav1.Condition
	for i := range releases {
		last := meta.FindStatusCondition(releases[i].Status.Conditions, v1alpha1.ConditionReady)
		if last == nil {
			continue
		}
		switch fault.Reason(last.Reason) {
		case release.ReasonClusterUnreachable:
			return metav1.Condition{Status: metav1.ConditionFalse, Reason: last.Reason, Message: last.Message}
		case release.ReasonKubeConfigMissing, release.ReasonKubeConfigInvalid:
			// It may be this Release alone that lacks the right to read it.
			unusable = cmp.Or(unusable, last)
		default:
			reached = reached || last.Reason != string(release.ReasonPreparing) || releases[i].Status.Revision > 0
		}
	}
	switch {
	case reached:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: string(reasonReached)}
	case unusable != nil:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: unusable.Reason, Message: unusable.Message}
	}
	return metav1.Condition{Status: metav1.ConditionUnknown, Reason: string(reasonNotTried), Message: "no Release has connected to this cluster yet"}
}
