package endpoint

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// TLS says how to secure the link to a server. Parameters in the endpoint win over it.
type TLS struct {
	CAFile, CertFile, KeyFile string
	// SkipVerify leaves the server's certificate unchecked where the files would have it checked.
	SkipVerify bool
	// FlagPrefix is what the flags that named the files have before ca-file, such as "from-".
	FlagPrefix string
}

// Given reports whether any file is named.
func (t TLS) Given() bool { return t.CAFile != "" || t.CertFile != "" || t.KeyFile != "" }

// Read returns the settings of a client that uses the files.
func (t TLS) Read() (*tls.Config, error) {
	if (t.CertFile == "") != (t.KeyFile == "") {
		return nil, fmt.Errorf("give --%[1]scert-file and --%[1]skey-file together", t.FlagPrefix)
	}
	var errs []error
	read := func(path string) []byte {
		text, err := os.ReadFile(path)
		errs = append(errs, err)
		return []byte(Trim(string(text)))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: t.SkipVerify}
	if t.CAFile != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(read(t.CAFile)) {
			cause := cmp.Or(errors.Join(errs...), errors.New("it has none"))
			return nil, fmt.Errorf("--%sca-file must hold certificates as PEM: %w", t.FlagPrefix, cause)
		}
	}
	if t.CertFile != "" {
		pair, err := tls.X509KeyPair(read(t.CertFile), read(t.KeyFile))
		if err != nil {
			return nil, fmt.Errorf("--%[1]scert-file and --%[1]skey-file must hold a certificate and its key, as PEM: %[2]w",
				t.FlagPrefix, cmp.Or(errors.Join(errs...), err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
