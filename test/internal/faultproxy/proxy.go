// Package faultproxy is a loopback reverse proxy that stands between a client
// and a real API server, logs each request, and spoils the ones that a policy picks.
//
// A request other than a watch is never cancelled upstream because its client
// has gone. So once Drain returns, every write has either landed or never will.
package faultproxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Proxy is a running proxy. Its methods are safe for concurrent use.
type Proxy struct {
	config    *rest.Config
	server    *http.Server
	upstream  *url.URL
	transport http.RoundTripper
	// lifetime ends with Close.
	lifetime context.Context
	end      context.CancelFunc

	inFlight   latch
	watchHolds latch

	mutex         sync.Mutex
	policy        func(Request) Fault
	requests      []Request
	openWatches   []Request
	resourceHolds map[string]*latch
}

// Start starts a proxy that forwards with the credentials of upstream. Since
// it lends them out, it admits only clients that have the token in Config.
func Start(upstream *rest.Config) (*Proxy, error) {
	target, _, err := rest.DefaultServerUrlFor(upstream)
	if err != nil {
		return nil, fmt.Errorf("read the upstream's address: %w", err)
	}
	transport, err := rest.TransportFor(upstream)
	if err != nil {
		return nil, fmt.Errorf("load the upstream's credentials: %w", err)
	}
	// A kubeconfig's token is sent only over TLS.
	certificate, certificatePEM, err := newCertificate()
	if err != nil {
		return nil, fmt.Errorf("create a certificate: %w", err)
	}
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{upstream: target, transport: transport, config: &rest.Config{
		Host:            "https://" + listener.Addr().String(),
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: certificatePEM},
		QPS:             upstream.QPS,
		Burst:           upstream.Burst,
	}}
	p.lifetime, p.end = context.WithCancel(context.Background())
	p.server = &http.Server{
		Handler:           http.HandlerFunc(p.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = p.server.ServeTLS(listener, "", "") }()
	return p, nil
}

// Config returns a new client configuration that goes through the proxy.
func (p *Proxy) Config() *rest.Config { return rest.CopyConfig(p.config) }

// WriteKubeconfig writes the equivalent of Config to a file.
func (p *Proxy) WriteKubeconfig(path string) error {
	const name = "faultproxy"
	cluster := &clientcmdapi.Cluster{Server: p.config.Host, CertificateAuthorityData: p.config.CAData}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: p.config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// Close ends every connection. Requests that are still late or held are never delivered.
func (p *Proxy) Close() {
	p.end()
	_ = p.server.Close() // Nothing can be done about a listener that will not close.
}

// SetPolicy has policy choose the fault of each later request, before it is
// forwarded. A nil Fault, or a nil policy, lets it pass. Calls are concurrent,
// and one that blocks delays only its own request.
func (p *Proxy) SetPolicy(policy func(Request) Fault) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.policy = policy
}

// Requests returns the requests admitted so far, spoilt ones included, in order of arrival.
func (p *Proxy) Requests() []Request {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.requests)
}

// OpenWatches returns the watches that their clients have not ended, without their numbers.
func (p *Proxy) OpenWatches() []Request {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.openWatches)
}

func (p *Proxy) noteWatch(watch Request) (ended func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.openWatches = append(p.openWatches, watch)
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		i := slices.Index(p.openWatches, watch)
		p.openWatches = slices.Delete(p.openWatches, i, i+1)
	}
}

// Drain waits until nothing but watches is in flight. Late and held requests
// count, as does one whose policy or After function has not returned.
func (p *Proxy) Drain(ctx context.Context) error {
	if err := p.inFlight.wait(ctx); err != nil {
		return fmt.Errorf("requests are still in flight: %w; release those that are late or held", err)
	}
	return nil
}

// HoldWatches keeps the events of every watch, present and future, from its
// client until release is called, and then delivers them in order. Holds may
// overlap. An informer that starts during one may not sync until it ends.
func (p *Proxy) HoldWatches() (release func()) { return p.watchHolds.hold() }

// HoldWatchesOf is HoldWatches for one resource, such as "secrets".
func (p *Proxy) HoldWatchesOf(resource string) (release func()) { return p.holdsOf(resource).hold() }

func (p *Proxy) holdsOf(resource string) *latch {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.resourceHolds == nil {
		p.resourceHolds = map[string]*latch{}
	}
	if p.resourceHolds[resource] == nil {
		p.resourceHolds[resource] = &latch{}
	}
	return p.resourceHolds[resource]
}

func (p *Proxy) serve(w http.ResponseWriter, incoming *http.Request) {
	if subtle.ConstantTimeCompare([]byte(incoming.Header.Get("Authorization")), []byte("Bearer "+p.config.BearerToken)) != 1 {
		writeStatus(w, apierrors.NewUnauthorized("the fault proxy needs its own token; connect with its Config or kubeconfig"))
		return
	}
	e := &exchange{proxy: p, client: w, incoming: incoming, request: describe(incoming)}
	if !e.isWatch() {
		defer p.inFlight.hold()()
	}
	// The body is kept, so that the request can outlive its client.
	var err error
	if e.body, err = io.ReadAll(incoming.Body); err != nil {
		disconnect()
	}
	e.request.readBody(e.body)
	if e.isWatch() {
		defer p.noteWatch(e.request)()
	}

	if fault := p.admit(&e.request); fault != nil {
		fault(e)
		return
	}
	e.reply(e.forward())
}

// admit numbers and logs a request, and asks the policy about it.
func (p *Proxy) admit(request *Request) Fault {
	p.mutex.Lock()
	request.Seq = len(p.requests) + 1
	p.requests = append(p.requests, *request)
	policy := p.policy
	p.mutex.Unlock()
	if policy == nil {
		return nil
	}
	return policy(*request)
}
