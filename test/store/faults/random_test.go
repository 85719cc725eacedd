package faults

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

const (
	repliesCommitted = `pawl_store_lost_replies_total{outcome="committed"}`
	repliesFenced    = `pawl_store_lost_replies_total{outcome="fenced"}`
)

// inRounds runs round once, and again until PAWL_STORE_SECONDS have passed.
// Each has a new store, since the memory of a check grows with the square of its history.
func inRounds(t *testing.T, round func(*testing.T, *rand.Rand)) {
	random := seeded(t)
	end := time.Now().Add(time.Duration(numberFrom(t, "PAWL_STORE_SECONDS", 0)) * time.Second)
	for i := 1; i == 1 || (time.Now().Before(end) && !t.Failed()); i++ {
		t.Run(fmt.Sprint("round ", i), func(t *testing.T) { round(t, random) })
	}
}

func startBusyWorkload(t *testing.T, random *rand.Rand, nodes []*node) *workload {
	w := startWorkload(t, random, nodes)
	w.addCompetitors(12)
	w.addCompactor()
	for _, only := range []string{"", keyName(0)} {
		w.watch(&watcher{transcript: transcript{Only: only}})
		w.watch(&watcher{transcript: transcript{Only: only}, sleepy: true})
	}
	return w
}

// finishBusy also requires that compaction took part.
func (w *workload) finishBusy() {
	w.t.Helper()
	eventually(w.t, "a compaction", func() bool { return w.floor.Load() > emptyRevision+1 })
	w.watch(&watcher{}) // It starts below the floor.
	if v := w.finish(); v.compacted == 0 || v.progress == 0 || v.refused == 0 || v.unknown == 0 {
		w.t.Error("the history is too tame to prove much")
	}
}

func TestRandomFaultsOnSQLite(t *testing.T) {
	t.Parallel()
	inRounds(t, func(t *testing.T, random *rand.Rand) {
		n := startNode(t, storetest.SQLite(t))
		w := startBusyWorkload(t, random, []*node{n})
		for range 8 {
			w.awaitWrites(n)
			clock.Elapse(upTo(random, time.Second))
			n.Kill()
			n.Restart()
		}
		w.finishBusy()
	})
}

func TestRandomFaultsOnAServer(t *testing.T) { onEachEngine(t, strikeAtRandom) }

func strikeAtRandom(t *testing.T, e engine) {
	server := e.start(t)
	inRounds(t, func(t *testing.T, random *rand.Rand) {
		s := &faultRun{engine: e, server: server, database: newDatabase(t, server)}
		var nodes []*node
		for range 3 {
			nodes = append(nodes, startProxiedNode(t, s.database))
		}
		s.workload = startBusyWorkload(t, random, nodes)
		type fault struct {
			name string
			// strike returns only when it has seen the fault take effect.
			strike func(victim *node)
		}
		faults := append(slices.Repeat([]fault{
			{"kill -9", s.kill},
			{"kill -9 with a commit on its way", s.killMidCommit},
			{"SIGSTOP", s.freeze},
			{"cut connections", s.cut},
			{"a lost reply", s.loseReply},
			{"a lost commit", s.loseCommit},
			{"a late commit", s.delayCommit},
		}, 3), fault{"SIGSTOP under the lock", s.freezeUnderLock}, fault{"a crash of the server", s.crash})
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		var timeline []string
		defer func() {
			if t.Failed() {
				t.Logf("faults: %q", timeline)
			}
		}()
		for _, f := range faults {
			s.awaitWrites(nodes...)
			victim := random.IntN(len(nodes))
			at := time.Since(s.began).Round(time.Millisecond)
			timeline = append(timeline, fmt.Sprintf("%v: %s, process %d", at, f.name, victim))
			f.strike(nodes[victim])
		}
		s.finishBusy()
		for _, n := range nodes {
			s.tally(n)
		}
		t.Logf("%d faults; of the commits without a reply, %d had landed and %d were fenced", len(faults), s.committed, s.fenced)
		if s.committed == 0 || s.fenced == 0 {
			t.Error("both outcomes should have occurred")
		}
	})
}

