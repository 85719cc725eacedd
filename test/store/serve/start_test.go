package serve

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/store/storetest"
)

func TestMissingDatabaseIsCreated(t *testing.T) {
	t.Parallel()
	postgres := pgserver.Shared(t)
	name := pgserver.DatabaseName(pgserver.Database(t))
	for given, want := range map[string]string{name + "-With Caps": name + "-with caps", "": "kubernetes"} {
		expectServing(t, storetest.Start(t, postgres.URL(given)).Client(t))
		storetest.Execute(t, postgres.URL(want), `SELECT version FROM pawl_meta`)
	}
}

func TestSecondProcessOnOneFileIsRefused(t *testing.T) {
	t.Parallel()
	endpoint := storetest.SQLite(t)
	first := storetest.Start(t, endpoint)
	expectRefusal(t, isolated(t, "--endpoint="+endpoint), "another pawl-store has the database open", "stop it")
	expectServing(t, first.Client(t))
}

func TestFileThatIsNoDatabaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	path, text := filepath.Join(t.TempDir(), "config.yaml"), strings.Repeat("key: value\n", 100)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	expectRefusal(t, isolated(t, "--endpoint=sqlite://"+path), path, "not a SQLite database")
	if after, err := os.ReadFile(path); err != nil || string(after) != text {
		t.Errorf("the file was changed: %v", err)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, endpoint string) {
		server := storetest.Start(t, endpoint)
		put(t, server.Client(t), "/key", "kept")
		server.Stop()
		storetest.Execute(t, endpoint, `UPDATE pawl_meta SET version = version + 1`)
		newer := fmt.Sprint("it has version ", backend.SchemaVersion+1)
		expectRefusal(t, isolated(t, "--endpoint="+endpoint), newer, "upgrade pawl-store")
		storetest.Execute(t, endpoint, `UPDATE pawl_meta SET version = version - 1`)
		server.Restart()
		expectValue(t, server.Client(t), "/key", "kept")
	})
}

func TestKineDataIsRefused(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, endpoint string) {
		storetest.Execute(t, endpoint, `CREATE TABLE kine (id bigint); INSERT INTO kine VALUES (7)`)
		expectRefusal(t, isolated(t, "--endpoint="+endpoint), "holds kine's data", "pawl-store import")
	})
}

func TestMistakesThatWaitingCannotCureEndTheStart(t *testing.T) {
	t.Parallel()
	postgres, url := pgserver.Shared(t), pgserver.Database(t)
	expectRefusal(t, isolated(t, "--endpoint="+url+"&no_such_setting=1"), "no_such_setting", "check the endpoint")
	storetest.Execute(t, postgres.AdminURL(pgserver.DatabaseName(url)),
		`ALTER SCHEMA public OWNER TO CURRENT_USER; REVOKE CREATE ON SCHEMA public FROM PUBLIC`)
	expectRefusal(t, isolated(t, "--endpoint="+url), "permission denied", "owner of the database")
}

func TestHealthFollowsTheDatabase(t *testing.T) {
	t.Parallel()
	postgres := pgserver.StartForTest(t, pgserver.Options{})
	must(t, postgres.Stop(patient(t)))
	address := storetest.ReserveAddress(t)
	server := isolated(t, "--endpoint="+postgres.URL("late"), "--listen-address="+address, storetest.WithMetrics).Launch(t)
	server.WaitLog("the database is not available")
	probes := server.MetricsURL()
	expectStatus(t, probes+"/healthz", http.StatusOK)
	expectStatus(t, probes+"/readyz", http.StatusServiceUnavailable)

	client := storetest.Connect(t, nil, address)
	waitFor := func(grpcStatus healthpb.HealthCheckResponse_ServingStatus, readyz int, up float64) {
		t.Helper()
		eventually(t, "every probe says "+grpcStatus.String(), func() bool {
			health, _ := healthpb.NewHealthClient(client.ActiveConnection()).Check(patient(t), &healthpb.HealthCheckRequest{})
			status, _ := fetch(t, nil, probes+"/readyz")
			return health.GetStatus() == grpcStatus && status == readyz && server.Metric("pawl_store_database_up") == up
		})
		expectStatus(t, probes+"/healthz", http.StatusOK)
	}
	must(t, postgres.Resume(patient(t)))
	server.WaitServing()
	waitFor(healthpb.HealthCheckResponse_SERVING, http.StatusOK, 1)
	put(t, client, "/key", "kept")

	must(t, postgres.Stop(patient(t)))
	waitFor(healthpb.HealthCheckResponse_NOT_SERVING, http.StatusServiceUnavailable, 0)
	must(t, postgres.Resume(patient(t)))
	waitFor(healthpb.HealthCheckResponse_SERVING, http.StatusOK, 1)
	expectValue(t, client, "/key", "kept")

	must(t, postgres.Stop(patient(t)))
	server.Stop()
}
