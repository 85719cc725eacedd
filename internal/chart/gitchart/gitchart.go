// Package gitchart makes a chart archive of a folder in a commit, whether that holds a
// chart, a Kustomization or plain YAML. Equal content gives equal bytes, whatever the commit.
package gitchart

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
)

// Builder holds what builds share.
type Builder struct {
	Fetcher  *source.Fetcher
	Renderer *render.Pool
}

// build is one call of Build. Its paths are clean, and relative to the root.
type build struct {
	Builder
	turn *source.Build
	reader
	spec        v1alpha1.GitSource
	credentials source.Credentials
	versions    *resolution
	// repository is the whole commit, and root the place in it of the tree that is read.
	repository *source.Tree
	root       string
}

// Chart is a packed folder.
type Chart struct {
	render.Archive
	// Resolved lists what the ranges of unlocked dependencies were resolved to.
	Resolved string
}

// Build packs the folder of repository that spec names. Of creds, only those for dependencies are used.
// Dependencies stay at the versions in keep, which is empty or the Resolved of an earlier build.
// Equal calls share one build, and so the archive must not be changed.
func (b Builder) Build(
	ctx context.Context, repository *source.Tree, spec v1alpha1.GitSource, creds source.Credentials, keep string,
) (Chart, error) {
	// These only lead to the commit.
	spec.URL, spec.Ref, spec.WebhookSecretRef = "", v1alpha1.GitRef{}, nil
	recipe, _ := json.Marshal(spec) // It holds only plain values.
	creds = creds.ForDependencies()
	run := func(ctx context.Context, turn *source.Build) (source.Archive, error) {
		versions := &resolution{earlier: strings.Fields(keep)}
		return build{Builder: b, turn: turn, spec: spec, credentials: creds, versions: versions, repository: repository}.run(ctx)
	}
	archive, err := b.Fetcher.Build(ctx, repository, string(recipe)+keep, creds, run)
	partial := spec.FleetRules && spec.Dependencies.Skip
	return Chart{render.Archive{Data: archive.Data, Digest: archive.Digest, Partial: partial}, archive.Version}, err
}

// run gives the versions of the dependencies as the archive's.
func (b build) run(ctx context.Context) (_ source.Archive, err error) {
	dirs := slices.Concat([]string{b.spec.Root, b.spec.Path}, b.spec.Overlays)
	for i, written := range dirs {
		if dirs[i], err = source.CleanPath(written); err != nil {
			return source.Archive{}, err
		}
	}
	root, dir, overlays := dirs[0], dirs[1], dirs[2:]
	tree, err := folder(b.repository, root)
	if err != nil {
		return source.Archive{}, err
	}
	if tree, err = tree.Without(b.spec.Exclude, dir, overlays...); err != nil {
		return source.Archive{}, err
	}
	if _, err := folder(tree, dir); err != nil {
		return source.Archive{}, err
	}
	b.root, b.reader = root, reader{tree: tree, spent: new(int64)}
	files, err := b.files(ctx, dir, overlays)
	if err != nil {
		return source.Archive{}, err
	}
	slices.SortFunc(files, func(a, b render.File) int { return cmp.Compare(a.Name, b.Name) })
	packed, err := b.turn.Pack(ctx, *b.spent, func() ([]byte, error) { return render.Pack(files, gzip.BestSpeed) })
	if err != nil {
		return source.Archive{}, invalid("%w", err)
	}
	packed.Version = strings.Join(b.versions.chosen, " ")
	return packed, nil
}

func folder(tree *source.Tree, name string) (*source.Tree, error) {
	found, err := tree.Folder(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, invalid("there is no folder %s; push it, or correct the path", name)
	}
	return found, err
}

func (b build) formatOf(dir string) v1alpha1.GitFormat {
	if _, err := b.tree.Lstat(path.Join(dir, chartFile)); err == nil {
		return v1alpha1.FormatChart
	}
	if render.KustomizationIn(b.tree, dir) != "" {
		return v1alpha1.FormatKustomize
	}
	return v1alpha1.FormatYAML
}

func (b build) files(ctx context.Context, dir string, overlays []string) (files []render.File, err error) {
	switch format := cmp.Or(b.spec.Format, b.formatOf(dir)); {
	case format != v1alpha1.FormatYAML && len(overlays) > 0:
		return nil, invalid("overlays are for plain YAML, and %s has the format %s; remove them, or set format to YAML",
			dir, format)
	case format == v1alpha1.FormatChart:
		return b.chart(ctx, dir, 0)
	case format == v1alpha1.FormatKustomize:
		files, err = b.Renderer.Kustomize(ctx, b.tree, dir)
		if err == nil && len(files[0].Data) == 0 && b.spec.Format == "" {
			return nil, invalid(
				"the Kustomization in %s builds no object; set format to Kustomize if the release is meant to be empty", dir)
		}
	default:
		files, err = b.plainYAML(ctx, dir, overlays)
	}
	return append(files, render.GeneratedMetadata(b.spec.ChartName)), err
}

func (b build) plainYAML(ctx context.Context, dir string, overlays []string) (files []render.File, err error) {
	plain := render.PlainYAML{Dir: dir, Templates: b.spec.RenderTemplates, Lenient: b.spec.FleetRules}
	take := func(name string) bool { return render.IsManifest(name) || plain.IsTemplate(name) }
	isOverlay := func(name string, _ fs.FileInfo) bool { return slices.Contains(overlays, path.Join(dir, name)) }
	if plain.Files, err = b.read(dir, selection{skip: isOverlay, take: take}); err != nil {
		return nil, err
	}
	for _, overlay := range overlays {
		if _, err := folder(b.tree, overlay); err != nil {
			return nil, err
		}
		if files, err = b.read(overlay, selection{take: take}); err != nil {
			return nil, err
		}
		plain.Overlays = append(plain.Overlays, render.Overlay{Dir: overlay, Files: files})
	}
	// Most likely the path is wrong or Chart.yaml was lost, and going on would delete every object.
	if files, err = b.Renderer.ReadYAML(ctx, plain); err == nil && len(files) == 0 && b.spec.Format == "" {
		return nil, invalid("%s holds no chart, Kustomization or object; "+
			"correct the path, or set format to YAML if the release is meant to be empty", dir)
	}
	return files, err
}

func invalid(format string, args ...any) error {
	return fault.Permanent(source.ReasonContentInvalid, format, args...)
}
