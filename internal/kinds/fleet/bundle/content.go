package bundle

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/chart/source"
)

const ignoreFile = ".fleetignore"

// content is the sorted paths of a bundle's files, from its folder.
type content []string

func (c content) has(name string) bool {
	_, found := slices.BinarySearch(c, name)
	return found
}

func (c content) hasFolder(dir string) bool {
	next, _ := slices.BinarySearch(c, dir+"/")
	return dir == "." || next < len(c) && within(dir, c[next])
}

func listContent(repository tree, root string, leftOut []string) (content, error) {
	var files content
	var visit func(dir string, ignored source.IgnoreRules) error
	visit = func(dir string, ignored source.IgnoreRules) error {
		entries, err := fs.ReadDir(repository.files, path.Join(root, dir))
		if err != nil {
			return problemWith(path.Join(root, dir), "%v", withoutPath(err))
		}
		if ignored, err = readIgnored(repository, path.Join(root, dir), ignored); err != nil {
			return err
		}
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			switch {
			case strings.HasPrefix(entry.Name(), ".") || ignored.Match(entry.Name(), entry.IsDir()):
			case entry.IsDir():
				err = visit(name, ignored)
			case slices.Contains(leftOut, name):
			case entry.Type()&fs.ModeSymlink != 0:
				err = checkLink(repository, root, path.Join(root, name))
				fallthrough
			default:
				files = append(files, name)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if root != "." && strings.HasPrefix(path.Base(root), ".") {
		return nil, nil
	}
	err := visit(".", nil)
	slices.Sort(files)
	return files, err
}

func checkLink(repository tree, root, link string) error {
	target, _, err := repository.resolve(link)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return problemWith(link, "it is a symlink to nothing; remove it, or list it in .fleetignore")
	case err != nil:
		return problemWith(link, "%v", err)
	case !within(root, target):
		return problemWith(link, "it is a symlink that leaves the bundle's folder; copy the file in, or list it in .fleetignore")
	}
	return nil
}

// readIgnored adds the rules of a folder to those that it inherits.
func readIgnored(repository tree, dir string, inherited source.IgnoreRules) (source.IgnoreRules, error) {
	file := path.Join(dir, ignoreFile)
	text, err := repository.read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return inherited, nil
	} else if err != nil {
		return nil, problemWith(file, "%v", err)
	}
	own, err := source.ParseIgnoreRules(text, len(inherited))
	if err != nil {
		return nil, problemWith(file, "%v; correct the file", err)
	}
	return slices.Concat(inherited, own), nil
}
