package mark

import (
	"encoding/json"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

// crdsAnnotation holds a CRD. Helm's own marks would have the object pruned.
const crdsAnnotation = "pawl.dev/crds"

// CRD says which release last wrote an object from its crds/ folder, and which copy that was.
type CRD struct {
	Format    int            `json:"format"`
	Namespace string         `json:"namespace"`
	Release   string         `json:"release"`
	Copy      records.Digest `json:"copy,omitempty"`
}

// CRDOf returns the zero CRD if the object has no such mark.
func CRDOf(object *manifest.Object) (found CRD) {
	_ = json.Unmarshal([]byte(manifest.Annotation(object, crdsAnnotation)), &found) // Without one, it stays zero.
	return found
}

// PutCRD marks an object from crds/.
func PutCRD(object *manifest.Object, owner manifest.Release, copied records.Digest) {
	marked := CRD{Format: Format, Namespace: owner.Namespace, Release: owner.Name, Copy: copied}
	text, _ := json.Marshal(marked) // It holds only plain values.
	manifest.SetAnnotation(object, crdsAnnotation, string(text))
}

// OwnerOf returns the release that wrote an object from templates/, from crds/ or as a hook, or the zero Release.
// What a release has made in one of these roles is its own in the others too.
func OwnerOf(live *manifest.Object) manifest.Release {
	if owner := manifest.ReleaseOf(live); owner.Name != "" {
		return owner
	}
	if mark := CRDOf(live); mark.Release != "" {
		return manifest.Release{Namespace: mark.Namespace, Name: mark.Release}
	}
	if mark := RunOf(live); mark.Step != records.Apply { // A Job in the manifest is given away by taking Helm's marks off it.
		return mark.Owner()
	}
	return manifest.Release{}
}

// IsHook reports whether an object was written as a hook, by Helm or by Pawl.
func IsHook(live *manifest.Object) bool {
	return manifest.Annotation(live, releasev1.HookAnnotation) != ""
}

// OwnershipConflict is the refusal to write over an object that is not the release's.
func OwnershipConflict(live *manifest.Object) error {
	holder := "no Helm release"
	if owner := OwnerOf(live); owner.Name != "" {
		holder = "Helm release " + owner.String()
	}
	return fault.Permanent(release.ReasonOwnershipConflict,
		"%s exists and belongs to %s; remove it, rename it in the chart, or "+remedy.TakeOwnership,
		manifest.KeyOf(live), holder)
}
