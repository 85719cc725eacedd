package flux

import (
	"cmp"
	"fmt"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// The messages here keep the form of helm-controller's, since Alerts pick events by their text.

// reasonOf gives one such as UpgradeSucceeded.
func reasonOf(verb string, succeeded bool) fault.Reason {
	return fault.Reason(strings.ToUpper(verb[:1]) + verb[1:] + map[bool]string{true: "Succeeded", false: "Failed"}[succeeded])
}

func nameOf(snapshot helmv2.Snapshot) string {
	return fmt.Sprintf("%s/%s.v%d", snapshot.Namespace, snapshot.Name, snapshot.Version)
}

func chartOf(snapshot helmv2.Snapshot) string {
	return snapshot.ChartName + "@" + snapshot.ChartVersion
}

func describe(snapshot helmv2.Snapshot) string {
	return fmt.Sprintf("release %s with chart %s", nameOf(snapshot), chartOf(snapshot))
}

func (r report) setResult(conditionType, verb string, succeeded bool, format string, args ...any) {
	status := map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}[succeeded]
	r.Set(conditionType, status, reasonOf(verb, succeeded), fmt.Sprintf(format, args...))
}

// reportLastTry sets Released, TestSuccess, Remediated and the fields about the last attempt, from the records.
func (r report) reportLastTry(head *release.Head) {
	newest, tried := head.History.Head(), head.History.LastTry()
	for _, ended := range r.Ended {
		if ended.Verb == records.Install || ended.Verb == records.Upgrade {
			r.status.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: ended.Took}
		}
	}
	snapshot := snapshotAt(r.status.History, tried.Revision)
	failure := cmp.Or(tried.Operation, &records.Operation{}).Failure
	switch {
	case tried.Resumable() && tried.Operation.Verb != records.Uninstall:
		if r.remove(helmv2.ConditionTestSuccess, helmv2.ConditionRemediated); tried.Operation.Verb == records.Install {
			r.remove(helmv2.ConditionReleased) // It may be about an earlier release with the same revision numbers.
		}
		r.noteAttempt(string(tried.Operation.Verb))
		r.status.LastAttemptedRevision = tried.Operation.Chart.Version
		return
	case snapshot.Status != string(tried.Status), !tried.Stamped():
		return
	case tried.Status == records.Deployed:
		if r.reportSuccess(snapshot); hasInheritedFailedTest(r.declared) {
			return
		}
		r.status.Failures = 0
	case failure == nil || failure.Reason == release.ReasonSuperseded:
		return
	case tried.Operation.Step == records.Test:
		r.reportSuccess(snapshot)
		r.setResult(helmv2.ConditionTestSuccess, "test", false, "Helm test failed for %s: %s", describe(snapshot), failure.Message)
		r.status.Failures = int64(tried.Stamp.Attempt)
	default:
		r.setResult(helmv2.ConditionReleased, actionOf(snapshot), false,
			"Helm %s failed for release %s with chart %s: revision %d: %s",
			actionOf(snapshot), head.Release, chartOf(snapshot), tried.Revision, failure.Message)
		r.remove(helmv2.ConditionTestSuccess)
		r.status.Failures = int64(tried.Stamp.Attempt)
	}
	r.noteAttempt(actionOf(snapshot))
	status := r.status
	status.LastAttemptedRevision, status.LastAttemptedRevisionDigest = snapshot.ChartVersion, snapshot.OCIDigest
	status.LastAttemptedConfigDigest = snapshot.ConfigDigest
	if status.InstallFailures, status.UpgradeFailures = 0, status.Failures; actionOf(snapshot) == string(records.Install) {
		status.InstallFailures, status.UpgradeFailures = status.Failures, 0
	}
	r.reportRemedy(newest, tried)
}

// actionOf allows for a CRD that does not keep the action.
func actionOf(snapshot helmv2.Snapshot) string {
	if snapshot.Action == "" && snapshot.Version == 1 {
		return string(records.Install)
	}
	return cmp.Or(snapshot.Action, string(records.Upgrade))
}

// noteAttempt passes over a rollback, which the CRD does not allow there.
func (r report) noteAttempt(action string) {
	if action == string(records.Install) || action == string(records.Upgrade) {
		r.status.LastAttemptedReleaseAction = action
	}
}

