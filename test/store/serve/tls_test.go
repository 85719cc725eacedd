package serve

import (
	"bytes"
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/store/storetest"
)

func startMutualTLS(
	t *testing.T, server *identity, clientCAFile string, flags ...string,
) (process *storetest.Process, address string) {
	t.Helper()
	flags = append(append(flags, "--trusted-ca-file="+clientCAFile), server.serverFlags()...)
	process = storetest.Start(t, storetest.SQLite(t), flags...)
	return process, strings.TrimPrefix(process.URL, "http://")
}

// greet returns nil if the server starts to speak HTTP/2. Under TLS 1.3, a refusal shows only on the first read.
func greet(address string, config *tls.Config) error {
	config.NextProtos = []string{"h2"}
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(storetest.Patience))
	_, err = conn.Read(make([]byte, 1))
	return err
}

func expectTurnedAway(t *testing.T, address string, config *tls.Config, want string) {
	t.Helper()
	if err := greet(address, config); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("connecting gave %v, want %q", err, want)
	}
}

func TestMutualTLSToClients(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	// As an editor on Windows would save it.
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, append([]byte("\uFEFF"), bytes.ReplaceAll(ca.certPEM, []byte("\n"), []byte("\r\n"))...), 0o600))
	server, address := startMutualTLS(t, ca.issue(t), caFile, storetest.WithMetrics)

	expectServing(t, storetest.Connect(t, clientConfig(ca, ca.issue(t)), "https://"+address))
	expectTurnedAway(t, address, clientConfig(ca, nil), "certificate required")
	expectTurnedAway(t, address, clientConfig(ca, newAuthority(t).issue(t)), "unknown certificate authority")

	metrics := server.MetricsURL()
	status, _ := fetch(t, clientConfig(ca, nil), metrics+"/metrics")
	if status != http.StatusOK || !strings.HasPrefix(metrics, "https://") {
		t.Errorf("%s gave %d", metrics, status)
	}
}

func TestTLSOnASocketWithPlainMetrics(t *testing.T) {
	t.Parallel()
	// The etcd client looks for the socket's file name in the certificate.
	ca, url := newAuthority(t), "unixs://"+filepath.Join(socketDir(t), "localhost")
	flags := append(ca.issue(t).serverFlags(), "--listen-address="+url, storetest.WithMetrics, "--metrics-ignore-tls-config")
	server := isolated(t, flags...).Launch(t)
	server.WaitServing()
	expectServing(t, storetest.Connect(t, clientConfig(ca, nil), url))
	expectStatus(t, server.MetricsURL()+"/readyz", http.StatusOK)
}

func TestCertificatesAreReloaded(t *testing.T) {
	t.Parallel()
	oldCA, newCA := newAuthority(t), newAuthority(t)
	served, renewed := oldCA.issue(t), newCA.issue(t)
	server, address := startMutualTLS(t, served, oldCA.certFile)
	connected := storetest.Connect(t, clientConfig(oldCA, oldCA.issue(t)), "https://"+address)
	expectServing(t, connected)

	must(t, os.WriteFile(served.certFile, renewed.certPEM, 0o600))
	if err := greet(address, clientConfig(oldCA, oldCA.issue(t))); err != nil {
		t.Errorf("a renewal that is half done stopped the service: %v", err)
	}
	server.WaitLog("keeping the previous ones")

	must(t, os.Rename(renewed.keyFile, served.keyFile))
	must(t, os.WriteFile(oldCA.certFile, newCA.certPEM, 0o600))
	expectServing(t, storetest.Connect(t, clientConfig(newCA, newCA.issue(t)), "https://"+address))
	expectTurnedAway(t, address, clientConfig(newCA, oldCA.issue(t)), "unknown certificate authority")
	expectServing(t, connected)
}

func TestUnusableCertificateFiles(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	server := ca.issue(t)
	for want, flags := range map[string][]string{
		"--server-key-file together":  {"--server-cert-file=" + server.certFile},
		"--trusted-ca-file needs TLS": {"--trusted-ca-file=" + ca.certFile},
		"read --server-key-file":      {"--server-cert-file=" + server.certFile, "--server-key-file=missing"},
		"a certificate and its key":   {"--server-cert-file=" + server.certFile, "--server-key-file=" + ca.keyFile},
		"--trusted-ca-file must hold": append(server.serverFlags(), "--trusted-ca-file="+ca.keyFile),
	} {
		expectRefusal(t, isolated(t, flags...), want)
	}
}

func TestMutualTLSToPostgres(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	database, client := ca.issue(t), ca.issue(t)
	files := &pgserver.TLS{CA: ca.certPEM, Cert: database.certPEM, Key: database.keyPEM}
	postgres := pgserver.StartForTest(t, pgserver.Options{TLS: files})
	url := postgres.URL("secured")
	cert, key := "--cert-file="+client.certFile, "--key-file="+client.keyFile
	rightCA, wrongCA := "--ca-file="+ca.certFile, "--ca-file="+newAuthority(t).certFile

	expectServing(t, storetest.Start(t, url, cert, key, rightCA).Client(t))
	expectServing(t, storetest.Start(t, url, cert, key, wrongCA, "--skip-verify").Client(t))
	expectRefusal(t, isolated(t, "--endpoint="+url, cert, key, wrongCA), "is not trusted", "--ca-file")
	expectRefusal(t, isolated(t, "--endpoint="+url, rightCA), "client certificate", "--cert-file")
	expectRefusal(t, isolated(t, "--endpoint="+url, "--ca-file=missing.pem"), "missing.pem")
}

func TestMutualTLSToMySQL(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	database, client := ca.issue(t), ca.issue(t)
	files := &mysqlserver.TLS{CA: ca.certPEM, Cert: database.certPEM, Key: database.keyPEM}
	url := mysqlserver.StartForTest(t, mysqlserver.Options{TLS: files}).URL("db_secured")
	cert, key := "--cert-file="+client.certFile, "--key-file="+client.keyFile
	rightCA, wrongCA := "--ca-file="+ca.certFile, "--ca-file="+newAuthority(t).certFile

	expectServing(t, storetest.Start(t, url, cert, key, rightCA).Client(t))
	expectServing(t, storetest.Start(t, url+"?tls=true", cert, key, rightCA).Client(t))
	expectServing(t, storetest.Start(t, url, cert, key, wrongCA, "--skip-verify").Client(t))
	expectRefusal(t, isolated(t, "--endpoint="+url, cert, key, wrongCA), "is not trusted", "--ca-file")
	expectRefusal(t, isolated(t, "--endpoint="+url, rightCA), "refused the login", "--cert-file")
	expectRefusal(t, isolated(t, "--endpoint="+url), "refused the login", "--ca-file")
	expectRefusal(t, isolated(t, "--endpoint="+url, "--ca-file=missing.pem"), "missing.pem")
}
