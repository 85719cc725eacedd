package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// crdSet is a chart's crds/ folder. Its objects are in no manifest, and are never deleted.
type crdSet struct {
	// digest covers the files, the policy and the consent.
	digest        records.Digest
	files         []render.File
	desired, live []*manifest.Object
	// write marks those that are missing or are to be updated.
	write []bool
	// foreign names those that differ from the chart's copy and are not the release's.
	foreign []string
}

func (p *pass) skipsCRDs() bool { return p.intent.CRDs == v1alpha1.CRDsSkip }

func (p *pass) readCRDs(ctx context.Context, files []render.File) (*crdSet, error) {
	crds := &crdSet{files: files}
	if len(files) == 0 {
		return crds, nil
	}
	texts := []string{string(p.intent.CRDs), fmt.Sprint(p.intent.Options.TakeOwnership)}
	for _, file := range files {
		texts = append(texts, string(file.Data))
	}
	crds.digest = records.DigestOf(texts...)
	if p.crdsAreInPlace(ctx, crds.digest) {
		return &crdSet{foreign: p.memory.placedCRDs.foreign}, nil
	}
	err := p.parseCRDs(ctx, crds)
	if err == nil {
		crds.write = make([]bool, len(crds.desired))
		crds.live, err = p.readAll(ctx, crds.desired)
	}
	return crds, err
}

func (p *pass) parseCRDs(ctx context.Context, crds *crdSet) error {
	wanted := func(manifest.Key) bool { return true }
	if p.skipsCRDs() { // Even so, one that has left templates/ must not be pruned.
		earlier, err := p.objectsOf(ctx, p.history.Live())
		if earlier = onlyCRDs(earlier); err != nil || len(earlier) == 0 {
			return err
		}
		if err := p.place(ctx, earlier); err != nil {
			return err
		}
		templated := keysOf(earlier)
		wanted = func(key manifest.Key) bool { return templated[key] }
	}
	objects, err := parseFiles(crds.files)
	if err != nil {
		return err
	}
	first := crdCopies{}
	err = p.addCopies(ctx, first, objects)
	crds.desired = slices.DeleteFunc(objects, func(object *manifest.Object) bool {
		return first[manifest.KeyOf(object)] != object || !wanted(manifest.KeyOf(object))
	})
	return err
}

// placedCRDs is a crds/ folder as this process last wrote it, or found that it need not.
type placedCRDs struct {
	files   records.Digest
	samples []cluster.Sample
	foreign []string
}

// crdsAreInPlace spares an upgrade the parsing of CRDs, which can take longer than all the rest.
func (p *pass) crdsAreInPlace(ctx context.Context, files records.Digest) bool {
	last := p.memory.placedCRDs
	return last != nil && last.files == files && inParallel(len(last.samples), func(i int) error {
		if same, err := p.client.IsAsSampled(ctx, last.samples[i]); !same {
			return cmp.Or(err, errFound) // Either way, the long way tells what to do.
		}
		return nil
	}) == nil
}

// judgeCRDs marks the CRDs to write, and gives those their mark.
func (p *pass) judgeCRDs(ctx context.Context, crds *crdSet, prepared *plan, past *crdPast) error {
	templated, updates := keysOf(prepared.objects), p.intent.CRDs == v1alpha1.CRDsCreateAndUpdate
	desired := slices.Clone(crds.desired) // past has the copies as they are.
	for i, copied := range crds.desired {
		verdict, live := writeCRD, crds.live[i]
		var err error
		switch {
		case live == nil:
		case templated[manifest.KeyOf(copied)]:
			verdict = leaveCRD
		case updates:
			verdict, err = past.judge(ctx, copied, live, p.intent.Options.TakeOwnership)
		default:
			verdict, err = past.judgeUnwritten(ctx, copied, live)
		}
		if err == nil && verdict == writeCRD && live != nil {
			err = p.checkCRDUpdate(ctx, live, copied, p.ownObjects(ctx, p.history, prepared.objects))
		}
		if err != nil {
			return err
		}
		if verdict == leaveForeignCRD {
			crds.foreign = append(crds.foreign, copied.GetName())
		}
		if crds.write[i] = verdict == writeCRD && !p.skipsCRDs(); crds.write[i] {
			desired[i] = copied.DeepCopy()
			markCRD(desired[i], p.intent.Release, digestOfCopy(copied))
			if live != nil {
				manifest.KeepCreationMark(desired[i], live)
			}
		}
	}
	crds.desired = desired
	return nil
}

// afterwards returns the CRDs as they will be.
func (c *crdSet) afterwards() []*manifest.Object {
	var objects []*manifest.Object
	for i, live := range c.live {
		if c.write[i] {
			objects = append(objects, c.desired[i])
		} else if live != nil {
			objects = append(objects, live)
		}
	}
	return objects
}

// asJudged repeats a write for as long as only a CRD's status changes. After any other change, it must be judged again.
func (p *pass) asJudged(ctx context.Context, desired, judged *manifest.Object, write func(live *manifest.Object) error) error {
	return p.fenced(ctx, p.confirmIntent, desired, judged, func(live *manifest.Object) error {
		if live != judged && (live == nil || judged == nil || live.GetUID() != judged.GetUID() || manifest.Differs(judged, live)) {
			return records.ErrStale
		}
		return write(live)
	})
}

