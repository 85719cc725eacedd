// Package released tests that today's Pawl carries on from what a released one stored.
//
// testdata/0ad87eb.jsonl holds the objects, one to a line, that the binary of commit 0ad87eb left when it was killed
// at the end of the scenes' first acts. They are as the API server gave them, but for their resource versions. They go
// straight into the datastore before the control plane starts, so they keep their UIDs, to which records, marks and
// digests refer. Users have objects like these, so a failure here is never cured by changing that file or the charts.
//
// With PAWL_RELEASED_BINARY, that program plays the first acts in an empty cluster, and today's takes over from it live.
// Adding PAWL_RELEASED_SNAPSHOT=testdata/NAME.jsonl saves what it left, which is how the file was made.
package released

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

const snapshotFile = "testdata/0ad87eb.jsonl"

var (
	releasedBinary = os.Getenv("PAWL_RELEASED_BINARY")
	// left is what the released binary left.
	left snapshot
)

func TestMain(m *testing.M) {
	if releasedBinary == "" {
		var err error
		if left, err = readSnapshot(snapshotFile); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	h.MainWith(m, left.contents())
}

func TestReleasedDataIsTakenOverAndUpgraded(t *testing.T) {
	w := newWorld(t)
	if releasedBinary != "" {
		left = playReleasedBinary(w)
	}
	w.installCRDs()
	for _, object := range left {
		w.forgetReport(object)
	}
	// A pod that was running goes on, and is no new start.
	old := left.uids()
	for _, start := range h.Cluster.Node.Starts(namespace) {
		old = append(old, start.PodUID)
	}
	wantStarted := func(want ...string) {
		t.Helper()
		var jobs []string
		for _, start := range h.Cluster.Node.Starts(namespace) {
			if !slices.Contains(old, start.PodUID) {
				jobs = append(jobs, start.Owner)
			}
		}
		slices.Sort(jobs)
		slices.Sort(want)
		h.Want(w.Env, "the Jobs that started", strings.Join(jobs, " "), strings.Join(want, " "))
	}

	w.startController()
	w.play("taken over", func(s scene) func(world) { return s.takeOver })
	w.wantUntouched(left)
	w.wantPollToFindNothing("settled")
	w.wantPollToFindNothing("git")
	wantStarted()

	w.publish("1.1.0")
	w.play("upgraded", func(s scene) func(world) { return s.upgrade })
	var jobs []string
	for _, s := range scenes {
		jobs = append(jobs, s.starts...)
	}
	wantStarted(jobs...)
}

func playReleasedBinary(w world) snapshot {
	defer func(today string) { h.Pawl = today }(h.Pawl)
	h.Pawl = releasedBinary
	w.CreateNamespace(namespace)
	w.installCRDs()
	w.declareAll()
	controller := w.startReleasedController()
	w.play("released", func(s scene) func(world) { return s.leave })
	controller.Kill()
	taken := w.snapshot()
	if path := os.Getenv("PAWL_RELEASED_SNAPSHOT"); path != "" {
		w.Must(taken.write(path))
	}
	return taken
}
