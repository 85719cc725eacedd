package release

import (
	"errors"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// MaxWait bounds a wait in case its watch is broken.
const MaxWait = 30 * time.Second

// Result is how a step ended: done, wait for this, failed, or stale. At most one of those is set, and the zero Result is done.
type Result struct {
	// Wait says what must happen before the step can go on. A change to one of Objects may be that.
	Wait    *Status
	Objects []*manifest.Object
	// Err is a failure.
	Err error
	// Stale means that what the step was based on has changed, and must be read again.
	Stale bool
}

// Done returns the result of a step that has done its work.
func Done() Result { return Result{} }

// Stale returns the result of a step that has lost a race.
func Stale() Result { return Result{Stale: true} }

// Wait returns the result of a step that cannot go on yet.
func Wait(state State, reason fault.Reason, after time.Duration, format string, args ...any) Result {
	return Result{Wait: &Status{State: state, Reason: reason, After: after, Message: fmt.Sprintf(format, args...)}}
}

// ResultOf returns the result of a step that ended with a request.
func ResultOf(err error) Result {
	if errors.Is(err, records.ErrStale) {
		return Stale()
	}
	return Result{Err: err}
}

// Done reports whether the step has done its work.
func (r Result) Done() bool { return r.Wait == nil && r.Err == nil && !r.Stale }

// WaitsFor reports whether the step waits, and for that reason.
func (r Result) WaitsFor(reason fault.Reason) bool { return r.Wait != nil && r.Wait.Reason == reason }

// On adds objects to a wait, as they were read. A nil one did not exist.
func (r Result) On(objects ...*manifest.Object) Result {
	r.Objects = append(r.Objects, objects...)
	return r
}

// StaleIfRaced turns a write's loss to another into records.ErrStale.
func StaleIfRaced(err error) error {
	if cluster.IsRace(err) {
		return records.ErrStale
	}
	return err
}

// Ignore returns nil for an error that is expected.
func Ignore(err error, expected func(error) bool) error {
	if expected(err) {
		return nil
	}
	return err
}