// tryCRDs returns the kinds whose definition will change.
func (p *pass) tryCRDs(ctx context.Context, crds *crdSet) (map[schema.GroupKind]bool, error) {
	changing := map[schema.GroupKind]bool{}
	for i, desired := range crds.desired {
		if crds.write[i] {
			changing[manifest.DefinedKind(desired)] = true
		}
	}
	return changing, inParallel(len(crds.desired), func(i int) error {
		desired := crds.desired[i]
		if !crds.write[i] {
			return nil
		}
		if crds.live[i] == nil {
			return p.tryCreate(ctx, desired)
		}
		return p.asJudged(ctx, desired, crds.live[i], func(live *manifest.Object) error {
			crds.live[i] = live
			_, err := p.client.Apply(ctx, desired, live, cluster.ApplyOptions{Force: true, DryRun: true, VerdictOnly: true})
			return err
		})
	})
}

// writeCRDs writes the marked CRDs, and pauses until all are established.
func (p *pass) writeCRDs(ctx context.Context, crds *crdSet, prepared *plan) error {
	templated := keysOf(prepared.objects)
	hasMoved := func(live *manifest.Object) bool {
		return live != nil && manifest.ReleaseOf(live) == p.intent.Release && !templated[manifest.KeyOf(live)]
	}
	if slices.Contains(crds.write, true) || slices.ContainsFunc(crds.live, hasMoved) {
		if err := p.confirmIntent(ctx); err != nil {
			return err
		}
	}
	err := inParallel(len(crds.desired), func(i int) (err error) {
		if crds.write[i] {
			err = p.asJudged(ctx, crds.desired[i], crds.live[i], func(live *manifest.Object) (err error) {
				crds.live[i], err = p.client.Apply(ctx, crds.desired[i], live, cluster.ApplyOptions{Force: true, Lenient: p.intent.Options.ClientSide})
				return err
			})
		}
		// An apply leaves the marks that Helm wrote client-side, be they this release's or those of one that it takes the CRD from.
		if live := crds.live[i]; err == nil && (hasMoved(live) || (crds.write[i] && manifest.ReleaseOf(live).Name != "")) {
			crds.live[i], err = p.moveToCRDs(ctx, p.confirmIntent, live)
		}
		return err
	})
	if err != nil || len(crds.desired) == 0 || p.skipsCRDs() {
		return err
	}
	placed := &placedCRDs{files: crds.digest, foreign: crds.foreign}
	p.memory.placedCRDs = nil
	for _, live := range crds.live {
		placed.samples = append(placed.samples, cluster.SampleOf(live))
		if reason, err := p.awaitEstablished(ctx, live); err != nil {
			return err
		} else if reason != "" {
			return paused(release.Progressing, release.ReasonPreparing, watchFallback, "%s", reason)
		}
	}
	// One that is also a template may yet leave templates/, which its sample would not show.
	if !slices.ContainsFunc(crds.live, func(live *manifest.Object) bool { return templated[manifest.KeyOf(live)] }) {
		p.memory.placedCRDs = placed
	}
	return nil
}

// moveToCRDs swaps Helm's marks for those of crds/, so that nothing prunes or uninstalls the object.
func (p *pass) moveToCRDs(ctx context.Context, confirm func(context.Context) error, judged *manifest.Object) (moved *manifest.Object, err error) {
	err = p.fenced(ctx, confirm, judged, judged, func(live *manifest.Object) (err error) {
		if live == nil || manifest.ReleaseOf(live) != manifest.ReleaseOf(judged) {
			return records.ErrStale
		}
		moved, err = p.client.Amend(ctx, live, func(live *manifest.Object) {
			manifest.Disown(live)
			markCRD(live, p.intent.Release, crdMarkOf(live).Copy)
		})
		return err
	})
	return moved, err
}

// returnToCRDs is for a rollback to a revision that had in crds/, or as a hook, what a later one had as a template.
func (o *operation) returnToCRDs(ctx context.Context) error {
	dropped, wanted := keysOf(onlyCRDs(o.intent.Inventory.Objects())), keysOf(o.plan.objects)
	if len(dropped) == 0 {
		return nil
	}
	for _, copied := range onlyCRDs(slices.Concat(storedCRDs(o.plan.record), o.plan.hookObjects())) {
		key := manifest.NewKey(manifest.CRD, "", copied.GetName())
		if !dropped[key] || wanted[key] {
			continue
		}
		live, err := o.client.Get(ctx, key)
		if err == nil && live != nil && manifest.ReleaseOf(live) == o.intent.Release {
			if err = o.confirm(ctx); err == nil {
				_, err = o.moveToCRDs(ctx, o.confirm, live)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitEstablished returns why to wait if written is a CRD whose objects are not served yet.
func (p *pass) awaitEstablished(ctx context.Context, written *manifest.Object) (string, error) {
	if written == nil || manifest.KindOf(written) != manifest.CRD || manifest.Established(written) {
		return "", nil
	}
	live, err := p.read(ctx, written)
	if err != nil || (live != nil && manifest.Established(live)) {
		return "", err
	}
	if conflict := manifest.NameConflict(live); conflict != "" {
		return "", fault.Permanent(release.ReasonRejected, "CRD %s cannot be served: %s; remove the other CRD, or change the names", live.GetName(), conflict)
	}
	p.watch(ctx, live)
	return "waiting for CRD " + written.GetName() + " to be established", nil
}
