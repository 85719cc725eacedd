package flux

import (
	"cmp"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// storageAnnotation completes the pin with the namespace of the records.
const storageAnnotation = "pawl.dev/release-storage"

// place is where a release and its records are.
type place struct {
	manifest.Release
	storage string
}

func (p place) String() string { return fmt.Sprintf("%s with its records in %s", p.Release, p.storage) }

func declaredPlace(declared *helmv2.HelmRelease) place {
	spec := declared.Spec
	release := manifest.Release{Namespace: cmp.Or(spec.TargetNamespace, declared.Namespace), Name: declared.ReleaseName()}
	return place{release, cmp.Or(spec.StorageNamespace, declared.Namespace)}
}

// placeOf prefers the status to the pin, since helm-controller may have moved a release that it got back.
func placeOf(declared *helmv2.HelmRelease) place {
	at, status := declaredPlace(declared), declared.Status
	if len(status.History) > 0 {
		latest := status.History[0]
		if latest.Status == string(records.Uninstalled) { // Its records were kept, and bind nothing.
			return at
		}
		return place{manifest.Release{Namespace: latest.Namespace, Name: latest.Name}, cmp.Or(status.StorageNamespace, at.storage)}
	}
	if release, pinned := kinds.Pinned(declared); pinned {
		return place{release, cmp.Or(declared.Annotations[storageAnnotation], at.storage)}
	}
	return at
}

// Pin implements kinds.Pinner.
func (*FrontEnd) Pin(object client.Object) {
	declared := object.(*helmv2.HelmRelease)
	at := placeOf(declared)
	kinds.Pin(declared, at.Release)
	if declared.Annotations[storageAnnotation] = at.storage; wasUntracked(declared) {
		declared.Annotations[untrackedAnnotation] = "true"
	}
}

// checkNotMoved refuses the edit for which helm-controller uninstalls the release.
func checkNotMoved(declared *helmv2.HelmRelease) error {
	if actual, wanted := placeOf(declared), declaredPlace(declared); actual != wanted {
		return fault.Permanent(kinds.ReasonReleaseMoved, "the release is %s, and Helm cannot make it %s; set spec.releaseName, "+
			"targetNamespace and storageNamespace back, or delete this HelmRelease, which uninstalls it, and create it again",
			actual, wanted)
	}
	return nil
}
