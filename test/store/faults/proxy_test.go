package faults

import (
	"bufio"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands between one process and its database, which it must reach without TLS.
type proxy struct {
	listener net.Listener
	database string
	accepted atomic.Int64

	mu     sync.Mutex
	target string
	links  map[*link]bool
	traps  []*trap
}

// link is one connection through a proxy.
type link struct {
	client, server net.Conn
	protocol       protocol
	// muted keeps the server's replies from the client.
	muted atomic.Bool
	// replying is held to delay them.
	replying sync.Mutex
	// finished is closed when the link has ended, as it does when a muted server is done with a flight.
	finished chan struct{}
}

// trap takes over the next flight that matches.
type trap struct {
	matches func(flight) bool
	deliver func(*link, flight)
	// sprung is closed when deliver has returned.
	sprung chan struct{}
}

func startProxy(t *testing.T, database, target string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{listener: listener, database: database, target: target, links: map[*link]bool{}}
	t.Cleanup(func() {
		listener.Close()
		p.cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			go p.serve(client)
		}
	}()
	return p
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

// redirect sends new connections to another server, as a change of DNS would.
func (p *proxy) redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// cut breaks every connection.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

func (p *proxy) trap(matches func(flight) bool, deliver func(*link, flight)) (sprung <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := &trap{matches: matches, deliver: deliver, sprung: make(chan struct{})}
	p.traps = append(p.traps, set)
	return set.sprung
}

func (p *proxy) trapFor(f flight) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, candidate := range p.traps {
		if candidate.matches(f) {
			p.traps = slices.Delete(p.traps, i, i+1)
			return candidate
		}
	}
	return nil
}

func (p *proxy) connect(client net.Conn) (*link, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return nil, err
	}
	l := &link{client: client, server: server, protocol: protocolOf(p.database), finished: make(chan struct{}, 1)}
	p.links[l] = true
	return l, nil
}

func (p *proxy) serve(client net.Conn) {
	l, err := p.connect(client)
	if err != nil {
		client.Close()
		return
	}
	defer func() {
		l.close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	}()
	go l.relayReplies()
	for requests := bufio.NewReader(client); ; {
		f, err := l.protocol.readFlight(requests)
		if err != nil {
			return
		}
		if set := p.trapFor(f); set != nil {
			set.deliver(l, f)
			close(set.sprung)
		} else {
			l.send(f.bytes)
		}
	}
}

func (l *link) relayReplies() {
	defer close(l.finished)
	defer l.close()
	for buffer := make([]byte, 64<<10); ; {
		size, err := l.server.Read(buffer)
		if err == nil && !l.muted.Load() {
			l.replying.Lock()
			_, err = l.client.Write(buffer[:size])
			l.replying.Unlock()
		}
		if err != nil {
			return
		}
	}
}

// send needs no result, since the relay of replies ends a link that has broken.
func (l *link) send(data []byte) { _, _ = l.server.Write(data) }

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// loseRequest breaks the connection before the server hears of the flight.
func loseRequest(l *link, _ flight) { l.close() }

// loseReply lets the server finish the flight, and then breaks the connection.
func loseReply(l *link, f flight) {
	l.muted.Store(true)
	l.send(append(f.bytes, l.protocol.goodbye()...))
	<-l.finished
}

// deliverAfter breaks the client's side at once, and gives the server the flight when wait returns.
func deliverAfter(wait func()) func(*link, flight) {
	return func(l *link, f flight) {
		l.client.Close()
		wait()
		loseReply(l, f)
	}
}
