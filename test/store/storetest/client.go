package storetest

import (
	"crypto/tls"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// Client returns a new etcd client, which is closed when the test ends.
func (p *Process) Client(t testing.TB) *clientv3.Client {
	t.Helper()
	return Connect(t, nil, p.URL)
}

// Connect returns an etcd client that takes urls in turn and reconnects quickly. config may be nil.
func Connect(t testing.TB, config *tls.Config, urls ...string) *clientv3.Client {
	t.Helper()
	quickly := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, MaxDelay: 250 * time.Millisecond},
		MinConnectTimeout: 20 * time.Second,
	})
	client, err := clientv3.New(clientv3.Config{
		Endpoints: urls, TLS: config, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{quickly},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

var loggedURL = regexp.MustCompile(`https?://[^"\s]+`)

// MetricsURL returns the scheme and address of /metrics, /healthz and /readyz. It may change with each Restart.
func (p *Process) MetricsURL() string {
	p.t.Helper()
	return loggedURL.FindString(p.WaitLog("serving metrics"))
}

// Metric returns the sum of the samples called name, of a process started WithMetrics.
// A name may end in labels, as /metrics prints them. The test fails if no sample matches.
func (p *Process) Metric(name string) float64 {
	p.t.Helper()
	response, err := (&http.Client{Timeout: Patience}).Get(p.MetricsURL() + "/metrics")
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	sum, found := 0.0, false
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			if err != nil {
				p.t.Fatal(err)
			}
			sum, found = sum+value, true
		}
	}
	if !found {
		p.t.Fatalf("there is no metric %s", name)
	}
	return sum
}