func (r report) reportSuccess(snapshot helmv2.Snapshot) {
	released, action := r.find(helmv2.ConditionReleased), actionOf(snapshot)
	if released.Status == metav1.ConditionTrue && strings.Contains(released.Message, describe(snapshot)) {
		r.Set(released.Type, released.Status, fault.Reason(released.Reason), released.Message) // It is no news.
	} else {
		r.setResult(helmv2.ConditionReleased, action, true, "Helm %s succeeded for %s", action, describe(snapshot))
	}
	if snapshot.Status == string(records.Deployed) {
		r.reportTests(snapshot)
	}
}

func (r report) reportTests(snapshot helmv2.Snapshot) {
	var failed int
	for _, result := range snapshot.TestHooks {
		if result.Phase == string(releasev1.HookPhaseFailed) {
			failed++
		}
	}
	tested := r.find(helmv2.ConditionTestSuccess)
	switch {
	case !r.declared.Spec.Test.Enable || snapshot.TestHooks == nil:
		r.remove(helmv2.ConditionTestSuccess)
	case tested.Status != metav1.ConditionUnknown && strings.Contains(tested.Message, describe(snapshot)):
		r.Set(tested.Type, tested.Status, fault.Reason(tested.Reason), tested.Message)
	case failed > 0:
		r.setResult(helmv2.ConditionTestSuccess, "test", false, "Helm test failed for %s: %d failed", describe(snapshot), failed)
	default:
		passed := cmp.Or(map[int]string{0: "no test hooks", 1: "1 test hook completed successfully"}[len(snapshot.TestHooks)],
			fmt.Sprintf("%d test hooks completed successfully", len(snapshot.TestHooks)))
		r.setResult(helmv2.ConditionTestSuccess, "test", true, "Helm test succeeded for %s: %s", describe(snapshot), passed)
	}
}

// reportRemedy tells of the rollback that has followed a failure.
func (r report) reportRemedy(newest, tried records.Entry) {
	rollback := snapshotAt(r.status.History, newest.Revision)
	if newest.UID == tried.UID || rollback.Version == 0 {
		r.remove(helmv2.ConditionRemediated)
		return
	}
	target := rollback
	if last := r.status.History[len(r.status.History)-1]; last.Status != string(records.Failed) {
		target = last
	}
	result := "succeeded"
	if failure := cmp.Or(newest.Operation, &records.Operation{}).Failure; failure != nil {
		result = "failed: " + failure.Message
	}
	r.setResult(helmv2.ConditionRemediated, string(records.Rollback), newest.Status == records.Deployed,
		"Helm rollback to previous %s %s", describe(target), result)
}

// lastActionOf returns the options of an install or of an upgrade, whichever was last tried.
func lastActionOf(declared *helmv2.HelmRelease) helmv2.Deploy {
	if declared.Status.LastAttemptedReleaseAction == string(records.Install) {
		return declared.Spec.Install.Deploy
	}
	return declared.Spec.Upgrade.Deploy
}

func ignoresTests(declared *helmv2.HelmRelease) bool {
	return *cmp.Or(lastActionOf(declared).Remediation.IgnoreTestFailures, &declared.Spec.Test.IgnoreFailures)
}

// setReadyFromLastTry repeats the most telling of the conditions about the last try. A rollback is no success.
func (r report) setReadyFromLastTry() {
	telling := r.find(helmv2.ConditionReleased)
	if tested := r.find(helmv2.ConditionTestSuccess); tested.Type != "" && !ignoresTests(r.declared) {
		telling = tested
	}
	if remedy := r.find(helmv2.ConditionRemediated); remedy.Type != "" {
		telling = remedy
		telling.Status = metav1.ConditionFalse
	}
	switch {
	case r.AboutLastTry && telling.Status != metav1.ConditionFalse:
		r.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, reasonOf(string(records.Upgrade), false), r.Message)
	case telling.Type != "":
		r.Set(v1alpha1.ConditionReady, telling.Status, fault.Reason(telling.Reason), telling.Message)
	case r.State == release.Ready:
		r.Set(v1alpha1.ConditionReady, metav1.ConditionTrue, reasonOf(string(records.Upgrade), true), r.Message)
	}
}
