// Package migrate_test moves data between the real pawl-store, kine and etcd, as an operator would.
package migrate_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/grpclog"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

func TestMain(m *testing.M) {
	// Clients of servers that have been stopped on purpose would fill the output.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	code := m.Run()
	storetest.CloseDatabases()
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// database returns the endpoint of an empty one.
type database func(testing.TB) string

// eachKind runs test for each kind of database, and gives it another kind too.
func eachKind(t *testing.T, test func(t *testing.T, fresh, other database)) {
	t.Parallel()
	for name, kinds := range map[string][2]database{
		"SQLite":     {storetest.SQLite, pgserver.Database},
		"PostgreSQL": {pgserver.Database, mysqlserver.Database},
		"MySQL":      {mysqlserver.Database, storetest.SQLite},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, kinds[0], kinds[1])
		})
	}
}

// fileOf returns the path in a SQLite endpoint.
func fileOf(endpoint string) (path string, isFile bool) {
	return strings.CutPrefix(endpoint, "sqlite://")
}

func succeed(t *testing.T, args ...string) storetest.Result {
	t.Helper()
	result := storetest.Run(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("pawl-store %s failed:\n%s", args[0], result.Stderr)
	}
	return result
}

func refuse(t *testing.T, want string, args ...string) storetest.Result {
	t.Helper()
	result := storetest.Run(t, args...)
	if result.ExitCode != 1 || !strings.Contains(result.Stderr, want) || result.Stdout != "" {
		t.Fatalf("pawl-store %s gave %+v, want a failure that says %q", args[0], result, want)
	}
	return result
}

func refuseToServe(t *testing.T, want, endpoint string) {
	t.Helper()
	refuse(t, want, "--listen-address="+storetest.ReserveAddress(t), "--metrics-bind-address=0", "--endpoint="+endpoint)
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	var err error
	if !clock.Poll(storetest.Patience, func() bool { err = check(); return err == nil }) {
		t.Fatal(err)
	}
}

// key is what kine, etcd and pawl-store must agree on.
type key struct {
	Value       string
	Create, Mod int64
	Leased      bool
}

// dump returns the keys that start with a slash, and the API server's compaction claim.
func dump(t *testing.T, client *clientv3.Client) map[string]key {
	t.Helper()
	all, err := client.Get(patiently(t), "/", clientv3.WithPrefix())
	must(t, err)
	claim, err := client.Get(patiently(t), "compact_rev_key")
	must(t, err)
	keys := map[string]key{}
	for _, kv := range append(all.Kvs, claim.Kvs...) {
		keys[string(kv.Key)] = key{string(kv.Value), kv.CreateRevision, kv.ModRevision, kv.Lease != 0}
	}
	if len(keys) == 0 {
		t.Fatal("there are no keys")
	}
	return keys
}

func wantSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

// put returns the revision of the write.
func put(t *testing.T, client *clientv3.Client, name, value string, options ...clientv3.OpOption) int64 {
	t.Helper()
	written, err := client.Put(patiently(t), name, value, options...)
	must(t, err)
	return written.Header.Revision
}

func fill(t *testing.T, client *clientv3.Client, count, size int) {
	t.Helper()
	for i := range count {
		put(t, client, fmt.Sprintf("/filled/%d/%d", size, i), fmt.Sprintf("%*d", size, i))
	}
}
