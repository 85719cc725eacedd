package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/native"
)

// schedule suspends a namespace's Releases outside their windows, and reports on its Schedules.
// A paused mirror keeps new commits away, but a Release also acts by itself: when a dependency gets ready, or on drift.
func (s *service) schedule(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	if !s.options.serves(key.Namespace) {
		return 0, nil
	}
	if fleet, err := s.presence(ctx); err != nil || fleet != "" {
		return presenceRecheck, err
	}
	view, err := readClusters(ctx, s.cache, key.Namespace)
	if err != nil {
		return 0, err
	}
	windows, err := s.timetable(ctx, key.Namespace, view.clusters)
	if err != nil {
		return 0, err
	}
	var releases v1alpha1.ReleaseList
	if err := kinds.ListShared(ctx, s.cache, &releases, key.Namespace); err != nil {
		return 0, err
	}
	for i := range releases.Items {
		if release := &releases.Items[i]; native.IsFromFleet(release) {
			err = errors.Join(err, s.suspend(ctx, release, windows.forbids(release.Labels[v1alpha1.ClusterLabel]) != ""))
		}
	}
	for _, w := range windows {
		err = errors.Join(err, s.reportSchedule(ctx, w, view.groups))
	}
	return windows.nextEdge(), err
}

// suspend leaves a person's suspension as it is.
func (s *service) suspend(ctx context.Context, release *v1alpha1.Release, forbidden bool) error {
	suspended := release.Annotations[v1alpha1.SuspendAnnotation] == "true"
	ours := release.Annotations[bundle.OffScheduleAnnotation] != ""
	if (forbidden && (suspended || ours)) || (!forbidden && !ours) {
		return nil
	}
	return edit(ctx, s.Live, release.DeepCopy(), func(release *v1alpha1.Release) {
		setFlags(&release.ObjectMeta, forbidden, v1alpha1.SuspendAnnotation, bundle.OffScheduleAnnotation)
	})
}

func (s *service) reportSchedule(ctx context.Context, w window, groups []fleetv1.ClusterGroup) error {
	schedule := w.schedule
	switch {
	case !s.inShard(schedule):
		return nil
	case !schedule.DeletionTimestamp.IsZero() && controllerutil.ContainsFinalizer(schedule, fleetv1.ScheduleFinalizer):
		return client.IgnoreNotFound(kinds.DropFinalizers(ctx, s.Live, schedule, fleetv1.ScheduleFinalizer))
	}
	problem := w.invalid
	for _, target := range schedule.Spec.Targets.Clusters {
		named := func(group fleetv1.ClusterGroup) bool { return group.Name == target.ClusterGroup }
		if problem == nil && target.ClusterGroup != "" && !slices.ContainsFunc(groups, named) {
			problem = fmt.Errorf("ClusterGroup %s does not exist, so that target binds no Cluster; "+
				"create it, or correct spec.targets", target.ClusterGroup)
		}
	}
	ready := objectionTo(reasonNotAccepted, problem).condition(fleetv1.ConditionReady)
	return publish(ctx, s.Live, schedule, schedule.Status, fleetv1.ScheduleStatus{
		Active: w.isOpen(), NextStartTime: metav1.NewTime(w.opens), MatchingClusters: w.clusters,
		Conditions: dated(schedule.Status.Conditions, time.Now(), ready),
	})
}
