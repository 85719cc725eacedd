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
	"slices"
	"strings"
	"sync"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"

	"pawl.dev/pawl/internal/chart/budget"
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
	hurried                              time.Time
	fetcher                              *Fetcher
	tunnel                               func(host string) Dial
	// room and source are those of the transfer under way.
	room   *budget.Claim
	source string

	http   *http.Client
	tokens auth.Cache

	mu         sync.Mutex
	transports map[origin]*http.Transport
}

func (f *Fetcher) newClient(ref Ref, home *url.URL, creds Credentials) *client {
	c := &client{
		home:            originOf(home),
		plainHTTP:       ref.PlainHTTP,
		insecure:        ref.InsecureSkipTLSVerify,
		passCredentials: ref.PassCredentials,
		policy:          creds.policy,
		hurried:         creds.hurried,
		fetcher:         f,
		tokens:          auth.NewCache(),
		transports:      map[origin]*http.Transport{},
	}
	if ref.Artifact != nil {
		c.tunnel = f.options.Tunnel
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
	c.identity = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t %t %t %d %t",
		c.fingerprint, c.login, c.home, c.plainHTTP, c.insecure, c.passCredentials, c.policy, c.tunnel != nil)))
	c.http = &http.Client{Transport: c, CheckRedirect: c.checkRedirect}
	return c
}

// serverAt includes a Secret's proxy, so that a slow one cannot take the slots of those who do not use it.
func (c *client) serverAt(host string) string {
	if host = strings.ToLower(host); c.proxy != nil {
		return host + " " + c.proxy.Host
	}
	return host
}

// trusts reports whether a server may see the login and the client certificate.
func (c *client) trusts(server origin) bool {
	if c.home.scheme == "https" && server.scheme != "https" {
		return false
	}
	return c.isHome(server) || c.passCredentials
}

func (c *client) isHome(server origin) bool {
	return server == c.home || c.home == origin{"http", server.host, "80"} && server == origin{"https", server.host, "443"}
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

// forRegistry returns a client that logs in for one repository.
func (c *client) forRegistry(repository string) *auth.Client {
	login := func(_ context.Context, host string) (auth.Credential, error) {
		if found, ok := c.dockerLogins.find(host, repository); ok {
			return found, nil
		}
		if !c.trusts(c.registryOrigin(host)) {
			return auth.EmptyCredential, nil
		}
		return auth.Credential{Username: c.login.username, Password: c.login.password, AccessToken: c.login.token}, nil
	}
	registry := &auth.Client{Client: c.http, Credential: login, Cache: c.tokens, ClientID: userAgent}
	registry.SetUserAgent(userAgent)
	return registry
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
	sameServer := server == originOf(first.URL)
	if next.Method == http.MethodPost && !sameServer && !c.trusts(server) {
		// The body of a token request holds the credentials.
		return http.ErrUseLastResponse
	}
	if value := first.Header.Get("Authorization"); value != "" && (sameServer || c.isHome(server) || next.Method == http.MethodPost) {
		next.Header.Set("Authorization", value)
	}
	return nil
}

// RoundTrip passes the login on to the target of a redirect only if that refuses to do without. A signed address
// needs none, and object stores refuse a request that has both.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.send(request)
	if err != nil || request.Header.Get("Authorization") != "" || !c.trusts(originOf(request.URL)) {
		return response, err
	}
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	refusals := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}
	if login := first.Header.Get("Authorization"); login != "" && slices.Contains(refusals, response.StatusCode) {
		response.Body.Close()
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", login)
		return c.send(request)
	}
	return response, nil
}

// send gives each server a transport of its own, since a transport offers its client certificate to whoever asks.
func (c *client) send(request *http.Request) (*http.Response, error) {
	host := request.URL.Host
	server := fmt.Sprintf("%s %x %s", c.fingerprint, sha256.Sum256([]byte(c.login.header())), originOf(request.URL))
	if err := c.fetcher.outages.paused(server, c.source, host); err != nil {
		return nil, err
	}
	transport, err := c.transportFor(request.URL)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	c.fetcher.outages.obey(server, c.source, response)
	response.Body = &stallGuard{ReadCloser: response.Body, host: host, patience: c.fetcher.options.StallTimeout, abort: cancel}
	return response, nil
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
		if proxy, err = c.fetcher.environmentProxy(u); err != nil {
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
	if c.tunnel != nil {
		if dial := c.tunnel(server.host); dial != nil {
			transport.Proxy, transport.DialContext, transport.DialTLSContext = nil, dial, nil
		}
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
