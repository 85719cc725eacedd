package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"pawl.dev/pawl/internal/store/endpoint"
)

// tlsFiles secure the link to clients.
type tlsFiles struct{ cert, key, clientCA string }

func (f tlsFiles) check() error {
	switch {
	case (f.cert == "") != (f.key == ""):
		return errors.New("give --server-cert-file and --server-key-file together")
	case f.clientCA != "" && f.cert == "":
		return errors.New("--trusted-ca-file needs TLS; give --server-cert-file and --server-key-file")
	}
	return nil
}

// tlsContents is what tlsFiles held at one time.
type tlsContents struct{ cert, key, clientCA string }

func (f tlsFiles) read() (tlsContents, error) {
	var errs []error
	read := func(flag, path string) string {
		if path == "" {
			return ""
		}
		text, err := os.ReadFile(path)
		if err != nil {
			errs = append(errs, fmt.Errorf("read --%s: %w", flag, err))
		}
		return endpoint.Trim(string(text))
	}
	contents := tlsContents{read("server-cert-file", f.cert), read("server-key-file", f.key), read("trusted-ca-file", f.clientCA)}
	return contents, errors.Join(errs...)
}

func (f tlsFiles) parse(contents tlsContents) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(contents.cert), []byte(contents.key))
	if err != nil {
		return nil, fmt.Errorf("--server-cert-file and --server-key-file must hold a certificate and its key, as PEM: %w", err)
	}
	// A resumed session would outlive the certificates that it began with.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if f.clientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(contents.clientCA)) {
			return nil, fmt.Errorf("--trusted-ca-file must hold certificates as PEM, and %s has none", f.clientCA)
		}
	}
	return config, nil
}

// certificates follows tlsFiles as they are renewed. It reads them at each
// handshake, which costs little beside one and misses no way of replacing a file.
type certificates struct {
	files tlsFiles
	log   *slog.Logger

	mu     sync.Mutex
	seen   tlsContents
	config *tls.Config
}

// load returns nil if there is to be no TLS.
func (f tlsFiles) load(log *slog.Logger) (*certificates, error) {
	if f.cert == "" {
		return nil, nil
	}
	contents, err := f.read()
	if err != nil {
		return nil, err
	}
	config, err := f.parse(contents)
	if err != nil {
		return nil, err
	}
	return &certificates{files: f, log: log, seen: contents, config: config}, nil
}

// current returns the last good configuration, since a renewal may be half done.
func (c *certificates) current() *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	contents, err := c.files.read()
	if contents == c.seen {
		return c.config
	}
	c.seen = contents
	var config *tls.Config
	if err == nil {
		config, err = c.files.parse(contents)
	}
	if err != nil {
		c.log.Warn("the certificate files changed but cannot be used; keeping the previous ones", "error", err)
		return c.config
	}
	c.log.Info("reloaded the certificates")
	c.config = config
	return config
}

// forClients demands client certificates if an authority was given.
func (c *certificates) forClients() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.current(), nil }}
}

// forMetrics demands none, since a certificate that could scrape could also read every Secret.
func (c *certificates) forMetrics() *tls.Config {
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &c.current().Certificates[0], nil }
	return &tls.Config{GetCertificate: current}
}
