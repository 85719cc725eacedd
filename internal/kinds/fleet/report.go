package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// maxEvents bounds the events about one report on an owner.
const maxEvents = 50

// report writes the statuses in a namespace that have changed. It reads only caches.
func (s *service) report(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	if next, paused := s.nextReport.LoadAndDelete(key.Namespace); paused {
		if left := time.Until(next.(time.Time)); left > 0 {
			s.nextReport.Store(key.Namespace, next)
			return left, nil
		}
	}
	owners, err := s.owners(ctx, key.Namespace, OwnerKinds...)
	if err != nil {
		return 0, err
	}
	fleet, err := s.presence(ctx)
	if err != nil {
		return 0, err
	}
	// The statuses of the other kinds are Fleet's too if it serves any owner here.
	servedByFleet := func(owner *Owner) bool { return fleet.at(owner) != "" }
	fleetIsHere := fleet != "" || slices.ContainsFunc(owners, servedByFleet)
	found, err := s.readNamespace(ctx, key.Namespace, fleetIsHere)
	if err != nil {
		return 0, err
	}
	now := time.Now()
	if pause := generator.ReportPause(len(found.clusters)); pause > reportDelay {
		s.nextReport.Store(key.Namespace, now.Add(pause))
	}
	for _, owner := range owners {
		switch {
		case !s.inShard(owner.Object):
		case fleet.at(owner) != "":
			err = errors.Join(err, s.reportFleet(ctx, owner, fleet.at(owner), now))
		default:
			facts := ownerFacts{
				refusal: cmp.Or(s.options.refusal(owner), owner.breach(found.limits)),
				note:    s.notes.read(owner), deployments: found.byOwner[owner.Ref()],
				emptied: emptiedOf(found.sets[owner.Ref()]).message(owner), unserved: found.unserved,
			}
			if facts.refusal != nil || !awaitsCache(owner, facts.note.result, found.digests) {
				err = errors.Join(err, s.reportOwner(ctx, owner, facts, now))
			}
		}
	}
	if fleetIsHere {
		return presenceRecheck, err
	}
	return 0, errors.Join(err, s.reportClusters(ctx, found, now))
}

// findings are what the caches hold of one namespace, beside its owners.
type findings struct {
	clusterView
	limits   rules
	unserved []string
	// sets are by owner, and digests by set.
	sets      map[bundle.OwnerRef][]*v1alpha1.ReleaseSet
	digests   map[string]string
	byOwner   map[bundle.OwnerRef][]deployment
	byCluster map[string][]deployment
}

func (s *service) readNamespace(ctx context.Context, namespace string, fleetIsHere bool) (found findings, err error) {
	if found.clusterView, err = readClusters(ctx, s.cache, namespace); err != nil {
		return found, err
	}
	if found.limits, err = readRules(ctx, s.cache, namespace); err != nil {
		return found, err
	}
	if s.options.serves(namespace) && !fleetIsHere {
		if found.unserved, err = s.reportUnserved(ctx, namespace); err != nil {
			return found, err
		}
	}
	return found, s.addDeployments(ctx, namespace, &found)
}

func (s *service) addDeployments(ctx context.Context, namespace string, found *findings) error {
	var sets v1alpha1.ReleaseSetList
	var releases v1alpha1.ReleaseList
	for _, list := range []client.ObjectList{&sets, &releases} {
		if err := kinds.ListShared(ctx, s.cache, list, namespace); err != nil {
			return err
		}
	}
	schedules, err := s.timetable(ctx, namespace, found.clusters)
	if err != nil {
		return err
	}
	byName := map[setAndCluster]*v1alpha1.Release{}
	for i := range releases.Items {
		if declared := &releases.Items[i]; native.IsFromFleet(declared) {
			byName[setAndClusterOf(declared)] = declared
		}
	}
	found.sets, found.digests = map[bundle.OwnerRef][]*v1alpha1.ReleaseSet{}, map[string]string{}
	found.byOwner, found.byCluster = map[bundle.OwnerRef][]deployment{}, map[string][]deployment{}
	for i := range sets.Items {
		set := &sets.Items[i]
		owner := ownerRefOf(set)
		kind := slices.IndexFunc(OwnerKinds, func(kind *OwnerKind) bool { return kind.String() == owner.Kind })
		if kind < 0 || !s.inShard(set) {
			continue
		}
		found.sets[owner] = append(found.sets[owner], set)
		found.digests[set.Name] = set.Annotations[digestAnnotation]
		outdated := map[string]bool{}
		for _, cluster := range set.Status.Outdated {
			outdated[cluster] = true
		}
		for _, cluster := range clustersOf(set) {
			d := deployment{owner: owner, bundle: set.Name, cluster: cluster}
			d.state, d.message = stateOf(set, cluster, byName[setAndCluster{set.Name, cluster}], outdated[cluster])
			d.message = OwnerKinds[kind].advice.Reword(d.message) // A set resolves a range itself.
			lags := d.state == fleetv1.StateOutOfSync || d.state == fleetv1.StatePending
			if mirror := found.mirrors[cluster]; lags && mirror != nil && neverOpens(mirror) {
				d.message = cmp.Or(schedules.blame(cluster), d.message)
			}
			found.byOwner[owner] = append(found.byOwner[owner], d)
			found.byCluster[cluster] = append(found.byCluster[cluster], d)
		}
	}
	return nil
}

