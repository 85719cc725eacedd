package engine

import (
	"context"
	"encoding/json"
	"slices"

	"pawl.dev/pawl/internal/kube/crd"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// crdsAnnotation holds a crdMark. Helm's own marks would have the object pruned.
const crdsAnnotation = "pawl.dev/crds"

// crdMark says which release last wrote an object from its crds/ folder, and which copy that was.
type crdMark struct {
	Format    int            `json:"format"`
	Namespace string         `json:"namespace"`
	Release   string         `json:"release"`
	Copy      records.Digest `json:"copy,omitempty"`
}

func crdMarkOf(object *manifest.Object) (found crdMark) {
	_ = json.Unmarshal([]byte(manifest.Annotation(object, crdsAnnotation)), &found) // Without one, it stays zero.
	return found
}

func markCRD(object *manifest.Object, release manifest.Release, copied records.Digest) {
	text, _ := json.Marshal(crdMark{Format: markFormat, Namespace: release.Namespace, Release: release.Name, Copy: copied}) // It holds only plain values.
	manifest.SetAnnotation(object, crdsAnnotation, string(text))
}

// releaseOfCRD returns the release that wrote a CRD from templates/, from crds/ or as a hook, or the zero Release.
func releaseOfCRD(live *manifest.Object) manifest.Release {
	if release := manifest.ReleaseOf(live); release.Name != "" {
		return release
	}
	if mark := crdMarkOf(live); mark.Release != "" {
		return manifest.Release{Namespace: mark.Namespace, Name: mark.Release}
	}
	mark := markOf(live)
	return manifest.Release{Namespace: mark.Namespace, Name: mark.Release}
}

// crdPast answers questions about the CRDs of the revisions that may be in the cluster. It reads only what it must.
type crdPast struct {
	*pass
	revisions records.History
	// archive is the digest of the coming revision's chart, and files what that has in crds/.
	archive string
	files   []*manifest.Object
	// fetches allows getting an earlier chart again. Once a revision is claimed, the declared source may be a later one's.
	fetches bool

	copies map[int]crdCopies
	// whole marks the revisions whose copies include those of subcharts.
	whole map[int]bool
}

// crdPastOf is for an operation that follows history.
func (p *pass) crdPastOf(history records.History, operation *records.Operation) *crdPast {
	return &crdPast{
		pass: p, revisions: history.Live(), archive: operation.Chart.Digest,
		copies: map[int]crdCopies{}, whole: map[int]bool{},
	}
}

func (c *crdPast) copiesIn(ctx context.Context, entry records.Entry) (crdCopies, error) {
	if copies, known := c.copies[entry.Revision]; known {
		return copies, nil
	}
	record, err := c.load(ctx, entry)
	if err != nil {
		return nil, err
	}
	stored, err := c.newPlan(record)
	if err != nil {
		return nil, err
	}
	files := c.files
	if c.whole[entry.Revision] = len(files) > 0 && entry.Operation != nil && entry.Operation.Chart.Digest == c.archive; !c.whole[entry.Revision] {
		files = storedCRDs(record)
	}
	c.copies[entry.Revision] = crdCopies{}
	return c.copies[entry.Revision], c.addCopies(ctx, c.copies[entry.Revision], slices.Concat(onlyCRDs(stored.objects), files, onlyCRDs(stored.hookObjects())))
}

// copyIn returns nil if a revision had no such object.
func (c *crdPast) copyIn(ctx context.Context, entry records.Entry, key manifest.Key) (*manifest.Object, error) {
	copies, err := c.copiesIn(ctx, entry)
	if err != nil || copies[key] != nil || c.whole[entry.Revision] || !c.fetches {
		return copies[key], err
	}
	record, err := c.load(ctx, entry)
	if err != nil {
		return nil, err
	}
	fetched, err := c.fetchedCRDs(ctx, entry, record)
	if err == nil {
		c.whole[entry.Revision], err = true, c.addCopies(ctx, copies, fetched)
	}
	return copies[key], err
}

// unchanged reports whether the deployed revision, and each that was tried since, had this very copy.
func (c *crdPast) unchanged(ctx context.Context, copied *manifest.Object) (bool, error) {
	for _, entry := range c.revisions {
		if earlier, err := c.copyIn(ctx, entry, manifest.KeyOf(copied)); !manifest.Equal(earlier, copied) {
			return false, err
		}
	}
	_, deployed := c.revisions.LastDeployed()
	return deployed, nil
}

// owns goes by a CRD's marks. One without any is the release's if it is as one of its revisions has it.
func (c *crdPast) owns(ctx context.Context, live *manifest.Object) (bool, error) {
	if release := releaseOfCRD(live); release.Name != "" {
		return release == c.intent.Release, nil
	}
	for _, entry := range c.revisions {
		earlier, err := c.copyIn(ctx, entry, manifest.KeyOf(live))
		if err != nil || (earlier != nil && crd.Matches(live, earlier)) {
			return err == nil, err
		}
	}
	return false, nil
}

// crdVerdict is what becomes of a CRD that exists, in crds/ or as a hook.
type crdVerdict int

const (
	leaveCRD crdVerdict = iota
	// leaveForeignCRD is for one that differs from the chart's copy and is not the release's.
	leaveForeignCRD
	writeCRD
)

// judge writes only for a reason: a new copy of the release's own CRD, or new consent to take another's.
func (c *crdPast) judge(ctx context.Context, copied, live *manifest.Object, takeOwnership bool) (crdVerdict, error) {
	written := crdMarkOf(live).Copy
	if written == "" && isAsCopied(live, copied) {
		return leaveCRD, nil
	}
	owned, err := c.owns(ctx, live)
	switch {
	case err != nil:
		return leaveCRD, err
	case !owned && !takeOwnership && crd.Matches(live, copied):
		return leaveCRD, nil
	case !owned && !takeOwnership:
		return leaveForeignCRD, nil
	case crd.Restores(live, copied), !owned && !c.hadConsent():
		return writeCRD, nil
	case owned && written == digestOfCopy(copied):
		return leaveCRD, nil
	case owned && written != "" && len(crd.Narrowings(live, copied)) == 0 && manifest.DroppedVersion(live, copied) == "":
		return writeCRD, nil // The copy may be a deployed one, which another policy did not write.
	}
	if unchanged, err := c.unchanged(ctx, copied); unchanged || err != nil {
		return leaveCRD, err
	}
	return writeCRD, nil
}

// judgeUnwritten is judge for a policy that updates no CRD. Its verdict is only reported, so it fetches nothing.
func (c *crdPast) judgeUnwritten(ctx context.Context, copied, live *manifest.Object) (crdVerdict, error) {
	if c.skipsCRDs() || crd.Matches(live, copied) {
		return leaveCRD, nil
	}
	fromRecords := *c
	fromRecords.fetches = false
	if owned, err := fromRecords.owns(ctx, live); owned || err != nil {
		return leaveCRD, err
	}
	return leaveForeignCRD, nil
}

// hadConsent keeps a standing takeOwnership from putting an unchanged copy over a newer CRD with each revision.
func (c *crdPast) hadConsent() bool {
	deployed, _ := c.revisions.LastDeployed()
	return deployed.Operation != nil && deployed.Operation.Options.TakeOwnership
}

// isAsCopied also covers what crd.Matches leaves out.
func isAsCopied(live, copied *manifest.Object) bool {
	for _, path := range [][]string{{"metadata", "labels"}, {"metadata", "annotations"}, {"spec", "conversion"}} {
		if !manifest.Contains(manifest.Field(live, path...), manifest.Field(copied, path...)) {
			return false
		}
	}
	return crd.Matches(live, copied)
}

func digestOfCopy(copied *manifest.Object) records.Digest {
	text, _ := json.Marshal(copied.Object) // It came from JSON.
	return records.DigestOf(string(text))
}
