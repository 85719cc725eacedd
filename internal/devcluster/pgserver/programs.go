package pgserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"pawl.dev/pawl/internal/devcluster/daemon"
	"pawl.dev/pawl/internal/devcluster/tools"
)

// findPostgreSQL returns a folder that holds all the programs of one PostgreSQL release.
func findPostgreSQL(ctx context.Context) (string, error) {
	var candidates []string
	if path, err := exec.LookPath("postgres"); err == nil {
		// Often only a few of the programs are linked onto PATH.
		if path, err = filepath.EvalSymlinks(path); err == nil {
			candidates = append(candidates, filepath.Dir(path))
		}
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin") // The pattern is well formed.
	slices.Reverse(debian)
	for _, dir := range append(candidates, debian...) {
		lacks := func(name string) bool {
			_, err := exec.LookPath(filepath.Join(dir, name))
			return err != nil
		}
		if !slices.ContainsFunc([]string{"postgres", "initdb", "pg_basebackup"}, lacks) {
			return dir, nil
		}
	}
	dir, err := tools.PostgreSQLDir(ctx, os.Stderr)
	if err != nil {
		return "", fmt.Errorf("%w: PostgreSQL is not installed: %w", daemon.ErrUnavailable, err)
	}
	return dir, nil
}

func findPgBouncer() (string, error) {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w: PgBouncer is neither on PATH nor in /usr/sbin; install your system's pgbouncer package",
		daemon.ErrUnavailable)
}
