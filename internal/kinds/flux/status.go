package flux

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Flux's own reasons, beside those that name a verb.
const (
	reasonProgressing     fault.Reason = "Progressing"
	reasonRetrying        fault.Reason = "ProgressingWithRetry"
	reasonRetriesExceeded fault.Reason = "RetriesExceeded"
	reasonArtifactFailed  fault.Reason = "ArtifactFailed"
	reasonValuesError     fault.Reason = "ValuesError"
	reasonInvalidCEL      fault.Reason = "InvalidCELExpression"
	reasonNoDrift         fault.Reason = "NoDriftDetected"
)

// obstacles gives Flux's reason for what keeps a revision from being tried. Any other is the failure of the verb.
var obstacles = map[fault.Reason]fault.Reason{
	release.ReasonValuesInvalid: reasonValuesError, release.ReasonReferenceMissing: reasonValuesError,
	source.ReasonInvalidReference: reasonArtifactFailed, source.ReasonChartNotFound: reasonArtifactFailed,
	source.ReasonSourceUnavailable: reasonArtifactFailed, source.ReasonSourceInvalid: reasonArtifactFailed,
	source.ReasonSourceTooLarge: reasonArtifactFailed, source.ReasonDigestMismatch: reasonArtifactFailed,
	release.ReasonHealthCheckInvalid: reasonInvalidCEL,
}

// deadEnds need an edit. helm-controller keeps trying after anything else, and so a Kustomization keeps waiting.
var deadEnds = []fault.Reason{
	ReasonAccessDenied, reasonInvalidCEL, kinds.ReasonSpecInvalid, kinds.ReasonReleaseMoved, release.ReasonChartRenamed,
	release.ReasonHealthCheckInvalid, release.ReasonDependencyInvalid, release.ReasonOutcomeUnknown, release.ReasonRecordsMissing,
	release.ReasonClusterChanged,
}

// refusals cost helm-controller a revision, after which it stalls too.
var refusals = []fault.Reason{
	release.ReasonRejected, release.ReasonImmutableField, release.ReasonDataAtRisk,
	release.ReasonCRDFieldInUse, release.ReasonCRDVersionInUse,
}

// report writes one outcome in Flux's terms.
type report struct {
	kinds.ConditionWriter
	release.Outcome
	declared *helmv2.HelmRelease
	status   *helmv2.HelmReleaseStatus
}

// Report implements kinds.FrontEnd.
func (f *FrontEnd) Report(object client.Object, outcome release.Outcome) bool {
	declared := object.(*helmv2.HelmRelease)
	r := report{
		kinds.ConditionWriter{Conditions: &declared.Status.Conditions, Generation: declared.Generation},
		outcome, declared, &declared.Status,
	}
	changed := r.reportToPawl()
	if strings.HasPrefix(outcome.Message, stillRuns) {
		return changed // All else is helm-controller's.
	}
	if head := outcome.Head; head != nil && r.isOwn(head.History) {
		r.reportHistory(head)
		r.reportLastTry(head)
	}
	r.reportState()
	r.reportObjects()
	r.reportHandled(len(f.newRequests(declared)) > 0)
	return changed
}

// isOwn keeps the history of someone else's release out of the status, where it would entitle a deletion to uninstall that.
func (r report) isOwn(history records.History) bool {
	stamp := history.LastStamp()
	return len(history) > 0 && (len(r.status.History) > 0 || (stamp != nil && stamp.Owner.UID == r.declared.UID))
}

func (r report) remove(conditionTypes ...string) {
	for _, conditionType := range conditionTypes {
		meta.RemoveStatusCondition(r.Conditions, conditionType)
	}
}

func (r report) find(conditionType string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(*r.Conditions, conditionType), &metav1.Condition{})
}

