package engine

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// crdCopies are a chart's CRDs, and whatever else is in its crds/ folders.
type crdCopies map[manifest.Key]*manifest.Object

// addCopies keeps the first of two copies, as Helm does when two subcharts ship one CRD.
func (p *pass) addCopies(ctx context.Context, into crdCopies, objects []*manifest.Object) error {
	err := p.place(ctx, objects)
	for _, object := range objects {
		if key := manifest.KeyOf(object); into[key] == nil {
			into[key] = object
		}
	}
	return err
}

func parseFiles(files []render.File) ([]*manifest.Object, error) {
	var objects []*manifest.Object
	for _, file := range files {
		parsed, err := manifest.Parse(string(file.Data), file.Name)
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

func isCRD(object *manifest.Object) bool { return manifest.KindOf(object) == manifest.CRD }

func onlyCRDs(objects []*manifest.Object) []*manifest.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(object *manifest.Object) bool { return !isCRD(object) })
}

// storedCRDs returns what is in the crds/ folder of a record's chart. Helm stores no subchart.
func storedCRDs(record *records.Record) []*manifest.Object {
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

// fetchedCRDs gets the chart of an earlier revision again, for its subcharts' crds/. It returns none if that chart is gone.
func (p *pass) fetchedCRDs(ctx context.Context, entry records.Entry, record *records.Record) ([]*manifest.Object, error) {
	was, err := p.fetchAgain(ctx, entry, record.ChartMetadata())
	if was == nil || was.broken != nil {
		return nil, ignore(err, isForGood)
	}
	rendered, err := p.render(ctx, was, render.Request{Revision: entry.Revision, Values: record.Values()})
	if err != nil {
		return nil, ignore(err, isForGood)
	}
	objects, err := parseFiles(rendered.CRDs)
	return objects, ignore(err, isForGood)
}

func isForGood(err error) bool {
	return fault.IsPermanent(err) || fault.ReasonOf(err) == source.ReasonChartNotFound || fault.ReasonOf(err) == source.ReasonSourceTooLarge
}

// fetchAgain returns nil if the declared source has no way to name that chart.
func (p *pass) fetchAgain(ctx context.Context, entry records.Entry, was records.Chart) (*chart, error) {
	ref := p.inputs.chart
	ref.Digest, ref.Version = "", was.Version
	switch {
	case ref.Git != nil && commitOf(entry) != "":
		git := *ref.Git
		git.Ref, ref.Git, ref.Version = v1alpha1.GitRef{Commit: commitOf(entry)}, &git, ""
		return p.fetchIn(ctx, &p.memory.download, ref, p.fromGit(ref, commitQuery{}))
	case strings.HasPrefix(ref.URL, "oci://"):
		ref.URL = ref.URL[:strings.LastIndex(ref.URL, "/")+1] + was.Name
	case ref.Repo == "" || path.Base(ref.Name) != was.Name:
		return nil, nil
	}
	return p.fetch(ctx, ref, pinnedMaxAge)
}
