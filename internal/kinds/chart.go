package kinds

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/yamlslip"
)

// PackChart gives equal bytes for equal files, whatever their times and modes.
// Helm's loader applies .helmignore, and walks in order of name.
func PackChart(folder string) ([]byte, error) {
	chart, err := loader.LoadDir(folder)
	if err != nil {
		for _, name := range []string{"Chart.yaml", "values.yaml"} {
			if text, _ := os.ReadFile(filepath.Join(folder, name)); strings.Contains(err.Error(), name) && yamlslip.Find(text) != nil {
				return nil, fmt.Errorf("%s: %w", filepath.Join(folder, name), yamlslip.Find(text))
			}
		}
		return nil, fmt.Errorf("%s is not a chart: %w; check it with helm lint", folder, err)
	}
	files := make([]render.File, len(chart.Raw))
	for i, file := range chart.Raw {
		files[i] = render.File{Name: file.Name, Data: file.Data}
	}
	return render.Pack(files, gzip.DefaultCompression)
}

// DecodeContent reads an inline chart. Text that is not base64 is passed on as
// it is, so that the source refuses it with the remedy.
func DecodeContent(text string) []byte {
	archive, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || len(archive) == 0 {
		return []byte(text)
	}
	return archive
}
