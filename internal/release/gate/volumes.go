package gate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// The marks that Kubernetes leaves when it binds a claim to a volume. They show in a list of metadata.
const (
	bindCompletedAnnotation     = "pv.kubernetes.io/bind-completed"
	boundByControllerAnnotation = "pv.kubernetes.io/bound-by-controller"
)

// WhyBound returns "" unless live is a claim or volume that is, or has been, bound.
func WhyBound(live *manifest.Object) string {
	phase := manifest.Text(live, "status", "phase")
	switch manifest.KindOf(live) {
	case manifest.Claim:
		if manifest.Annotation(live, bindCompletedAnnotation) != "" || (phase != "" && phase != string(corev1.ClaimPending)) {
			return "it is bound to a volume"
		}
	case manifest.Volume:
		unused := phase == "" || phase == string(corev1.VolumePending) || phase == string(corev1.VolumeAvailable)
		claimed := manifest.Text(live, "spec", "claimRef", "uid") != ""
		if !unused || claimed || manifest.Annotation(live, boundByControllerAnnotation) != "" {
			return "it has been bound to a claim"
		}
	}
	return ""
}

// volumeOwners tells what the garbage collector would delete a bound claim or volume with.
type volumeOwners struct {
	bound []*manifest.Object
	// numbered has those whose names end in an ordinal, by what comes before that.
	numbered map[manifest.Key][]*manifest.Object
	// owned has the bound claims and volumes under each object, however far.
	owned map[types.UID][]*manifest.Object
	// unseen holds the namespaces in which that could not be told, and "" if it could not for the whole cluster.
	unseen map[string]bool
}

// findVolumeOwners lists the claims that any of due could own, and follows their owner references.
func findVolumeOwners(ctx context.Context, client cluster.Reader, due []*manifest.Object) (volumeOwners, error) {
	v := volumeOwners{owned: map[types.UID][]*manifest.Object{}, unseen: map[string]bool{}}
	v.numbered = map[manifest.Key][]*manifest.Object{}
	var scopes []string
	var mayOwnVolumes bool
	known := map[types.UID]*manifest.Object{}
	for _, live := range due {
		kind := manifest.KindOf(live)
		if known[live.GetUID()] = live; live.GetDeletionTimestamp() == nil && kind != manifest.Claim && kind != manifest.Volume {
			scopes = append(scopes, live.GetNamespace())
			mayOwnVolumes = mayOwnVolumes || (live.GetNamespace() == "" && mayBeOperated(kind))
		}
	}
	slices.Sort(scopes)
	for _, namespace := range slices.Compact(scopes) {
		claims, err := client.ListMetadata(ctx, manifest.Claim.WithVersion("v1"), namespace, "")
		if v.unseen[namespace] = CannotLook(err); err != nil && !CannotLook(err) {
			return v, err
		}
		for _, claim := range claims {
			v.addIfBound(claim)
		}
		if namespace == metav1.NamespaceAll && err == nil {
			break // It sorts first, and covers the others.
		}
	}
	var namespaces []*manifest.Object
	if mayOwnVolumes {
		err := client.Each(ctx, manifest.Volume.WithVersion("v1"), "", "", func(volume *manifest.Object) error {
			v.addIfBound(volume)
			return nil
		})
		if err == nil {
			namespaces, err = client.ListMetadata(ctx, manifest.Namespace.WithVersion("v1"), "", "")
		}
		if v.unseen[""] = v.unseen[""] || CannotLook(err); err != nil && !CannotLook(err) {
			return v, err
		}
	}
	named := map[string]*manifest.Object{}
	for _, namespace := range namespaces {
		named[namespace.GetName()] = namespace
	}
	for _, bound := range v.bound {
		err := v.climb(ctx, client, known, bound, bound)
		// Whatever owns a claim's namespace takes the claim along too.
		if namespace := named[bound.GetNamespace()]; namespace != nil && err == nil {
			err = v.climb(ctx, client, known, bound, namespace)
		}
		if err != nil {
			return v, err
		}
	}
	return v, nil
}

func (v *volumeOwners) addIfBound(live *manifest.Object) {
	if WhyBound(live) != "" && live.GetDeletionTimestamp() == nil && !isEphemeral(live) {
		v.bound = append(v.bound, live)
		if parts := claimName.FindStringSubmatch(live.GetName()); parts != nil {
			stem := manifest.NewKey(manifest.KindOf(live), live.GetNamespace(), parts[1])
			v.numbered[stem] = append(v.numbered[stem], live)
		}
	}
}

// isEphemeral reports whether a claim lasts only as long as one pod, and so is lost with each restart anyway.
func isEphemeral(claim *manifest.Object) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && kindOfOwner(*owner) == manifest.Pod
}

func kindOfOwner(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// climb notes bound under each owner of from. known spares reading an owner twice.
func (v *volumeOwners) climb(
	ctx context.Context, client cluster.Reader, known map[types.UID]*manifest.Object, bound, from *manifest.Object,
) error {
	for _, reference := range from.GetOwnerReferences() {
		if owned := v.owned[reference.UID]; len(owned) > 0 && owned[len(owned)-1] == bound {
			continue // References may go round in a cycle.
		}
		v.owned[reference.UID] = append(v.owned[reference.UID], bound)
		owner, read := known[reference.UID]
		// The claim may be anyone's, so nothing about its owners may hold this release up.
		if !read && len(rest.IsValidPathSegmentName(reference.Name)) == 0 {
			var err error
			owner, err = client.Get(ctx, manifest.NewKey(kindOfOwner(reference), bound.GetNamespace(), reference.Name))
			if cluster.IsObstructed(err) {
				v.unseen[bound.GetNamespace()], v.unseen[""] = true, true
			} else if err != nil {
				return err
			}
			known[reference.UID] = owner
		}
		if owner != nil && owner.GetUID() == reference.UID {
			if err := v.climb(ctx, client, known, bound, owner); err != nil {
				return err
			}
		}
	}
	return nil
}

// reasonToKeep passes a StatefulSet whose claims can be taken off it.
func (v *volumeOwners) reasonToKeep(live *manifest.Object) string {
	for _, bound := range v.owned[live.GetUID()] {
		if manifest.KindOf(live) != manifest.StatefulSet || !IsOwnedBy(bound, live) {
			return "it owns " + manifest.KeyOf(bound).String()
		}
	}
	// An account need not be able to list claims in order to delete a ConfigMap.
	if v.unseen[live.GetNamespace()] && (mayBeOperated(manifest.KindOf(live)) || deletesClaims(live, whenDeleted)) {
		return "the release's account may not list the PersistentVolumeClaims that it could own, or read their owners"
	}
	return ""
}

func mayBeOperated(kind schema.GroupKind) bool {
	return manifest.IsThirdParty(kind) && kind.Group != v1alpha1.GroupVersion.Group
}

// IsOwnedBy reports whether an object has a reference to owner.
func IsOwnedBy(dependent, owner *manifest.Object) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
		return reference.UID == owner.GetUID()
	})
}
