package report

import (
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	k0sv1 "pawl.dev/pawl/api/k0s/v1beta1"
	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/records"
)

// Current returns a declaration's summary, which is Pending if the status is known to be about an earlier state of it.
//
// A generation does not cover annotations, referenced values or a HelmChartConfig, and the distributions'
// schema for a HelmChart drops it. So a verdict is also checked against the records, where the user may read them.
func (c *Cluster) Current(ctx context.Context, declared Declaration) kinds.Summary {
	if _, declaresRelease := declared.Reporter.(kinds.FrontEnd); !declaresRelease {
		return c.summarizeGenerator(ctx, declared)
	}
	summary := checkAnnotations(declared.Summary, declared.Object)
	if (summary.State != kinds.StateReady && summary.State != kinds.StateStalled) || GenerationSaysAll(declared.Object) {
		return summary
	}
	release, err := c.Open(ctx, declared)
	if err != nil {
		return summary
	}
	return release.current()
}

// GenerationSaysAll reports whether all of a declaration's inputs are in its spec, and its status names the generation.
func GenerationSaysAll(object client.Object) bool {
	release, isRelease := object.(*v1alpha1.Release)
	return isRelease && len(release.Spec.ValuesFrom) == 0 && release.Annotations[v1alpha1.ForceAnnotation]+release.Annotations[v1alpha1.RollbackAnnotation] == ""
}

func checkAnnotations(summary kinds.Summary, object client.Object) kinds.Summary {
	named, isRelease := object.(*v1alpha1.Release)
	switch {
	case summary.State == kinds.StatePending:
	case isRelease && named.Status.ObservedRetry != named.Annotations[v1alpha1.RetryAnnotation]:
		return outdated(summary, "the retry")
	case summary.Reason == string(release.ReasonSuspended) && !summary.Suspended:
		return outdated(summary, "the end of the suspension")
	case summary.Ready && object.GetDeletionTimestamp() != nil:
		return outdated(summary, "the deletion")
	}
	return summary
}

func outdated(summary kinds.Summary, news string) kinds.Summary {
	summary.State, summary.Ready, summary.Reason, summary.Message = kinds.StatePending, false, "", "Pawl has not reported on "+news
	return summary
}

func (r *Release) current() kinds.Summary {
	summary, head := checkAnnotations(r.Summary, r.Object), r.History.Head()
	if summary.Reason == string(release.ReasonRecordsMissing) && r.Intent.AsksToTakeUp() {
		return outdated(summary, "the retry")
	}
	stamp := r.History.LastStamp()
	if stamp == nil || stamp.Owner != r.Intent.Owner {
		return summary
	}
	changed := !r.Intent.Deleting() && (r.sourceChanged(stamp.Tried()) || r.valuesChanged(stamp.Tried()))
	// A failure to prepare leaves no trace on the records, so only a verdict on them can be checked.
	aboutRecords := summary.Ready || (summary.State == kinds.StateStalled && r.tellsOfLastTry(summary))
	_, tracksRetries := r.Object.(*v1alpha1.Release)
	switch {
	case !aboutRecords, summary.Suspended && !summary.Ready:
	case changed, summary.Ready && r.isBroken():
		return outdated(summary, "the latest change")
	// That schema drops the revision too.
	case summary.Ready && head.Status != records.Deployed, summary.Revision > 0 && int(summary.Revision) < head.Revision && !head.Busy():
		return outdated(summary, "the newest revision")
	case decide.Next(decide.Facts{
		Intent: r.Intent, SkipChores: true, Progress: decide.Progress{Yielded: true},
		Observation: decide.Observation{Freshness: decide.Live, History: r.History, Want: stamp.Tried()},
	}).Goal == decide.Rollback:
		return outdated(summary, "the rollback")
	case (!summary.Ready || heldByAPerson(summary)) && !tracksRetries && r.Intent.AsksForRetry(r.History.LastStamp()):
		return outdated(summary, "the retry")
	}
	return summary
}

// heldByAPerson reports whether the newest revision is a person's choice, which a retry would end.
func heldByAPerson(summary kinds.Summary) bool {
	return summary.Reason == string(release.ReasonForeignRevision) || summary.Reason == string(release.ReasonRolledBack)
}

// tellsOfLastTry reports whether a status is about an operation that failed or waits for a person.
func (r *Release) tellsOfLastTry(summary kinds.Summary) bool {
	switch summary.Reason {
	case string(release.ReasonHookFailed), string(release.ReasonJobFailed), string(release.ReasonOutcomeUnknown), string(release.ReasonForeignRevision):
		return true
	}
	operation := r.lastTry().Operation
	return operation != nil && operation.Failure != nil && strings.Contains(summary.Message, "failed") && strings.Contains(summary.Message, operation.Failure.Message)
}

// isBroken tells inputs that the controller would refuse too from those that the user may not read.
func (r *Release) isBroken() bool {
	reason := fault.ReasonOf(r.undeclared)
	return r.Intent.Invalid != nil || reason == release.ReasonValuesInvalid || reason == release.ReasonReferenceMissing
}

func (r *Release) valuesChanged(tried records.Inputs) bool {
	return r.undeclared == nil && r.declared.Digests.Values != tried.Values
}

// sourceChanged is false for a reference that only the controller can complete.
func (r *Release) sourceChanged(tried records.Inputs) bool {
	switch declared := r.Object.(type) {
	case *k0sv1.Chart:
		return false
	case *helmv1.HelmChart:
		if strings.Contains(declared.Spec.Chart, "%{") {
			return false
		}
	}
	return r.undeclared == nil && r.declared.Digests.Source != tried.Source
}

// due says what the declaration asks for that no revision has tried, or returns nil.
func (r *Release) due(ctx context.Context) (*Origin, error) {
	stamp := r.History.LastStamp()
	if stamp == nil || stamp.Owner != r.Intent.Owner || r.Intent.Deleting() {
		return nil, nil
	}
	origin := &Origin{}
	if r.sourceChanged(stamp.Tried()) {
		origin.add(TriggerChart, "the chart reference changed")
	}
	if base, found := lastDeclared(r.History); found && r.valuesChanged(stamp.Tried()) {
		before, err := r.load(ctx, base)
		if err != nil {
			return nil, err
		}
		origin.ComparedWith, origin.Changes = base.Revision, r.changedValues(before.Values(), values.AsStored(r.declared.Values))
		origin.addValues(stamp.Tried(), r.declared.Digests)
	}
	if len(origin.Triggers) == 0 {
		return nil, nil
	}
	return origin, nil
}
