package bundle

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"

	"pawl.dev/pawl/internal/chart/values"
)

// read fills in everything that needs the repository's files.
func (b *Bundle) read(repository tree) error {
	b.origin = place{file: b.Dir}
	root, info, err := repository.resolve(b.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !info.IsDir():
		return problemWith(b.Dir, "the repository has no such folder; correct or remove its entry in spec.bundles")
	case err != nil:
		return problemWith(b.Dir, "%v", err)
	}
	b.root = root

	var warnings problems
	defer func() {
		slices.SortStableFunc(warnings, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
		b.Warnings = warnings
	}()
	if err := b.readConfig(repository, &warnings); err != nil {
		return err
	}
	if err := b.check(&warnings); err != nil {
		return err
	}
	if err := b.readValuesFiles(repository, &warnings); err != nil {
		return err
	}
	if b.content, err = listContent(repository, b.root, b.leftOut()); err != nil {
		return err
	}
	b.inheritCharts()
	if err := b.checkLayouts(&warnings); err != nil {
		return err
	}
	return b.readKustomizations(repository)
}

func (b *Bundle) readConfig(repository tree, warnings *problems) error {
	names := configNames
	if b.File != "" {
		names = []string{b.File}
	}
	for _, name := range names {
		file := path.Join(b.Dir, name)
		text, err := repository.read(path.Join(b.root, name))
		if errors.Is(err, fs.ErrNotExist) {
			if _, err := fs.Lstat(repository.files, path.Join(b.root, name)); err != nil && b.File == "" {
				continue
			}
			return problemWith(file, "the repository has no such file; add it, or correct the entry or symlink that names it")
		} else if err != nil {
			return problemWith(file, "%v", err)
		}
		if b.origin, err = decode(file, text, &b.config, warnings); err != nil {
			return err
		}
		for i := range b.config.Targets {
			b.config.Targets[i].origin = b.origin.key("targets").item(i)
		}
		for i := range b.config.Customizations {
			b.config.Customizations[i].origin = b.origin.key("targetCustomizations").item(i)
		}
		b.config.Customizations, b.config.Targets = slices.Concat(b.config.Targets, b.config.Customizations), nil
		return nil
	}
	return nil
}

// block is the top level or one customization.
type block struct {
	*options
	origin place
	top    bool
}

func (b *Bundle) blocks() []block {
	blocks := []block{{&b.config.options, b.origin, true}}
	for i := range b.config.Customizations {
		blocks = append(blocks, block{&b.config.Customizations[i].options, b.config.Customizations[i].origin, false})
	}
	return blocks
}

func (b *Bundle) readValuesFiles(repository tree, warnings *problems) error {
	for _, block := range b.blocks() {
		at := block.origin.key("helm").key("valuesFiles")
		for i, name := range block.helm().ValuesFiles {
			if block.top && !block.namesChart() {
				warnings.add(at.that(
					`has no effect without helm.chart or helm.repo, as in Fleet; set chart to "." for a chart in this folder`))
				break
			}
			text, err := repository.read(path.Join(b.root, name))
			if errors.Is(err, fs.ErrNotExist) {
				return at.item(i).that("names %s, which does not exist; the path starts at the bundle's folder", name)
			} else if err != nil {
				return at.item(i).that("names %s: %v", name, err)
			}
			var read values.Values
			if _, err := decode(path.Join(b.Dir, name), text, &read, warnings); err != nil {
				return err
			}
			block.Helm.Values = values.Merge(block.Helm.Values, read)
		}
	}
	return nil
}

// leftOut lists the files that configure the bundle and so are no part of it. Fleet also takes each values file's
// base name for a path, so charts/web/values.yaml hides a values.yaml beside fleet.yaml.
func (b *Bundle) leftOut() []string {
	names := []string{configNames[0], b.File}
	for _, block := range b.blocks() {
		for _, name := range block.helm().ValuesFiles {
			names = append(names, name, path.Base(name))
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "." || !fs.ValidPath(name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// inheritCharts completes the chart of each customization that has a helm block, before any merge as Fleet does.
// With AllMatches, a later helm block therefore undoes an earlier one's version.
func (b *Bundle) inheritCharts() {
	top := b.config.helm()
	for _, customization := range b.config.Customizations {
		if helm := customization.Helm; helm != nil {
			helm.Chart = cmp.Or(helm.Chart, top.Chart)
			helm.Repo = cmp.Or(helm.Repo, top.Repo)
			helm.Version = cmp.Or(helm.Version, top.Version)
		}
	}
}

func (b *Bundle) empty() bool {
	return len(b.content) == 0 && !slices.ContainsFunc(b.blocks(), func(block block) bool { return block.namesChart() })
}
