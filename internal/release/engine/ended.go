package engine

import (
	"time"

	"pawl.dev/pawl/internal/release/records"
)

// Result is how an operation ended.
type Result string

// The results. An operation that gave way to a newer intent has not failed.
const (
	Succeeded  Result = "succeeded"
	Failed     Result = "failed"
	Superseded Result = "superseded"
)

// Ended describes an operation that a pass brought to its end.
type Ended struct {
	Verb   records.Verb
	Result Result
	// Took counts from the claim, which another process may have made.
	Took time.Duration
}

// noteEnd follows the write that ends the operation, which only one process can make.
func (o *operation) noteEnd(began time.Time) {
	ended := Ended{Verb: o.journal.Verb, Result: Succeeded, Took: max(time.Since(began), 0)}
	if failure := o.journal.Failure; failure != nil && !o.uninstalling() {
		if ended.Result = Failed; failure.Reason == ReasonSuperseded {
			ended.Result = Superseded
		}
	}
	o.ended = append(o.ended, ended)
	o.log().Info("Ended an operation", "operation", ended.Verb, "revision", o.plan.record.Revision, "outcome", ended.Result, "seconds", ended.Took.Round(time.Millisecond).Seconds())
}
