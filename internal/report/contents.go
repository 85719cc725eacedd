package report

import (
	"context"
	"fmt"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/release/records"
)

// Notes returns the chart's notes for the newest revision. Notes often print a password that the chart
// has looked up, and only Pawl records which text that is, so those that Helm rendered are withheld.
func (r *Release) Notes(ctx context.Context) (notes string, withheld bool, _ error) {
	if err := r.loadAll(ctx, r.History); err != nil || len(r.History) == 0 {
		return "", false, err
	}
	head := r.History[len(r.History)-1]
	body := r.records[head.Revision]
	if notes = body.Info.Notes; body.Trace == nil && !renderedByPawl(head) {
		return "", notes != "", nil
	}
	return r.secrets.Notes(notes), false, nil
}

// Compare returns how the objects of two revisions differ. Revision 0 has none.
func (r *Release) Compare(ctx context.Context, from, to int) ([]objectdiff.Change, error) {
	if err := r.loadAll(ctx, r.History); err != nil {
		return nil, err
	}
	var sides [2][]*manifest.Object
	for side, revision := range []int{from, to} {
		if revision == 0 {
			continue
		}
		at, err := r.find(revision)
		if err != nil {
			return nil, err
		}
		if r.undeclared != nil && r.records[revision].Trace == nil && !renderedByPawl(r.History[at]) {
			return nil, fmt.Errorf("the secrets in revision %d cannot be hidden without the declared values: %w",
				revision, r.undeclared)
		}
		if sides[side], err = r.Manifest(ctx, revision); err != nil {
			return nil, err
		}
	}
	return objectdiff.Compare(sides[0], sides[1], &r.secrets), nil
}

// renderedByPawl reports whether a record is known to list the secrets in it.
func renderedByPawl(entry records.Entry) bool {
	return entry.Operation != nil && (entry.Operation.Verb == records.Install || entry.Operation.Verb == records.Upgrade)
}
