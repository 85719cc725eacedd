package engine

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/cluster"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/ledger"
	"pawl.dev/pawl/internal/manifest"
	"pawl.dev/pawl/internal/render"
)

// crdSet is a chart's crds/ folder. Its objects belong to no release and are never deleted.
type crdSet struct {
	// digest covers the files and the policy.
	digest        ledger.Digest
	desired, live []*manifest.Object
	// write marks those that are missing or would change.
	write []bool
}

func (p *pass) skipsCRDs() bool { return p.intent.CRDs == v1alpha1.CRDsSkip }

func (p *pass) readCRDs(ctx context.Context, files []render.File) (*crdSet, error) {
	crds := &crdSet{}
	if p.skipsCRDs() || len(files) == 0 {
		return crds, nil
	}
	texts := []string{string(p.intent.CRDs)}
	for _, file := range files {
		texts = append(texts, string(file.Data))
	}
	crds.digest = ledger.DigestOf(texts...)
	if p.crdsAreInPlace(ctx, crds.digest) {
		return &crdSet{}, nil
	}
	for _, file := range files {
		objects, err := manifest.Parse(string(file.Data), file.Name)
		if err != nil {
			return nil, err
		}
		crds.desired = append(crds.desired, objects...)
	}
	if err := p.place(ctx, crds.desired); err != nil {
		return nil, err
	}
	// Two subcharts may ship the same CRD. The first wins, as in Helm.
	seen := map[manifest.Key]bool{}
	crds.desired = slices.DeleteFunc(crds.desired, func(crd *manifest.Object) bool {
		key := manifest.KeyOf(crd)
		defer func() { seen[key] = true }()
		return seen[key]
	})
	crds.write = make([]bool, len(crds.desired))
	var err error
	crds.live, err = p.readAll(ctx, crds.desired)
	return crds, err
}

// placedCRDs is a crds/ folder as this process last wrote it, or found that it need not.
type placedCRDs struct {
	files   ledger.Digest
	samples []cluster.Sample
}

// crdsAreInPlace spares an upgrade the parsing and the dry runs of CRDs, which can take longer than all the rest.
func (p *pass) crdsAreInPlace(ctx context.Context, files ledger.Digest) bool {
	last := p.memory.placedCRDs
	return last != nil && last.files == files && inParallel(len(last.samples), func(i int) error {
		if same, err := p.client.IsAsSampled(ctx, last.samples[i]); !same {
			return cmp.Or(err, errFound) // Either way, the long way tells what to do.
		}
		return nil
	}) == nil
}

// tryCRDs marks the CRDs to write, and returns the kinds whose definition will change.
func (p *pass) tryCRDs(ctx context.Context, crds *crdSet) (map[schema.GroupKind]bool, error) {
	err := inParallel(len(crds.desired), func(i int) error {
		desired := crds.desired[i]
		return p.fenced(ctx, p.confirmIntent, desired, crds.live[i], func(live *manifest.Object) error {
			crds.live[i], crds.write[i] = live, live == nil
			if live == nil {
				return p.tryCreate(ctx, desired)
			}
			if p.intent.CRDs == v1alpha1.CRDsCreate || p.memory.crds == crds.digest {
				return nil
			}
			if err := checkStoredVersions(live, desired); err != nil {
				return err
			}
			result, err := p.client.Apply(ctx, desired, live, cluster.ApplyOptions{Force: true, DryRun: true})
			crds.write[i] = err == nil && manifest.Differs(live, result)
			return err
		})
	})
	changing := map[schema.GroupKind]bool{}
	for i, desired := range crds.desired {
		if crds.write[i] {
			changing[manifest.DefinedKind(desired)] = true
		}
	}
	return changing, err
}

func checkStoredVersions(live, desired *manifest.Object) error {
	if version := manifest.DroppedVersion(live, desired); version != "" {
		return fault.Permanent(ReasonCRDVersionInUse,
			"the chart drops version %s of CRD %s, in which objects may be stored; migrate them and remove it from the CRD's status.storedVersions, or keep the version",
			version, live.GetName())
	}
	return nil
}

// writeCRDs writes the marked CRDs, and pauses until all are established.
func (p *pass) writeCRDs(ctx context.Context, crds *crdSet) error {
	if len(crds.desired) == 0 {
		return nil
	}
	if slices.Contains(crds.write, true) {
		if err := p.confirmIntent(ctx); err != nil {
			return err
		}
	}
	err := inParallel(len(crds.desired), func(i int) error {
		if !crds.write[i] {
			return nil
		}
		return p.fenced(ctx, p.confirmIntent, crds.desired[i], crds.live[i], func(live *manifest.Object) (err error) {
			if crds.live[i] = live; live == nil || p.intent.CRDs != v1alpha1.CRDsCreate {
				crds.live[i], err = p.client.Apply(ctx, crds.desired[i], live, cluster.ApplyOptions{Force: true, Lenient: p.intent.Options.ClientSide})
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	placed := &placedCRDs{files: crds.digest}
	p.memory.crds, p.memory.placedCRDs = crds.digest, nil
	for _, live := range crds.live {
		placed.samples = append(placed.samples, cluster.SampleOf(live))
		if reason, err := p.awaitEstablished(ctx, live); err != nil {
			return err
		} else if reason != "" {
			return paused(Progressing, ReasonPreparing, watchFallback, "%s", reason)
		}
	}
	p.memory.placedCRDs = placed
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
		return "", fault.Permanent(ReasonRejected, "CRD %s cannot be served: %s; remove the other CRD, or change the names", live.GetName(), conflict)
	}
	p.watch(ctx, live)
	return "waiting for CRD " + written.GetName() + " to be established", nil
}
