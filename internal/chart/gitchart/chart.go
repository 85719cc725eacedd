package gitchart

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/ignore"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

const (
	chartFile = "Chart.yaml"
	// maxMetadataBytes bounds the files that are parsed here, outside a render child.
	maxMetadataBytes = 256 << 10
	// maxIgnoreLines bounds .helmignore, since each line is tried on each file.
	maxIgnoreLines = 1000
	// maxPointerBytes is from the specification of Git LFS.
	maxPointerBytes = 1024
)

// metadata is the part of Chart.yaml, or of a lock, that dependencies need.
type metadata struct {
	Name         string       `json:"name"`
	Version      string       `json:"version"`
	Dependencies []dependency `json:"dependencies"`
}

// chart returns what helm dependency build and helm package would pack.
func (b build) chart(ctx context.Context, dir string, depth int) ([]render.File, error) {
	rules, err := b.helmIgnore(dir)
	if err != nil {
		return nil, err
	}
	files, err := b.read(dir, selection{skip: rules.Ignore})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(files, func(file render.File) bool { return file.Name == chartFile }) {
		return nil, invalid("%s has no %s, or it is excluded; correct the path or the format", dir, chartFile)
	}
	if name := pointerInUse(files); name != "" {
		return nil, invalid(
			"%s is a Git LFS pointer, and those are not fetched; commit the file itself, or list it in .helmignore",
			path.Join(dir, name))
	}
	if b.spec.Dependencies.Skip {
		return files, nil
	}
	if b.spec.FleetRules {
		if files, err = b.completeSubcharts(ctx, dir, files, depth); err != nil {
			return nil, err
		}
	}
	return b.addDependencies(ctx, dir, files, depth, subchart.suits)
}

// pointerInUse returns the name of a Git LFS pointer that may affect the release, or "".
// A logo that no template can read does not.
func pointerInUse(files []render.File) string {
	readsFiles := slices.ContainsFunc(files, func(file render.File) bool {
		return strings.Contains(file.Name, "templates/") && bytes.Contains(file.Data, []byte(".Files"))
	})
	for _, file := range files {
		if isPointer(file.Data) && (readsFiles || readByHelm.MatchString(file.Name)) {
			return file.Name
		}
	}
	return ""
}

func isPointer(data []byte) bool {
	return len(data) < maxPointerBytes && bytes.HasPrefix(data, []byte("version ")) && values.HasLFSPointer(string(data))
}

var readByHelm = regexp.MustCompile(`(^|/)(templates/|crds/|values\.(yaml|schema\.json)$|charts/[^/]+\.tgz$)`)

func (b build) helmIgnore(dir string) (*ignore.Rules, error) {
	name := path.Join(dir, ignore.HelmIgnore)
	text, err := b.tree.ReadFile(name)
	tooLong := len(text) > maxMetadataBytes || bytes.Count(text, []byte("\n")) > maxIgnoreLines
	switch {
	case fault.ReasonOf(err) != "":
		return nil, err
	case err != nil && !errors.Is(err, fs.ErrNotExist), tooLong:
		return nil, invalid("%s is not a file of at most %d lines and %d KiB; shorten it",
			name, maxIgnoreLines, maxMetadataBytes>>10)
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, invalid("%s: %w; correct the file", name, err)
	}
	rules.AddDefaults()
	return rules, nil
}

// readMetadata reads the named files that exist, later over earlier.
func readMetadata(dir string, files []render.File, names ...string) (parsed metadata, err error) {
	for _, name := range names {
		i := slices.IndexFunc(files, func(file render.File) bool { return file.Name == name })
		if i < 0 {
			continue
		}
		if len(files[i].Data) > maxMetadataBytes {
			return parsed, invalid("%s is larger than %d KiB; shorten it", path.Join(dir, name), maxMetadataBytes>>10)
		}
		if err := yaml.Unmarshal(files[i].Data, &parsed); err != nil {
			return parsed, invalid("%s: %w; correct the file", path.Join(dir, name), yamlslip.Explain(files[i].Data, err))
		}
	}
	return parsed, nil
}
