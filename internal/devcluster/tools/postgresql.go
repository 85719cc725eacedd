package tools

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"pawl.dev/pawl/internal/fault"
)

const (
	postgreSQLVersion = "18"
	// publicCache replaces root's own cache, which is closed to other users:
	// PostgreSQL refuses to run as root.
	publicCache = "/var/cache/pawl/tools"
)

// PostgreSQLDir returns the folder of conda-forge's PostgreSQL programs, and
// installs them if the cache lacks them. Several processes may call it at once.
func PostgreSQLDir(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := CacheDir()
	if os.Geteuid() == 0 && os.Getenv(CacheVariable) == "" {
		dir, err = filepath.Join(publicCache, runtime.GOOS+"-"+runtime.GOARCH), nil
	}
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(dir, "postgresql-"+postgreSQLVersion)
	// A prefix records its own path, so it cannot arrive by rename. This file says that it is whole.
	marker := filepath.Join(prefix, "installed")
	err = Fill(ctx, dir, marker, progress, func(string) error {
		micromamba, err := exec.LookPath("micromamba")
		if err != nil {
			return fault.Permanent(ReasonFetchFailed, "micromamba is not on PATH; install it, or PostgreSQL itself")
		}
		if err := os.RemoveAll(prefix); err != nil {
			return CacheUnusable(err)
		}
		// Copies, because a link could lead into a folder that only this user may enter.
		installer := cache{micromamba: micromamba, progress: progress}
		spec := "postgresql=" + postgreSQLVersion
		if err := installer.createPrefix(ctx, prefix, spec, "--always-copy", "install PostgreSQL yourself"); err != nil {
			return err
		}
		if err := os.WriteFile(marker, nil, 0o644); err != nil {
			return CacheUnusable(err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(prefix, "bin"), nil
}
