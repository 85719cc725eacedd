package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/store/storetest"
)

func TestVersion(t *testing.T) {
	t.Parallel()
	for _, arg := range []string{"version", "--version"} {
		result := isolated(t, arg).Run(t)
		if result.ExitCode != 0 || !strings.HasPrefix(result.Stdout, "pawl-store ") ||
			!strings.Contains(result.Stdout, fmt.Sprint("schema ", backend.SchemaVersion)) {
			t.Errorf("%s gave %+v", arg, result)
		}
	}
}

func TestVariablesApplyAndFlagsBeatThem(t *testing.T) {
	t.Parallel()
	address := storetest.ReserveAddress(t)
	cases := map[string][]string{
		"3.5.13": nil, "3.5.14": {"--emulated-etcd-version", "3.5.14"}, "3.5.15": {"-emulated-etcd-version=3.5.15"},
	}
	for want, flags := range cases {
		command := isolated(t, flags...)
		command.Env = append(command.Env, "KINE_LISTEN_ADDRESS="+address, "KINE_EMULATED_ETCD_VERSION=3.5.13\r", "KINE_DEBUG=")
		server := command.Launch(t)
		server.WaitServing()
		status, err := storetest.Connect(t, nil, address).Status(patient(t), address)
		must(t, err)
		if status.Version != want {
			t.Errorf("with %q the version is %s, want %s", flags, status.Version, want)
		}
		server.Stop()
		if _, err := os.Stat(filepath.Join(command.Dir, "db", "state.db")); err != nil {
			t.Errorf("the default database is not where kine's is: %v", err)
		}
	}
}

func TestBadValueNamesItsFlagOrVariable(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{
		"endpoint": "nats://", "listen-address": "2379", "metrics-bind-address": "127.0.0.1:http",
		"log-format": "xml", "debug": "maybe",
		"compact-interval": "5", "compact-interval-jitter": "100", "compact-batch-size": "0", "compact-min-retain": "-1",
		"datastore-poll-interval": "-1s", "datastore-max-open-connections": "9999999999", "watch-progress-notify-interval": "1ns",
		"emulated-etcd-version": "v3.6",
	} {
		variable := "KINE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		command := isolated(t, "--"+name+"="+value)
		expectRefusal(t, command, "--"+name)
		command.Args, command.Env = nil, append(command.Env, variable+"="+value)
		expectRefusal(t, command, variable)
		if entries, _ := os.ReadDir(command.Dir); len(entries) > 0 {
			t.Errorf("a refused %s created %v", name, entries)
		}
	}
	expectRefusal(t, isolated(t, "--no-such-flag"), "--no-such-flag", "--help")
	expectRefusal(t, isolated(t, "serve"), `unknown command "serve"`)
}

// logEntry is a line of --log-format=json.
type logEntry struct{ Time, Severity, Message, Setting, Reason string }

func parseLog(t *testing.T, log string) (entries []logEntry) {
	t.Helper()
	for line := range strings.Lines(log) {
		var entry logEntry
		err := json.Unmarshal([]byte(line), &entry)
		if err != nil || entry.Time == "" || entry.Severity == "" || entry.Message == "" {
			t.Fatalf("%q is not a log entry: %v", line, err)
		}
		entries = append(entries, entry)
	}
	return entries
}

func TestEachSettingWithoutEffectIsLoggedOnce(t *testing.T) {
	t.Parallel()
	flags := []string{
		"--datastore-max-idle-connections=100", "--slow-sql-warning-threshold=5s", "--s3-secret-key=" + password,
		"--ca-file=ca.pem", "--compact-min-retain=5", "--metrics-enable-profiling=true",
	}
	variables := []string{"KINE_POLL_BATCH_SIZE=500", "KINE_SCHEMA_MIGRATION=2"}
	command := isolated(t, append([]string{"--log-format=json", "--debug", "--compact-timeout=1s"}, flags...)...)
	command.Env = append(command.Env, variables...)
	server := command.Launch(t)
	server.WaitServing()
	server.Stop()

	warnings, severities := map[string]int{}, map[string]bool{}
	for _, entry := range parseLog(t, server.Logs()) {
		if severities[entry.Severity] = true; entry.Severity == "warning" && entry.Reason != "" {
			warnings[entry.Setting]++
		}
	}
	settings := append(flags, variables...)
	for _, setting := range settings {
		if name, _, _ := strings.Cut(setting, "="); warnings[name] != 1 {
			t.Errorf("%s was logged %d times", name, warnings[name])
		}
	}
	if len(warnings) != len(settings) || !severities["debug"] {
		t.Errorf("the warnings are %v and the severities %v", warnings, severities)
	}
	expectNoPassword(t, server.Logs())
}

func TestJSONLogHoldsTheFatalError(t *testing.T) {
	t.Parallel()
	entries := parseLog(t, expectRefusal(t, isolated(t, "--log-format=json", "--endpoint=nats://")))
	if len(entries) != 1 || entries[0].Severity != "error" || !strings.Contains(entries[0].Message, "nats://") {
		t.Errorf("the log is %+v", entries)
	}
}

func TestCompactIntervalKeepsWhatItIsTold(t *testing.T) {
	t.Parallel()
	server := storetest.Start(t, storetest.SQLite(t),
		"--compact-interval=50ms", "--compact-interval-jitter=10", "--compact-min-retain=3")
	client := server.Client(t)
	var head int64
	for range 10 {
		head = put(t, client, "/key", "value")
	}
	eventually(t, "old revisions are compacted", func() bool {
		_, err := client.Get(patient(t), "/key", clientv3.WithRev(head-4))
		return errors.Is(err, rpctypes.ErrCompacted)
	})
	_, err := client.Get(patient(t), "/key", clientv3.WithRev(head-3))
	must(t, err)
}
