package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"

	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/fault"
)

const (
	userAgent      = "pawl"
	maxRedirects   = 10
	connectTimeout = 10 * time.Second
	replyTimeout   = 30 * time.Second
	idleTimeout    = 10 * time.Second
	maxHeaderBytes = 256 << 10
)

// client makes the requests for one reference, and decides which hosts see its credentials.
type client struct {
	secret
	// identity is equal for two clients only if they can fetch the same things.
	identity string
	// home is the server that the credentials belong to.
	home                                 origin
	plainHTTP, insecure, passCredentials bool
	policy                               egress.Policy
	environmentProxy                     func(*url.URL) (*url.URL, error)

	http     *http.Client
	registry *auth.Client

	mu         sync.Mutex
	transports map[origin]*http.Transport
}

func newClient(ref Ref, home *url.URL, creds Credentials, environmentProxy func(*url.URL) (*url.URL, error)) *client {
	c := &client{
		home:             originOf(home),
		plainHTTP:        ref.PlainHTTP,
		insecure:         ref.InsecureSkipTLSVerify,
		passCredentials:  ref.PassCredentials,
		policy:           creds.policy,
		environmentProxy: environmentProxy,
		transports:       map[origin]*http.Transport{},
	}
	if home.Scheme == schemeOCI {
		c.home = c.registryOrigin(home.Host)
	}
	if creds.secret != nil {
		c.secret = *creds.secret
	}
	if c.login == (login{}) {
		c.login.username = home.User.Username()
		c.login.password, _ = home.User.Password()
	}
	c.identity = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t %t %t %d",
		c.fingerprint, c.login, c.home, c.plainHTTP, c.insecure, c.passCredentials, c.policy)))
	c.http = &http.Client{Transport: c, CheckRedirect: c.checkRedirect}
	c.registry = &auth.Client{Client: c.http, Credential: c.registryLogin, Cache: auth.NewCache(), ClientID: userAgent}
	c.registry.SetUserAgent(userAgent)
	return c
}

// trusts reports whether a server may see the login and the client certificate.
func (c *client) trusts(server origin) bool {
	if c.home.scheme == "https" && server.scheme != "https" {
		return false
	}
	upgraded := c.home == origin{"http", server.host, "80"} && server == origin{"https", server.host, "443"}
	return server == c.home || upgraded || c.passCredentials
}

// do sends a request, with the login if the server is trusted.
func (c *client) do(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	if value := c.login.header(); value != "" && c.trusts(originOf(request.URL)) {
		header.Set("Authorization", value)
	}
	return c.http.Do(request)
}

func (c *client) registryLogin(ctx context.Context, host string) (auth.Credential, error) {
	if found, ok := c.dockerLogin(ctx, host); ok {
		return found, nil
	}
	if !c.trusts(c.registryOrigin(host)) {
		return auth.EmptyCredential, nil
	}
	return auth.Credential{Username: c.login.username, Password: c.login.password, AccessToken: c.login.token}, nil
}

// checkRedirect replaces net/http's rule, which forwards credentials to
// subdomains and other ports, and the URL's query to anyone as the Referer.
func (c *client) checkRedirect(next *http.Request, via []*http.Request) error {
	first, server := via[0], originOf(next.URL)
	if len(via) > maxRedirects {
		return fault.Transient(ReasonSourceUnavailable,
			"%s redirects more than %d times; check the address", display(first.URL), maxRedirects)
	}
	next.Header.Del("Referer")
	next.Header.Del("Authorization")
	if server == originOf(first.URL) || c.trusts(server) {
		if value := first.Header.Get("Authorization"); value != "" {
			next.Header.Set("Authorization", value)
		}
	} else if next.Method == http.MethodPost {
		// The body of a token request holds the credentials.
		return http.ErrUseLastResponse
	}
	return nil
}

// RoundTrip gives each server a transport of its own, since a transport offers
// its client certificate to whoever asks.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := c.transportFor(request.URL)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

func (c *client) transportFor(u *url.URL) (*http.Transport, error) {
	server := originOf(u)
	c.mu.Lock()
	defer c.mu.Unlock()
	if transport, ok := c.transports[server]; ok {
		return transport, nil
	}

	proxy, dialer := c.proxy, c.dialer()
	if proxy == nil {
		var err error
		if proxy, err = c.environmentProxy(u); err != nil {
			return nil, fault.Transient(ReasonSourceUnavailable,
				"the environment's proxy cannot be used; check HTTPS_PROXY and HTTP_PROXY")
		}
		if proxy != nil {
			dialer.Control = nil // Whoever runs Pawl chose this proxy, which may be beside it.
		}
	}
	anonymous := &tls.Config{RootCAs: c.roots, InsecureSkipVerify: c.insecure}
	transport := &http.Transport{
		Proxy:                  c.policy.Through(proxy),
		OnProxyConnectResponse: checkTunnel,
		DialContext:            dialer.DialContext,
		TLSClientConfig:        anonymous.Clone(),
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  replyTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	if c.trusts(server) {
		transport.TLSClientConfig.Certificates = c.certificates
	}
	if proxy != nil && proxy.Scheme == "https" {
		// This dials the proxy alone, which is not the certificate's host either.
		transport.DialTLSContext = (&tls.Dialer{NetDialer: dialer, Config: anonymous}).DialContext
	}
	c.transports[server] = transport
	return transport, nil
}

func (c *client) dialer() *net.Dialer {
	return &net.Dialer{Timeout: connectTimeout, Control: c.policy.Control}
}

func checkTunnel(_ context.Context, proxy *url.URL, request *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason := ReasonSourceUnavailable
	if response.StatusCode == http.StatusProxyAuthRequired {
		reason = ReasonAuthenticationFailed
	}
	return fault.Transient(reason, "the proxy %s answered %s for %s; check its rules, and the user and password in its URL",
		proxy.Host, statusName(response.StatusCode), request.Host)
}

// close drops idle connections. Those of a download that is still running time out afterwards.
func (c *client) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

// origin identifies a server.
type origin struct {
	scheme, host, port string
}

func originOf(u *url.URL) origin {
	defaultPort := "443"
	if u.Scheme == "http" {
		defaultPort = "80"
	}
	return origin{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPort)}
}

func (c *client) registryOrigin(host string) origin {
	if host == "docker.io" {
		host = "registry-1.docker.io"
	}
	if c.plainHTTP {
		return originOf(&url.URL{Scheme: "http", Host: host})
	}
	return originOf(&url.URL{Scheme: "https", Host: host})
}
