package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/reugn/go-quartz/quartz"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// window is a Schedule at one moment. One that cannot be read is closed, since it was meant to forbid something.
type window struct {
	schedule *fleetv1.Schedule
	clusters []string
	// closes is zero while it is closed, and opens if it never opens again.
	opens, closes time.Time
	invalid       error
}

func (w window) isOpen() bool { return !w.closes.IsZero() }

func windowOf(schedule *fleetv1.Schedule, clusters []fleetv1.Cluster, groups []fleetv1.ClusterGroup, now time.Time) window {
	w := window{schedule: schedule}
	w.clusters, w.invalid = bundle.Select(schedule.Namespace, schedule.Spec.Targets.Clusters, clusters, groups)
	if w.invalid == nil {
		w.opens, w.closes, w.invalid = edgesOf(schedule.Spec, now)
		return w
	}
	for i := range clusters {
		w.clusters = append(w.clusters, clusters[i].Name)
	}
	slices.Sort(w.clusters)
	return w
}

func edgesOf(spec fleetv1.ScheduleSpec, now time.Time) (opens, closes time.Time, err error) {
	location, err := time.LoadLocation(cmp.Or(spec.Location, "Local"))
	if err != nil {
		return opens, closes, fmt.Errorf("spec.location %q is not a time zone such as Europe/Paris", spec.Location)
	}
	duration, err := time.ParseDuration(spec.Duration)
	if err != nil || duration <= 0 {
		return opens, closes, fmt.Errorf("spec.duration %q is not a length of time such as 30m", spec.Duration)
	}
	trigger, err := quartz.NewCronTriggerWithLoc(spec.Schedule, location)
	if err != nil {
		return opens, closes, fmt.Errorf(`spec.schedule is not a cron expression with seconds, such as "0 0 3 * * *": %w`, err)
	}
	if start, err := trigger.NextFireTime(now.Add(-duration).UnixNano()); err == nil && start <= now.UnixNano() {
		closes = time.Unix(0, start).Add(duration)
	}
	if start, err := trigger.NextFireTime(now.UnixNano()); err == nil {
		opens = time.Unix(0, start)
	}
	return opens, closes, nil
}

// timetable holds the windows of a namespace, in order of name.
type timetable []window

// timetable covers the given Clusters, and reads only caches.
func (s *service) timetable(ctx context.Context, namespace string, clusters []fleetv1.Cluster) (timetable, error) {
	var schedules fleetv1.ScheduleList
	err := s.listInto(ctx, s.cache, scheduleKind, &schedules, client.InNamespace(namespace))
	if err != nil || len(schedules.Items) == 0 {
		return nil, err
	}
	var groups fleetv1.ClusterGroupList
	if err := kinds.ListShared(ctx, s.cache, &groups, namespace); err != nil {
		return nil, err
	}
	var all timetable
	for i := range schedules.Items {
		w := windowOf(&schedules.Items[i], clusters, groups.Items, time.Now())
		if !w.schedule.DeletionTimestamp.IsZero() {
			w.clusters = nil
		}
		all = append(all, w)
	}
	slices.SortFunc(all, func(a, b window) int { return cmp.Compare(a.schedule.Name, b.schedule.Name) })
	return all, nil
}

// forbids says why a Cluster may not be changed now, or returns "". One open window is enough.
func (t timetable) forbids(cluster string) (why string) {
	var soonest time.Time
	for _, w := range t {
		switch _, bound := slices.BinarySearch(w.clusters, cluster); {
		case !bound:
		case w.isOpen():
			return ""
		case w.invalid != nil:
			why = cmp.Or(why, fmt.Sprintf("Schedule %s allows no change until it is corrected: %s", w.schedule.Name, w.invalid))
		case w.opens.IsZero():
			why = cmp.Or(why, fmt.Sprintf("Schedule %s has no window left; change or delete it", w.schedule.Name))
		case soonest.IsZero() || w.opens.Before(soonest):
			soonest = w.opens
			why = fmt.Sprintf("Schedule %s allows no change until %s", w.schedule.Name, w.opens.UTC().Format(time.RFC3339))
		}
	}
	return why
}

// nextEdgeOf is nextEdge for the windows that bind a Cluster.
func (t timetable) nextEdgeOf(cluster string) time.Duration {
	return slices.DeleteFunc(slices.Clone(t), func(w window) bool { return !slices.Contains(w.clusters, cluster) }).nextEdge()
}

// nextEdge is how soon a window opens or closes, or zero for never.
func (t timetable) nextEdge() (soonest time.Duration) {
	for _, w := range t {
		if edge := cmp.Or(w.closes, w.opens); !edge.IsZero() {
			left := max(time.Until(edge), time.Millisecond)
			soonest = min(left, cmp.Or(soonest, left))
		}
	}
	return soonest
}
