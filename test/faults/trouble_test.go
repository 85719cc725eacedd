package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"time"

	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
)

const (
	replicas = 3
	// The API server is restarted early once, so that a short soak has it too, and then about every second minute.
	firstRestart, restartEvery = 4, 50
)

// fleet is the replicas of a soak.
type fleet struct {
	env   *h.Env
	flags []string
	// running belongs to makeTrouble.
	running [replicas]*h.Controller

	mutex sync.Mutex
	// recent holds the last few processes, dead or alive, for their logs.
	recent []process
}

type process struct {
	name string
	*h.Controller
}

func startFleet(e *h.Env, flags ...string) *fleet {
	f := &fleet{env: e, flags: flags}
	for i := range replicas {
		f.start(i)
	}
	return f
}

func (f *fleet) start(i int) {
	f.running[i] = f.env.StartController(f.flags...)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	name := fmt.Sprintf("replica %d, started at %s", i, time.Now().Format(time.TimeOnly))
	f.recent = append(f.recent[max(0, len(f.recent)-20):], process{name, f.running[i]})
}

func (f *fleet) logsAbout(namespace string) string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var logs strings.Builder
	for _, p := range f.recent {
		fmt.Fprintf(&logs, "log of %s:\n%s", p.name, linesAbout(namespace, p.Controller))
	}
	return logs.String()
}

type troubleCounts struct{ kills, stops, restarts int }

// makeTrouble returns when ctx ends, with every replica running.
func (s *soak) makeTrouble(ctx context.Context, random *rand.Rand) (counts troubleCounts) {
	f := s.fleet
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	for turn := 1; ; turn++ {
		victim, kill := random.IntN(replicas), random.IntN(3) > 0
		rest, stopFor := between(500*time.Millisecond, 2*time.Second), between(200*time.Millisecond, 6*time.Second)
		select {
		case <-ctx.Done():
			return counts
		case <-time.After(rest):
		}
		switch {
		case turn%restartEvery == firstRestart:
			s.restartAPIServer()
			counts.restarts++
		case !kill:
			s.noteEverywhere("SIGSTOP replica %d for %s", victim, stopFor.Round(time.Millisecond))
			f.running[victim].Signal(syscall.SIGSTOP)
			clock.Elapse(stopFor)
			f.running[victim].Signal(syscall.SIGCONT)
			counts.stops++
		default:
			s.noteEverywhere("kill -9 replica %d", victim)
			f.running[victim].Kill()
			f.start(victim)
			counts.kills++
		}
	}
}

func (s *soak) restartAPIServer() {
	s.calm.Lock()
	defer s.calm.Unlock()
	ctx, cancel := context.WithTimeout(s.fleet.env.T.Context(), longestWait)
	defer cancel()
	s.noteEverywhere("kill -9 the API server")
	s.fleet.env.Must(h.Cluster.RestartAPIServer(ctx))
	s.noteEverywhere("the API server is back")
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, subject := range s.subjects {
		s.fleet.env.Must(subject.CatchUp(ctx))
	}
}
