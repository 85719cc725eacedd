package budget

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The collector's percentage stays between these. A change stops the world, so it moves in steps.
	leastPercent, usualPercent, percentStep = 20, 100, 10
	// quietBytes is the most that a process allocates in a period that counts as quiet.
	quietBytes = 1 << 20
)

// TendHeap keeps this process's heap near what it uses, until ctx ends. It does nothing if GOGC is set.
//
// Go lets a heap double between collections, to spread the cost of following its pointers. But archives, manifests
// and records have none, so here only the rest may double. And Go keeps what a burst has freed for minutes,
// so that is given back once the process has been quiet for a period.
func TendHeap(ctx context.Context, period time.Duration) {
	if os.Getenv("GOGC") != "" {
		return
	}
	defer debug.SetGCPercent(usualPercent)
	collected, percent := nextCollection(), usualPercent
	var look <-chan time.Time
	last := readHeap()
	returnedAt := last.allocated
	for {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			collected, look, last = nextCollection(), time.After(period), readHeap()
			if wanted := last.percent(); max(wanted-percent, percent-wanted) >= percentStep {
				percent = wanted
				debug.SetGCPercent(percent)
			}
		case <-look:
			now := readHeap()
			switch {
			case now.allocated-last.allocated > quietBytes:
				look, last = time.After(period), now
			case now.allocated-returnedAt > now.held/4: // Less is not worth a collection.
				debug.FreeOSMemory()
				returnedAt = now.allocated
			}
		}
	}
}

// nextCollection returns a channel that is closed after one.
func nextCollection() <-chan struct{} {
	done := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, done)
	return done
}

// heap is a reading, in bytes.
type heap struct {
	// marked is what the last collection kept, with its roots, and scanned is the part that it searched for pointers.
	marked, scanned uint64
	// held is what has not been given back to the operating system.
	held      uint64
	allocated uint64
}

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/scan/total:bytes"},
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) uint64 { return samples[i].Value.Uint64() }
	return heap{marked: at(0) + at(2) - at(1), scanned: at(2), held: at(3) - at(4), allocated: at(5)}
}

// percent is the GOGC at which the heap grows by as much as a collection scans.
func (h heap) percent() int {
	return min(max(int(100*h.scanned/max(h.marked, 1)), leastPercent), usualPercent)
}
