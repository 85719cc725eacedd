package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/transfer"
)

// errEtcdURL says nothing of the text, since in a malformed URL there is no telling where the password is.
var errEtcdURL = errors.New("it is not a list of etcd URLs with one scheme; " +
	"use https://[USER:PASSWORD@]HOST:PORT or unix://PATH, " +
	"with commas between, and percent-encode special characters in a password")

func isEtcd(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && slices.Contains([]string{"http", "https", "unix", "unixs"}, strings.ToLower(scheme))
}

// parseEtcd returns endpoints that hold no password.
func parseEtcd(text string, files endpoint.TLS) (etcd transfer.Etcd, err error) {
	scheme, _, _ := strings.Cut(strings.ToLower(text), "://")
	for part := range strings.SplitSeq(text, ",") {
		own, address, _ := strings.Cut(strings.TrimSpace(part), "://")
		if !strings.EqualFold(own, scheme) || address == "" {
			return transfer.Etcd{}, errEtcdURL
		}
		if strings.HasPrefix(scheme, "http") {
			parsed, err := url.Parse(scheme + "://" + strings.TrimSuffix(address, "/"))
			if err != nil || parsed.Host == "" || parsed.Path != "" || strings.ContainsAny(address, "?#") {
				return transfer.Etcd{}, errEtcdURL
			}
			if address = parsed.Host; parsed.User != nil {
				etcd.Username = parsed.User.Username()
				etcd.Password, _ = parsed.User.Password()
			}
		} else if before, _, found := strings.Cut(address, "@"); found && strings.Contains(before, ":") {
			return transfer.Etcd{}, errEtcdURL
		}
		etcd.Endpoints = append(etcd.Endpoints, scheme+"://"+address)
	}
	if files == (endpoint.TLS{}) {
		return etcd, nil
	}
	if scheme == "http" {
		return transfer.Etcd{}, errors.New("the --from-*-file flags need TLS; use https://")
	}
	etcd.TLS, err = etcdTLS(files)
	return etcd, err
}

func etcdTLS(files endpoint.TLS) (*tls.Config, error) {
	if (files.CertFile == "") != (files.KeyFile == "") {
		return nil, errors.New("give --from-cert-file and --from-key-file together")
	}
	var errs []error
	read := func(path string) []byte {
		text, err := os.ReadFile(path)
		errs = append(errs, err)
		return []byte(endpoint.Trim(string(text)))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if files.CAFile != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(read(files.CAFile)) {
			cause := cmp.Or(errors.Join(errs...), errors.New("it has none"))
			return nil, fmt.Errorf("--from-ca-file must hold certificates as PEM: %w", cause)
		}
	}
	if files.CertFile != "" {
		pair, err := tls.X509KeyPair(read(files.CertFile), read(files.KeyFile))
		if err != nil {
			cause := cmp.Or(errors.Join(errs...), err)
			return nil, fmt.Errorf("--from-cert-file and --from-key-file must hold a certificate and its key, as PEM: %w", cause)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
