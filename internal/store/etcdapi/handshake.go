package etcdapi

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"google.golang.org/grpc/credentials"
)

// http2Start begins what every gRPC client sends first, and no HTTP/1 request.
const http2Start = "PRI"

// handshake lets gRPC and plain HTTP share an address and its TLS, as they do in etcd.
type handshake struct {
	credentials.TransportCredentials
	// tls is nil to serve without it.
	tls *tls.Config
	web *http.Server
}

// withProtocols prefers HTTP/1.1, so that only a client that offers nothing else, as gRPC's do, gets HTTP/2.
func withProtocols(base *tls.Config) *tls.Config {
	if base == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (config *tls.Config, err error) {
		if config = base; base.GetConfigForClient != nil {
			if config, err = base.GetConfigForClient(hello); err != nil {
				return nil, err
			}
		}
		config = config.Clone()
		config.NextProtos = []string{"http/1.1", "h2"}
		return config, nil
	}}
}

func (h handshake) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	var info credentials.AuthInfo
	if h.tls != nil {
		secure := tls.Server(conn, h.tls)
		if err := secure.Handshake(); err != nil {
			return nil, nil, err
		}
		conn, info = secure, credentials.TLSInfo{State: secure.ConnectionState()}
		if secure.ConnectionState().NegotiatedProtocol == "h2" {
			return conn, info, nil
		}
	}
	start := make([]byte, len(http2Start))
	if _, err := io.ReadFull(conn, start); err != nil {
		return nil, nil, err
	}
	whole := rewound{conn, io.MultiReader(bytes.NewReader(start), conn)}
	if string(start) != http2Start {
		_ = h.web.Serve(&oneConnection{whole, whole.LocalAddr()}) // It returns once it has taken the connection.
		return nil, nil, credentials.ErrConnDispatched
	}
	return whole, info, nil
}

// rewound is a connection whose first bytes are read again.
type rewound struct {
	net.Conn
	reader io.Reader
}

func (r rewound) Read(buffer []byte) (int, error) { return r.reader.Read(buffer) }

// oneConnection is a listener that has only that to give.
type oneConnection struct {
	conn    net.Conn
	address net.Addr
}

func (o *oneConnection) Accept() (conn net.Conn, err error) {
	if conn, o.conn = o.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (o *oneConnection) Addr() net.Addr { return o.address }
func (o *oneConnection) Close() error   { return nil }
