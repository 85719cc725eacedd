package flux

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	h "pawl.dev/pawl/test/internal/harness"
)

// failsToUpgrade installs a release, and gives it an upgrade whose hook fails until mend is called.
func failsToUpgrade(t *testing.T, spec string) (w *world, r helmRelease, mend func()) {
	t.Helper()
	w, _ = start(t)
	w.push("1.0.0", h.ConfigMap("settings"), hook("verify", "post-upgrade"))
	mend = w.fail("verify")
	return w, w.declare("app", spec).ready(1).edit("values: {value: two}"), mend
}

func (r helmRelease) wantFailures(install, upgrade int) {
	r.w.T.Helper()
	status := r.get().Status
	h.Want(r.w.Env, "failures of install and upgrade",
		fmt.Sprint(status.InstallFailures, status.UpgradeFailures), fmt.Sprint(install, upgrade))
}

func TestEachFailedTryIsRolledBack(t *testing.T) {
	w, r, _ := failsToUpgrade(t, "upgrade: {remediation: {retries: 1}}")
	r.stalled("1 superseded, 2 failed, 3 superseded, 4 failed, 5 deployed").wantFailures(0, 2)
	r.wantConditions(
		"Ready=False RollbackSucceeded, Released=False UpgradeFailed, Remediated=True RollbackSucceeded, Stalled=True RetriesExceeded")
	h.Want(w.Env, "the value", w.Value("settings"), "none")
	r.awaitPosted("InstallSucceeded UpgradeFailed RollbackSucceeded UpgradeFailed RollbackSucceeded")

	r.edit("values: null").ready(5).wantFailures(0, 0) // The declaration is back at what runs.
	w.WantStarted("verify verify")
}

func TestTheLastFailureCanBeLeftStanding(t *testing.T) {
	w, r, _ := failsToUpgrade(t, "upgrade: {remediation: {retries: 1, remediateLastFailure: false}}")
	r.stalled("1 superseded, 2 failed, 3 deployed, 4 failed")
	r.wantConditions("Ready=False UpgradeFailed, Released=False UpgradeFailed, Stalled=True RetriesExceeded")
	h.Want(w.Env, "the value", w.Value("settings"), "two")
}

func TestNoRemedyDeletesAClaim(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), h.Claim("data"),
		hook("verify", "post-install,post-upgrade"), hook("farewell", "pre-delete"))
	mend := w.fail("verify")
	r := w.declare("app", `
install: {remediation: {retries: 1, remediateLastFailure: true}}
upgrade: {remediation: {strategy: uninstall, remediateLastFailure: true}}
`)
	w.AwaitStart("verify", 1)
	claim := h.Read[corev1.PersistentVolumeClaim](w.Env, "data")
	h.Want(w.Env, "the claim", claim.Status.Phase, corev1.ClaimBound)
	r.stalled("1 failed, 2 failed").wantFailures(2, 0)
	r.wantConditions("Ready=False InstallFailed, Released=False InstallFailed, Stalled=True RetriesExceeded")

	mend()
	r.request("1", helmv2.ResetAnnotation).ready(3).wantConditions("Ready=True InstallSucceeded, Released=True InstallSucceeded")
	w.fail("verify")
	r.edit("values: {value: two}").awaitCondition("Remediated=True RollbackSucceeded")
	h.Want(w.Env, "the value", w.Value("settings"), "none")
	after := h.Read[corev1.PersistentVolumeClaim](w.Env, "data")
	h.Want(w.Env, "the claim is the same", after.UID == claim.UID && after.DeletionTimestamp == nil, true)
	w.WantStarted("verify verify verify verify")
}

func TestRetryOnFailureNeverRollsBackOrStalls(t *testing.T) {
	w, r, mend := failsToUpgrade(t, "{maxHistory: 0, upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1s}}}")
	states := r.follow()
	w.AwaitStart("verify", 3)
	mend()
	r.awaitCondition("Ready=True UpgradeSucceeded")
	history := r.release.History()
	h.Want(w.Env, "revisions that succeeded in "+history, strings.Count(history, ",")+1-strings.Count(history, "failed"), 2)
	for _, state := range states() {
		h.Want(w.Env, "Stalled or Remediated", condition(state, "Stalled").Type+condition(state, "Remediated").Type, "")
	}
}

func TestAFailedReleaseIsTriedOnceForEachEditOrReset(t *testing.T) {
	w, r, mend := failsToUpgrade(t, "maxHistory: 0")
	r.stalled("1 deployed, 2 failed").request("1").stalled("1 deployed, 2 failed")

	r.edit("suspend: true").awaitCondition("PawlReady=False Suspended:Suspended")
	r.edit("suspend: false").stalled("1 deployed, 2 failed, 3 failed")
	r.edit("interval: 2h").stalled("1 deployed, 2 failed, 3 failed, 4 failed")
	r.request("2", helmv2.ResetAnnotation).wantHistory("1 deployed, 2 failed, 3 failed, 4 failed, 5 failed")
	h.Want(w.Env, "lastHandledResetAt", r.get().Status.LastHandledResetAt, "2")

	r.patch("metadata: {annotations: {" + helmv2.ResetAnnotation + ": null}}").request("3")
	w.WantStarted("verify verify verify verify")
	mend()
	r.request("4", helmv2.ForceAnnotation).ready(6).wantFailures(0, 0)
	r.awaitPosted("InstallSucceeded UpgradeFailed UpgradeFailed UpgradeFailed UpgradeFailed UpgradeSucceeded")
}
