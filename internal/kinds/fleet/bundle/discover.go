// Package bundle reads a repository or a HelmOp as Fleet does, and translates each bundle into a ReleaseSet.
// It reaches no cluster and no network, and runs no template.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

// Bundle is a folder, or a HelmOp, that becomes one Helm release on each of its clusters.
type Bundle struct {
	// Name is the one that fleet.yaml gives or else, and also when that cannot be read, the derived one.
	Name string
	// Dir is the folder, from the repository's root. It is empty for a HelmOp.
	Dir string
	// File is the options file under Dir that the GitRepo names, if any.
	// With Dir it identifies a bundle whose name cannot be read.
	File string
	// Warnings name the keys that have no effect, or another than in Fleet.
	Warnings []Problem
	// Err says why the bundle is unusable. What was generated from it before must stay.
	Err error

	// root is Dir without symlinks.
	root    string
	config  config
	origin  place
	content content
	// kustomizations holds, by kustomize.dir, the files that a chart's Kustomization reads.
	kustomizations map[string]map[string]string
}

// ErrNoBundles is the one error of Discover that follows a complete scan.
var ErrNoBundles = errors.New("the repository has nothing to deploy at the GitRepo's paths; check spec.paths and spec.bundles")

// Discover finds and reads a GitRepo's bundles, and returns them in order of name. An error in one of them is its Err.
// Discover's own error means that nothing is known, and so nothing may be pruned.
// Symlinks are followed only if files is an fs.ReadLinkFS.
func Discover(files fs.FS, repo *fleetv1.GitRepo) ([]Bundle, error) {
	repository := tree{files}
	found, err := locate(repository, repo.Spec)
	if err != nil {
		return nil, err
	}
	var bundles []Bundle
	for _, at := range found {
		bundle := Bundle{Name: DerivedName(repo.Name, at.dir, at.file), Dir: at.dir, File: at.file}
		if bundle.Err = bundle.read(repository); bundle.Err != nil || !bundle.empty() {
			bundles = append(bundles, bundle)
		}
	}
	if len(bundles) == 0 {
		return nil, ErrNoBundles
	}
	slices.SortStableFunc(bundles, func(a, b Bundle) int { return cmp.Compare(a.Name, b.Name) })
	refuseCollisions(bundles)
	return bundles, nil
}

type location struct{ dir, file string }

func locate(repository tree, spec fleetv1.GitRepoSpec) ([]location, error) {
	found, err := listed(spec.Bundles)
	if len(spec.Bundles) == 0 {
		found, err = searched(repository, spec.Paths)
	}
	slices.SortFunc(found, func(a, b location) int { return cmp.Or(cmp.Compare(a.dir, b.dir), cmp.Compare(a.file, b.file)) })
	return slices.Compact(found), err
}

func listed(entries []fleetv1.BundlePath) ([]location, error) {
	var found []location
	for i, entry := range entries {
		dir := relative(entry.Base)
		if !within(".", dir) {
			return nil, fmt.Errorf("spec.bundles[%d].base %q: %w", i, entry.Base, errOutside)
		}
		found = append(found, location{dir, entry.Options})
	}
	return found, nil
}

func searched(repository tree, patterns []string) ([]location, error) {
	if len(patterns) == 0 {
		patterns = []string{"."}
	}
	var found []location
	for i, pattern := range patterns {
		under, err := searchPattern(repository, relative(pattern))
		if err != nil {
			return nil, fmt.Errorf("spec.paths[%d] %q: %w", i, pattern, err)
		}
		found = append(found, under...)
	}
	return found, nil
}

func searchPattern(repository tree, pattern string) ([]location, error) {
	if !within(".", pattern) {
		return nil, errOutside
	}
	dirs, err := repository.glob(pattern)
	if err != nil {
		return nil, err
	}
	var found []location
	for _, dir := range dirs {
		resolved, _, err := repository.resolve(dir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		under, loose, err := search(repository, dir, resolved)
		if err != nil {
			return nil, err
		}
		if found = append(found, under...); loose {
			found = append(found, location{dir: dir})
		}
	}
	return found, nil
}

// search returns the folders with a fleet.yaml, and whether any YAML file lies outside them all.
func search(repository tree, dir, resolved string) (found []location, loose bool, err error) {
	entries, err := fs.ReadDir(repository.files, resolved)
	if err != nil {
		return nil, false, err
	}
	isBundle := false
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() {
			isBundle = isBundle || slices.Contains(configNames, name)
			loose = loose || path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
		} else if name != ".git" {
			under, looseUnder, err := search(repository, path.Join(dir, name), path.Join(resolved, name))
			if err != nil {
				return nil, false, err
			}
			found, loose = append(found, under...), loose || looseUnder
		}
	}
	if isBundle {
		return append(found, location{dir: dir}), false, nil
	}
	return found, loose, nil
}

// refuseCollisions stops every bundle whose name another has too, since either could be the one that is running.
func refuseCollisions(bundles []Bundle) {
	const shown = 5
	folders := map[string][]string{}
	for _, b := range bundles {
		folders[b.Name] = append(folders[b.Name], path.Join(b.Dir, b.File))
	}
	for i, b := range bundles {
		if same := folders[b.Name]; len(same) > 1 && b.Err == nil {
			bundles[i].Err = b.origin.key("name").problem("%d bundles are named %s (%s); give each its own name in fleet.yaml",
				len(same), b.Name, strings.Join(same[:min(len(same), shown)], ", "))
		}
	}
}
