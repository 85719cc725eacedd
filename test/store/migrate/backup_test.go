package migrate_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/test/store/storetest"
)

// smallBackup returns a file that holds the key /kept.
func smallBackup(t *testing.T) string {
	t.Helper()
	store, file := storetest.SQLite(t), filepath.Join(t.TempDir(), "small.backup")
	pawl := runPawl(t, store)
	put(t, pawl.Client, "/kept", "value")
	pawl.stop()
	succeed(t, "backup", file, "--endpoint", store)
	return file
}

func TestABackupUnderWritesIsOneMomentAndRestoresAnywhere(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, other database) {
		store := fresh(t)
		pawl := runPawl(t, store)
		fill(t, pawl.Client, 40, 100<<10)
		put(t, pawl.Client, "/event", "expires", clientv3.WithLease(grantHour(t, pawl.Client)))

		ctx, done := patiently(t), make(chan struct{})
		var writers sync.WaitGroup
		stop := sync.OnceFunc(func() { close(done); writers.Wait() })
		defer stop()
		for writer := range 4 {
			name := func(i int) string { return fmt.Sprintf("/busy/%d/%d", writer, i) }
			writers.Go(func() {
				for i := range 20_000 {
					select {
					case <-done:
						return
					default:
					}
					ops := []clientv3.Op{
						clientv3.OpPut(name(-1), strconv.Itoa(i)), clientv3.OpPut(name(i+5), "new"), clientv3.OpDelete(name(i)),
					}
					if _, err := pawl.Txn(ctx).Then(ops...).Commit(); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		backup := exec.CommandContext(ctx, storetest.Binary(t), "backup", "-", "--endpoint", store)
		backup.Env = []string{}
		out, err := backup.StdoutPipe()
		must(t, errors.Join(err, backup.Start()))
		// The header ends in the revision. Until more is read, the backup cannot get as far as the oldest keys.
		header := make([]byte, 30)
		_, err = io.ReadFull(out, header)
		must(t, err)
		then, err := pawl.Get(ctx, "/", clientv3.WithPrefix(), clientv3.WithRev(int64(binary.BigEndian.Uint64(header[22:]))))
		must(t, err)
		_, err = pawl.Delete(ctx, "/filled/", clientv3.WithPrefix())
		must(t, err)
		_, err = pawl.Compact(ctx, put(t, pawl.Client, "/after", ""))
		must(t, err)
		rest, err := io.ReadAll(out)
		must(t, errors.Join(err, backup.Wait()))
		stop()

		restored := other(t)
		restore := exec.CommandContext(ctx, storetest.Binary(t), "restore", "-", "--endpoint", restored)
		restore.Stdin, restore.Env = bytes.NewReader(append(header, rest...)), []string{}
		if output, err := restore.CombinedOutput(); err != nil {
			t.Fatalf("restore: %v\n%s", err, output)
		}
		_, keys := everything(t, runPawl(t, restored).Client)
		wantSame(t, "the restored keys", keys, describeAll(then))
	})
}

func TestAWatcherRelistsAfterARestore(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, _ database) {
		store, address := fresh(t), storetest.ReserveAddress(t)
		file := filepath.Join(t.TempDir(), "store.backup")
		pawl := startPawl(t, store, address)
		saved := put(t, pawl.Client, "/key", "saved")
		succeed(t, "backup", file, "--endpoint", store)
		watch := pawl.Watch(patiently(t), "/key", clientv3.WithRev(saved+1))
		put(t, pawl.Client, "/key", "lost")
		if seen := <-watch; len(seen.Events) != 1 {
			t.Fatalf("the watch gave %+v", seen)
		}

		// A store on a server may keep running.
		_, isFile := fileOf(store)
		if isFile {
			refuse(t, "another pawl-store has the database open", "restore", file, "--endpoint", store, "--overwrite")
			pawl.stop()
		}
		refuse(t, "--overwrite", "restore", file, "--endpoint", store)
		succeed(t, "restore", file, "--endpoint", store, "--overwrite")
		if isFile {
			startPawl(t, store, address)
		}

		if seen := <-watch; !errors.Is(seen.Err(), rpctypes.ErrCompacted) {
			t.Fatalf("the watch gave %+v, want it to end as compacted", seen)
		}
		wantSame(t, "the keys", dump(t, pawl.Client), map[string]key{"/key": {Value: "saved", Create: saved, Mod: saved}})
		if next := put(t, pawl.Client, "/key", "new"); next <= saved+2 {
			t.Errorf("the revision %d was handed out twice", next)
		}
	})
}

func TestBadBackupRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	file, store := smallBackup(t), storetest.SQLite(t)
	path, _ := fileOf(store)
	good, err := os.ReadFile(file)
	must(t, err)
	bad := filepath.Join(t.TempDir(), "bad.backup")
	refuse(t, "no such file", "restore", bad, "--endpoint", store)
	refuse(t, "is a directory", "restore", filepath.Dir(bad), "--endpoint", store)
	refuse(t, "holds no pawl-store data", "backup", bad, "--endpoint", store)
	refuse(t, "one file name", "backup", "--endpoint", store)
	for want, text := range map[string]string{
		"it ends too soon":        string(good[:len(good)-1]),
		"the checksum is wrong":   strings.Replace(string(good), "value", "Value", 1),
		"upgrade pawl-store":      strings.Replace(string(good), "\n\x00\x00\x00\x01", "\n\x00\x00\x00\x02", 1),
		"not a pawl-store backup": "apiVersion: v1\n",
	} {
		must(t, os.WriteFile(bad, []byte(text), 0o600))
		refuse(t, want, "restore", bad, "--endpoint", store)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
		t.Fatalf("the refusals left %v", left)
	}

	succeed(t, "restore", file, "--endpoint", store)
	refuse(t, "--overwrite", "backup", file, "--endpoint", store)
	refuse(t, "belongs to the database itself", "backup", path, "--endpoint", store, "--overwrite")
	kept, err := os.ReadFile(file)
	must(t, err)
	wantSame(t, "the first backup", kept, good)
	succeed(t, "backup", file, "--endpoint", store, "--overwrite")
	wantSame(t, "the value", dump(t, runPawl(t, store).Client)["/kept"].Value, "value")
}
