package devcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"pawl.dev/pawl/internal/devcluster/node"
)

const (
	adminUser = "admin"
	nodeUser  = "system:node:" + node.Name
)

func systemUser(component string) string { return "system:" + component }

// pki holds one cluster's keys. They are ECDSA, which is quick to generate.
type pki struct {
	authority *credential
	// server is presented by everything that listens on loopback.
	server          *credential
	apiServerClient *credential
	// The aggregation layer needs its own authority: whoever that signs may name any user.
	proxyAuthority, proxyClient *credential
	serviceAccountKeyFile       string
	// admins are the users with every right, by name.
	admins map[string]*credential
	// clientsFile holds the authority and the admins' own certificates. The API server verifies a client's
	// certificate at each request, and checks no signature on one that it finds there.
	clientsFile string
}

// credential is a certificate with its key.
type credential struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certPEM, keyPEM   []byte
	certFile, keyFile string
}

func newPKI(dir *workDir) (*pki, error) {
	var err error
	// save does nothing after the first failure.
	save := func(name string, template x509.Certificate, issuer *credential) *credential {
		if err != nil {
			return nil
		}
		template.Subject.CommonName = "devcluster-" + name
		var issued *credential
		if issued, err = issue(template, issuer); err != nil {
			return nil
		}
		issued.certFile, issued.keyFile = dir.file("pki", name+".crt"), dir.file("pki", name+".key")
		err = errors.Join(os.WriteFile(issued.certFile, issued.certPEM, 0o600),
			os.WriteFile(issued.keyFile, issued.keyPEM, 0o600))
		return issued
	}
	authority := x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	server := x509.Certificate{
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		DNSNames:    []string{"localhost"},
	}
	keys := &pki{serviceAccountKeyFile: dir.file("pki", "service-accounts.key"), clientsFile: dir.file("pki", "clients.crt")}
	keys.authority = save("ca", authority, nil)
	keys.server = save("server", server, keys.authority)
	keys.apiServerClient = save("apiserver-client", clientTemplate(pkix.Name{}), keys.authority)
	keys.proxyAuthority = save("front-proxy-ca", authority, nil)
	keys.proxyClient = save("front-proxy-client", clientTemplate(pkix.Name{}), keys.proxyAuthority)
	if err != nil {
		return nil, err
	}
	if err := keys.issueAdmins(adminUser, nodeUser, systemUser(controllerManagerName), systemUser(schedulerName)); err != nil {
		return nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	return keys, os.WriteFile(keys.serviceAccountKeyFile, signingKey, 0o600)
}

func (p *pki) issueAdmins(users ...string) error {
	p.admins = map[string]*credential{}
	trusted := slices.Clone(p.authority.certPEM)
	for _, user := range users {
		admin, err := issue(clientTemplate(pkix.Name{CommonName: user, Organization: []string{"system:masters"}}), p.authority)
		if err != nil {
			return err
		}
		p.admins[user], trusted = admin, append(trusted, admin.certPEM...)
	}
	return os.WriteFile(p.clientsFile, trusted, 0o600)
}

func clientTemplate(subject pkix.Name) x509.Certificate {
	return x509.Certificate{Subject: subject, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
}

// issue creates a key and its certificate, which is self-signed if issuer is nil.
func issue(template x509.Certificate, issuer *credential) (*credential, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	if issuer == nil {
		issuer = &credential{cert: &template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return &credential{cert: cert, key: key, keyPEM: keyPEM, certPEM: certPEM}, nil
}

// serverTLS admits only clients that hold one of the cluster's certificates.
func (p *pki) serverTLS() *tls.Config {
	clients := x509.NewCertPool()
	clients.AddCert(p.authority.cert)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{p.server.cert.Raw}, PrivateKey: p.server.key}},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    clients,
	}
}

// adminConfig returns a client configuration for one of the admins.
func (p *pki) adminConfig(host, user string) *rest.Config {
	client := p.admins[user]
	return &rest.Config{
		Host:            host,
		TLSClientConfig: rest.TLSClientConfig{CAData: p.authority.certPEM, CertData: client.certPEM, KeyData: client.keyPEM},
		QPS:             clientQPS,
		Burst:           clientBurst,
	}
}

// writeKubeconfig makes the file appear whole, since scripts wait for it.
func writeKubeconfig(path string, config *rest.Config) error {
	const name = "devcluster"
	user := &clientcmdapi.AuthInfo{ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	// A new name, since a file that was there would keep its mode.
	partial, err := os.CreateTemp(filepath.Dir(path), ".kubeconfig-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = partial.Write(content)
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}
