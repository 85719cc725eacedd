// Package clock holds the only sleeps of the tests. A test that waits for something polls for it, since no fixed time
// is both short on a fast machine and long enough on a busy one.
package clock

import "time"

// Poll reports whether done came true within limit.
func Poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; !done(); pause = min(pause*3/2, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Elapse lets a fixed time pass, where that time is itself the subject: it is the fault or the pace of a load, or it
// shows that nothing happens meanwhile. It is never a way to wait for something.
func Elapse(d time.Duration) { time.Sleep(d) }
