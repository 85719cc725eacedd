package devcluster

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOtherUsersReachNeitherTheDatastoreNorTheKeys(t *testing.T) {
	t.Parallel()
	usesSocket := slices.Contains(shared.apiServer.args, "--etcd-servers=unix://"+datastoreSocket)
	if !usesSocket || !exists(shared.dir.file(datastoreSocket)) {
		t.Errorf("the API server does not use a socket: %q", shared.apiServer.args)
	}
	err := filepath.Walk(shared.dir.root, func(path string, info fs.FileInfo, err error) error {
		// The controller manager makes a folder of its own, inside a private one.
		if path == shared.dir.file("volume-plugins") {
			return filepath.SkipDir
		}
		if err == nil && info.Mode().Type() != fs.ModeSymlink && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

// It is not parallel, since it changes the working folder.
func TestSocketIsServedInADeepFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("deep", 40))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := listenIn(t.Context(), dir, datastoreSocket)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	t.Chdir(dir)
	conn, err := net.Dial("unix", datastoreSocket)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}
