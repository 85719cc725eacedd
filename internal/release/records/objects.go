package records

import (
	"fmt"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Objects returns those of the manifest, sharing the ones that parsed has, which may be nil. One with only
// a generateName keeps its name from revision to revision, unless it is a Job or Pod, which then runs in each.
func (r *Record) Objects(parsed manifest.Parsed) ([]*manifest.Object, error) {
	objects, err := parsed.Parse(r.Manifest, "the manifest")
	var namer manifest.Namer
	for i, object := range objects {
		if key := manifest.KeyOf(object); key.Name == "" && key.RunsToCompletion() {
			objects[i] = namer.Named(object, r.RevisionSeed())
		} else if key.Name == "" {
			objects[i] = namer.Named(object, r.ReleaseSeed())
		}
	}
	return objects, err
}

// ReleaseSeed is the same for all revisions of a release.
func (r *Record) ReleaseSeed() string { return r.Namespace + "/" + r.Name }

// RevisionSeed differs for each revision, even from that of the same number before an uninstall.
func (r *Record) RevisionSeed() string {
	return fmt.Sprintf("%s/%d/%d", r.ReleaseSeed(), r.Info.FirstDeployed.Unix(), r.Revision)
}
