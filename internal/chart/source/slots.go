package source

import (
	"context"
	"sync"

	"pawl.dev/pawl/internal/fault"
)

// slots bounds the work that is under way, in all and for each server, so that a slow server holds only its own share.
type slots struct {
	all       chan struct{}
	perServer int

	mu      sync.Mutex
	servers map[string]*serverSlots
}

type serverSlots struct {
	taken chan struct{}
	// users counts those who wait as well.
	users int
}

func newSlots(total, perServer int) *slots {
	return &slots{all: make(chan struct{}, total), perServer: perServer, servers: map[string]*serverSlots{}}
}

// take waits for a slot. subject names the work in an error.
func (s *slots) take(ctx context.Context, server, subject string) (release func(), err error) {
	own := s.join(server)
	if enter(ctx, own.taken) {
		if enter(ctx, s.all) {
			return func() { <-s.all; <-own.taken; s.leave(server) }, nil
		}
		<-own.taken
	}
	s.leave(server)
	return nil, fault.Transient(ReasonSourceUnavailable,
		"cannot fetch %s: time ran out behind other fetches; check whether the server is slow", subject)
}

func enter(ctx context.Context, taken chan<- struct{}) bool {
	select {
	case taken <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *slots) join(server string) *serverSlots {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.servers[server] == nil {
		s.servers[server] = &serverSlots{taken: make(chan struct{}, s.perServer)}
	}
	s.servers[server].users++
	return s.servers[server]
}

func (s *slots) leave(server string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.servers[server].users--; s.servers[server].users == 0 {
		delete(s.servers, server)
	}
}
