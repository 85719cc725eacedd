package gitchart

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

const subchartsFolder = "charts"

type dependency struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	Repository string `json:"repository"`
}

func (d dependency) accepts(name, version string) bool {
	inRange := d.Version == "" || chartutil.IsCompatibleRange(d.Version, version)
	return name == d.Name && inRange && !source.IsOtherBuild(version, d.Version)
}

// subchart is a folder or an archive in charts/.
type subchart struct{ path, name, version string }

func (s subchart) suits(d dependency) bool { return d.accepts(s.name, s.version) }

func (s subchart) isNamedBy(d dependency) bool { return s.name == d.Name }

func (s subchart) holds(file render.File) bool {
	return file.Name == s.path || source.IsBelow(file.Name, s.path)
}

// addDependencies gets each dependency that no subchart among files serves.
func (b build) addDependencies(
	ctx context.Context, dir string, files []render.File, depth int, serves func(subchart, dependency) bool,
) ([]render.File, error) {
	declared, err := readMetadata(dir, files, chartFile, "requirements.yaml")
	if err != nil || len(declared.Dependencies) == 0 {
		return files, err
	}
	lock, err := readMetadata(dir, files, "Chart.lock", "requirements.lock")
	if err != nil {
		return nil, err
	}
	present, err := b.subcharts(ctx, dir, files)
	if err != nil {
		return nil, err
	}
	for i, wanted := range declared.Dependencies {
		if wanted.Repository == "" || slices.ContainsFunc(present, func(s subchart) bool { return serves(s, wanted) }) {
			continue
		}
		place := fmt.Sprintf("%s/(dependency %d)", subchartsFolder, i)
		added, got, err := b.dependency(ctx, dir, wanted.locked(lock), place, depth)
		if err != nil {
			return nil, fmt.Errorf("dependency %s of %s: %w", wanted.Name, path.Join(dir, chartFile), err)
		}
		if !got.suits(wanted) {
			return nil, invalid("%s asks for %s %s, but its repository gives %s %s; correct the entry",
				path.Join(dir, chartFile), wanted.Name, wanted.Version, got.name, got.version)
		}
		files = append(withoutOutdated(files, present, wanted.Name, declared.Dependencies), added...)
		present = append(present, got)
	}
	return files, nil
}

// completeSubcharts adds the dependencies that the unpacked subcharts among files lack, at any depth.
func (b build) completeSubcharts(ctx context.Context, dir string, files []render.File, depth int) ([]render.File, error) {
	for _, file := range slices.Clone(files) {
		place := path.Dir(file.Name)
		if path.Base(file.Name) != chartFile || path.Dir(place) != subchartsFolder {
			continue
		}
		inside := subchart{path: place}.holds
		var own []render.File
		for _, file := range files {
			if inside(file) {
				own = append(own, render.File{Name: strings.TrimPrefix(file.Name, place+"/"), Data: file.Data})
			}
		}
		own, err := b.completeSubcharts(ctx, path.Join(dir, place), own, depth)
		if err == nil {
			own, err = b.addDependencies(ctx, path.Join(dir, place), own, depth, subchart.isNamedBy)
		}
		if err != nil {
			return nil, err
		}
		files = append(slices.DeleteFunc(files, inside), placed(place, own)...)
	}
	return files, nil
}

func placed(place string, files []render.File) []render.File {
	for i := range files {
		files[i].Name = path.Join(place, files[i].Name)
	}
	return files
}

// locked narrows a range to the lock's version, unless the lock is out of date.
func (d dependency) locked(lock metadata) dependency {
	for _, entry := range lock.Dependencies {
		if entry.Repository == d.Repository && d.accepts(entry.Name, entry.Version) {
			return entry
		}
	}
	return d
}

// withoutOutdated drops the copies of a subchart that no dependency accepts, which Helm would render as well.
func withoutOutdated(files []render.File, present []subchart, name string, declared []dependency) []render.File {
	for _, old := range present {
		if old.name == name && !slices.ContainsFunc(declared, old.suits) {
			files = slices.DeleteFunc(files, old.holds)
		}
	}
	return files
}

func (b build) subcharts(ctx context.Context, dir string, files []render.File) (found []subchart, err error) {
	for _, file := range files {
		switch parent := path.Dir(file.Name); {
		case parent == subchartsFolder && path.Ext(file.Name) == ".tgz":
			info, err := b.Renderer.Inspect(ctx, render.Archive{Data: file.Data})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path.Join(dir, file.Name), err)
			}
			found = append(found, subchart{file.Name, info.Name, info.Version})
		case path.Dir(parent) == subchartsFolder && path.Base(file.Name) == chartFile:
			own, err := readMetadata(dir, []render.File{file}, file.Name)
			if err != nil {
				return nil, err
			}
			found = append(found, subchart{parent, own.Name, own.Version})
		}
	}
	return found, nil
}

