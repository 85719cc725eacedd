package drift

import (
	"strings"
	"time"
)

const (
	// peace is how long a repair must hold for earlier ones to be forgotten.
	peace = time.Minute
	// patience is how many repairs in a row are made at once.
	patience = 60
	// stubbornness is what a repair counts if a program has put back the very same change.
	stubbornness = 12

	firstPause = time.Second
	maxPause   = 5 * time.Minute
)

// Fight paces the repairs of one object. The zero value has seen none.
type Fight struct {
	strikes, pauses int
	repaired        time.Time
	// edit identifies the change that was last repaired.
	edit uint64
	// paused is set from when a repair is first put off until it is made.
	paused bool
}

// Pause returns how long to put off the repair of drift that has been found now.
func (f *Fight) Pause(now time.Time) time.Duration {
	if f.Over(now) {
		*f = Fight{}
	}
	if f.strikes < patience {
		return 0
	}
	f.paused = true
	return max(f.repaired.Add(min(firstPause<<min(f.pauses, 20), maxPause)).Sub(now), 0)
}

// Over reports whether the object has been left in peace.
func (f *Fight) Over(now time.Time) bool {
	if f.paused {
		return now.Sub(f.repaired) > maxPause+peace
	}
	return now.Sub(f.repaired) > peace
}

// Repaired counts the repair of an edit, given as a hash of the values, that a field manager made.
func (f *Fight) Repaired(now time.Time, edit uint64, by string) {
	switch {
	case f.paused:
		f.pauses++
	case edit == f.edit && by != "" && !strings.HasPrefix(by, "kubectl"):
		f.strikes += stubbornness
	default:
		f.strikes++
	}
	f.repaired, f.edit, f.paused = now, edit, false
}
