package faults

import "testing"

// A lone creation is the write that a careless retry turns into "already exists".
func TestCreationWithoutAReply(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		for name, test := range map[string]struct {
			deliver func(answered func()) func(*link, flight)
			outcome string
		}{
			"the reply is lost":                  {func(func()) func(*link, flight) { return loseReply }, repliesCommitted},
			"the commit is lost":                 {func(func()) func(*link, flight) { return loseRequest }, repliesFenced},
			"the commit arrives after its retry": {deliverAfter, repliesFenced},
		} {
			t.Run(name, func(t *testing.T) {
				n := startProxiedNode(t, e.shared(t))
				w := startWorkload(t, seeded(t), []*node{n})
				answered := make(chan struct{})
				delivered := n.proxy.trap(commits, test.deliver(func() { pauseUntil(t.Context(), answered) }))
				got, err := w.do(n, request{Verb: verbCreate, Value: "once"}, patience)
				close(answered)
				await(t, "the spoiled commit", delivered)
				if err != nil || !got.Succeeded || n.count(test.outcome) != 1 {
					t.Errorf("the answer is %+v and %v, and %s is %d", got, err, test.outcome, n.count(test.outcome))
				}
				w.finish()
			})
		}
	})
}

// PostgreSQL times out a transaction that is idle, but not one that has received part of a request.
func TestHolderThatStopsInTheMiddleOfACommit(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e engine) {
		database := e.shared(t)
		victim, peer := startProxiedNode(t, database), startNode(t, database)
		w := startWorkload(t, seeded(t), []*node{victim, peer})
		w.addCompetitors(8)
		stalled, released := make(chan struct{}), make(chan struct{})
		victim.proxy.trap(commitsUnderLock, func(l *link, f flight) {
			part := len(f.bytes) * 3 / 4
			l.send(f.bytes[:part])
			close(stalled)
			pauseUntil(t.Context(), released)
			l.send(f.bytes[part:])
		})
		await(t, "a commit under the lock", stalled)
		w.awaitWrites(peer)
		close(released)
		w.awaitWrites(victim)
		w.finish()
	})
}
