// Package faults proves pawl-store's promise under faults, with the real binary on real databases.
//
// These variables steer the random runs:
//
//	PAWL_SEED           a number; by default a new one, which is printed
//	PAWL_STORE_SECONDS  how long each goes on; by default for one round of every fault
//
// A seed fixes the choice of faults and requests, but not their timing. The counts show with -v.
package faults

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

const patience = storetest.Patience

func TestMain(m *testing.M) {
	defer storetest.CloseDatabases()
	m.Run()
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

func seeded(t *testing.T) *rand.Rand {
	t.Helper()
	seed := numberFrom(t, "PAWL_SEED", 1+rand.IntN(1e9))
	t.Logf("PAWL_SEED=%d", seed)
	return rand.New(rand.NewPCG(uint64(seed), 0))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !clock.Poll(patience, done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// explainLast must be called before any server starts. If the test has failed, the function that it
// returns takes an explanation while the servers still run, and that is printed after their logs.
func explainLast(t *testing.T) func(explanation func() string) {
	var text string
	t.Cleanup(func() {
		if text != "" {
			t.Log("at the failure, " + text)
		}
	})
	return func(explanation func() string) {
		if t.Failed() {
			text = explanation()
		}
	}
}

func await[T any](t *testing.T, what string, from <-chan T) (received T) {
	t.Helper()
	select {
	case received = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return received
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func pauseUntil(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-ctx.Done():
	}
}
