package prepare

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// CRDFolder is a chart's crds/ folder. Its objects are in no manifest, and are never deleted.
type CRDFolder struct {
	Desired, Live []*manifest.Object
	// Write marks those that are missing or are to be updated.
	Write []bool
	// digest covers the files, the policy and the consent.
	digest records.Digest
	// foreign names those that differ from the chart's copy and are not the release's.
	foreign []string
}

// PlacedCRDs is a folder as this process last wrote it, or found that it need not.
// It spares an upgrade the parsing of CRDs, which can take longer than all the rest.
type PlacedCRDs struct {
	files   records.Digest
	samples []cluster.Sample
	foreign []string
}

// Placed is for a folder whose Live is as it has been written.
func (f *CRDFolder) Placed() *PlacedCRDs {
	placed := &PlacedCRDs{files: f.digest, foreign: f.foreign}
	for _, live := range f.Live {
		placed.samples = append(placed.samples, cluster.SampleOf(live))
	}
	return placed
}

func (p *PlacedCRDs) holds(ctx context.Context, reader cluster.Reader, files records.Digest) bool {
	return p != nil && p.files == files && release.InParallel(len(p.samples), func(i int) error {
		if same, err := reader.IsAsSampled(ctx, p.samples[i]); !same {
			return cmp.Or(err, records.ErrStale) // Either way, the long way tells what to do.
		}
		return nil
	}) == nil
}

func (c *checker) readCRDs(ctx context.Context, placed *PlacedCRDs) (err error) {
	if len(c.draft.crdFiles) == 0 {
		return nil
	}
	folder := &c.draft.CRDs
	texts := []string{string(c.policy().CRDs), fmt.Sprint(c.policy().Options.TakeOwnership, c.updatesCRDs())}
	for _, file := range c.draft.crdFiles {
		texts = append(texts, string(file.Digest[:]))
	}
	if folder.digest = records.DigestOf(texts...); placed.holds(ctx, c.Cluster, folder.digest) {
		folder.foreign = placed.foreign
		return nil
	}
	if folder.Desired, err = c.parseCRDs(ctx); err != nil {
		return err
	}
	folder.Write = make([]bool, len(folder.Desired))
	folder.Live, err = c.ReadAll(ctx, folder.Desired)
	return err
}

func (c *checker) parseCRDs(ctx context.Context) ([]*manifest.Object, error) {
	var wanted map[manifest.Key]bool
	if c.policy().CRDs == v1alpha1.CRDsSkip { // Even so, one that has left templates/ must not be pruned.
		earlier, err := c.ObjectsOf(ctx, nil, c.History.Live())
		if earlier = manifest.OnlyCRDs(earlier); err != nil || len(earlier) == 0 {
			return nil, err
		}
		if err := c.Place(ctx, earlier...); err != nil {
			return nil, err
		}
		wanted = manifest.KeysOf(earlier)
	}
	objects, err := c.draft.parseCRDs(ctx)
	if err != nil {
		return nil, err
	}
	first := crdCopies{}
	err = first.add(ctx, c.View, objects)
	return slices.DeleteFunc(objects, func(object *manifest.Object) bool {
		return first[manifest.KeyOf(object)] != object || (wanted != nil && !wanted[manifest.KeyOf(object)])
	}), err
}

func (c *checker) updatesCRDs() bool { return updatesCRDs(c.policy(), c.draft.Operation.Options) }

func updatesCRDs(policy release.Policy, options records.Options) bool {
	return policy.CRDs == v1alpha1.CRDsCreateAndUpdate || (policy.UpdatesOwnCRDs && !options.ClientSide)
}

// judgeCRDs marks the CRDs to write, and gives those their mark.
func (c *checker) judgeCRDs(ctx context.Context, past *CRDHistory) error {
	crds := &c.draft.CRDs
	templated, updates := manifest.KeysOf(c.draft.Objects), c.updatesCRDs()
	desired := slices.Clone(crds.Desired) // past has the copies as they are.
	for i, copied := range crds.Desired {
		verdict, live := writeCRD, crds.Live[i]
		var err error
		switch {
		case live == nil:
		case templated[manifest.KeyOf(copied)]:
			verdict = leaveCRD
		case updates:
			verdict, err = past.judge(ctx, copied, live)
		default:
			verdict, err = past.judgeUnwritten(ctx, copied, live)
		}
		if err == nil && verdict == writeCRD && live != nil {
			err = past.checkUpdate(ctx, live, copied)
		}
		if err != nil {
			return err
		}
		if verdict == leaveForeignCRD {
			crds.foreign = append(crds.foreign, copied.GetName())
		}
		if crds.Write[i] = verdict == writeCRD && c.policy().CRDs != v1alpha1.CRDsSkip; crds.Write[i] {
			desired[i] = copied.DeepCopy()
			mark.PutCRD(desired[i], c.Intent.Release, digestOfCopy(copied))
			if shaping := c.Intent.PostRender; shaping != nil {
				desired[i].SetLabels(labels.Merge(desired[i].GetLabels(), shaping.OriginLabels))
			}
			if live != nil {
				manifest.KeepCreationMark(desired[i], live)
			}
		}
	}
	crds.Desired = desired
	return nil
}

// afterwards returns the CRDs as they will be.
func (f *CRDFolder) afterwards() []*manifest.Object {
	var objects []*manifest.Object
	for i, live := range f.Live {
		if f.Write[i] {
			objects = append(objects, f.Desired[i])
		} else if live != nil {
			objects = append(objects, live)
		}
	}
	return objects
}

// tryCRDs returns the kinds whose definition will change.
func (c *checker) tryCRDs(ctx context.Context) (map[schema.GroupKind]bool, error) {
	crds, changing := &c.draft.CRDs, map[schema.GroupKind]bool{}
	for i, desired := range crds.Desired {
		if crds.Write[i] {
			changing[manifest.DefinedKind(desired)] = true
		}
	}
	return changing, release.InParallel(len(crds.Desired), func(i int) error {
		desired := crds.Desired[i]
		if !crds.Write[i] {
			return nil
		}
		if crds.Live[i] == nil {
			return c.checkRightToCreate(ctx, desired)
		}
		return AsJudged(ctx, c.View, desired, crds.Live[i], func(live *manifest.Object) error {
			crds.Live[i] = live
			_, err := c.Cluster.DryRun(ctx, desired, live, cluster.ApplyOptions{Force: true, VerdictOnly: true})
			return err
		})
	})
}

// checkRightToCreate heeds no other refusal, since the write itself comes before any revision.
func (c *checker) checkRightToCreate(ctx context.Context, object *manifest.Object) error {
	if !c.Intent.IsRestricted() {
		return nil
	}
	if _, err := c.Cluster.DryRun(ctx, object, nil, cluster.ApplyOptions{VerdictOnly: true}); cluster.IsUnauthorized(err) {
		return err
	}
	return nil
}

// AsJudged repeats a request for as long as only a CRD's status changes. After any other change, it must be judged again.
func AsJudged(ctx context.Context, v *release.View, desired, judged *manifest.Object, send func(*manifest.Object) error) error {
	return v.Fenced(ctx, v.ConfirmIntent, desired, judged, func(live *manifest.Object) error {
		same := live != nil && judged != nil && live.GetUID() == judged.GetUID()
		if live != judged && (!same || manifest.Differs(judged, live)) {
			return records.ErrStale
		}
		return send(live)
	})
}
