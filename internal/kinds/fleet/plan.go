package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/releaseset"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// digestAnnotation identifies all that a set was generated from. Each new pin changes it,
// so a replica that has read a set before another wrote a later commit cannot write it.
const digestAnnotation = "pawl.dev/generated"

func ownedBy(owner *Owner) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.Kind.GroupVersionKind())}
}

func labelledFor(owner *Owner) client.MatchingLabels { return owner.Ref().Labels() }

// belongsTo also accepts what an earlier owner of the same name left, as after a restore from backup.
func belongsTo(object client.Object, owner *Owner) bool { return ownerRefOf(object) == owner.Ref() }

// ownerRefOf names the owner that an object was generated from, if any.
func ownerRefOf(object client.Object) bundle.OwnerRef {
	switch controller := metav1.GetControllerOfNoCopy(object); {
	case controller == nil:
		return bundle.LabelledOwner(object.GetLabels())
	case controller.APIVersion == fleetv1.GroupVersion.String():
		return bundle.OwnerRef{Kind: controller.Kind, Name: controller.Name}
	}
	return bundle.OwnerRef{}
}

// complete adds the owner, the commit and the digest to a translated set.
func complete(set *v1alpha1.ReleaseSet, owner *Owner, at pin) {
	set.OwnerReferences = ownedBy(owner)
	if template := &set.Spec.Template.Metadata; at.Commit != "" {
		template.Annotations = labels.Merge(template.Annotations, labels.Set{v1alpha1.CommitAnnotation: owner.Name + "@" + at.Commit})
	}
	text, _ := json.Marshal(set) // Its free-form parts came from JSON.
	digest := records.DigestOf(at.Commit, fmt.Sprint(at.Generation), string(text))
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, digestAnnotation, string(digest))
}

// upToDate allows for the API server's defaults.
func upToDate(live, wanted *v1alpha1.ReleaseSet) bool {
	fields := func(set *v1alpha1.ReleaseSet) (decoded any) {
		text, _ := json.Marshal([]any{set.Spec, set.Labels, set.Annotations, set.OwnerReferences})
		_ = json.Unmarshal(text, &decoded)
		return decoded
	}
	return manifest.Contains(fields(live), fields(wanted))
}

// overwrite keeps the annotations that people and other controllers have put on a set.
func overwrite(live, wanted *v1alpha1.ReleaseSet) {
	for _, key := range []string{bundle.FileAnnotation, bundle.KeptAnnotation, bundle.GroupsAnnotation, vanishedAnnotation} {
		delete(live.Annotations, key)
	}
	live.Spec, live.OwnerReferences = *wanted.Spec.DeepCopy(), slices.Clone(wanted.OwnerReferences)
	live.Labels, live.Annotations = maps.Clone(wanted.Labels), labels.Merge(live.Annotations, wanted.Annotations)
}

// origin is where a bundle lies in its repository.
type origin struct{ dir, file string }

func originOf(set *v1alpha1.ReleaseSet) origin {
	return origin{set.Annotations[bundle.DirAnnotation], set.Annotations[bundle.FileAnnotation]}
}

// obsolete returns the sets whose bundle is known to be gone. found are all the
// bundles of a complete scan, and stopped those of them for which no set could be written.
func obsolete(sets []*v1alpha1.ReleaseSet, found, stopped []bundle.Bundle) []*v1alpha1.ReleaseSet {
	known, held, named := map[origin]bool{}, map[origin]bool{}, map[string]bool{}
	for _, set := range sets {
		known[originOf(set)] = true
	}
	for _, b := range stopped {
		if !known[origin{b.Dir, b.File}] {
			return nil // It may be any of the others, moved and broken at once.
		}
		held[origin{b.Dir, b.File}] = true
	}
	for _, b := range found {
		named[b.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(sets), func(s *v1alpha1.ReleaseSet) bool { return named[s.Name] || held[originOf(s)] })
}

// placement is what a set says of its Helm release on one cluster.
type placement struct {
	ReleaseName     string                  `json:"releaseName"`
	TargetNamespace string                  `json:"targetNamespace"`
	DeletionPolicy  v1alpha1.DeletionPolicy `json:"deletionPolicy"`
}

func (p placement) on(cluster string) helmRelease {
	return helmRelease{cluster, p.TargetNamespace, p.ReleaseName}
}

// placementsOf returns them by cluster.
func placementsOf(set *v1alpha1.ReleaseSet) map[string]placement {
	template, all := set.Spec.Template.Spec, map[string]placement{}
	for _, cluster := range clustersOf(set) {
		all[cluster] = placement{template.ReleaseName, template.TargetNamespace, template.DeletionPolicy}
	}
	for _, override := range set.Spec.Overrides {
		for _, cluster := range namesIn(override.Clusters) {
			if found, chosen := all[cluster]; chosen && override.Spec != nil {
				_ = json.Unmarshal(override.Spec.Raw, &found) // A null changes nothing here, which errs towards keeping.
				all[cluster] = found
			}
		}
	}
	return all
}

// removal takes a set off some clusters, or all.
type removal struct {
	set *v1alpha1.ReleaseSet
	// spared are those on which it must uninstall nothing.
	spared []string
	// sparesAll covers those too that have left its targets, and are yet to be uninstalled.
	sparesAll bool
}

func (r removal) sparesAny() bool { return r.sparesAll || len(r.spared) > 0 }

// isDue reports whether the set's deletion may need a write.
func (r removal) isDue() bool { return r.set.DeletionTimestamp.IsZero() || r.sparesAny() }

// uninstalls reports whether deleting the set would begin to uninstall something.
func (r removal) uninstalls() bool {
	return r.set.DeletionTimestamp.IsZero() && !r.sparesAll &&
		(len(r.spared) < len(clustersOf(r.set)) || releaseset.AwaitedRemoval(r.set) != "")
}

// removals plans the deletion of sets. It spares the clusters where one has keepResources, rolled out
// or not, and those where another bundle wants the same release, as after a folder or an owner has been renamed.
func removals(owner *Owner, gone []*v1alpha1.ReleaseSet, wanted helmReleases) (all []removal) {
	for _, set := range gone {
		placements := placementsOf(set)
		keepsAll := owner.keepResources || set.Spec.Template.Spec.DeletionPolicy == v1alpha1.DeletionOrphan
		all = append(all, removal{set: set, sparesAll: keepsAll, spared: slices.DeleteFunc(clustersOf(set), func(cluster string) bool {
			at := placements[cluster]
			return !keepsAll && at.DeletionPolicy != v1alpha1.DeletionOrphan && !wanted[at.on(cluster)]
		})})
	}
	return all
}

// dropped returns the clusters that a set loses while it has, or is given, keepResources.
func dropped(live, wanted *v1alpha1.ReleaseSet) []string {
	before, after := placementsOf(live), placementsOf(wanted)
	keepsAll := wanted.Spec.Template.Spec.DeletionPolicy == v1alpha1.DeletionOrphan
	return slices.DeleteFunc(clustersOf(live), func(cluster string) bool {
		_, stays := after[cluster]
		return stays || (!keepsAll && before[cluster].DeletionPolicy != v1alpha1.DeletionOrphan)
	})
}

func clustersOf(set *v1alpha1.ReleaseSet) []string { return namesIn(set.Spec.Clusters) }

func namesIn(matches []v1alpha1.ClusterMatch) (names []string) {
	for _, match := range matches {
		names = append(names, match.Names...)
	}
	return names
}
