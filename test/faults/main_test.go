// Package faults proves Pawl's promises under faults, with the real binary on a
// real control plane. TestSweep spoils each write of each kind of operation in
// turn, and TestSoak runs three replicas through random trouble.
//
// These variables steer them:
//
//	PAWL_SEED             a number; by default a new one, which is printed
//	PAWL_SWEEP            "all", or how many fault points to try
//	PAWL_POINTS           a regular expression; tries the points whose names match
//	PAWL_SOAK_OPERATIONS  how many operations the soak lasts
//	PAWL_SOAK_BINARY      another build of pawl for the soak's replicas, such as one with the race detector
//
// The whole sweep and a long soak outlast the default limit of go test, so give
// them -timeout. The progress and the counts show with -v.
package faults

import (
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

const (
	// patience is how long a release may stand still in a wrong state. It outlasts the
	// controller's fallback for a broken watch and its sweeper's delays, and on a
	// busy machine a claim's wait for Kubernetes, which binds them one at a time.
	patience = 2 * time.Minute
	// longestWait ends the wait for a release that keeps changing and never gets there.
	longestWait = 5 * time.Minute
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // The datastore, the proxies and the observer all live in this process.
	h.Main(m)
}

func numberFrom(t *testing.T, variable string, fallback int) int {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return fallback
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 {
		t.Fatalf("%s is %q; set it to a whole number above zero, or unset it", variable, text)
	}
	return number
}

// stage is what all the releases of a test share.
type stage struct {
	seed     int
	api      *api
	observer *observer.Observer
}

func newStage(t *testing.T, through *api) *stage {
	t.Helper()
	s := &stage{api: through, seed: numberFrom(t, "PAWL_SEED", 1+rand.IntN(1e9))}
	t.Logf("PAWL_SEED=%d", s.seed)
	through.installCRDs(&h.Env{T: t, Namespace: "default"})
	var err error
	if s.observer, err = observer.Start(t.Context(), h.Cluster.Config, h.Cluster.Node, through.kind); err != nil {
		t.Fatal(err)
	}
	return s
}

// everyMinute calls report until stop is called.
func everyMinute(report func()) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for ticks := time.Tick(time.Minute); ; {
			select {
			case <-ticks:
				report()
			case <-stopped:
				return
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

// linesAbout returns the end of what a controller has logged about a namespace.
func linesAbout(namespace string, controller *h.Controller) string {
	var lines []string
	for line := range strings.Lines(controller.Log()) {
		if strings.Contains(line, namespace+"/") {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-60):], "")
}
