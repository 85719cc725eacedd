package source

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// identity is a self-signed certificate for loopback, fit for a server or a client.
type identity struct {
	certificate, key string
	pair             tls.Certificate
}

func newIdentity(t *testing.T) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)),
	})
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	pair, err := tls.X509KeyPair(certificate, private)
	if err != nil {
		t.Fatal(err)
	}
	return identity{string(certificate), string(private), pair}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (id identity) serve(t *testing.T, clientAuth tls.ClientAuthType, handler http.HandlerFunc) *witness {
	w := newWitness(t, handler)
	w.TLS = &tls.Config{Certificates: []tls.Certificate{id.pair}, ClientAuth: clientAuth, ClientCAs: x509.NewCertPool()}
	w.TLS.ClientCAs.AddCert(id.pair.Leaf)
	w.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.StartTLS()
	return w
}

func (id identity) secret(t *testing.T, more ...string) Credentials {
	return secretOf(t, append(more, "ca.crt", id.certificate, "tls.crt", id.certificate, "tls.key", id.key)...)
}

func basicAuth(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "u" || password != hidden {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			http.Error(w, hidden, http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func TestLogins(t *testing.T) {
	f := newFixture(t, Options{})
	repository := repositoryWith(t, "1.0.0")
	basic := serve(t, basicAuth(repository.ServeHTTP))
	f.gets(web(basic.URL, ""), secretOf(t, "username", "\ufeffu\r\n", "password", hidden+"\n"), "1.0.0")
	f.gets(web(strings.Replace(basic.URL, "//", "//u:"+hidden+"@", 1), ""), anonymous, "1.0.0")
	f.fails(web(basic.URL, ""), anonymous, ReasonAuthenticationFailed)

	bearer := serve(t, repository.ServeHTTP)
	f.gets(web(bearer.URL, ""), secretOf(t, "token", hidden), "1.0.0")
	for _, request := range bearer.take() {
		if got := request.Header.Get("Authorization"); got != "Bearer "+hidden {
			t.Errorf("%s had the authorization %q", request.URL, got)
		}
	}
}

func TestTLS(t *testing.T) {
	id := newIdentity(t)
	repository, registry := repositoryWith(t, "1.0.0"), registryWith(t, "1.0.0")
	refs := func(clientAuth tls.ClientAuthType) []Ref {
		return []Ref{
			{Repo: id.serve(t, clientAuth, repository.ServeHTTP).URL, Name: "web"},
			{Repo: ociURL(id.serve(t, clientAuth, registry.ServeHTTP).URL), Name: "web"},
		}
	}
	f := newFixture(t, Options{})
	for _, ref := range refs(tls.NoClientCert) {
		f.gets(ref, secretOf(t, "ca.crt", strings.ReplaceAll("# ours\n"+id.certificate, "\n", "\r\n")), "1.0.0")
		ref.InsecureSkipTLSVerify = true
		f.gets(ref, anonymous, "1.0.0")
		ref.InsecureSkipTLSVerify = false
		f.fails(ref, anonymous, ReasonSourceUnavailable, "not trusted", "ca.crt")
	}
	for _, ref := range refs(tls.RequireAndVerifyClientCert) {
		f.gets(ref, id.secret(t), "1.0.0")
		// In TLS 1.3 the refusal races with the request, so the symptom varies.
		_, err := f.Fetch(t.Context(), ref, secretOf(t, "ca.crt", id.certificate), maxAge)
		if err == nil || !strings.Contains(err.Error(), "client certificate") {
			t.Errorf("%s without a client certificate: %v", ref, err)
		}
	}
	f.fails(Ref{Repo: registry.URL, Name: "web"}, anonymous, ReasonSourceUnavailable, "plainHTTP")
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	id := newIdentity(t)
	repository, registry := repositoryWith(t, "1.0.0"), registryWith(t, "1.0.0")
	// The other host redirects within itself, which must not bring the credentials back.
	other := id.serve(t, tls.RequestClientCert, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !r.URL.Query().Has("again"):
			http.Redirect(w, r, r.URL.Path+"?again", http.StatusFound)
		case strings.HasPrefix(r.URL.Path, "/v2/"):
			registry.ServeHTTP(w, r)
		default:
			repository.ServeHTTP(w, r)
		}
	})
	home := func(handler http.HandlerFunc) string {
		return id.serve(t, tls.RequireAndVerifyClientCert, basicAuth(handler)).URL
	}
	for name, repo := range map[string]string{
		"index": home(files(map[string]string{
			"/index.yaml": indexOf(other.URL+"/web-1.0.0.tgz", ""),
		})) + "?sig=" + hidden,
		"redirect":          home(redirectTo(other.URL)) + "?sig=" + hidden,
		"registry redirect": ociURL(home(redirectTo(other.URL))),
	} {
		for _, pass := range []bool{false, true} {
			ref := Ref{Repo: repo, Name: "web", PassCredentials: pass}
			newFixture(t, Options{}).gets(ref, id.secret(t, "username", "u", "password", hidden), "1.0.0")
			for _, request := range other.take() {
				login, certificate := request.Header.Get("Authorization") != "", len(request.TLS.PeerCertificates) > 0
				if login != (pass && name == "index") || certificate != pass ||
					strings.Contains(request.Referer()+request.URL.RawQuery, hidden) {
					t.Errorf("%s, passCredentials %t: %s got login %t, certificate %t, referrer %q", name, pass, request.URL,
						login, certificate, request.Referer())
				}
			}
		}
	}
}

func TestWithheldCredentialsAreExplained(t *testing.T) {
	id := newIdentity(t)
	f := newFixture(t, Options{})
	creds := id.secret(t, "username", "u", "password", hidden)
	private := basicAuth(repositoryWith(t, "1.0.0").ServeHTTP)
	sendsTo := func(other *witness) Ref { return web(id.serve(t, tls.NoClientCert, redirectTo(other.URL)).URL, "") }

	f.fails(sendsTo(id.serve(t, tls.NoClientCert, private)), creds, ReasonAuthenticationFailed, "set passCredentials")
	downgrade := sendsTo(serve(t, private))
	downgrade.PassCredentials = true
	f.fails(downgrade, creds, ReasonAuthenticationFailed, "never sent without TLS")
}

// tunnel is a proxy that wants a login, and connects to nothing but target.
func tunnel(target *witness) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != (login{username: "u", password: hidden}).header() {
			http.Error(w, hidden, http.StatusProxyAuthRequired)
			return
		}
		upstream := must(net.Dial("tcp", target.Listener.Addr().String()))
		defer upstream.Close()
		downstream, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer downstream.Close()
		_, _ = io.WriteString(downstream, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(downstream, upstream) }()
		_, _ = io.Copy(upstream, downstream)
	}
}