// dependency returns a subchart's files, named so that they lie at place.
func (b build) dependency(
	ctx context.Context, dir string, wanted dependency, place string, depth int,
) ([]render.File, subchart, error) {
	if relative, isLocal := strings.CutPrefix(wanted.Repository, "file://"); isLocal {
		return b.localDependency(ctx, dir, relative, place, depth)
	}
	if !strings.Contains(wanted.Repository, "://") {
		return nil, subchart{}, invalid("its repository is a name that only your helm knows; write the address")
	}
	ref, creds := source.Ref{Repo: wanted.Repository, Name: wanted.Name, Version: wanted.Version}, b.credentials.Anonymous()
	settings := b.spec.Dependencies
	pattern, err := regexp.Compile(settings.URLPattern)
	if err != nil {
		return nil, subchart{}, fault.Permanent(source.ReasonInvalidReference, "git.dependencies.urlPattern: %w; correct it", err)
	}
	// The slash lets a pattern close off its host, whether or not Chart.yaml ends the address with one.
	if matchesStart(pattern, wanted.Repository) || matchesStart(pattern, wanted.Repository+"/") {
		ref.PlainHTTP, ref.InsecureSkipTLSVerify = settings.PlainHTTP, settings.InsecureSkipTLSVerify
		if settings.URLPattern != "" {
			creds = b.credentials
		}
	}
	fetched, err := b.fetch(ctx, ref, creds)
	if err != nil {
		return nil, subchart{}, remedy.Dependency.Error(err)
	}
	info, err := b.Renderer.Inspect(ctx, render.Archive{Data: fetched.Data, Digest: fetched.Digest})
	if err != nil {
		return nil, subchart{}, err
	}
	file := render.File{Name: place + ".tgz", Data: fetched.Data}
	return []render.File{file}, subchart{file.Name, info.Name, info.Version}, b.spend(len(file.Data))
}

func matchesStart(pattern *regexp.Regexp, text string) bool {
	match := pattern.FindStringIndex(text)
	return match != nil && match[0] == 0
}

func (b build) localDependency(ctx context.Context, dir, relative, place string, depth int) ([]render.File, subchart, error) {
	if depth >= render.MaxArchiveDepth {
		return nil, subchart{}, invalid("dependencies nest more than %d deep; remove the one that leads in a circle",
			render.MaxArchiveDepth)
	}
	dir, err := b.tree.RealPath(dir)
	if err != nil {
		return nil, subchart{}, err
	}
	if _, err := b.tree.Folder(path.Join(dir, relative)); err != nil && b.spec.FleetRules {
		// Fleet packs a dependency from its clone, where nothing is hidden.
		root, err := b.repository.RealPath(b.root)
		if err != nil {
			return nil, subchart{}, err
		}
		b.tree, b.root, dir = b.repository, ".", path.Join(root, dir)
	}
	if dir, err = source.CleanPath(path.Join(dir, relative)); err != nil || path.IsAbs(relative) {
		return nil, subchart{}, fault.Permanent(source.ReasonPathRefused,
			"file://%s leaves the repository or its root; write a relative path that stays inside", relative)
	}
	if _, err := folder(b.tree, dir); err != nil {
		return nil, subchart{}, err
	}
	files, err := b.chart(ctx, dir, depth+1)
	if err != nil {
		return nil, subchart{}, err
	}
	own, err := readMetadata(dir, files, chartFile)
	return placed(place, files), subchart{place, own.Name, own.Version}, err
}

// resolution stands in for the lock that a chart lacks. Each entry is NAME@VERSION, in the order of fetching.
type resolution struct{ earlier, chosen []string }

// take uses up the first earlier version that suits a dependency, and returns it, or "".
func (r *resolution) take(wanted dependency) string {
	for i, entry := range r.earlier {
		if name, version, _ := strings.Cut(entry, "@"); wanted.accepts(name, version) {
			r.earlier = slices.Delete(r.earlier, i, i+1)
			return version
		}
	}
	return ""
}

// fetch gets a dependency. A range gives what it gave before, for as long as the repository lists that.
func (b build) fetch(ctx context.Context, ref source.Ref, creds source.Credentials) (source.Archive, error) {
	if !ref.Floating() {
		return b.turn.Fetch(ctx, ref, creds)
	}
	kept := ref
	if version := b.versions.take(dependency{Name: ref.Name, Version: ref.Version}); version != "" {
		kept.Version = version
	}
	fetched, err := b.turn.Fetch(ctx, kept, creds)
	if source.IsUnlisted(err) && kept.Version != ref.Version {
		fetched, err = b.turn.Fetch(ctx, ref, creds)
	}
	b.versions.chosen = append(b.versions.chosen, ref.Name+"@"+fetched.Version)
	return fetched, err
}
