// Package fault describes failures in the form that users see: a reason, the
// cause with its remedy, and whether trying again can help.
package fault

import (
	"errors"
	"fmt"
)

// Reason names a kind of failure in CamelCase. It appears in conditions and
// events, so a released value never changes.
type Reason string

// Error is a failure that is fit to show in a condition.
type Error struct {
	Reason Reason
	// Permanent is set when the same inputs will fail in the same way.
	Permanent bool
	Err       error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Permanent returns a failure that only a change of input can clear.
func Permanent(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Permanent: true, Err: fmt.Errorf(format, args...)}
}

// Transient returns a failure that may pass by itself, and is retried with backoff.
func Transient(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// ReasonOf returns the reason that err carries, or "" if it has none.
func ReasonOf(err error) Reason {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Reason
	}
	return ""
}

// IsPermanent reports whether err was marked as permanent.
func IsPermanent(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Permanent
}

// Bytes writes a size for a message.
func Bytes(size int64) string {
	if size%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", size>>20)
	}
	return fmt.Sprintf("%d bytes", size)
}