func TestProxyFromSecret(t *testing.T) {
	id := newIdentity(t)
	f := newFixture(t, Options{})
	server := id.serve(t, tls.RequireAndVerifyClientCert, repositoryWith(t, "1.0.0").ServeHTTP)
	for _, proxy := range []*witness{serve(t, tunnel(server)), id.serve(t, tls.RequestClientCert, tunnel(server))} {
		as := func(password string) Credentials {
			return id.secret(t, "proxy", strings.Replace(proxy.URL, "//", "//u:"+password+"@", 1))
		}
		f.gets(web(server.URL, ""), as(hidden), "1.0.0")
		f.fails(web(server.URL, ""), as(hidden+"0"), ReasonAuthenticationFailed, "the proxy", "407")
		for _, request := range proxy.take() {
			if request.TLS != nil && len(request.TLS.PeerCertificates) > 0 {
				t.Error("the proxy was shown the client certificate")
			}
		}
	}
}

func TestProxyFromEnvironment(t *testing.T) {
	proxy := serve(t, repositoryWith(t, "1.0.0").ServeHTTP)
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("http_proxy", proxy.URL)
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")
	// Requests for 127.0.0.1 never use the environment's proxy, so this is another name for it.
	repo := strings.Replace(proxy.URL, "127.0.0.1", "charts.localhost", 1)
	newFixture(t, Options{}).gets(web(repo, ""), anonymous, "1.0.0")
	if got := proxy.take()[0].RequestURI; got != repo+"/index.yaml" {
		t.Errorf("the proxy was asked for %s", got)
	}
}

func TestServerThatIsGone(t *testing.T) {
	gone := serve(t, files(nil))
	gone.Close()
	f := newFixture(t, Options{})
	f.fails(web(gone.URL+"?sig="+hidden, ""), anonymous, ReasonSourceUnavailable, "connection refused")
	f.fails(web(repositoryWith(t).URL, ""), secretOf(t, "proxy", gone.URL), ReasonSourceUnavailable, "the proxy cannot be used")
}
