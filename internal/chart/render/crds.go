package render

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"pawl.dev/pawl/internal/fault"
)

// CRDFile is a file in crds/, without its text. That is often most of a chart, and an upgrade seldom needs it.
type CRDFile struct {
	// Name is its path from the root chart's name.
	Name   string
	Digest [sha256.Size]byte
}

// ReadCRDs returns the text of files that a render of the chart has listed. Its error is a fault, unless ctx ended first.
func (p *Pool) ReadCRDs(ctx context.Context, chart Archive, files []CRDFile) ([]File, error) {
	if len(files) == 0 {
		return nil, nil
	}
	chart = chart.withDigest()
	key := fmt.Sprintf("%s/crds/%x", chart.Digest, sha256.Sum256(fmt.Append(nil, files)))
	done, err := p.run(ctx, key, task{job: job{CRDs: files}, archive: chart})
	if err != nil {
		return nil, err
	}
	return done.Files, nil
}

// crdSummary is what each render needs of a file in crds/.
type crdSummary struct {
	digest  [sha256.Size]byte
	objects int
}

func (c *loadedChart) summaryOf(file *common.File) crdSummary {
	summary, known := c.crdSummaries[file]
	if !known {
		documents := splitDocuments(map[string]string{file.Name: string(file.Data)})
		summary = crdSummary{digest: sha256.Sum256(file.Data), objects: countObjects(documents)}
		c.crdSummaries[file] = summary
	}
	return summary
}

// listCRDs is for a copy of the chart whose subcharts are settled. It also returns about how many objects the files hold.
func (c *loadedChart) listCRDs(settled *chartv2.Chart) (files []CRDFile, objects int) {
	for _, crd := range settled.CRDObjects() {
		summary := c.summaryOf(crd.File)
		files, objects = append(files, CRDFile{Name: crd.Filename, Digest: summary.digest}), objects+summary.objects
	}
	return files, objects
}

// readCRDs goes by digests, since a name may hold a subchart's alias.
func (c *loadedChart) readCRDs(wanted []CRDFile) (files []File, err error) {
	all := c.pristine.CRDObjects()
	for _, file := range wanted {
		i := slices.IndexFunc(all, func(crd chartv2.CRD) bool { return c.summaryOf(crd.File).digest == file.Digest })
		if i < 0 {
			return nil, fault.Permanent(ReasonChartInvalid, "chart %s lacks %s", c.info.Name, file.Name)
		}
		files = append(files, File{Name: file.Name, Data: all[i].File.Data})
	}
	return files, nil
}
