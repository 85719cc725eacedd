package gitchart

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
)

// entryBytes is charged for each name that is looked at, as a tar header would be.
const entryBytes = 512

// reader reads folders within one budget, since links and dependencies can name the same files again and again.
type reader struct {
	tree  *source.Tree
	spent *int64
}

// selection chooses by names that are relative to the folder being read. A nil function leaves nothing out.
type selection struct {
	// skip leaves out a file, a folder, or a link wherever it leads.
	skip func(name string, info fs.FileInfo) bool
	// take is asked about the files that remain.
	take func(name string) bool
}

func (r reader) spend(size int) error {
	if *r.spent += int64(size); *r.spent > render.MaxChartBytes {
		return invalid("the folder comes to more than %d MiB, with its links and dependencies; "+
			"exclude large files, or list them in .helmignore", render.MaxChartBytes>>20)
	}
	return nil
}

// read returns the files below dir, following links.
func (r reader) read(dir string, choose selection) ([]render.File, error) {
	w := walk{reader: r, selection: choose, dir: dir}
	err := w.folder(".", nil)
	return w.files, err
}

type walk struct {
	reader
	selection
	dir   string
	files []render.File
}

// folder is given the real paths of the folders that lead to it.
func (w *walk) folder(name string, above []string) error {
	realPath, err := w.tree.RealPath(path.Join(w.dir, name))
	if err != nil {
		return err
	}
	if slices.Contains(above, realPath) {
		return fault.Permanent(source.ReasonPathRefused,
			"the link %s leads to a folder that holds it; remove it, or point it elsewhere", path.Join(w.dir, name))
	}
	// A submodule would pass for an empty folder, and its objects for deleted ones.
	if _, err := w.tree.Folder(realPath); err != nil {
		return err
	}
	entries, err := w.tree.ReadDir(realPath)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.entry(path.Join(name, entry.Name()), entry, append(above, realPath)); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) entry(name string, entry fs.DirEntry, above []string) error {
	full := path.Join(w.dir, name)
	if err := w.spend(entryBytes + len(full)); err != nil {
		return err
	}
	info, err := w.tree.Stat(full)
	if err != nil {
		info, _ = entry.Info() // It is in memory.
	}
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case w.skip != nil && w.skip(name, info):
		return nil
	case err != nil && !missing:
		return err
	case info.IsDir():
		return w.folder(name, above)
	case w.take != nil && !w.take(name):
		return nil
	case missing:
		return invalid("the link %s leads to nothing, or to an excluded file; correct or remove it", full)
	}
	data, err := w.tree.Content(full)
	if err != nil {
		return err
	}
	w.files = append(w.files, render.File{Name: name, Data: data})
	return w.spend(len(data))
}
