package prepare

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/crd"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// crdCopies are a chart's CRDs, and whatever else is in its crds/ folders.
type crdCopies map[manifest.Key]*manifest.Object

// add keeps the first of two copies, as Helm does when two subcharts ship one CRD.
func (c crdCopies) add(ctx context.Context, v *release.View, objects []*manifest.Object) error {
	err := v.Place(ctx, objects...)
	for _, object := range objects {
		if key := manifest.KeyOf(object); c[key] == nil {
			c[key] = object
		}
	}
	return err
}

// parseCRDs returns the objects in the files that a render of chart has listed.
func (r *Renderer) parseCRDs(ctx context.Context, chart *resolve.Chart, listed []render.CRDFile) ([]*manifest.Object, error) {
	files, err := r.Pool.ReadCRDs(ctx, chart.Archive, listed)
	if err != nil {
		return nil, err
	}
	var objects []*manifest.Object
	for _, file := range files {
		parsed, err := manifest.Parse(string(file.Data), file.Name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(parsed, func(object *manifest.Object) bool { return object.GetName() == "" }) {
			return nil, fault.Permanent(manifest.ReasonInvalid,
				"%s: what is in crds/ is known only by its name; replace generateName with one", file.Name)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

// StoredCRDs returns what is in the crds/ folder of a record's chart. Helm stores no subchart.
func StoredCRDs(record *records.Record) []*manifest.Object {
	var chart struct {
		Files []render.File `json:"files"`
	}
	_ = json.Unmarshal(record.Chart, &chart) // What cannot be read vouches for nothing.
	var objects []*manifest.Object
	for _, file := range chart.Files {
		if strings.HasPrefix(file.Name, "crds/") {
			parsed, _ := manifest.Parse(string(file.Data), file.Name)
			objects = append(objects, parsed...)
		}
	}
	return objects
}

// fetchCRDs gets the chart of an earlier revision again, for its subcharts' crds/. It returns none if that chart is gone.
func (d *Drafter) fetchCRDs(ctx context.Context, entry records.Entry, record *records.Record) ([]*manifest.Object, error) {
	was, err := d.Charts.Earlier(ctx, entry, record.ChartMetadata())
	if was == nil {
		return nil, err
	}
	rendered, err := d.Render(ctx, was, render.Request{Revision: entry.Revision, Values: record.Values(), OutputOnly: true})
	if err != nil {
		return nil, release.Ignore(err, fault.IsPermanent)
	}
	objects, err := d.parseCRDs(ctx, was, rendered.CRDs)
	return objects, release.Ignore(err, fault.IsPermanent)
}

// CRDHistory judges an operation's CRDs by those of the revisions that may be in the cluster. It reads only what it must.
type CRDHistory struct {
	*release.View
	revisions records.History
	coming    *release.Revision
	operation *records.Operation
	// files is what the coming revision's chart has in crds/. It may be nil, and so may fetch.
	files []*manifest.Object
	fetch func(context.Context, records.Entry, *records.Record) ([]*manifest.Object, error)

	copies map[int]crdCopies
	// whole marks the revisions whose copies include those of subcharts.
	whole map[int]bool
}

// NewCRDHistory is for an operation that follows history.
func NewCRDHistory(v *release.View, history records.History, coming *release.Revision, operation *records.Operation) *CRDHistory {
	return &CRDHistory{
		View: v, revisions: history.Live(), coming: coming, operation: operation, copies: map[int]crdCopies{}, whole: map[int]bool{},
	}
}

func (h *CRDHistory) copiesIn(ctx context.Context, entry records.Entry) (crdCopies, error) {
	if copies, known := h.copies[entry.Revision]; known {
		return copies, nil
	}
	stored, err := h.LoadRevision(ctx, entry)
	if err != nil {
		return nil, err
	}
	files, copies := h.files, crdCopies{}
	sameChart := len(files) > 0 && entry.Operation != nil && entry.Operation.Chart.Digest == h.operation.Chart.Digest
	if !sameChart {
		files = StoredCRDs(stored.Record)
	}
	h.copies[entry.Revision], h.whole[entry.Revision] = copies, sameChart
	all := slices.Concat(manifest.OnlyCRDs(stored.Objects), files, manifest.OnlyCRDs(stored.HookObjects()))
	return copies, copies.add(ctx, h.View, all)
}

// copyIn returns nil if a revision had no such object.
func (h *CRDHistory) copyIn(ctx context.Context, entry records.Entry, key manifest.Key) (*manifest.Object, error) {
	copies, err := h.copiesIn(ctx, entry)
	if err != nil || copies[key] != nil || h.whole[entry.Revision] || h.fetch == nil {
		return copies[key], err
	}
	record, err := h.Load(ctx, entry)
	if err != nil {
		return nil, err
	}
	fetched, err := h.fetch(ctx, entry, record)
	if err == nil {
		h.whole[entry.Revision], err = true, copies.add(ctx, h.View, fetched)
	}
	return copies[key], err
}

// unchanged reports whether the deployed revision, and each that was tried since, had this very copy.
func (h *CRDHistory) unchanged(ctx context.Context, copied *manifest.Object) (bool, error) {
	for _, entry := range h.revisions {
		if earlier, err := h.copyIn(ctx, entry, manifest.KeyOf(copied)); !manifest.Equal(earlier, copied) {
			return false, err
		}
	}
	_, deployed := h.revisions.LastDeployed()
	return deployed, nil
}

// owns goes by a CRD's marks. One without any is the release's if it is as one of its revisions has it.
func (h *CRDHistory) owns(ctx context.Context, live *manifest.Object) (bool, error) {
	if owner := mark.OwnerOf(live); owner.Name != "" {
		return owner == h.Intent.Release, nil
	}
	if shaping := h.Intent.PostRender; shaping != nil && len(shaping.OriginLabels) > 0 &&
		labels.SelectorFromValidatedSet(shaping.OriginLabels).Matches(labels.Set(live.GetLabels())) {
		return true, nil
	}
	for _, entry := range h.revisions {
		earlier, err := h.copyIn(ctx, entry, manifest.KeyOf(live))
		if err != nil || (earlier != nil && crd.Matches(live, earlier)) {
			return err == nil, err
		}
	}
	return false, nil
}
