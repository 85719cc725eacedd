package pgserver_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"pawl.dev/pawl/internal/devcluster/pgserver"
)

// selfSigned returns one certificate that serves as authority, server and client.
func selfSigned(t *testing.T) (certPEM, keyPEM []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}

func TestTLSDemandsAClientCertificate(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(certFile, cert, 0o600))
	must(t, os.WriteFile(keyFile, key, 0o600))
	server := pgserver.StartForTest(t, pgserver.Options{TLS: &pgserver.TLS{CA: cert, Cert: cert, Key: key}})
	database, err := server.NewDatabase(t.Context())
	must(t, err)

	refusals := map[string]string{"?sslmode=disable": "no pg_hba.conf entry", "?sslmode=require": "client certificate"}
	for query, refusal := range refusals {
		conn, err := pgx.Connect(t.Context(), database+query)
		if err == nil {
			conn.Close(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("connecting with %s gave %v, want %q", query, err, refusal)
		}
	}
	query := url.Values{"sslmode": {"verify-full"}, "sslrootcert": {certFile}, "sslcert": {certFile}, "sslkey": {keyFile}}
	certified := connect(t, database+"?"+query.Encode())
	expect(t, certified, "SELECT client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()", "/CN=test")
}
