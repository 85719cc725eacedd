package execute

import (
	"context"
	"slices"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// writeCRDs writes what the checks have marked of crds/, and waits until all of it is established.
func (e *Executor) writeCRDs(ctx context.Context, next *prepare.Draft) release.Result {
	crds, templated := &next.CRDs, manifest.KeysOf(next.Objects)
	hasMoved := func(live *manifest.Object) bool {
		return live != nil && manifest.ReleaseOf(live) == e.Intent.Release && !templated[manifest.KeyOf(live)]
	}
	if slices.Contains(crds.Write, true) || slices.ContainsFunc(crds.Live, hasMoved) {
		if err := e.ConfirmIntent(ctx); err != nil {
			return release.ResultOf(err)
		}
	}
	how := cluster.ApplyOptions{Force: true}
	err := release.InParallel(len(crds.Desired), func(i int) (err error) {
		if crds.Write[i] {
			err = prepare.AsJudged(ctx, e.View, crds.Desired[i], crds.Live[i], func(live *manifest.Object) (err error) {
				crds.Live[i], err = e.Client.Apply(ctx, crds.Desired[i], live, how)
				return err
			})
		}
		// An apply leaves the marks that Helm wrote client-side, whichever release they name.
		if live := crds.Live[i]; err == nil && (hasMoved(live) || (crds.Write[i] && manifest.ReleaseOf(live).Name != "")) {
			crds.Live[i], err = e.moveToCRDs(ctx, e.ConfirmIntent, live)
		}
		return err
	})
	if err != nil || len(crds.Desired) == 0 || e.Intent.PolicyFor(next.Operation.Verb).CRDs == v1alpha1.CRDsSkip {
		return release.ResultOf(err)
	}
	e.Memory.PlacedCRDs = nil
	for _, live := range crds.Live {
		if result := e.awaitEstablished(ctx, live); !result.Done() {
			return result
		}
	}
	// One that is also a template may yet leave templates/, which its sample would not show.
	if !slices.ContainsFunc(crds.Live, func(live *manifest.Object) bool { return templated[manifest.KeyOf(live)] }) {
		e.Memory.PlacedCRDs = crds.Placed()
	}
	return release.Done()
}

// awaitEstablished waits if written is a CRD whose objects are not served yet.
func (e *Executor) awaitEstablished(ctx context.Context, written *manifest.Object) release.Result {
	if written == nil || !manifest.IsCRD(written) || manifest.Established(written) {
		return release.Done()
	}
	live, err := e.Read(ctx, written)
	if err != nil || (live != nil && manifest.Established(live)) {
		return release.ResultOf(err)
	}
	if conflict := manifest.NameConflict(live); conflict != "" {
		return release.ResultOf(fault.Permanent(release.ReasonRejected,
			"CRD %s cannot be served: %s; remove the other CRD, or change the names", live.GetName(), conflict))
	}
	return waitFor(live, "waiting for CRD %s to be established", written.GetName())
}

func (o *operation) crdHistory() *prepare.CRDHistory {
	history := o.History.BeforeHead()
	if o.uninstalling() {
		history = o.History
	}
	return prepare.NewCRDHistory(o.View, history, o.Revision, o.journal)
}

// moveToCRDs swaps Helm's marks for those of crds/, so that nothing prunes or uninstalls the object.
func (e *Executor) moveToCRDs(ctx context.Context, confirm release.Confirmer, judged *manifest.Object) (*manifest.Object, error) {
	var moved *manifest.Object
	err := e.Fenced(ctx, confirm, judged, judged, func(live *manifest.Object) (err error) {
		if live == nil || manifest.ReleaseOf(live) != manifest.ReleaseOf(judged) {
			return records.ErrStale
		}
		moved, err = e.Client.Amend(ctx, live, func(live *manifest.Object) {
			manifest.Disown(live)
			mark.PutCRD(live, e.Intent.Release, mark.CRDOf(live).Copy)
		})
		return err
	})
	return moved, err
}

// returnToCRDs is for the earlier templates that this revision has among copies: in crds/, or as a hook.
func (o *operation) returnToCRDs(ctx context.Context, templates, copies []*manifest.Object) error {
	dropped, wanted := manifest.KeysOf(manifest.OnlyCRDs(templates)), manifest.KeysOf(o.Objects)
	if len(dropped) == 0 {
		return nil
	}
	for _, copied := range manifest.OnlyCRDs(copies) {
		key := manifest.NewKey(manifest.CRD, "", copied.GetName())
		if !dropped[key] || wanted[key] {
			continue
		}
		live, err := o.Cluster.Get(ctx, key)
		if err == nil && live != nil && manifest.ReleaseOf(live) == o.Intent.Release {
			if err = o.Confirm(ctx); err == nil {
				_, err = o.moveToCRDs(ctx, o.Confirm, live)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
