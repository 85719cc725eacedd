package devcluster

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"
)

const egressConfigFile = "egress.yaml"

// startEgressGate starts the proxy through which the API server reaches webhooks,
// aggregated APIs and the node. A chart can name any host in a webhook URL or
// an ExternalName Service; the gate connects to loopback addresses only.
func (c *Cluster) startEgressGate(keys *pki) error {
	listener, err := tls.Listen("tcp", loopback+":0", keys.serverTLS())
	if err != nil {
		return fmt.Errorf("start the egress gate: %w", err)
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(tunnel),
		ReadHeaderTimeout: time.Minute,
		// The API server's log has the same failures.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go func() { _ = server.Serve(listener) }()
	c.onStop(server.Close) // Open tunnels end with the API server.
	return os.WriteFile(c.dir.file(egressConfigFile), egressConfig(listener.Addr().String(), keys), 0o600)
}

// egressConfig returns the EgressSelectorConfiguration that sends traffic through the gate at address.
func egressConfig(address string, keys *pki) []byte {
	const selection = `
- name: %s
  connection:
    proxyProtocol: HTTPConnect
    transport:
      tcp:
        url: https://%s
        tlsConfig: {caBundle: %q, clientCert: %q, clientKey: %q}`
	config := []byte("apiVersion: apiserver.k8s.io/v1beta1\nkind: EgressSelectorConfiguration\negressSelections:")
	for _, network := range []string{"cluster", "controlplane"} {
		config = fmt.Appendf(config, selection, network, address,
			keys.authority.certFile, keys.apiServerClient.certFile, keys.apiServerClient.keyFile)
	}
	return config
}

// isLoopback accepts only a literal address, since resolving a name would send a query.
func isLoopback(hostPort string) bool {
	address, err := netip.ParseAddrPort(hostPort)
	return err == nil && address.Addr().IsLoopback()
}

func tunnel(w http.ResponseWriter, request *http.Request) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	// The API server shows only the status line, so that is where the reason goes.
	answer := func(status int, reason string) { fmt.Fprintf(client, "HTTP/1.1 %d %s\r\n\r\n", status, reason) }
	if request.Method != http.MethodConnect || !isLoopback(request.URL.Host) {
		answer(http.StatusForbidden, "devcluster connects only to loopback addresses such as "+loopback)
		return
	}
	target, err := net.DialTimeout("tcp", request.URL.Host, probeTimeout)
	if err != nil {
		answer(http.StatusBadGateway, err.Error())
		return
	}
	answer(http.StatusOK, "OK")
	go func() {
		_, _ = io.Copy(target, buffered)
		target.Close()
	}()
	_, _ = io.Copy(client, target)
}
