package fleet

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
)

// deletionRecheck is for objects that may be in another shard, whose going is not seen.
const deletionRecheck = 2 * time.Second

// finalize deletes a deleted owner's sets, and lets it go after them.
func (s *service) finalize(ctx context.Context, owner *Owner) (time.Duration, error) {
	held := controllerutil.ContainsFinalizer(owner.Object, finalizer)
	if !held && (!controllerutil.ContainsFinalizer(owner.Object, owner.Kind.fleetsFinalizer) || !s.options.serves(owner.Namespace)) {
		return 0, nil
	}
	// Each set that goes brings another pass, which needs no live read while the others are on their way.
	sets, err := setsOf(ctx, s.cache, owner)
	if err != nil {
		return 0, err
	}
	orphaning := controllerutil.ContainsFinalizer(owner.Object, metav1.FinalizerOrphanDependents)
	going := removals(owner, dependents(owner, sets), nil)
	if !orphaning && len(going) > 0 && !slices.ContainsFunc(going, removal.isDue) {
		return deletionRecheck, nil
	}
	if sets, err = s.liveSets(ctx, owner); err != nil {
		return 0, err
	}
	left := dependents(owner, sets)
	if len(left) > 0 && !orphaning {
		// Deleting the CRD deletes every owner, and says nothing about their releases.
		if orphaning, err = kinds.KindIsBeingRemoved(ctx, s.Live, owner.Kind.GroupVersionKind().GroupKind()); err != nil {
			return 0, err
		} else if !orphaning {
			return s.uninstall(ctx, owner, left)
		}
	}
	for _, set := range left {
		if err := edit(ctx, s.Live, set, func(set *v1alpha1.ReleaseSet) { generator.Disown(owner, set) }); err != nil {
			return 0, err
		}
	}
	return 0, dropFinalizers(ctx, s.Live, owner.Object, finalizer, owner.Kind.fleetsFinalizer)
}

// uninstall deletes the sets of a deleted owner, once it is known which of their releases another is to take over.
func (s *service) uninstall(ctx context.Context, owner *Owner, sets []*v1alpha1.ReleaseSet) (time.Duration, error) {
	others, err := s.successorsOf(ctx, owner, "")
	if err != nil {
		return 0, err
	}
	going := removals(owner, sets, others.wanted)
	awaited := others.awaitedBy(going...)
	s.notes.write(owner, func(n *note) { n.deletionAwaits = awaited })
	s.notes.announce(owner.Namespace)
	if slices.ContainsFunc(going, removal.uninstalls) {
		if left := renameGrace - time.Since(owner.DeletionTimestamp.Time); left > 0 {
			return min(left, renameGrace), nil
		} else if awaited != "" {
			return deletionRecheck, nil
		}
	}
	return deletionRecheck, s.deleteSets(ctx, owner, going)
}

// dependents returns the sets that an owner controls.
func dependents(owner *Owner, sets []*v1alpha1.ReleaseSet) []*v1alpha1.ReleaseSet {
	return slices.DeleteFunc(slices.Clone(sets), func(s *v1alpha1.ReleaseSet) bool { return !metav1.IsControlledBy(s, owner) })
}

// spare leaves what sets run on their spared clusters, whatever deletion policy has reached the Releases so far.
// One list serves them all.
func (s *service) spare(ctx context.Context, owner *Owner, all []removal) error {
	sparing := map[string]removal{}
	for _, r := range all {
		if !r.sparesAny() {
			continue
		}
		if sparing[r.set.Name] = r; !r.set.Spec.Paused && r.set.DeletionTimestamp.IsZero() {
			if err := s.pauseSet(ctx, r.set); err != nil {
				return err
			}
		}
	}
	if len(sparing) == 0 {
		return nil
	}
	_, err := s.orphanReleases(ctx, owner.Namespace, labelledFor(owner), func(release client.Object) bool {
		at := setAndClusterOf(release)
		return sparing[at.set].sparesAll || slices.Contains(sparing[at.set].spared, at.cluster)
	})
	return err
}

func (s *service) deleteSets(ctx context.Context, owner *Owner, all []removal) error {
	err := s.spare(ctx, owner, all)
	for i := 0; i < len(all) && err == nil; i++ {
		if set := all[i].set; set.DeletionTimestamp.IsZero() {
			err = remove(ctx, s.Live, set)
		}
	}
	return err
}

func (s *service) pauseSets(ctx context.Context, owner *Owner) error {
	sets, err := setsOf(ctx, s.cache, owner)
	if err != nil || !slices.ContainsFunc(sets, func(set *v1alpha1.ReleaseSet) bool { return !set.Spec.Paused }) {
		return err // A set that the cache has yet to see brings another pass.
	}
	sets, err = s.liveSets(ctx, owner)
	for i := 0; i < len(sets) && err == nil; i++ {
		if !sets[i].Spec.Paused {
			err = s.pauseSet(ctx, sets[i])
		}
	}
	return err
}

func (s *service) pauseSet(ctx context.Context, set *v1alpha1.ReleaseSet) error {
	return edit(ctx, s.Live, set, func(set *v1alpha1.ReleaseSet) {
		set.Spec.Paused = true
		delete(set.Annotations, digestAnnotation) // It is no longer as generated.
	})
}

type filter = func(client.Object) bool

func everything(client.Object) bool { return true }

// orphanReleases deletes generated Releases and leaves what they installed. It returns how many it found.
// Their set or Cluster must be paused, or they would be made again.
func (s *service) orphanReleases(ctx context.Context, namespace string, which client.MatchingLabels, chosen filter) (int, error) {
	var releases v1alpha1.ReleaseList
	if err := s.Live.List(ctx, &releases, client.InNamespace(namespace), which); err != nil {
		return 0, err
	}
	found := 0
	for i := range releases.Items {
		release := &releases.Items[i]
		if set := metav1.GetControllerOfNoCopy(release); set == nil || set.Kind != "ReleaseSet" || !chosen(release) {
			continue
		}
		found++
		err := swap(ctx, s.Live, release, func(release *v1alpha1.Release) error {
			if before := release.DeepCopy(); release.Spec.DeletionPolicy != v1alpha1.DeletionOrphan {
				release.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
				if err := s.Live.Patch(ctx, release, kinds.LockedMergeFrom(before)); err != nil {
					return err
				}
			}
			if !release.DeletionTimestamp.IsZero() {
				return nil
			}
			return client.IgnoreNotFound(kinds.DeleteAsRead(ctx, s.Live, release))
		})
		if err != nil {
			return found, err
		}
	}
	return found, nil
}
