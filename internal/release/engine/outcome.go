package engine

import (
	"fmt"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
)

// pause ends a pass with a report. It travels as an error so that any step can raise it.
type pause struct {
	state   release.State
	reason  fault.Reason
	message string
	after   time.Duration
}

func (p *pause) Error() string { return p.message }

func paused(state release.State, reason fault.Reason, after time.Duration, format string, args ...any) error {
	return &pause{state: state, reason: reason, after: after, message: fmt.Sprintf(format, args...)}
}

// soonest returns the shortest of the delays that are set, or zero.
func soonest(delays ...time.Duration) time.Duration {
	var shortest time.Duration
	for _, delay := range delays {
		if delay != 0 && (shortest == 0 || delay < shortest) {
			shortest = delay
		}
	}
	return shortest
}

// until returns a delay that ends at a time, and is never zero.
func until(deadline time.Time) time.Duration { return max(time.Until(deadline), time.Millisecond) }

// backoff doubles from first with each try, counted from 1, up to limit.
func backoff(try int, first, limit time.Duration) time.Duration {
	return min(first<<min(max(try-1, 0), 20), limit)
}
