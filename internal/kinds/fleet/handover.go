package fleet

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// retiredLabel takes the place of a Bundle's label for its owner, until Fleet builds the Bundle anew.
const retiredLabel = "pawl.dev/retired-from"

// retireDeployment makes Fleet's agent pass over a BundleDeployment.
//
// Fleet lifts the pause of all of a Bundle's deployments at once, but gives them the new content partition by partition.
// So the ID is made to name no content. Being off schedule keeps one from being deleted because its old targets no longer match.
const retireDeployment = `{"spec":{"paused":true,"offSchedule":true,"deploymentID":"retired-by-pawl"}}`

// retireHelmOpDeployment also takes the chart's address away, since the agent fetches that whatever the ID says.
const retireHelmOpDeployment = `{"spec":{"paused":true,"offSchedule":true,"deploymentID":"retired-by-pawl",` +
	`"options":{"helm":{"repo":"retired-by-pawl"}}}}`

// retireBundle also hides a Bundle from Fleet's pruning, which would uninstall a release that a renamed bundle has taken over.
const retireBundle = `{"metadata":{"labels":{%q:null,%q:%q}},"spec":{"paused":true}}`

// retireBundles keeps a Fleet that returns from deploying the commit or spec that it last saw,
// which would delete all that was added since.
// It must come before Pawl's first change. Fleet undoes it by building the Bundles anew:
// a HelmOp's as it starts, and a GitRepo's because of its status.
func (s *service) retireBundles(ctx context.Context, owner *Owner) error {
	bundles, err := s.listOptional(ctx, s.cache, bundleKind, client.InNamespace(owner.Namespace), labelledFor(owner))
	for i := 0; i < len(bundles) && err == nil; i++ {
		err = s.retire(ctx, &bundles[i], owner)
	}
	if err != nil {
		return fmt.Errorf("pause the Bundles that Fleet left: %w", err)
	}
	return nil
}

func (s *service) retire(ctx context.Context, stale *metav1.PartialObjectMetadata, owner *Owner) error {
	ofBundle := client.MatchingLabels{bundle.NameLabel: stale.Name, bundle.NamespaceLabel: stale.Namespace}
	deployments, err := s.listOptional(ctx, s.Live, deploymentKind, ofBundle)
	for i := 0; i < len(deployments) && err == nil; i++ {
		err = client.IgnoreNotFound(s.Live.Patch(ctx, &deployments[i], mergePatch("%s", owner.Kind.retirement)))
	}
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(s.Live.Patch(ctx, stale, mergePatch(retireBundle, owner.Ref().Label(), retiredLabel, owner.Name)))
}

// leaveToFleet deletes an owner's sets and uninstalls nothing. If Fleet stops again, new ones adopt what they find.
func (s *service) leaveToFleet(ctx context.Context, owner *Owner) error {
	s.notes.forget(owner.Kind, owner.key())
	// The pin goes first: Fleet may move on, and sets made from it would then go back.
	if _, pinned := owner.Annotations[pinAnnotation]; pinned {
		if err := edit(ctx, s.Live, owner.Object, func(o client.Object) { delete(o.GetAnnotations(), pinAnnotation) }); err != nil {
			return err
		}
	}
	held := controllerutil.ContainsFinalizer(owner.Object, finalizer)
	sets, err := setsOf(ctx, s.cache, owner)
	if err != nil || (!held && !slices.ContainsFunc(sets, holdsOn)) {
		return err
	}
	sets, err = s.liveSets(ctx, owner)
	for i := 0; i < len(sets) && err == nil; i++ {
		err = s.letGo(ctx, sets[i])
	}
	switch {
	case err != nil || !held:
		return err
	case owner.DeletionTimestamp.IsZero():
		return edit(ctx, s.Live, owner.Object, func(o client.Object) { controllerutil.RemoveFinalizer(o, finalizer) })
	}
	return dropFinalizers(ctx, s.Live, owner.Object, finalizer)
}

// holdsOn is false for a set that letGo has been through.
func holdsOn(set *v1alpha1.ReleaseSet) bool {
	return set.DeletionTimestamp.IsZero() || set.Spec.Template.Spec.DeletionPolicy != v1alpha1.DeletionOrphan
}

// letGo deletes a set and leaves all that it runs.
func (s *service) letGo(ctx context.Context, set *v1alpha1.ReleaseSet) error {
	err := edit(ctx, s.Live, set, func(set *v1alpha1.ReleaseSet) {
		set.Spec.Paused, set.Spec.Template.Spec.DeletionPolicy = true, v1alpha1.DeletionOrphan
		delete(set.Annotations, digestAnnotation)
	})
	if err != nil || !set.DeletionTimestamp.IsZero() {
		return err
	}
	return remove(ctx, s.Live, set)
}
