package fleet

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
)

// deletionRecheck is for objects that may be in another shard, whose going is not seen.
const deletionRecheck = 2 * time.Second

// finalize deletes a deleted GitRepo's sets, and lets it go after them.
func (s *service) finalize(ctx context.Context, repo *fleetv1.GitRepo) (time.Duration, error) {
	held := controllerutil.ContainsFinalizer(repo, finalizer)
	if !held && (!controllerutil.ContainsFinalizer(repo, fleetv1.GitRepoFinalizer) || !s.options.serves(repo.Namespace)) {
		return 0, nil
	}
	// Each set that goes brings another pass, which needs no live read while the others are on their way.
	sets, err := setsOf(ctx, s.cache, repo)
	if err != nil {
		return 0, err
	}
	orphaning := controllerutil.ContainsFinalizer(repo, metav1.FinalizerOrphanDependents)
	going := removals(repo, dependents(repo, sets), nil)
	if !orphaning && len(going) > 0 && !slices.ContainsFunc(going, removal.isDue) {
		return deletionRecheck, nil
	}
	if sets, err = s.liveSets(ctx, repo); err != nil {
		return 0, err
	}
	left := dependents(repo, sets)
	if len(left) > 0 && !orphaning {
		// Deleting the CRD deletes every GitRepo, and says nothing about their releases.
		if orphaning, err = kinds.KindIsBeingRemoved(ctx, s.Live, repoKind.GroupKind()); err != nil {
			return 0, err
		} else if !orphaning {
			return s.uninstall(ctx, repo, left)
		}
	}
	for _, set := range left {
		if err := edit(ctx, s.Live, set, func(set *v1alpha1.ReleaseSet) { generator.Disown(repo, set) }); err != nil {
			return 0, err
		}
	}
	return 0, dropFinalizers(ctx, s.Live, repo, finalizer, fleetv1.GitRepoFinalizer)
}

// uninstall deletes the sets of a deleted GitRepo, once it is known which of their releases another is to take over.
func (s *service) uninstall(ctx context.Context, repo *fleetv1.GitRepo, sets []*v1alpha1.ReleaseSet) (time.Duration, error) {
	others, err := s.successorsOf(ctx, repo, "")
	if err != nil {
		return 0, err
	}
	s.notes.write(repo, func(n *note) { n.deletionAwaits = others.awaited })
	s.notes.announce(repo.Namespace)
	going := removals(repo, sets, others.wanted)
	if slices.ContainsFunc(going, removal.uninstalls) {
		if left := renameGrace - time.Since(repo.DeletionTimestamp.Time); left > 0 {
			return min(left, renameGrace), nil
		} else if others.awaited != "" {
			return deletionRecheck, nil
		}
	}
	return deletionRecheck, s.deleteSets(ctx, repo, going)
}

// dependents returns the sets that a GitRepo controls.
func dependents(repo *fleetv1.GitRepo, sets []*v1alpha1.ReleaseSet) []*v1alpha1.ReleaseSet {
	return slices.DeleteFunc(slices.Clone(sets), func(s *v1alpha1.ReleaseSet) bool { return !metav1.IsControlledBy(s, repo) })
}

// spare leaves what sets run on their spared clusters, whatever deletion policy has reached the Releases so far.
// One list serves them all.
func (s *service) spare(ctx context.Context, repo *fleetv1.GitRepo, all []removal) error {
	chosen := map[setAndCluster]bool{}
	for _, r := range all {
		if len(r.spared) > 0 && !r.set.Spec.Paused && r.set.DeletionTimestamp.IsZero() {
			if err := s.pauseSet(ctx, r.set); err != nil {
				return err
			}
		}
		for _, cluster := range r.spared {
			chosen[setAndCluster{r.set.Name, cluster}] = true
		}
	}
	if len(chosen) == 0 {
		return nil
	}
	_, err := s.orphanReleases(ctx, repo.Namespace, labelledFor(repo), func(release client.Object) bool {
		return chosen[setAndClusterOf(release)]
	})
	return err
}

func (s *service) deleteSets(ctx context.Context, repo *fleetv1.GitRepo, all []removal) error {
	err := s.spare(ctx, repo, all)
	for i := 0; i < len(all) && err == nil; i++ {
		if set := all[i].set; set.DeletionTimestamp.IsZero() {
			err = remove(ctx, s.Live, set)
		}
	}
	return err
}

func (s *service) pauseSets(ctx context.Context, repo *fleetv1.GitRepo) error {
	sets, err := setsOf(ctx, s.cache, repo)
	if err != nil || !slices.ContainsFunc(sets, func(set *v1alpha1.ReleaseSet) bool { return !set.Spec.Paused }) {
		return err // A set that the cache has yet to see brings another pass.
	}
	sets, err = s.liveSets(ctx, repo)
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
		if owner := metav1.GetControllerOfNoCopy(release); owner == nil || owner.Kind != "ReleaseSet" || !chosen(release) {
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
