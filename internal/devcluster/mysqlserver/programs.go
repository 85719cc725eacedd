package mysqlserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"pawl.dev/pawl/internal/devcluster/daemon"
	"pawl.dev/pawl/internal/devcluster/tools"
)

// ProgramVariable names the mysqld or mariadbd to run, in place of the one that is installed.
const ProgramVariable = "PAWL_MYSQLD"

// release is an installation of MySQL or MariaDB.
type release struct {
	server, version string
	mariaDB         bool
}

func findRelease(ctx context.Context) (release, error) {
	server, err := findServer(ctx)
	if err != nil {
		return release{}, err
	}
	version, err := exec.CommandContext(ctx, server, "--version").Output()
	if err != nil {
		return release{}, fmt.Errorf("run %s: %w", server, err)
	}
	server, err = filepath.EvalSymlinks(server)
	text := strings.TrimSpace(string(version))
	return release{server: server, version: text, mariaDB: strings.Contains(text, "MariaDB")}, err
}

func findServer(ctx context.Context) (string, error) {
	if chosen := os.Getenv(ProgramVariable); chosen != "" {
		return exec.LookPath(chosen)
	}
	for _, name := range []string{"mariadbd", "/usr/sbin/mariadbd", "mysqld", "/usr/sbin/mysqld"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	dir, err := tools.MySQLDir(ctx, os.Stderr)
	if err != nil {
		return "", fmt.Errorf("%w: neither MariaDB nor MySQL is installed: %w", daemon.ErrUnavailable, err)
	}
	return filepath.Join(dir, "mysqld"), nil
}

// base is the folder that holds bin.
func (r release) base() string { return filepath.Dir(filepath.Dir(r.server)) }

// program returns the path of a program, given its names in both kinds of release.
func (r release) program(mysql, mariaDB string) string {
	return filepath.Join(r.base(), "bin", r.either(mysql, mariaDB))
}

func (r release) either(mysql, mariaDB string) string {
	if r.mariaDB {
		return mariaDB
	}
	return mysql
}
