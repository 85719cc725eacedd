package k3s

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

// serveTLS returns a server and, as PEM, the certificate that is its own authority.
func serveTLS(e *h.Env, handler http.Handler, clients tls.ClientAuthType) (*httptest.Server, string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{ClientAuth: clients}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	e.T.Cleanup(server.Close)
	return server, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func TestChartFormsAndLogins(t *testing.T) {
	e := start(t)
	archive := e.Archive("1.0.0", own)
	e.Repo.Add(h.ChartName, "1.0.0", archive)

	private := sourcetest.NewRepository(t)
	private.Add(h.ChartName, "1.0.0", archive)
	private.RequireBasicAuth("reader", "open-sesame")

	registry := sourcetest.NewRegistry(t)
	registry.Push(h.ChartName, "1.0.0", archive)
	guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != "open-sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, request)
	}))
	t.Cleanup(guarded.Close)
	host := guarded.Listener.Addr().String()
	createSecret(e, "docker", map[string]string{
		".dockerconfigjson": fmt.Sprintf(`{"auths":{%q:{"username":"reader","password":"open-sesame"}}}`, host),
	})

	secure, authority := serveTLS(e, e.Repo, tls.NoClientCert)
	mutual, _ := serveTLS(e, e.Repo, tls.RequireAnyClientCert)
	key, err := x509.MarshalPKCS8PrivateKey(mutual.TLS.Certificates[0].PrivateKey)
	e.Must(err)
	createSecret(e, "pair", map[string]string{
		"tls.crt": authority, "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("roots"), Data: map[string]string{"note": "ours", "ours.pem": authority}})

	var charts []chart
	for name, spec := range map[string]string{
		"url":     fmt.Sprintf("{repo: '', chart: '%s/app-1.0.0.tgz'}", e.Repo.URL),
		"content": "{chart: absent, chartContent: " + base64.StdEncoding.EncodeToString(archive) + "}",
		"oci": fmt.Sprintf(
			"{repo: '', chart: 'oci://%s/charts/app', plainHTTP: true, dockerRegistrySecret: {name: docker}}", host),
		"inline-ca": fmt.Sprintf("{repo: %q, repoCA: %q}", secure.URL, strings.ReplaceAll(authority, "\n", "\r\n")),
		"mapped-ca": fmt.Sprintf("{repo: %q, repoCAConfigMap: {name: roots}}", secure.URL),
		"insecure":  fmt.Sprintf("{repo: %q, insecureSkipTLSVerify: true}", secure.URL),
		"mutual":    fmt.Sprintf("{repo: %q, repoCA: %q, authSecret: {name: pair}}", mutual.URL, authority),
	} {
		charts = append(charts, declare(e, name, spec))
	}
	declare(e, "untrusted", fmt.Sprintf("repo: %q", secure.URL)).awaitMessage("its authority in spec.repoCA").wantHistory("")
	e.WantText(declare(e, "bad-ca", "repoCA: nonsense").awaitFailed("InvalidCredentials"), "spec.repoCA holds no certificate")

	basic := declare(e, "basic", fmt.Sprintf("{repo: %q, authSecret: {name: login}}", private.URL))
	basic.awaitFailed("ReferenceMissing")
	createSecret(e, "login", map[string]string{"username": "reader", "password": "open-sesame"})
	e.WantText(declare(e, "wrong-keys", "authSecret: {name: docker}").awaitFailed("InvalidCredentials"),
		"give it username and password")
	for _, one := range append(charts, basic) {
		one.awaitReady().wantHistory("1 deployed")
	}
}

func TestAChartOnTheAPIServerIsFetchedWithTheClustersCA(t *testing.T) {
	e := prepare(t)
	archive := e.Archive("1.0.0+up1", own)
	api, err := url.Parse(h.Cluster.Config.Host)
	e.Must(err)
	forward := &httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(api)
		request.Out.Header.Del("Authorization")
	}}
	forward.Transport, err = rest.TransportFor(h.Cluster.Config)
	e.Must(err)
	// As on k3s, one address serves both the API and the packaged charts.
	routes := http.NewServeMux()
	routes.Handle("/", forward)
	routes.HandleFunc("/static/charts/app-1.0.0+up1.tgz",
		func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
	server, authority := serveTLS(e, routes, tls.NoClientCert)
	folder := t.TempDir()
	e.Must(os.WriteFile(filepath.Join(folder, "ca.crt"), []byte(authority), 0o600))
	e.Must(os.WriteFile(filepath.Join(folder, "kubeconfig"), fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c, user: c}}], users: [{name: c, user: {token: unused}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority: ca.crt}}]}`, server.URL), 0o600))
	e.StartController(k3s, "--kubeconfig="+filepath.Join(folder, "kubeconfig"))

	declare(e, "web", "{repo: '', version: '', chart: 'https://%{KUBERNETES_API}%/static/charts/app-1.0.0+up1.tgz'}").
		awaitReady().wantHistory("1 deployed")
}

func TestAVersionMovesOnlyWithAnInterval(t *testing.T) {
	e := start(t)
	e.Publish("1.0.0", own)
	web := declare(e, "web", "version: ''").awaitReady()
	e.Publish("1.1.0", own)
	h.Want(e, "version", web.edit("set: {value: new}").awaitRevision(2).get().Status.Chart.Version, "1.0.0")
	e.WantText(web.annotate(helmv1.IntervalAnnotation, "often").awaitFailed("SpecInvalid"), `pawl.dev/interval is "often"`)
	h.Want(e, "version", web.annotate(helmv1.IntervalAnnotation, "1s").awaitRevision(3).get().Status.Chart.Version, "1.1.0")
}
