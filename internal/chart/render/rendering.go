package render

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"pawl.dev/pawl/internal/fault"
)

const (
	notesFile     = "NOTES.txt"
	largestToName = 5
)

// rendering is one render, in the child. Its steps follow those of helm install.
type rendering struct {
	source      *loadedChart
	partial     bool
	version     string
	request     *Request
	loadSchema  func(address string) ([]byte, error)
	functions   template.FuncMap
	lookup      lookupFunction
	outputBytes int64
	warnings    *warningLog
}

func (r rendering) run() (*Result, error) {
	chart := copyChart(r.source.pristine)
	chart.Metadata.Version = cmp.Or(r.version, chart.Metadata.Version)
	if err := r.checkInstallable(chart); err != nil {
		return nil, err
	}
	if chart.Metadata.Deprecated {
		r.warnings.add(fmt.Sprintf("chart %s is deprecated", chart.Name()))
	}
	scope, err := r.templateScope(chart)
	if err != nil {
		return nil, err
	}
	if r.functions["lookup"] = r.lookup; !r.request.SkipCRDs {
		r.functions["lookup"] = findingOwnCRDs(r.lookup, chart)
	}
	if r.request.AsHelm3 {
		if scope["Values"], err = helm3Values(chart, r.request.Values); err != nil {
			return nil, err
		}
	}
	files, err := r.execute(chart, scope)
	if err != nil {
		return nil, err
	}

	takeLiteralFiles(chart, files)
	result := &Result{LargestFiles: largestFiles(chart, files), Notes: takeNotes(chart, files)}
	var inCRDs int
	result.CRDs, inCRDs = r.source.listCRDs(chart)
	documents := splitDocuments(files)
	if r.request.AsHelm3 {
		trimAsHelm3(documents)
	}
	if countObjects(documents)+inCRDs > MaxObjects {
		return nil, TooManyObjects()
	}
	if documents, err = r.postRender(chart.Name(), documents); err != nil {
		return nil, err
	}
	if result.Manifest, result.Hooks, err = assemble(documents); err != nil {
		return nil, err
	}
	if result.Warnings = r.warnings.list(); r.request.OutputOnly {
		return result, nil
	}
	if result.StoredChart, err = json.Marshal(chart); err != nil {
		return nil, fault.Permanent(ReasonChartInvalid, "the chart cannot be stored as JSON: %w; correct its values.yaml", err)
	}
	return result, nil
}

func (r rendering) postRender(chartName string, documents []document) (_ []document, err error) {
	if r.request.Kustomization != nil {
		if documents, err = r.request.Kustomization.apply(chartName, documents); err != nil {
			return nil, err
		}
	}
	if r.request.PostRender != nil {
		if documents, err = r.request.PostRender.apply(chartName, documents, r.request.AsHelm3); err != nil {
			return nil, err
		}
	}
	documents, err = applyPatches(documents, r.request.Patches, r.request.Namespace, r.warnings)
	if err != nil || !r.request.ForceNamespace {
		return documents, err
	}
	return forceNamespace(documents, r.request.Namespace)
}

func (r rendering) checkInstallable(chart *chartv2.Chart) error {
	if chart.Metadata.Type == "library" {
		return fault.Permanent(ReasonChartInvalid,
			"%s is a library chart, which cannot be installed; choose an application chart that depends on it", chart.Name())
	}
	var missing []string
	for _, wanted := range chart.Metadata.Dependencies {
		isWanted := func(subchart *chartv2.Chart) bool { return subchart.Name() == wanted.Name }
		if !slices.ContainsFunc(chart.Dependencies(), isWanted) {
			missing = append(missing, wanted.Name)
		}
	}
	if len(missing) > 0 && r.partial {
		r.warnings.add(fmt.Sprintf("chart %s is deployed without %s, missing from its charts/ folder",
			chart.Name(), strings.Join(missing, ", ")))
	} else if len(missing) > 0 {
		return fault.Permanent(ReasonChartInvalid,
			"chart %s depends on %s, missing from its charts/ folder; run helm dependency build and package it again",
			chart.Name(), strings.Join(missing, ", "))
	}
	kubeVersion := r.request.Capabilities.KubeVersion
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, kubeVersion) {
		return fault.Permanent(ReasonKubeVersionUnsupported,
			"chart %s needs Kubernetes %s and the cluster runs %s; choose another version of the chart, or upgrade the cluster",
			chart.Name(), wanted, kubeVersion)
	}
	return nil
}

// templateScope settles which subcharts are enabled, altering chart, and
// returns the dot that templates see.
func (r rendering) templateScope(chart *chartv2.Chart) (common.Values, error) {
	if err := chartutil.ProcessDependencies(chart, r.request.Values); err != nil {
		return nil, unmergeableValues(err)
	}
	capabilities, err := r.capabilities(chart)
	if err != nil {
		return nil, err
	}
	release := common.ReleaseOptions{
		Name:      r.request.ReleaseName,
		Namespace: r.request.Namespace,
		Revision:  r.request.Revision,
		IsInstall: r.request.IsInstall,
		IsUpgrade: !r.request.IsInstall,
	}
	// Helm's own validation would follow a $ref to any file or URL.
	const skipValidation = true
	supplied := withSubchartTables(chart, r.request.Values)
	scope, err := valuesutil.ToRenderValuesWithSchemaValidation(chart, supplied, release, capabilities, skipValidation)
	if err != nil {
		return nil, unmergeableValues(err)
	}
	if r.request.SkipSchemaValidation {
		return scope, nil
	}
	return scope, r.validate(chart, scope["Values"].(common.Values))
}

// execute returns the output of each template by its path.
func (r rendering) execute(chart *chartv2.Chart, scope common.Values) (map[string]string, error) {
	files, err := engine.Engine{CustomTemplateFuncs: r.functions}.RenderWithContext(context.Background(), chart, scope)
	if err != nil {
		return nil, templateFailed(err)
	}
	// The parent would refuse the result anyway, but parsing it first is slow.
	var total int64
	for _, text := range files {
		total += int64(len(text))
	}
	if total > r.outputBytes {
		return nil, outputTooLarge(r.outputBytes)
	}
	return files, nil
}

// takeNotes removes all notes from files and returns those of the root chart.
func takeNotes(chart *chartv2.Chart, files map[string]string) string {
	notes := files[path.Join(chart.Name(), "templates", notesFile)]
	for name := range files {
		if strings.HasSuffix(name, notesFile) {
			delete(files, name)
		}
	}
	return notes
}

// largestFiles leaves out the files of subcharts, which a record does not hold.
func largestFiles(chart *chartv2.Chart, rendered map[string]string) []FileSize {
	var sizes []FileSize
	for _, file := range chart.Raw {
		if !strings.HasPrefix(file.Name, "charts/") {
			sizes = append(sizes, FileSize{Name: path.Join(chart.Name(), file.Name), Bytes: len(file.Data)})
		}
	}
	for name, text := range rendered {
		sizes = append(sizes, FileSize{Name: name + " (rendered)", Bytes: len(text)})
	}
	slices.SortFunc(sizes, func(a, b FileSize) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
	return sizes[:min(len(sizes), largestToName)]
}