func (s *service) reportClusters(ctx context.Context, found findings, now time.Time) (err error) {
	members := make([]member, len(found.clusters))
	for i := range found.clusters {
		cluster := &found.clusters[i]
		members[i] = member{cluster, s.options.outOfReach(cluster, found.mirrors[cluster.Name]), found.byCluster[cluster.Name]}
		if s.inShard(cluster) {
			err = errors.Join(err, publish(ctx, s.Live, cluster, cluster.Status, clusterStatus(members[i], now)))
		}
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.Name, b.Name) })
	for i := range found.groups {
		if group := &found.groups[i]; s.inShard(group) {
			err = errors.Join(err, publish(ctx, s.Live, group, group.Status, groupStatus(group, members, now)))
		}
	}
	return err
}

// reportFleet leaves the rest of the status to Fleet.
// That puts its own Ready back at once, so Ready is written only along with Supported.
func (s *service) reportFleet(ctx context.Context, owner *Owner, fleet presence, now time.Time) error {
	why := objection{string(release.ReasonOtherWriter), fleet.message(owner.Kind)}
	if owner.Status.Condition(fleetv1.ConditionSupported).Message == why.message {
		return nil
	}
	s.warn(ctx, owner.Kind.String(), owner.Object, why.reason, why.message)
	objected := dated(owner.Status.Conditions, now, why.condition(fleetv1.ConditionReady), why.condition(fleetv1.ConditionSupported))
	replaced := func(old fleetv1.Condition) bool { return conditionOf(objected, old.Type).Type != "" }
	after := *owner.Status.DeepCopy()
	after.Conditions = append(slices.DeleteFunc(after.Conditions, replaced), objected...)
	return publish(ctx, s.Live, owner.Object, owner.Status.BundlesStatus, after)
}

// awaitsCache keeps the Ready of the last pin's sets from being reported beside a new one.
func awaitsCache(owner *Owner, outcome *result, digests map[string]string) bool {
	if outcome == nil || outcome.err != nil || outcome.pin.Generation != owner.Generation {
		return false
	}
	for name, digest := range outcome.digests {
		if digests[name] != digest {
			return true
		}
	}
	return false
}

func (s *service) reportOwner(ctx context.Context, owner *Owner, facts ownerFacts, now time.Time) error {
	status, known := ownerStatus(owner, facts, now)
	if !known {
		return nil
	}
	news := func(conditionType string) (fleetv1.Condition, bool) {
		condition := status.Condition(conditionType)
		before := owner.Status.Condition(conditionType)
		return condition, condition.Message != "" && condition.Message != before.Message
	}
	if _, changed := news(fleetv1.ConditionSupported); changed {
		s.warn(ctx, owner.Kind.String(), owner.Object, reasonUnsupported, facts.warnings(owner)...)
	}
	for _, conditionType := range []string{fleetv1.ConditionStalled, owner.Kind.Polling} {
		condition, changed := news(conditionType)
		if changed && condition.Reason == ReasonBundleStopped && facts.note.result != nil {
			s.warn(ctx, owner.Kind.String(), owner.Object, condition.Reason, facts.note.result.problems...)
		} else if changed {
			s.warn(ctx, owner.Kind.String(), owner.Object, condition.Reason, condition.Message)
		}
	}
	before, after := owner.statusChange(status)
	return publish(ctx, s.Live, owner.Object, before, after)
}

// publish patches a status, so that the fields that Fleet needs after a return to it stay.
// It drops Fleet's lists of objects, which would grow stale.
func publish[S any](ctx context.Context, live client.Client, object client.Object, before, after S) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	from, _ := json.Marshal(before) // Statuses are plain data.
	to, _ := json.Marshal(after)
	patch, err := jsonpatch.CreateMergePatch(from, to)
	// The difference alone would leave out the counts that have always been zero.
	for _, more := range [][]byte{to, []byte(`{"resources":null,"resourceCounts":null,"perClusterResourceCounts":null}`)} {
		if err == nil {
			patch, err = jsonpatch.MergeMergePatches(patch, more)
		}
	}
	if err != nil {
		return err
	}
	locked := mergePatch(`{"metadata":{"resourceVersion":%q},"status":%s}`, object.GetResourceVersion(), patch)
	err = live.Status().Patch(ctx, object.DeepCopyObject().(client.Object), locked)
	if lostRace(err) {
		return nil // The newer object brings another report.
	}
	return client.IgnoreNotFound(err)
}

// warn records events. Their names follow from their content, so that a second replica or a repeated pass adds no copy.
func (s *service) warn(ctx context.Context, kind string, object client.Object, reason string, messages ...string) {
	log := s.Log.With("kind", kind, "namespace", object.GetNamespace(), "name", object.GetName())
	for _, message := range messages[:min(len(messages), maxEvents)] {
		message = shorten(message)
		log.Warn(reason, "message", message)
		name := strings.ToLower(kind) + "." + string(records.DigestOf(string(object.GetUID()), reason, message))
		event := kinds.NewEvent(name, fleetv1.GroupVersion.WithKind(kind), object, corev1.EventTypeWarning, reason, message)
		if err := s.Live.Create(ctx, event); client.IgnoreAlreadyExists(err) != nil {
			log.Warn("Cannot record an event", "error", err)
		}
	}
}
