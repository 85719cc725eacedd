// Package gotool builds the datastores that tests and benchmarks run beside
// pawl-store, from their Go modules, and keeps them in the tool cache.
package gotool

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/tools"
	"pawl.dev/pawl/internal/fault"
)

// Path returns the absolute path of a program, building it if the cache lacks
// it. Several processes may call it at once. progress may be nil.
func Path(ctx context.Context, name Name, progress io.Writer) (string, error) {
	p, err := find(name, hasCompiler())
	if err != nil {
		return "", err
	}
	progress = cmp.Or(progress, io.Discard)
	root, err := tools.CacheDir()
	if err != nil {
		return "", err
	}
	// Each program has a folder, and so a lock, of its own, because a build takes long.
	dir := filepath.Join(root, string(p.name)+"-"+p.version+p.variant)
	path := filepath.Join(dir, string(p.name))
	return path, tools.Fill(ctx, dir, path, progress, func(staging string) error {
		fmt.Fprintf(progress, "Building %s %s, which takes a few minutes the first time\n", p.name, p.version)
		if err := p.build(ctx, staging); err != nil {
			return err
		}
		return tools.CacheUnusable(os.Rename(filepath.Join(staging, string(p.name)), path))
	})
}

// build uses a module that requires nothing else. That selects the versions that
// go install would, which refuses etcd for the replace directives in its go.mod.
func (p program) build(ctx context.Context, dir string) error {
	for _, args := range [][]string{
		{"mod", "init", "staging"},
		{"get", p.pkg + "@" + p.version},
		slices.Concat([]string{"build", "-o", string(p.name)}, p.flags, []string{p.pkg}),
	} {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = dir
		cmd.Env = slices.Concat(cmd.Environ(), []string{"GOWORK=off", "GOFLAGS=-buildvcs=false"}, p.env)
		if output, err := child.Run(cmd); err != nil {
			return fault.Transient(tools.ReasonFetchFailed,
				"could not build %s %s: go %s: %w; check that Go can download modules, and try again\n%s",
				p.name, p.version, args[0], err, output)
		}
	}
	return nil
}