// reportState sets Ready, and has Reconciling or Stalled present only while it holds.
func (r report) reportState() {
	isPreparing := r.Reason == release.ReasonPreparing || r.Reason == release.ReasonConnecting
	switch {
	case r.State == release.Ready && r.Reason != release.ReasonDeployed: // What runs is not what is declared.
		r.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, r.Reason, r.Message)
		r.stall(r.Reason)
	case r.State == release.Ready && hasInheritedFailedTest(r.declared):
		r.setReadyFromLastTry()
		r.stall(reasonRetriesExceeded)
	case r.State == release.Ready:
		r.setReadyFromLastTry()
		r.settle()
		r.status.ObservedPostRenderersDigest, r.status.ObservedCommonMetadataDigest = shapeDigests(r.declared.Spec)
	case r.AboutLastTry && r.State == release.Stalled:
		r.setReadyFromLastTry()
		r.stall(reasonRetriesExceeded)
	case r.AboutLastTry:
		r.setReadyFromLastTry()
		r.goOn(reasonRetrying)
	case r.State == release.Suspended, r.declared.Spec.Suspend && !r.isOperating():
		if r.find(v1alpha1.ConditionReady).Status == metav1.ConditionUnknown {
			r.setReadyFromLastTry()
		}
		r.remove(v1alpha1.ConditionReconciling)
		r.status.ObservedGeneration = r.Generation
	case r.Reason == release.ReasonClusterUnavailable, r.State == release.Progressing && isPreparing:
		r.goOn(reasonProgressing) // Ready stands, so that nothing that depends on it notices a restart or a takeover.
	case r.State == release.Progressing && r.Reason != release.ReasonDependencyNotReady:
		r.Set(v1alpha1.ConditionReady, metav1.ConditionUnknown, reasonProgressing, r.Message)
		r.goOn(reasonProgressing)
	case slices.Contains(deadEnds, r.Reason):
		r.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, cmp.Or(obstacles[r.Reason], r.Reason), r.Message)
		r.stall(cmp.Or(obstacles[r.Reason], r.Reason))
	default:
		reason, message := r.obstacle()
		r.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, reason, message)
		if r.State == release.Stalled && slices.Contains(refusals, r.Reason) {
			r.stall(reason)
		} else {
			r.goOn(reasonRetrying)
		}
	}
}

func (r report) isOperating() bool { return r.Head != nil && r.Head.Step != "" }

func (r report) obstacle() (fault.Reason, string) {
	verb := records.Upgrade
	switch {
	case r.Reason == ReasonSourceNotReady, r.Reason == release.ReasonDependencyNotReady, obstacles[r.Reason] != "":
		return cmp.Or(obstacles[r.Reason], r.Reason), r.Message
	case r.declared.DeletionTimestamp != nil:
		verb = records.Uninstall
	case len(r.status.History) == 0:
		verb = records.Install
	}
	message := fmt.Sprintf("Helm %s failed for release %s: %s", verb, placeOf(r.declared).Release, r.Message)
	return reasonOf(string(verb), false), message
}

func (r report) settle() {
	r.remove(v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled)
	r.status.ObservedGeneration, r.status.LastAttemptedGeneration = r.Generation, r.Generation
}

func (r report) stall(reason fault.Reason) {
	r.remove(v1alpha1.ConditionReconciling)
	r.Set(v1alpha1.ConditionStalled, metav1.ConditionTrue, reason, r.Message)
	if r.status.ObservedGeneration = r.Generation; r.AboutLastTry {
		r.status.LastAttemptedGeneration = r.Generation
	}
}

func (r report) goOn(reason fault.Reason) {
	r.remove(v1alpha1.ConditionStalled)
	r.Set(v1alpha1.ConditionReconciling, metav1.ConditionTrue, reason, r.Message)
}

// shapeDigests tell helm-controller that the release has been post-rendered as it is declared.
func shapeDigests(spec helmv2.HelmReleaseSpec) (postRenderers, commonMetadata string) {
	if spec.PostRenderers != nil {
		postRenderers = jsonDigest(spec.PostRenderers)
	}
	if spec.CommonMetadata != nil {
		commonMetadata = jsonDigest(spec.CommonMetadata)
	}
	return postRenderers, commonMetadata
}

func (r report) reportObjects() {
	switch {
	case r.Drift.Found():
		r.Set(v1alpha1.ConditionDrifted, metav1.ConditionTrue, release.EventDriftDetected, r.Drift.Message)
	case r.Drift.Reason == release.ReasonNoDrift:
		r.Set(v1alpha1.ConditionDrifted, metav1.ConditionFalse, reasonNoDrift, "The objects are as they were deployed")
	default:
		r.remove(v1alpha1.ConditionDrifted)
	}
	r.SetHealth(r.Health)
}

// reportHandled answers the flux CLI, which then takes the status for the result of its request.
func (r report) reportHandled(hasNewRequests bool) {
	annotations, status := r.declared.Annotations, r.status
	if status.HelmChart = ""; r.declared.Spec.Chart != nil && r.Reason != ReasonAccessDenied {
		status.HelmChart = sourceOf(r.declared).Namespace + "/" + sourceOf(r.declared).Name
	}
	if hasNewRequests {
		return // They came after this pass had begun.
	}
	status.LastHandledForceAt = cmp.Or(annotations[helmv2.ForceAnnotation], status.LastHandledForceAt)
	status.LastHandledResetAt = cmp.Or(annotations[helmv2.ResetAnnotation], status.LastHandledResetAt)
	if r.State != release.Progressing || r.Reason == release.ReasonDependencyNotReady {
		status.LastHandledReconcileAt = cmp.Or(annotations[helmv2.ReconcileAnnotation], status.LastHandledReconcileAt)
	}
}
