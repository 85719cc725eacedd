// Package tools supplies pinned builds of the programs that development and
// tests need: from a cache, else from conda-forge if micromamba is installed,
// else from each project's own downloads.
package tools

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"pawl.dev/pawl/internal/fault"
)

// Reasons why a tool could not be supplied.
const (
	ReasonUnknownTool      fault.Reason = "UnknownTool"
	ReasonCacheUnusable    fault.Reason = "ToolCacheUnusable"
	ReasonFetchFailed      fault.Reason = "ToolFetchFailed"
	ReasonChecksumMismatch fault.Reason = "ToolChecksumMismatch"
)

// Set holds the absolute paths of the programs that a local cluster uses.
type Set struct {
	KubeAPIServer         string
	KubeControllerManager string
	KubeScheduler         string
	Kubectl               string
	Helm3                 string
	Helm4                 string
}

// Ensure returns a complete Set, fetching what the cache lacks. progress may be nil.
func Ensure(ctx context.Context, progress io.Writer) (Set, error) {
	var set Set
	for _, want := range []struct {
		name Name
		path *string
	}{
		{KubeAPIServer, &set.KubeAPIServer},
		{KubeControllerManager, &set.KubeControllerManager},
		{KubeScheduler, &set.KubeScheduler},
		{Kubectl, &set.Kubectl},
		{Helm3, &set.Helm3},
		{Helm4, &set.Helm4},
	} {
		var err error
		if *want.path, err = Path(ctx, want.name, progress); err != nil {
			return Set{}, err
		}
	}
	return set, nil
}

// Path returns the absolute path of one tool, fetching it if the cache lacks
// it. Several processes may call it at once. progress may be nil.
func Path(ctx context.Context, name Name, progress io.Writer) (string, error) {
	dir, err := CacheDir()
	if err != nil {
		return "", err
	}
	progress = cmp.Or(progress, io.Discard)
	store := cache{dir: dir, tools: catalog(runtime.GOOS, runtime.GOARCH), progress: progress, stallLimit: time.Minute}
	if micromamba, err := exec.LookPath("micromamba"); err == nil {
		store.micromamba = micromamba
	}
	return store.get(ctx, name)
}

// cache is a folder of programs. Each arrives by rename, so one that exists is whole.
type cache struct {
	dir      string
	tools    []tool
	progress io.Writer
	// micromamba is its path, or empty if it is not installed.
	micromamba string
	// stallLimit is how long a download may go without receiving anything.
	stallLimit time.Duration
}

func (c cache) get(ctx context.Context, name Name) (string, error) {
	wanted, err := c.find(name)
	if err != nil {
		return "", err
	}
	fetch := c.fetchOfficial
	if c.micromamba != "" {
		fetch = c.fetchConda
	}
	path := c.path(wanted)
	return path, Fill(ctx, c.dir, path, c.progress, func(staging string) error { return fetch(ctx, wanted, staging) })
}

func (c cache) find(name Name) (tool, error) {
	var known []string
	for _, candidate := range c.tools {
		if candidate.name == name {
			return candidate, nil
		}
		known = append(known, string(candidate.name))
	}
	return tool{}, fault.Permanent(ReasonUnknownTool, "there is no tool %q; choose one of %s", name, strings.Join(known, ", "))
}

func (c cache) path(t tool) string {
	return filepath.Join(c.dir, t.binary+"-"+t.version, t.binary)
}

func (c cache) install(t tool, staged string) error {
	if err := os.MkdirAll(filepath.Dir(c.path(t)), 0o755); err != nil {
		return CacheUnusable(err)
	}
	return CacheUnusable(os.Rename(staged, c.path(t)))
}
