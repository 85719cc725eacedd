package standalone

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
)

// inlineLocalChart turns the path of a chart, which is relative to folder, into a form that the front end knows.
func inlineLocalChart(object *manifest.Object, folder string) error {
	resolve := func(path string) (string, error) {
		if filepath.IsAbs(path) {
			return path, nil
		}
		return filepath.Abs(filepath.Join(folder, path))
	}
	inline := func(fields map[string]any, field, from, to string) error {
		path, err := resolve(fields[from].(string))
		var archive []byte
		if err == nil {
			archive, err = readChart(path)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		delete(fields, from)
		fields[to] = base64.StdEncoding.EncodeToString(archive)
		return nil
	}
	isPath := func(field string) bool {
		text := manifest.Text(object, "spec", field)
		return strings.HasPrefix(text, ".") || strings.HasPrefix(text, "/")
	}
	spec, _ := object.Object["spec"].(map[string]any)
	var err error
	switch kind := object.GetKind(); {
	case kind == "Release" && manifest.Text(object, "spec", "chart", "path") != "":
		chart := spec["chart"].(map[string]any)
		if chart["content"] != nil {
			return errors.New("spec.chart has both path and content; remove one")
		}
		err = inline(chart, "spec.chart.path", "path", "content")
	case kind == "HelmChart" && isPath("chart") && spec["chartContent"] == nil:
		err = inline(spec, "spec.chart", "chart", "chartContent")
	case kind == "Chart" && isPath("chartName"):
		spec["chartName"], err = resolve(spec["chartName"].(string))
	}
	return err
}

func readChart(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; give a chart's folder or archive, relative to the file", err)
	case info.IsDir():
		return kinds.PackChart(path)
	case !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s is empty, over %d MiB or not a regular file; give a chart's folder or archive",
			path, maxFileBytes>>20)
	}
	return os.ReadFile(path)
}
