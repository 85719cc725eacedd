package serve

import (
	"os"
	"path/filepath"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/test/store/storetest"
)

// ifUnchanged is the one shape of transaction that k3s and k0s send.
func ifUnchanged(t *testing.T, client *clientv3.Client, key string, revision int64, op clientv3.Op) *clientv3.TxnResponse {
	t.Helper()
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
	response, err := client.Txn(patient(t)).If(unchanged).Then(op).Else(clientv3.OpGet(key)).Commit()
	must(t, err)
	return response
}

// k0s asks for metrics on :2380. Here they stay on loopback, and the flag's own tests cover that form.
func TestK0sSupervisesItAsKine(t *testing.T) {
	t.Parallel()
	socket, file := filepath.Join(socketDir(t), "kine.sock:2379"), filepath.Join(t.TempDir(), "db", "state.db")
	server := storetest.Command{Args: []string{
		"--endpoint=sqlite://file:" + file + "?mode=rwc&_journal=WAL", "--listen-address=unix://" + socket,
		storetest.WithMetrics, "--compact-interval=0",
	}}.Launch(t)
	server.WaitServing()
	client := storetest.Connect(t, nil, "unix://"+socket)

	const key = "/k0s-health-check"
	for _, fresh := range []bool{true, false} {
		lease, err := client.Grant(patient(t), 64)
		must(t, err)
		created := ifUnchanged(t, client, key, 0, clientv3.OpPut(key, "value", clientv3.WithLease(lease.ID)))
		if created.Succeeded != fresh {
			t.Errorf("creating the key gave %t, want %t", created.Succeeded, fresh)
		}
		expectValue(t, client, key, "value")
	}
	server.Stop()
	_, err := os.Stat(file)
	must(t, err)
}

func TestK3sBootstrap(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, endpoint string) {
		const key = "/bootstrap/0123456789ab"
		server := storetest.Start(t, endpoint)
		client := server.Client(t)
		expectListed := func(want int) {
			t.Helper()
			listed, err := client.Get(patient(t), "/bootstrap", clientv3.WithPrefix())
			must(t, err)
			if len(listed.Kvs) != want {
				t.Fatalf("the list holds %v, want %d keys", listed.Kvs, want)
			}
		}
		expectListed(0)

		// An empty value is the lock, and must not come back from the database as a missing key.
		locked := ifUnchanged(t, client, key, 0, clientv3.OpPut(key, ""))
		server.Restart()
		expectValue(t, client, key, "")
		expectListed(1)
		if second := ifUnchanged(t, client, key, 0, clientv3.OpPut(key, "")); !locked.Succeeded || second.Succeeded {
			t.Fatalf("the first to lock got %t and the second %t", locked.Succeeded, second.Succeeded)
		}

		const sealed = "salt:\x00\xff\xfe"
		saved := ifUnchanged(t, client, key, locked.Header.Revision, clientv3.OpPut(key, sealed))
		expectValue(t, client, key, sealed)
		ifUnchanged(t, client, key, locked.Header.Revision, clientv3.OpDelete(key))
		expectListed(1)
		ifUnchanged(t, client, key, saved.Header.Revision, clientv3.OpDelete(key))
		expectListed(0)
	})
}
