package gotool

import (
	"os"
	"os/exec"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/devcluster/tools"
	"pawl.dev/pawl/internal/fault"
)

// Name identifies a program.
type Name string

// The programs that can be built.
const (
	Kine Name = "kine"
	Etcd Name = "etcd"
)

// Their versions.
const (
	KineVersion = "v0.17.6"
	EtcdVersion = "v3.7.4"
)

// kine's releases configure SQLite like this.
const (
	kineTags = "sqlite_unlock_notify,sqlite_vtable,sqlite_stat4,sqlite_preupdate_hook,sqlite_math_functions," +
		"sqlite_dbstat,sqlite_column_metadata"
	kineSQLiteOptions = `DEFAULT_MEMSTATUS=0 DISABLE_INTRINSIC ENABLE_COLUMN_METADATA ENABLE_DBPAGE_VTAB ENABLE_DBSTAT_VTAB
		ENABLE_MATH_FUNCTIONS ENABLE_MEMORY_MANAGEMENT ENABLE_OFFSET_SQL_FUNC ENABLE_PREUPDATE_HOOK ENABLE_RBU ENABLE_RTREE
		ENABLE_SESSION ENABLE_SNAPSHOT ENABLE_STAT4 ENABLE_UNLOCK_NOTIFY LIKE_DOESNT_MATCH_BLOBS THREADSAFE=1 WITHOUT_ZONEMALLOC`
)

// program says how to build one pinned program.
type program struct {
	name         Name
	pkg, version string
	// variant keeps different builds of one version apart in the cache.
	variant    string
	flags, env []string
}

func find(name Name, cgo bool) (program, error) {
	switch name {
	case Kine:
		return kine(cgo), nil
	case Etcd:
		return program{name: Etcd, pkg: "go.etcd.io/etcd/server/v3", version: EtcdVersion}, nil
	}
	return program{}, fault.Permanent(tools.ReasonUnknownTool, "there is no tool %q; choose %s or %s", name, Kine, Etcd)
}

// kine is built as it is released, except that it has no NATS server and its C is optimised.
func kine(cgo bool) program {
	const pkg = "github.com/k3s-io/kine"
	stamp := "-ldflags=-X " + pkg + "/pkg/version.Version=" + KineVersion
	built := program{name: Kine, pkg: pkg, version: KineVersion, flags: []string{stamp}}
	if !cgo {
		built.variant, built.env = "-nocgo", []string{"CGO_ENABLED=0"}
		return built
	}
	built.flags = append(built.flags, "-tags="+kineTags)
	defines := strings.Join(strings.Fields(kineSQLiteOptions), " -DSQLITE_")
	built.env = []string{"CGO_ENABLED=1", "CGO_CFLAGS=-O2 -DSQLITE_" + defines}
	return built
}

func hasCompiler() bool {
	return os.Getenv("CC") != "" || slices.ContainsFunc([]string{"gcc", "clang"}, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
}
