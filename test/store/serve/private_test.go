package serve

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pawl.dev/pawl/test/store/storetest"
)

// expectPrivate checks that dir holds exactly these names, and that only their owner can use them.
func expectPrivate(t *testing.T, dir string, want ...string) {
	t.Helper()
	var found []string
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if name, inside := strings.CutPrefix(path, dir+"/"); inside && err == nil {
			if found = append(found, name); info.Mode()&0o077 != 0 {
				t.Errorf("%s has mode %v", name, info.Mode())
			}
		}
		return err
	}))
	if !slices.Equal(found, want) {
		t.Errorf("the folder holds %q, want %q", found, want)
	}
}

func TestByDefaultOnlyItsOwnUserReachesTheSecrets(t *testing.T) {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(socketDir(t))
	must(t, err)
	server := storetest.Command{Dir: dir, Env: []string{"KINE_METRICS_BIND_ADDRESS=0"}}.Launch(t)
	url := "unix://" + filepath.Join(dir, "kine.sock")
	if line := server.WaitLog("serving the etcd API"); !strings.Contains(line, url) {
		t.Fatalf("it serves at%s, want %s", line, url)
	}
	expectServing(t, storetest.Connect(t, nil, url))
	expectPrivate(t, dir, "db", "db/state.db", "db/state.db-shm", "db/state.db-wal", "db/state.db.lock", "db/state.db.reserve",
		"kine.sock")
}

func TestAPortThatWasAskedForIsServedWithAWarning(t *testing.T) {
	t.Parallel()
	server := storetest.Start(t, storetest.SQLite(t))
	expectServing(t, server.Client(t))
	expectText(t, server.Logs(), "every local user", server.URL)
}

func TestADatabaseThatWasOpenToAllIsClosed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := storetest.Start(t, "sqlite://"+filepath.Join(dir, "state.db"))
	put(t, server.Client(t), "/registry/secrets/default/db", "kept")
	server.Kill()
	for _, name := range []string{"state.db", "state.db-shm", "state.db-wal"} {
		must(t, os.Chmod(filepath.Join(dir, name), 0o644))
	}
	server.Restart()
	expectValue(t, server.Client(t), "/registry/secrets/default/db", "kept")
	expectPrivate(t, dir, "state.db", "state.db-shm", "state.db-wal", "state.db.lock", "state.db.reserve")
}