// faultRun is a workload with the means to harm it.
type faultRun struct {
	*workload
	engine   engine
	server   server
	database string
	// committed and fenced add up the counters, which a restart resets.
	committed, fenced int64
}

func (s *faultRun) tally(n *node) {
	s.committed += n.count(repliesCommitted)
	s.fenced += n.count(repliesFenced)
}

func (s *faultRun) logged(line *regexp.Regexp) int {
	return len(line.FindAllString(s.server.Log(), -1))
}

func (s *faultRun) peersOf(victim *node) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n == victim })
}

func (s *faultRun) kill(victim *node) {
	s.tally(victim)
	victim.Kill()
	s.awaitWrites(s.peersOf(victim)...)
	victim.Restart()
}

func (s *faultRun) killMidCommit(victim *node) {
	s.tally(victim)
	caught, dead := make(chan struct{}), make(chan struct{})
	delivered := victim.proxy.trap(commits, func(l *link, f flight) {
		close(caught)
		pauseUntil(s.using, dead)
		loseReply(l, f)
	})
	await(s.t, "a commit", caught)
	victim.Kill()
	close(dead)
	await(s.t, "the dead process's commit", delivered)
	victim.Restart()
}

func (s *faultRun) freeze(victim *node) {
	victim.signal(syscall.SIGSTOP)
	clock.Elapse(upTo(s.random, 500*time.Millisecond))
	s.awaitWrites(s.peersOf(victim)...)
	victim.signal(syscall.SIGCONT)
}

func (s *faultRun) freezeUnderLock(victim *node) {
	before := s.logged(s.engine.evicted)
	frozen, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	victim.proxy.trap(takesLock, func(l *link, f flight) {
		// On a busy machine some threads run on after the signal, and could commit if they had the reply.
		l.replying.Lock()
		defer l.replying.Unlock()
		victim.signal(syscall.SIGSTOP)
		l.send(f.bytes)
		close(frozen)
		pauseUntil(s.using, over)
	})
	await(s.t, "a request for the lock", frozen)
	eventually(s.t, "the server to evict the holder", func() bool { return s.logged(s.engine.evicted) > before })
	s.awaitWrites(s.peersOf(victim)...)
	victim.signal(syscall.SIGCONT)
}

func (s *faultRun) cut(victim *node) {
	connections := victim.proxy.accepted.Load
	before := connections()
	victim.proxy.cut()
	eventually(s.t, "new connections", func() bool { return connections() > before })
}

// spoilCommits repeats until the victim counts the outcome, since a commit may have been too late anyway.
func (s *faultRun) spoilCommits(victim *node, outcome string, deliver func(*link, flight)) {
	before := victim.count(outcome)
	eventually(s.t, outcome+" to rise", func() bool {
		await(s.t, "a commit", victim.proxy.trap(commits, deliver))
		s.awaitWrites(victim)
		return victim.count(outcome) > before
	})
}

func (s *faultRun) loseReply(victim *node)  { s.spoilCommits(victim, repliesCommitted, loseReply) }
func (s *faultRun) loseCommit(victim *node) { s.spoilCommits(victim, repliesFenced, loseRequest) }

// delayCommit races a commit against its own fence, and either may win.
func (s *faultRun) delayCommit(victim *node) {
	resolved := func() int64 { return victim.count("pawl_store_lost_replies_total") }
	before, delay := resolved(), upTo(s.random, 100*time.Millisecond)
	await(s.t, "a commit", victim.proxy.trap(commits, deliverAfter(func() { clock.Elapse(delay) })))
	eventually(s.t, "the doubt to be resolved", func() bool { return resolved() > before })
}

func (s *faultRun) crash(*node) {
	before := s.logged(s.engine.recovered)
	must(s.t, s.server.Crash(s.t.Context()))
	clock.Elapse(upTo(s.random, 500*time.Millisecond))
	must(s.t, s.server.Resume(s.t.Context()))
	if s.logged(s.engine.recovered) == before {
		s.t.Error("the server did not have to recover")
	}
}
