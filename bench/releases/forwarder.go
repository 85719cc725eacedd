package main

import (
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync/atomic"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// forwarder makes many clusters of one API server. Each has a loopback address, and its lists and watches show
// one namespace, as those of a cluster that holds nothing else would.
type forwarder struct {
	target    *url.URL
	transport http.RoundTripper
	// namespaced holds the path of each collection that spans namespaces.
	namespaced map[string]bool
	servers    []*httptest.Server
	// open counts the connections to them.
	open atomic.Int64
}

func newForwarder(p *plane) (_ *forwarder, err error) {
	f := &forwarder{namespaced: map[string]bool{}}
	if f.target, err = url.Parse(p.Config.Host); err != nil {
		return nil, err
	}
	if f.transport, err = rest.TransportFor(rest.AnonymousClientConfig(p.Config)); err != nil {
		return nil, err
	}
	lists, err := discovery.NewDiscoveryClient(p.metrics).ServerPreferredNamespacedResources()
	for _, list := range lists {
		root := "/apis"
		if list.GroupVersion == "v1" {
			root = "/api"
		}
		for _, resource := range list.APIResources {
			f.namespaced[path.Join(root, list.GroupVersion, resource.Name)] = true
		}
	}
	return f, err
}

// add starts the cluster of a namespace.
func (f *forwarder) add(namespace string) (address string, authority []byte) {
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // Each watch that is ended is an error to it.
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: f.transport, ErrorLog: quiet,
		Rewrite: func(request *httputil.ProxyRequest) {
			if request.SetURL(f.target); f.namespaced[request.Out.URL.Path] {
				group, resource := path.Split(request.Out.URL.Path)
				request.Out.URL.Path = path.Join(group, "namespaces", namespace, resource)
			}
		},
	})
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			f.open.Add(1)
		case http.StateClosed:
			f.open.Add(-1)
		default:
		}
	}
	server.StartTLS()
	f.servers = append(f.servers, server)
	// Clients share a transport among the clusters whose authority has the same text, which real ones do not.
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server.URL, fmt.Appendf(nil, "# %s\n%s", namespace, certificate)
}

func (f *forwarder) close() (err error) {
	for _, server := range f.servers {
		err = errors.Join(err, server.Config.Close())
	}
	return err
}
