package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

const maxLinks = 40

var errOutside = errors.New("it leads out of the repository; keep paths and symlinks inside it")

// tree is a repository's files. It follows symlinks itself, so that no file system can be led out of the repository.
type tree struct{ files fs.FS }

// resolve returns the path without symlinks that name stands for, and what is there.
func (t tree) resolve(name string) (string, fs.FileInfo, error) {
	resolved, pending, links := ".", strings.Split(name, "/"), 0
	for len(pending) > 0 {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		if !within(".", next) {
			return "", nil, errOutside
		}
		info, err := fs.Lstat(t.files, next)
		if err != nil {
			return "", nil, withoutPath(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			if !info.IsDir() && len(pending) > 0 {
				return "", nil, fs.ErrNotExist
			}
			resolved = next
			continue
		}
		target, err := fs.ReadLink(t.files, next)
		switch links++; {
		case err != nil:
			return "", nil, withoutPath(err)
		case path.IsAbs(target):
			return "", nil, errOutside
		case links > maxLinks:
			return "", nil, errors.New("its symlinks form a loop; remove one of them")
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	info, err := fs.Lstat(t.files, resolved)
	return resolved, info, withoutPath(err)
}

func (t tree) read(name string) ([]byte, error) {
	resolved, info, err := t.resolve(name)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder, where a file is needed")
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("it is larger than %d MiB; split it, or move the data to a ConfigMap", maxFileSize>>20)
	}
	text, err := fs.ReadFile(t.files, resolved)
	return text, withoutPath(err)
}

// glob returns the folders that a pattern matches, as it spells them. One that cannot be resolved is included,
// so that it is reported and not taken for removed.
func (t tree) glob(pattern string) ([]string, error) {
	matches := []string{"."}
	for part := range strings.SplitSeq(pattern, "/") {
		if _, err := path.Match(part, ""); err != nil {
			return nil, errors.New("it is not a valid pattern; close each [ and escape a literal one with a backslash")
		}
		var next []string
		for _, parent := range matches {
			resolved, _, err := t.resolve(parent)
			if err != nil || part == "." {
				next = append(next, parent)
				continue
			}
			entries, err := fs.ReadDir(t.files, resolved)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				child := path.Join(parent, entry.Name())
				if matched, _ := path.Match(part, entry.Name()); matched && t.mayBeFolder(child) {
					next = append(next, child)
				}
			}
		}
		matches = next
	}
	return matches, nil
}

func (t tree) mayBeFolder(name string) bool {
	_, info, err := t.resolve(name)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return info.IsDir()
}

// within reports whether a clean path is dir or lies below it.
func within(dir, name string) bool {
	if dir == "." {
		return name != ".." && !strings.HasPrefix(name, "../")
	}
	return name == dir || strings.HasPrefix(name, dir+"/")
}

// relative cleans a path as Fleet does, for which a leading slash means nothing.
func relative(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// withoutPath leaves the cause, since a Problem names the file.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
