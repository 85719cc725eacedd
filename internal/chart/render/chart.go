package render

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helmarchive "helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"pawl.dev/pawl/internal/fault"
)

// loadedChart is a chart with what has been worked out about it so far.
type loadedChart struct {
	// pristine is never given to Helm, which alters the charts that it renders.
	pristine     *chartv2.Chart
	digest       string
	info         ChartInfo
	bytes        int64
	schemas      map[string]*valuesSchema // by the schema's text
	crdAPIs      map[*common.File][]string
	crdSummaries map[*common.File]crdSummary
}

func loadChart(digest string, archive []byte) (*loadedChart, error) {
	var budget archiveBudget
	if err := budget.walk(bytes.NewReader(archive), 0); err != nil {
		return nil, err
	}
	chart, err := loadArchive(archive)
	if err != nil {
		if again := (archiveBudget{explain: true}); again.walk(bytes.NewReader(archive), 0) == nil && again.slip != nil {
			return nil, fault.Permanent(ReasonChartInvalid, "cannot load the chart: %w", again.slip)
		}
		return nil, fault.Permanent(ReasonChartInvalid,
			"cannot load the chart: %w; check that it is an archive made by helm package and that helm lint accepts it", err)
	}
	if version := chart.Metadata.APIVersion; version != chartv2.APIVersionV1 && version != chartv2.APIVersionV2 {
		return nil, fault.Permanent(ReasonChartInvalid,
			"Chart.yaml has apiVersion %q, which is not supported; use v2 or v1", version)
	}
	sortSubcharts(chart)
	return &loadedChart{
		pristine: chart,
		digest:   digest,
		info: ChartInfo{
			Name: chart.Name(), Version: chart.Metadata.Version, AppVersion: chart.AppVersion(),
			ContentDigest: contentDigest(chart),
		},
		bytes:        budget.bytes,
		schemas:      map[string]*valuesSchema{},
		crdAPIs:      map[*common.File][]string{},
		crdSummaries: map[*common.File]crdSummary{},
	}, nil
}

// loadArchive is Helm's, less the spare room in its buffers, which can be as large as the files.
func loadArchive(data []byte) (*chartv2.Chart, error) {
	files, err := helmarchive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		file.Data = bytes.Clone(file.Data)
	}
	return loader.LoadFiles(files)
}

// sortSubcharts replaces the loader's random order, so that children agree.
func sortSubcharts(chart *chartv2.Chart) {
	slices.SortFunc(chart.Dependencies(), func(a, b *chartv2.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Metadata.Version, b.Metadata.Version))
	})
	for _, subchart := range chart.Dependencies() {
		sortSubcharts(subchart)
	}
}

var lockTime = regexp.MustCompile(`(?m)^generated:.*\n?`)

// contentDigest is stored on releases: any change to it upgrades them all.
// A subchart counts by its own digest, so it may be a folder or an archive.
func contentDigest(chart *chartv2.Chart) string {
	files := slices.Clone(chart.Raw)
	slices.SortStableFunc(files, func(a, b *common.File) int { return cmp.Compare(a.Name, b.Name) })
	hash := sha256.New()
	for _, file := range files {
		// Helm keeps a subchart's provenance file among the parent's files.
		if strings.HasPrefix(file.Name, "charts/") && path.Ext(file.Name) != ".prov" {
			continue
		}
		data := file.Data
		if file.Name == "Chart.lock" || file.Name == "requirements.lock" {
			data = lockTime.ReplaceAll(data, nil)
		}
		fmt.Fprintf(hash, "file %d %d\n%s", len(file.Name), len(data), file.Name)
		hash.Write(data)
	}
	var subcharts []string
	for _, subchart := range chart.Dependencies() {
		subcharts = append(subcharts, contentDigest(subchart))
	}
	slices.Sort(subcharts)
	for _, digest := range subcharts {
		fmt.Fprintf(hash, "chart %s\n", digest)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// copyChart copies what dependency processing alters. Files are shared, and so
// are default values, which Helm copies before it merges them.
func copyChart(original *chartv2.Chart) *chartv2.Chart {
	chart, metadata := *original, *original.Metadata
	chart.Metadata = &metadata
	metadata.Dependencies = slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	chart.SetDependencies()
	for _, subchart := range original.Dependencies() {
		chart.AddDependency(copyChart(subchart))
	}
	return &chart
}

const (
	cachedCharts     = 32
	cachedChartBytes = 32 << 20
)

// chartCache holds the charts that a child used last, the latest first.
type chartCache []*loadedChart

func (c chartCache) get(digest string) *loadedChart {
	for i, entry := range c {
		if entry.digest == digest {
			copy(c[1:], c[:i])
			c[0] = entry
			return entry
		}
	}
	return nil
}

// add always keeps the new chart, since its render usually comes next.
func (c *chartCache) add(chart *loadedChart) {
	kept, total := chartCache{chart}, chart.bytes
	for _, entry := range *c {
		if total += entry.bytes; total > cachedChartBytes || len(kept) == cachedCharts {
			break
		}
		kept = append(kept, entry)
	}
	*c = kept
}
