package release

import "time"

// Soonest returns the shortest of the delays that are set, or zero.
func Soonest(delays ...time.Duration) (shortest time.Duration) {
	for _, delay := range delays {
		if delay != 0 && (shortest == 0 || delay < shortest) {
			shortest = delay
		}
	}
	return shortest
}

// Until returns a delay that ends at a deadline, and is never zero.
func Until(now, deadline time.Time) time.Duration { return max(deadline.Sub(now), time.Millisecond) }

// Backoff doubles from first with each try, counted from 1, up to limit.
func Backoff(try int, first, limit time.Duration) time.Duration {
	return min(first<<min(max(try-1, 0), 20), limit)
}
