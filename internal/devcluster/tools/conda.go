package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/fault"
)

// fetchConda installs wanted, and the other tools that its package holds.
func (c cache) fetchConda(ctx context.Context, wanted tool, staging string) error {
	spec := wanted.condaPackage + "=" + wanted.version
	prefix := filepath.Join(staging, "prefix")
	// The programs are self-contained, so they need no dependencies and can leave the prefix.
	const remedy = "take micromamba off PATH to use the project's own download"
	if err := c.createPrefix(ctx, prefix, spec, "--no-deps", remedy); err != nil {
		return err
	}
	for _, t := range c.tools {
		if t.condaPackage != wanted.condaPackage || t.version != wanted.version {
			continue
		}
		staged := filepath.Join(prefix, "bin", t.binary)
		if _, err := exec.LookPath(staged); err != nil {
			return fault.Permanent(ReasonFetchFailed, "the package %s has no program %s; put a build of it at %s",
				spec, t.binary, c.path(t))
		}
		if err := c.install(t, staged); err != nil {
			return err
		}
	}
	return nil
}

// createPrefix has micromamba install a package. remedy is what to do if trying again does not help.
func (c cache) createPrefix(ctx context.Context, prefix, spec, flag, remedy string) error {
	fmt.Fprintf(c.progress, "Fetching %s from conda-forge\n", spec)
	output, err := child.Run(exec.CommandContext(ctx, c.micromamba,
		"create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", flag, spec))
	if err != nil {
		return fault.Transient(ReasonFetchFailed, "micromamba could not install %s: %w; try again, or %s\n%s",
			spec, err, remedy, output)
	}
	return nil
}

// publicCache replaces root's own cache, which is closed to other users: the servers refuse to run as root.
const publicCache = "/var/cache/pawl/tools"

// PostgreSQLDir returns the folder of conda-forge's PostgreSQL programs, and
// installs them if the cache lacks them. Several processes may call it at once.
func PostgreSQLDir(ctx context.Context, progress io.Writer) (string, error) {
	return serverDir(ctx, progress, "PostgreSQL", "postgresql", "18")
}

// MySQLDir is like PostgreSQLDir.
func MySQLDir(ctx context.Context, progress io.Writer) (string, error) {
	return serverDir(ctx, progress, "MySQL", "mysql", "8.4")
}

func serverDir(ctx context.Context, progress io.Writer, name, condaPackage, version string) (string, error) {
	dir, err := CacheDir()
	if os.Geteuid() == 0 && os.Getenv(CacheVariable) == "" {
		dir, err = filepath.Join(publicCache, runtime.GOOS+"-"+runtime.GOARCH), nil
	}
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(dir, condaPackage+"-"+version)
	// A prefix records its own path, so it cannot arrive by rename. This file says that it is whole.
	marker := filepath.Join(prefix, "installed")
	return filepath.Join(prefix, "bin"), Fill(ctx, dir, marker, progress, func(string) error {
		micromamba, err := exec.LookPath("micromamba")
		if err != nil {
			return fault.Permanent(ReasonFetchFailed, "micromamba is not on PATH; install it, or %s itself", name)
		}
		if err := os.RemoveAll(prefix); err != nil {
			return CacheUnusable(err)
		}
		// Copies, because a link could lead into a folder that only this user may enter.
		installer := cache{micromamba: micromamba, progress: progress}
		spec := condaPackage + "=" + version
		if err := installer.createPrefix(ctx, prefix, spec, "--always-copy", "install "+name+" yourself"); err != nil {
			return err
		}
		return CacheUnusable(os.WriteFile(marker, nil, 0o644))
	})
}
