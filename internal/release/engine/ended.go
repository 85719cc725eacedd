package engine

import (
	"time"

	"pawl.dev/pawl/internal/release"
)

// noteEnd follows the write that ends the operation, which only one process can make.
func (o *operation) noteEnd(began time.Time) {
	ended := release.Ended{Verb: o.journal.Verb, Result: release.Succeeded, Took: max(time.Since(began), 0)}
	if failure := o.journal.Failure; failure != nil && !o.uninstalling() {
		if ended.Result = release.Failed; failure.Reason == release.ReasonSuperseded {
			ended.Result = release.Superseded
		}
	}
	o.ended = append(o.ended, ended)
	o.log().Info("Ended an operation", "operation", ended.Verb, "revision", o.plan.record.Revision, "outcome", ended.Result, "seconds", ended.Took.Round(time.Millisecond).Seconds())
}
