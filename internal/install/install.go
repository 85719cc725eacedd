// Package install prints the manifests that install Pawl.
package install

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"

	"pawl.dev/pawl/deploy"
)

// CRDs returns the definitions of the kinds in an API group, as YAML documents.
func CRDs(group string) string {
	var text strings.Builder
	// Neither can fail on embedded files.
	names, _ := fs.Glob(deploy.Files, "crds/"+group+"_*.yaml")
	for _, name := range names {
		definition, _ := deploy.Files.ReadFile(name)
		text.Write(definition)
	}
	return text.String()
}

const namespace = "pawl-system"

// Controller describes the objects that run Pawl in a cluster, as values of its chart.
type Controller struct {
	Image string `json:"image"`
	// Flags are passed to pawl controller.
	Flags     []string  `json:"extraArgs,omitempty"`
	Bootstrap Bootstrap `json:"bootstrap"`
}

// Bootstrap makes the pod start with no pod network, reaching the API server at Host and Port.
type Bootstrap struct {
	Enabled bool   `json:"enabled"`
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
}

// Write prints the namespace and the chart's objects as YAML documents.
func (c Controller) Write(ctx context.Context, out io.Writer) error {
	rendered, err := c.render(ctx)
	if err != nil {
		return fmt.Errorf("render Pawl's chart: %w", err)
	}
	documents := []string{"apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + namespace}
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if path.Ext(name) == ".yaml" {
			documents = append(documents, strings.TrimSpace(rendered[name]))
		}
	}
	_, err = fmt.Fprintf(out, "---\n%s\n", strings.Join(documents, "\n---\n"))
	return err
}

func (c Controller) render(ctx context.Context) (map[string]string, error) {
	own, err := loadChart()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	values, err := common.ReadValues(text)
	if err != nil {
		return nil, err
	}
	release := common.ReleaseOptions{Name: "pawl", Namespace: namespace, Revision: 1, IsInstall: true}
	scope, err := valuesutil.ToRenderValues(own, values, release, nil)
	if err != nil {
		return nil, err
	}
	return engine.Engine{}.RenderWithContext(ctx, own, scope)
}

func loadChart() (*chart.Chart, error) {
	var files []*archive.BufferedFile
	err := fs.WalkDir(deploy.Files, "chart", func(name string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		content, err := deploy.Files.ReadFile(name)
		files = append(files, &archive.BufferedFile{Name: strings.TrimPrefix(name, "chart/"), Data: content})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}
