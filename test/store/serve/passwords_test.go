package serve

import (
	"net/url"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/store/storetest"
)

const password = "opensesame"

func expectNoPassword(t *testing.T, printed string) {
	t.Helper()
	if strings.Contains(printed, password) {
		t.Errorf("the password shows in:\n%s", printed)
	}
}

func TestWrongPasswordEndsTheStart(t *testing.T) {
	t.Parallel()
	databases := map[string]func(testing.TB) string{"direct": pgserver.Database, "pgbouncer": pgserver.BouncedDatabase}
	for name, database := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			location, err := url.Parse(database(t))
			must(t, err)
			location.User = url.UserPassword(location.User.Username(), password)
			printed := expectRefusal(t, isolated(t, "--debug", "--endpoint="+location.String()),
				"authentication failed", "check the user and password", location.Host)
			expectNoPassword(t, printed)
			if strings.Contains(printed, "trying again") {
				t.Errorf("it tried a wrong password again:\n%s", printed)
			}
		})
	}
}

func TestRightPasswordIsNotShown(t *testing.T) {
	t.Parallel()
	location, err := url.Parse(pgserver.Database(t))
	must(t, err)
	secret, _ := location.User.Password()
	server := storetest.Start(t, location.String(), "--debug", storetest.WithMetrics, "--metrics-enable-profiling")
	expectServing(t, server.Client(t))
	_, metrics := fetch(t, nil, server.MetricsURL()+"/metrics")
	_, commandLine := fetch(t, nil, server.MetricsURL()+"/debug/pprof/cmdline")
	server.Stop()
	expectText(t, server.Logs(), location.Host+location.Path)
	if shown := server.Logs() + metrics + commandLine; strings.Contains(shown, secret) {
		t.Errorf("the password shows in:\n%s", shown)
	}
}

func TestUnreachableDatabaseShowsNoPassword(t *testing.T) {
	t.Parallel()
	address := storetest.ReserveAddress(t)
	endpoint := "postgres://u:" + password + "@" + address + "/d?password=" + password + "&sslpassword=" + password
	server := isolated(t, "--debug", "--endpoint="+endpoint).Launch(t)
	expectText(t, server.WaitLog("the database is not available"), address, "connection refused")
	server.Stop()
	expectNoPassword(t, server.Logs())
}

func TestMistakesShowNoPassword(t *testing.T) {
	t.Parallel()
	address := storetest.ReserveAddress(t)
	good := "postgres://u:" + password + "@" + address + "/d"
	for _, args := range [][]string{
		{"--debug", "--endpoint=postgres://u:%zz" + password + "@" + address},
		{"--endpoint=postgres://" + address + "/d?password=" + password + "%"},
		{"--endpoint=" + good + "?sslmode=sometimes&passwd=" + password},
		{"--endpoint=mysql://u:" + password + "@" + address + "/d"},
		{"--endpoint=mysql://u:" + password + "@tcp(" + address + ")/d?tls=sometimes"},
		{"--endpoint", "host=127.0.0.1 password=" + password},
		{good},
		{"version", good},
		{"--endpiont=" + good},
		{"-e=" + good},
		{"--listen-address=" + good},
		{"--debug=" + good + `"`},
		{"--log-format=json", "--server-key-file=key", "--server-cert-file", good},
	} {
		expectNoPassword(t, expectRefusal(t, isolated(t, args...), "\n"))
	}
	misplaced := isolated(t)
	misplaced.Env = append(misplaced.Env, "KINE_LISTEN_ADDRESS="+good)
	expectNoPassword(t, expectRefusal(t, misplaced, "KINE_LISTEN_ADDRESS"))
}

func TestHelpShowsNoPassword(t *testing.T) {
	t.Parallel()
	endpoint := "postgres://u:" + password + "@" + storetest.ReserveAddress(t)
	for _, args := range [][]string{{"--endpoint=" + endpoint, "--help"}, {"--help"}, {"help", "version"}, {"help", endpoint}} {
		command := isolated(t, args...)
		command.Env = append(command.Env, "KINE_ENDPOINT="+endpoint)
		result := command.Run(t)
		expectText(t, result.Stdout+result.Stderr, "--endpoint")
		expectNoPassword(t, result.Stdout+result.Stderr)
	}
}
