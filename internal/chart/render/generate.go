package render

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"pawl.dev/pawl/internal/fault"
)

const (
	// GeneratedVersion is the version of every chart that is made from a Kustomization or plain YAML.
	GeneratedVersion = "0.0.0"
	// generatedAnnotation marks such a chart. The files in its literalFolder join the output as they are.
	// No template could promise that, since Helm deletes "<no value>" from whatever one prints.
	generatedAnnotation = "pawl.dev/generated"
	literalFolder       = "objects/"
	templatesFolder     = "templates/"
)

// Files are what a Kustomization may read. A fault from them ends the build.
type Files interface {
	fs.FS
	// RealPath returns a name with every link followed.
	RealPath(name string) (string, error)
}

// PlainYAML is a folder of manifests. Names are relative to it.
type PlainYAML struct {
	// Dir is its path, for messages.
	Dir   string
	Files []File
	// Overlays are laid over the files in order.
	Overlays []Overlay
	// Templates leaves the files in templates/ for Helm to render.
	Templates bool
	// Lenient passes over every document without apiVersion, as Fleet does.
	Lenient bool
}

// Overlay is a folder whose files add to, replace or patch those with the same relative names.
type Overlay struct {
	Dir   string
	Files []File
}

// GeneratedMetadata is the Chart.yaml to go with the files from Kustomize or ReadYAML.
func GeneratedMetadata(name string) File {
	const metadata = "apiVersion: v2\nname: %q\nversion: %s\nannotations:\n  %s: \"true\"\n"
	return File{Name: "Chart.yaml", Data: fmt.Appendf(nil, metadata, name, GeneratedVersion, generatedAnnotation)}
}

// Kustomize builds the Kustomization in dir, and returns the files of a chart that renders to its output.
func (p *Pool) Kustomize(ctx context.Context, files Files, dir string) ([]File, error) {
	return p.generate(ctx, dir, task{job: job{Kustomize: dir}, files: files})
}

// ReadYAML returns the files of a chart that renders to a folder's objects.
// Comments, layout and documents that are not objects leave no trace in them.
func (p *Pool) ReadYAML(ctx context.Context, folder PlainYAML) ([]File, error) {
	return p.generate(ctx, folder.Dir, task{job: job{YAML: &folder}})
}

func (p *Pool) generate(ctx context.Context, dir string, next task) ([]File, error) {
	done, err := p.run(ctx, "", next)
	if fault.ReasonOf(err) == ReasonLimitExceeded {
		return nil, fault.Permanent(ReasonLimitExceeded, "building %s takes more than %s, %s of memory or %s of output; "+
			"split it, and look for bases or YAML aliases that multiply",
			dir, p.options.Timeout, fault.Bytes(p.options.MemoryBytes), fault.Bytes(p.options.OutputBytes))
	}
	if err != nil {
		return nil, err
	}
	return done.Files, nil
}

// takeLiteralFiles moves a generated chart's objects to the output, so that the record holds them only once.
func takeLiteralFiles(chart *chartv2.Chart, output map[string]string) {
	if chart.Metadata.Annotations[generatedAnnotation] == "" {
		return
	}
	isLiteral := func(file *common.File) bool { return strings.HasPrefix(file.Name, literalFolder) }
	for _, file := range chart.Files {
		if isLiteral(file) {
			output[path.Join(chart.Name(), file.Name)] = string(file.Data)
		}
	}
	chart.Files = slices.DeleteFunc(slices.Clone(chart.Files), isLiteral)
	chart.Raw = slices.DeleteFunc(slices.Clone(chart.Raw), isLiteral)
}
