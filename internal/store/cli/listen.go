package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"

	"pawl.dev/pawl/internal/store/private"
)

// defaultSocket is in the working folder, as the default database is. It is also what an empty address means to kine.
// No port is the default, since every local user and host-network pod can reach one, even on loopback.
const defaultSocket = "kine.sock"

// listenAddress is where etcd clients connect.
type listenAddress struct {
	// scheme is empty for a bare HOST:PORT.
	scheme, address string
}

func parseListenAddress(text string) (listenAddress, error) {
	text = cmp.Or(text, "unix://"+defaultSocket)
	a := listenAddress{address: text}
	if scheme, address, found := strings.Cut(text, "://"); found {
		a = listenAddress{scheme, address}
	}
	switch a.scheme {
	case "", "tcp", "http", "https":
		if isHostAndPort(a.address) {
			return a, nil
		}
	case "unix", "unixs":
		if strings.HasPrefix(a.address, "@") {
			return a, errors.New("an abstract socket is open to every user; use unix://PATH")
		}
		if len(a.address) > private.MaxSocketPath {
			return a, fmt.Errorf("a socket's path can have at most %d bytes; use a shorter one", private.MaxSocketPath)
		}
		if a.address != "" {
			return a, nil
		}
	}
	return a, errors.New("use HOST:PORT, unix://PATH or unixs://PATH")
}

func isHostAndPort(text string) bool {
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil && !strings.ContainsAny(host, "/@")
}

func (a listenAddress) String() string {
	if a.scheme == "" {
		return a.address
	}
	return a.scheme + "://" + a.address
}

func (a listenAddress) isSocket() bool { return a.scheme == "unix" || a.scheme == "unixs" }

// resolve replaces a host name by its address, so that what is checked is what is bound.
func (a listenAddress) resolve() (listenAddress, error) {
	if a.isSocket() {
		return a, nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", a.address)
	if err != nil {
		return a, fmt.Errorf("correct the host in --listen-address: %w", err)
	}
	return listenAddress{a.scheme, resolved.String()}, nil
}

// isLocal reports whether only this machine can reach a resolved address.
func (a listenAddress) isLocal() bool {
	ip, err := netip.ParseAddrPort(a.address)
	return a.isSocket() || (err == nil && ip.Addr().IsLoopback())
}

// check refuses a resolved address that would be less protected than it looks, or than is safe.
func (a listenAddress) check(files tlsFiles, allowInsecure bool) error {
	if (a.scheme == "https" || a.scheme == "unixs") && files.cert == "" {
		return fmt.Errorf("--listen-address %s needs TLS; give --server-cert-file and --server-key-file", a)
	}
	if !a.isLocal() && files.clientCA == "" && !allowInsecure {
		return fmt.Errorf("refusing to listen on %s without client certificates, "+
			"since anyone who reaches it could read every Secret; "+
			"give --server-cert-file, --server-key-file and --trusted-ca-file, or use unix://, "+
			"or pass --allow-insecure-listen", a)
	}
	return nil
}

func (a listenAddress) listen(ctx context.Context) (listener net.Listener, err error) {
	if a.isSocket() {
		listener, err = private.Listen(ctx, a.address)
	} else {
		listener, err = net.Listen("tcp", a.address)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; free that address, or choose another with --listen-address", err)
	}
	return listener, nil
}

// url is what a client in any folder is given to reach a listener on this address.
func (a listenAddress) url(listener net.Listener, secure bool) string {
	scheme, address := "http", listener.Addr().String()
	if a.isSocket() {
		scheme = "unix"
		if absolute, err := filepath.Abs(address); err == nil {
			address = absolute
		}
	}
	if secure {
		scheme += "s"
	}
	return scheme + "://" + address
}
