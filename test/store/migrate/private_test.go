package migrate_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"pawl.dev/pawl/test/store/storetest"
)

// smallStore returns the endpoint of a stopped store that holds the key /kept.
func smallStore(t *testing.T) string {
	t.Helper()
	store := storetest.SQLite(t)
	succeed(t, "restore", smallBackup(t), "--endpoint", store)
	return store
}

// openToAll makes a file as a shell or kine does under the usual umask.
func openToAll(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	must(t, os.Chmod(path, 0o644))
	return path
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	wantSame(t, "the mode of "+path, info.Mode().String(), want.String())
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func wantRestorable(t *testing.T, file string) {
	t.Helper()
	store := storetest.SQLite(t)
	succeed(t, "restore", file, "--endpoint", store)
	wantSame(t, "the value", dump(t, runPawl(t, store).Client)["/kept"].Value, "value")
}

// shell runs a script in which $0 is pawl-store, and the store is at endpoint.
func shell(t *testing.T, endpoint, script string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(patiently(t), "sh", append([]string{"-c", script, storetest.Binary(t)}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "KINE_ENDPOINT=" + endpoint}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func TestBackupCompressesByItselfIntoAPrivateFile(t *testing.T) {
	t.Parallel()
	file := openToAll(t, "store.backup.gz", []byte("the last backup"))
	succeed(t, "backup", file, "--overwrite", "--endpoint", smallStore(t))
	wantMode(t, file, 0o600)
	plain, err := gzip.NewReader(bytes.NewReader(readFile(t, file)))
	must(t, err)
	content, err := io.ReadAll(plain)
	must(t, err)
	wantRestorable(t, file)
	wantRestorable(t, openToAll(t, "store.backup", content))
}

func TestAFailedBackupLeavesTheLastOne(t *testing.T) {
	t.Parallel()
	file := openToAll(t, "store.backup.gz", []byte("the last backup"))
	down := "postgres://user@" + storetest.ReserveAddress(t) + "/kubernetes"
	refuse(t, "connect", "backup", file, "--overwrite", "--endpoint", down)
	refuse(t, "holds no pawl-store data", "backup", file, "--overwrite", "--endpoint", storetest.SQLite(t))
	wantSame(t, "the last backup", string(readFile(t, file)), "the last backup")
	if left, _ := os.ReadDir(filepath.Dir(file)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestABackupThroughGzipRestoresWithOrWithoutGunzip(t *testing.T) {
	t.Parallel()
	file, store := filepath.Join(t.TempDir(), "piped"), storetest.SQLite(t)
	shell(t, smallStore(t), `"$0" backup - | gzip > "$1"`, file)
	shell(t, store, `gunzip < "$1" | "$0" restore - && "$0" restore - < "$1"`, file)
	wantSame(t, "the value", dump(t, runPawl(t, store).Client)["/kept"].Value, "value")
	wantRestorable(t, file)
}

func TestABackupIntoARedirectedFileIsPrivate(t *testing.T) {
	t.Parallel()
	file := openToAll(t, "store.backup", nil)
	shell(t, smallStore(t), `"$0" backup - > "$1"`, file)
	wantMode(t, file, 0o600)
	wantRestorable(t, file)
}

func TestAMoveClosesTheFileThatItFills(t *testing.T) {
	t.Parallel()
	exported, imported, restored := openToAll(t, "kine.db", nil), openToAll(t, "state.db", nil), openToAll(t, "state.db", nil)
	succeed(t, "export", "--endpoint", smallStore(t), "--to", "sqlite://"+exported)
	wantMode(t, exported, 0o600)
	succeed(t, "import", "--from", "sqlite://"+exported, "--endpoint", "sqlite://"+imported)
	wantMode(t, imported, 0o600)
	succeed(t, "restore", smallBackup(t), "--endpoint", "sqlite://"+restored)
	wantMode(t, restored, 0o600)
}

func TestAFileThatIsNoDatabaseKeepsItsMode(t *testing.T) {
	t.Parallel()
	file := openToAll(t, "config.yaml", bytes.Repeat([]byte("key: value\n"), 100))
	refuseToServe(t, "not a SQLite database", "sqlite://"+file)
	refuse(t, "not a database", "export", "--endpoint", smallStore(t), "--to", "sqlite://"+file)
	wantMode(t, file, 0o644)
}
