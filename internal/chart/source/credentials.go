package source

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"

	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/fault"
)

// The keys of a chart's Secret.
const (
	keyUsername     = "username"
	keyPassword     = "password"
	keyToken        = "token"
	keyDockerConfig = ".dockerconfigjson"
	keyCA           = "ca.crt"
	keyCertificate  = "tls.crt"
	keyPrivateKey   = "tls.key"
	keyProxy        = "proxy"
	keyIdentity     = "identity"
	keySSHKey       = "ssh-privatekey"
	keyKnownHosts   = "known_hosts"
)

// DependencyKeyPrefix marks the entries that come from the Secret for a Git
// chart's dependencies. No key of a Secret can hold its slash.
const DependencyKeyPrefix = "dependencies/"

var secretKeys = []string{
	keyUsername, keyPassword, keyToken, keyDockerConfig, keyCA, keyCertificate, keyPrivateKey, keyProxy,
	keyIdentity, keySSHKey, keyKnownHosts,
}

// Credentials say how to reach a source and as whom. The zero value is anonymous.
type Credentials struct {
	// A pointer, so that printing Credentials shows an address.
	secret, dependencies *secret
	policy               egress.Policy
	hurried              time.Time
}

// Hurried returns credentials for which a source's backoff does not hold, unless it has failed since a person asked for a try.
func (c Credentials) Hurried(asked time.Time) Credentials {
	c.hurried = asked
	return c
}

// Within returns credentials that reach only the addresses that policy allows, for the chart and its dependencies.
func (c Credentials) Within(policy egress.Policy) Credentials {
	c.policy = policy
	return c
}

// Anonymous returns credentials that reach the same addresses, with no Secret.
func (c Credentials) Anonymous() Credentials {
	return Credentials{policy: c.policy, hurried: c.hurried}
}

// ForDependencies returns the credentials for the dependencies of a chart in Git.
func (c Credentials) ForDependencies() Credentials {
	return Credentials{secret: c.dependencies, policy: c.policy, hurried: c.hurried}
}

type secret struct {
	// fingerprint is equal for equal Secrets.
	fingerprint  string
	login        login
	dockerLogins dockerLogins
	roots        *x509.CertPool
	certificates []tls.Certificate
	proxy        *url.URL
	sshKey       ssh.Signer
	knownHosts   []byte
}

// login is a user with a password, a bearer token, or nothing.
type login struct {
	username, password, token string
}

// CredentialsFromSecret reads the keys that secretKeys lists. Errors are permanent
// and quote no value: a parser's own error might, so none is passed on.
func CredentialsFromSecret(data map[string][]byte) (creds Credentials, err error) {
	own, dependencies := secretData{}, secretData{}
	for key, value := range data {
		if key, marked := strings.CutPrefix(key, DependencyKeyPrefix); marked {
			dependencies[key] = value
		} else {
			own[key] = value
		}
	}
	if creds.secret, err = readSecret(own); err != nil {
		return Credentials{}, err
	}
	if creds.dependencies, err = readSecret(dependencies); err != nil {
		return Credentials{}, fmt.Errorf("dependencies.secretRef: %w", err)
	}
	return creds, nil
}

func readSecret(data secretData) (*secret, error) {
	if len(data) == 0 {
		return nil, nil
	}
	if !slices.ContainsFunc(secretKeys, func(key string) bool { _, ok := data[key]; return ok }) {
		return nil, invalidSecret("has only the keys %s; use any of %s",
			strings.Join(slices.Sorted(maps.Keys(data)), ", "), strings.Join(secretKeys, ", "))
	}
	s := &secret{fingerprint: data.fingerprint()}
	readers := []func(secretData) error{s.readSSH, s.readLogin, s.readDockerConfig, s.readRoots, s.readCertificate, s.readProxy}
	for _, read := range readers {
		if err := read(data); err != nil {
			return nil, err
		}
	}
	return s, nil
}

type secretData map[string][]byte

// value drops the byte order mark and final line break that editors add to a file.
func (d secretData) value(key string) []byte {
	return bytes.TrimRight(bom.Decode(d[key]), "\r\n")
}

func (d secretData) fingerprint() string {
	hash := sha256.New()
	for _, key := range secretKeys {
		fmt.Fprintf(hash, "%q", d.value(key))
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (s *secret) readLogin(data secretData) error {
	s.login = login{string(data.value(keyUsername)), string(data.value(keyPassword)), string(data.value(keyToken))}
	_, hasUsername := data[keyUsername]
	_, hasPassword := data[keyPassword]
	switch {
	case s.login.token != "" && s.login.username+s.login.password != "":
		return invalidSecret(
			"has a token as well as a username or password; keep one kind (a personal access token usually goes in password)")
	case s.sshKey != nil && hasPassword && !hasUsername:
		s.login.password = "" // It is the key's passphrase.
		return nil
	case hasUsername != hasPassword:
		return invalidSecret("has only one of username and password; add the other")
	case strings.ContainsFunc(s.login.token, unicode.IsControl):
		return invalidSecret("has a line break or control character in token; store it on one line")
	default:
		return nil
	}
}

func (s *secret) readDockerConfig(data secretData) error {
	config := data.value(keyDockerConfig)
	if len(config) == 0 {
		return nil
	}
	var valid bool
	if s.dockerLogins, valid = parseDockerLogins(config); !valid {
		return invalidSecret(
			"has no valid Docker configuration in .dockerconfigjson; make it with `kubectl create secret docker-registry`")
	}
	return nil
}

func (s *secret) readRoots(data secretData) (err error) {
	bundle := data.value(keyCA)
	if len(bundle) == 0 {
		return nil
	}
	// A private repository may still point to a public host.
	if s.roots, err = x509.SystemCertPool(); err != nil {
		s.roots = x509.NewCertPool()
	}
	if !s.roots.AppendCertsFromPEM(bundle) {
		return invalidSecret("has no certificate in ca.crt; store the authority's certificate as PEM")
	}
	return nil
}

func (s *secret) readCertificate(data secretData) error {
	certificate, key := data.value(keyCertificate), data.value(keyPrivateKey)
	if len(certificate)+len(key) == 0 {
		return nil
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return invalidSecret("has no matching pair in tls.crt and tls.key; store both as PEM, the key unencrypted")
	}
	s.certificates = []tls.Certificate{pair}
	return nil
}

func (s *secret) readProxy(data secretData) error {
	text := strings.TrimSpace(string(data.value(keyProxy)))
	if text == "" {
		return nil
	}
	proxy, err := url.Parse(text)
	if err != nil || proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return invalidSecret("has no valid URL in proxy; write http://, https:// or socks5://, then [user:password@]host:port")
	}
	s.proxy = proxy
	return nil
}

// header returns the value of the Authorization header, or "".
func (l login) header() string {
	switch {
	case l.token != "":
		return "Bearer " + l.token
	case l != login{}:
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.username+":"+l.password))
	default:
		return ""
	}
}

func invalidSecret(format string, args ...any) error {
	return fault.Permanent(ReasonInvalidCredentials, "the chart's Secret "+format, args...)
}
