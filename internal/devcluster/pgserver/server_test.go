package pgserver_test

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"pawl.dev/pawl/internal/devcluster/pgserver"
)

func TestMain(m *testing.M) {
	defer pgserver.CloseShared()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	must(t, err)
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	conn, err := pgx.ConnectConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

func execute(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	must(t, err)
}

func value(t *testing.T, conn *pgx.Conn, query string) string {
	t.Helper()
	var text string
	must(t, conn.QueryRow(t.Context(), "SELECT ("+query+")::text").Scan(&text))
	return text
}

func expect(t *testing.T, conn *pgx.Conn, query, want string) {
	t.Helper()
	if got := value(t, conn, query); got != want {
		t.Errorf("%s gave %q, want %q", query, got, want)
	}
}

func TestDatabasesAreEmptyAndOwnedByAnOrdinaryRole(t *testing.T) {
	t.Parallel()
	url := pgserver.Database(t)
	execute(t, connect(t, url), "CREATE TABLE notes (body text)")

	other := connect(t, pgserver.Database(t))
	expect(t, other, "SELECT count(*) FROM pg_stat_user_tables", "0")
	expect(t, other, "SELECT rolcreatedb AND NOT rolsuper FROM pg_roles WHERE rolname = current_user", "true")

	server := pgserver.Shared(t)
	adminURL := server.AdminURL(pgserver.DatabaseName(url))
	dump, err := exec.CommandContext(t.Context(), server.Program("pg_dump"), adminURL).CombinedOutput()
	if err != nil || !strings.Contains(string(dump), "CREATE TABLE public.notes") {
		t.Errorf("pg_dump gave %v:\n%s", err, dump)
	}
}

func TestBouncerPoolsByTransaction(t *testing.T) {
	t.Parallel()
	url := pgserver.BouncedDatabase(t)
	first, second := connect(t, url), connect(t, url)
	backend := value(t, first, "pg_backend_pid()")
	execute(t, second, "BEGIN")
	expect(t, second, "pg_backend_pid()", backend)
	if value(t, first, "pg_backend_pid()") == backend {
		t.Error("two clients shared a backend within a transaction")
	}
}

func TestRestartsKeepTheDataAndTheAddress(t *testing.T) {
	t.Parallel()
	const awkward = `it's a \ here`
	server := pgserver.StartForTest(t, pgserver.Options{Settings: map[string]string{"test.text": awkward}})
	url, err := server.NewDatabase(t.Context())
	must(t, err)
	conn := connect(t, url)
	expect(t, conn, "current_setting('test.text')", awkward)
	execute(t, conn, "CREATE TABLE notes AS SELECT 'kept' AS body")
	if err := server.Resume(t.Context()); err == nil {
		t.Error("a running server was started again")
	}

	const recovery = "automatic recovery in progress"
	must(t, server.Stop(t.Context()))
	if conn, err := net.Dial("tcp", server.Addr()); err == nil {
		conn.Close()
		t.Error("a stopped server accepted a connection")
	}
	must(t, server.Resume(t.Context()))
	if strings.Contains(server.Log(), recovery) {
		t.Error("Stop was not a clean shutdown")
	}
	must(t, server.Crash(t.Context()))
	must(t, server.Resume(t.Context()))
	if !strings.Contains(server.Log(), recovery) {
		t.Error("Crash was a clean shutdown")
	}
	expect(t, connect(t, url), "SELECT body FROM notes", "kept")

	data := value(t, connect(t, server.AdminURL("postgres")), "current_setting('data_directory')")
	must(t, server.Close())
	if _, err := os.Stat(data); !os.IsNotExist(err) {
		t.Errorf("after Close, looking for %s gave %v", data, err)
	}
}

func TestSynchronousStandbyTakesOver(t *testing.T) {
	t.Parallel()
	primary := pgserver.StartForTest(t, pgserver.Options{})
	url, err := primary.NewDatabase(t.Context())
	must(t, err)
	standby, err := primary.StartStandby(t.Context())
	must(t, err)
	defer standby.Close()
	must(t, primary.Synchronize(t.Context(), standby))
	conn := connect(t, url)
	expect(t, conn, "current_setting('synchronous_standby_names')", standby.StandbyName())
	execute(t, conn, "CREATE TABLE notes AS SELECT 'before' AS body")

	must(t, primary.Crash(t.Context()))
	must(t, standby.Promote(t.Context()))
	conn = connect(t, standby.URL(pgserver.DatabaseName(url)))
	execute(t, conn, "INSERT INTO notes VALUES ('after')")
	expect(t, conn, "SELECT count(*) FROM notes", "2")
}

func TestBadSettingIsNamed(t *testing.T) {
	t.Parallel()
	pgserver.Shared(t) // Skips where there is no PostgreSQL.
	server, err := pgserver.Start(t.Context(), pgserver.Options{Settings: map[string]string{"no_such_setting": "1"}})
	if err == nil {
		server.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("Start gave %v, want an error that names the setting", err)
	}
}
