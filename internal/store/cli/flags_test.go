package cli

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/etcdapi"
)

// settingsOf stops short of serving, so it can be given addresses that a test must not take.
func settingsOf(args []string, environ ...string) (settings, error) {
	flags, env := &serveFlags{}, newEnvironment(environ)
	root := newRootCommand(flags, env)
	if err := root.ParseFlags(args); err != nil {
		return settings{}, err
	}
	if err := env.apply(root.Flags()); err != nil {
		return settings{}, err
	}
	return flags.settings()
}

func TestDefaultsAreASocketAndLoopback(t *testing.T) {
	s, err := settingsOf(nil)
	if err != nil || s.listen.String() != "unix://kine.sock" || s.metrics.address != "127.0.0.1:8080" ||
		s.endpoint.SQLitePath() != "./db/state.db" {
		t.Errorf("the defaults are %+v, %v", s, err)
	}
}

func TestK0sFlagsAsWritten(t *testing.T) {
	s, err := settingsOf([]string{
		"--endpoint=sqlite://file:/var/lib/k0s/db/state.db?mode=rwc&_journal=WAL",
		"--listen-address=unix:///run/k0s/kine/kine.sock:2379",
		"--metrics-bind-address=:2380", "--compact-interval=0",
	})
	if err != nil || s.endpoint.SQLitePath() != "/var/lib/k0s/db/state.db" ||
		s.listen != (listenAddress{"unix", "/run/k0s/kine/kine.sock:2379"}) ||
		s.metrics.address != ":2380" || s.store.CompactInterval != 0 {
		t.Errorf("k0s's flags give %+v, %v", s, err)
	}
}

func TestFlagsAndVariablesReachTheOptions(t *testing.T) {
	var args, environ []string
	for name, value := range map[string]string{
		"datastore-max-open-connections": "9", "datastore-connection-max-lifetime": "1h",
		"datastore-connection-max-idle-time": "-1s",
		"datastore-poll-interval":            "2s", "slow-sql-threshold": "3s", "compact-interval": "4s", "compact-timeout": "6s",
		"compact-min-retain": "7", "compact-batch-size": "8", "watch-progress-notify-interval": "9s",
		"emulated-etcd-version": "3.5.13",
	} {
		args = append(args, "--"+name+"="+value)
		environ = append(environ, variableOf(&pflag.Flag{Name: name})+"="+value+"\r")
	}
	fromFlags, flagsErr := settingsOf(args)
	fromVariables, variablesErr := settingsOf(nil, environ...)
	if flagsErr != nil || variablesErr != nil {
		t.Fatal(flagsErr, variablesErr)
	}
	for _, s := range []settings{fromFlags, fromVariables} {
		diff := cmp.Diff(endpoint.Options{MaxConnections: 9, MaxLifetime: time.Hour, MaxIdleTime: forever}, s.database) +
			cmp.Diff(etcdapi.Options{ProgressInterval: 9 * time.Second, Version: "3.5.13"}, s.api) +
			cmp.Diff(store.Options{
				PollInterval: 2 * time.Second, SlowCommit: 3 * time.Second,
				CompactInterval: 4 * time.Second, CompactTimeout: 6 * time.Second,
				CompactMinRetain: 7, CompactBatchSize: 8,
			}, s.store)
		if diff != "" {
			t.Error(diff)
		}
	}
}

func TestListenGuard(t *testing.T) {
	serverTLS := []string{"--server-cert-file=cert", "--server-key-file=key"}
	mutualTLS := append([]string{"--trusted-ca-file=ca"}, serverTLS...)
	allowed := func(address string, flags ...string) bool {
		_, err := settingsOf(append([]string{"--listen-address=" + address}, flags...))
		return err == nil
	}
	local := []string{
		"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1", "http://127.0.0.1:1", "tcp://[::1]:1", "unix://a", "",
	}
	for _, address := range local {
		if !allowed(address) {
			t.Errorf("%q is refused", address)
		}
	}
	for _, address := range []string{":1", "0.0.0.0:1", "[::]:1", "http://0.0.0.0:1", "[::ffff:0.0.0.0]:1"} {
		if allowed(address) || allowed(address, serverTLS...) {
			t.Errorf("%q is allowed without client certificates", address)
		}
		if !allowed(address, mutualTLS...) || !allowed(address, "--allow-insecure-listen") {
			t.Errorf("%q is refused with client certificates, or with permission", address)
		}
	}
}

func TestOnlyLoopbackIsLocal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rest := rapid.SliceOfN(rapid.Byte(), 3, 3).Draw(t, "rest")
		first := rapid.OneOf(rapid.Just[byte](127), rapid.Byte()).Draw(t, "first")
		ip := netip.AddrFrom4([4]byte{first, rest[0], rest[1], rest[2]})
		if rapid.Bool().Draw(t, "mapped") {
			ip = netip.AddrFrom16(ip.As16())
		}
		scheme := rapid.SampledFrom([]string{"", "tcp://", "https://"}).Draw(t, "scheme")
		text := scheme + netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port")).String()
		address, err := parseListenAddress(text)
		if err != nil || address.String() != text || address.isLocal() != (first == 127) {
			t.Fatalf("%q gives %q, local %t, %v", text, address, address.isLocal(), err)
		}
	})
}

func TestJitter(t *testing.T) {
	for draw, want := range map[float64]time.Duration{0: 75 * time.Second, 0.5: 100 * time.Second, 1: 125 * time.Second} {
		if got := jitter(100*time.Second, 25, draw); got != want {
			t.Errorf("a draw of %v gives %v, want %v", draw, got, want)
		}
	}
}

func TestManualListsEveryFlagAndVariable(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/store.md")
	if err != nil {
		t.Fatal(err)
	}
	newRootCommand(&serveFlags{}, nil).LocalFlags().VisitAll(func(flag *pflag.Flag) {
		want := "| `--" + flag.Name + "` | `" + variableOf(flag) + "` |"
		if !flag.Hidden && !strings.Contains(string(manual), want) {
			t.Errorf("the manual lacks %s", want)
		}
	})
}
