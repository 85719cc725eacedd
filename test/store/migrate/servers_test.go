package migrate_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/gotool"
	"pawl.dev/pawl/test/store/storetest"
)

var kineBinary = sync.OnceValues(func() (string, error) { return gotool.Path(context.Background(), gotool.Kine, os.Stderr) })

// server is a running kine or pawl-store.
type server struct {
	*clientv3.Client
	stop func()
}

// starter serves a database at an address.
type starter func(t *testing.T, endpoint, address string) server

// anywhere serves the database where no other client looks.
func (start starter) anywhere(t *testing.T, endpoint string) server {
	t.Helper()
	return start(t, endpoint, storetest.ReserveAddress(t))
}

func runKine(t *testing.T, endpoint string) server { return starter(startKine).anywhere(t, endpoint) }
func runPawl(t *testing.T, endpoint string) server { return starter(startPawl).anywhere(t, endpoint) }

// startKine is stopped by a kill, which leaves a SQLite database's last writes in its journal.
func startKine(t *testing.T, endpoint, address string) server {
	t.Helper()
	program, err := kineBinary()
	must(t, err)
	if _, isFile := fileOf(endpoint); isFile {
		// kine's own settings, which it applies only to its default file.
		endpoint += "?_journal_mode=WAL&_busy_timeout=30000&_synchronous=NORMAL&_txlock=immediate&cache=shared"
	}
	cmd := exec.Command(program, "--endpoint="+endpoint, "--listen-address="+address,
		"--metrics-bind-address=0", "--compact-min-retain=0")
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.Dir, cmd.Env = &log, &log, t.TempDir(), []string{}
	process, err := child.Start(cmd)
	must(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("kine's log ends:\n%s", log.Bytes()[max(0, log.Len()-4096):])
		}
	})
	client := storetest.Connect(t, nil, "http://"+address)
	eventually(t, func() error {
		select {
		case <-process.Done():
			t.Fatal("kine has ended")
		default:
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client.Get(ctx, "/registry/health")
		return err
	})
	return server{client, process.Kill}
}

func startPawl(t *testing.T, endpoint, address string) server {
	t.Helper()
	args := []string{"--endpoint=" + endpoint, "--listen-address=" + address, "--metrics-bind-address=0"}
	process := storetest.Command{Args: args}.Launch(t)
	process.WaitServing()
	return server{storetest.Connect(t, nil, "http://"+address), process.Stop}
}
