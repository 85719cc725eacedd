package meter

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
)

// Profiler is a Go program's pprof server.
type Profiler struct {
	Address string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// StartCPU starts a CPU profile. The returned function ends it, and saves it at path.
func (p Profiler) StartCPU(ctx context.Context, path string) (save func() error, err error) {
	conn, err := p.ask(ctx, "profile?seconds=3600")
	if err != nil {
		return nil, err
	}
	// The length of a profile is fixed in advance, but the server cuts it short, and still sends it, when our half closes.
	return func() error { return errors.Join(conn.CloseWrite(), saveAnswer(conn, path)) }, nil
}

// SaveHeap saves a profile of what is left after a collection.
func (p Profiler) SaveHeap(ctx context.Context, path string) error {
	conn, err := p.ask(ctx, "heap?gc=1")
	if err != nil {
		return err
	}
	return saveAnswer(conn, path)
}

// halfCloser is a connection of TCP or TLS.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func (p Profiler) ask(ctx context.Context, profile string) (halfCloser, error) {
	dial := (&net.Dialer{}).DialContext
	if p.TLS != nil {
		dial = (&tls.Dialer{Config: p.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", p.Address)
	if err != nil {
		return nil, fmt.Errorf("ask for a profile: %w", err)
	}
	if _, err := fmt.Fprintf(conn, "GET /debug/pprof/%s HTTP/1.1\r\nHost: localhost\r\n\r\n", profile); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn.(halfCloser), nil
}

func saveAnswer(conn net.Conn, path string) error {
	defer conn.Close()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return fmt.Errorf("get %s: %w", path, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("get %s: %w", path, err)
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("get %s: %s: %s", path, response.Status, body)
	}
	return os.WriteFile(path, body, 0o644)
}
