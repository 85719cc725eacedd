package faults

import (
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/internal/clock"
)

type replicated struct {
	primary, standby *pgserver.Server
	database         string
	nodes            []*node
}

func startSynchronous(t *testing.T) replicated {
	t.Helper()
	primary := pgserver.StartForTest(t, pgserver.Options{})
	database, standby := newDatabase(t, primary), startStandby(t, primary)
	must(t, primary.Synchronize(t.Context(), standby))
	return replicated{primary, standby, database, startNodes(t, 2, eitherOf(database, primary, standby))}
}

func TestFailoverToASynchronousStandby(t *testing.T) {
	t.Parallel()
	r := startSynchronous(t)
	expectNoLossInFailover(t, r.nodes, func() {
		must(t, r.primary.Crash(t.Context()))
		must(t, r.standby.Promote(t.Context()))
	})
}

func expectNoLossInFailover(t *testing.T, nodes []*node, failOver func()) {
	stop := keepWriting(t, nodes)
	awaitKeys := func() {
		goal := len(nodes[0].list()) + 100
		eventually(t, "more keys", func() bool { return len(nodes[0].list()) >= goal })
	}
	awaitKeys()
	failOver()
	for _, n := range nodes {
		n.awaitRecovery()
	}
	awaitKeys()
	acknowledged, holders := stop(), map[int64]string{}
	t.Logf("%d writes acknowledged", len(acknowledged))
	for name, revision := range acknowledged {
		if other, taken := holders[revision]; taken {
			t.Errorf("%s and %s both got revision %d", name, other, revision)
		}
		holders[revision] = name
	}
	for _, n := range nodes {
		values := n.list()
		for name := range acknowledged {
			if values[name] == "" {
				t.Errorf("%s was acknowledged, and is lost", name)
			}
		}
	}
}

func TestCommitThatWaitsForItsStandby(t *testing.T) {
	t.Parallel()
	r := startSynchronous(t)
	next := r.nodes[1].watchFrom(r.nodes[0].put("key", "replicated") + 1)
	must(t, r.standby.Stop(t.Context()))
	answered := make(chan error, 1)
	go func() {
		_, err := r.nodes[0].tryPut("key", "waiting")
		answered <- err
	}()
	expectHidden := func() {
		for _, n := range r.nodes {
			if value := n.list()["key"]; value != "replicated" {
				t.Fatalf("a reader saw %q, which the standby lacks", value)
			}
		}
		clock.Elapse(100 * time.Millisecond)
	}
	eventually(t, "the store to give up", func() bool {
		expectHidden()
		return len(answered) > 0
	})
	expectUnavailable(t, <-answered, "did not say whether it committed")
	r.nodes[0].Restart()
	for range 10 {
		expectHidden()
	}
	if !scalar[bool](t, r.database, `SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'`) {
		t.Error("the commit should still be waiting")
	}

	must(t, r.standby.Resume(t.Context()))
	if events := next().Events; len(events) != 1 || string(events[0].Kv.Value) != "waiting" {
		t.Errorf("once the standby was back, a watch got %v", events)
	}
	r.nodes[0].put("key", "later")
}
