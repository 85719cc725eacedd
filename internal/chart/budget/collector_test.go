package budget

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"
)

func tendHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	var running sync.WaitGroup
	running.Go(func() { TendHeap(t.Context(), 10*time.Millisecond) })
	t.Cleanup(running.Wait)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(30 * time.Second)
	for ticks := time.Tick(10 * time.Millisecond); !holds(); {
		select {
		case <-ticks:
		case <-deadline:
			t.Fatalf("waited in vain for %s: %+v", what, readHeap())
		}
	}
}

func percentAfterCollecting() uint64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestOnlyWhatHasPointersMayDouble(t *testing.T) {
	tendHeap(t)
	text := make([]byte, 64*mib)
	await(t, "a heap of text to get little room", func() bool { return percentAfterCollecting() < leastPercent+percentStep })
	runtime.KeepAlive(text)
	pointers := make([]*int, 8*mib)
	await(t, "a heap of pointers to get the usual", func() bool { return percentAfterCollecting() > usualPercent-2*percentStep })
	runtime.KeepAlive(pointers)
}

func TestABurstIsGivenBack(t *testing.T) {
	tendHeap(t)
	text := make([]byte, 16*mib)
	defer runtime.KeepAlive(text)
	await(t, "the tending to begin", func() bool { return percentAfterCollecting() != usualPercent })
	before := readHeap().held
	burst := make([][]byte, 128)
	for i := range burst {
		burst[i] = make([]byte, mib)
	}
	runtime.GC()
	runtime.KeepAlive(burst)
	await(t, "its memory", func() bool { return readHeap().held < before+16*mib })
}

func TestGOGCIsObeyed(t *testing.T) {
	t.Setenv("GOGC", "400")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if TendHeap(ctx, time.Millisecond); ctx.Err() != nil {
		t.Error("the heap was tended")
	}
}
