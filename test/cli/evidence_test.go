package cli

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

// storedRevision has the names that programs rely on.
type storedRevision struct {
	Why, Cause string
	Evidence   *struct {
		Object         struct{ Kind, Name string }
		Health, Detail string
		Pod            struct{ Detail string }
		Log            struct{ Lines []string }
	}
}

func storedRevisions(e *h.Env) []storedRevision {
	e.T.Helper()
	return decoded[struct{ Items []storedRevision }](e, 0, "history", "web").Items
}

func TestTheEvidenceOfAFailedWaitOutlastsTheRollback(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Publish("1.1.0", h.ConfigMap("settings"), h.Deployment("api"))
	web := e.Declare("web", "onFailure: {action: Rollback}").AwaitReady()
	defer fail(e, "api")()
	web.Edit("{timeout: 10s, chart: {version: 1.1.0}}")
	exits(e, 3, "wait", "web")
	e.Eventually("the Deployment to be gone", func() bool { return e.Kubectl("", "get", "deployments", "-o", "name") == "" })

	revisions := storedRevisions(e)
	h.Want(e, "the reasons", fmt.Sprintf("%s; %s; %s", revisions[0].Why, revisions[1].Why, revisions[2].Why),
		"the release is not installed; the chart reference changed; revision 2 failed")
	h.Want(e, "only the failure has evidence", revisions[0].Evidence == nil && revisions[2].Evidence == nil, true)
	h.Want(e, "the blocker", fmt.Sprint(revisions[1].Evidence.Object), "{Deployment api}")
	const crash = "container main is in CrashLoopBackOff"
	why := exits(e, 0, "why", "web")
	e.WantText(why, "Why:    the chart reference changed", "Blocked by Deployment "+e.Namespace+"/api", "what Pawl saw", crash)
	wantNoText(e, why, "kubectl describe", "kubectl logs")
	e.WantText(exits(e, 0, "history", "web"), "the chart reference changed", "Revision 2 was blocked by Deployment", crash)
}

func TestTheEvidenceOfAFailedHookOutlastsATTLOfZero(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("migrate", h.Hook("pre-install"), "ttlSecondsAfterFinished: 0"))
	defer fail(e, "migrate")()
	e.Declare("web", "").AwaitStalled("HookFailed")
	e.Eventually("the Job to expire", func() bool { return e.Kubectl("", "get", "jobs,pods", "-o", "name") == "" })

	evidence := storedRevisions(e)[0].Evidence
	h.Want(e, "the blocker", fmt.Sprint(evidence.Object, " ", evidence.Health), "{Job migrate} Broken")
	e.WantText(evidence.Detail, "BackoffLimitExceeded")
	e.WantText(evidence.Pod.Detail, "container main exited with code 1")
	e.WantText(exits(e, 0, "why", "web"), "Blocked by pre-install hook Job "+e.Namespace+"/migrate", "what Pawl saw")
	e.WantText(exits(e, 0, "history", "web"), "Revision 1 was blocked by Job")
}

// deletedHook prints a referenced value and a Secret that it mounts, and is deleted as soon as it has failed.
var deletedHook = h.Files{"hook.yaml": `apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: {devcluster.pawl.dev/log: "login {{ .Values.password }} mounted-token-42\nno such column"}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job, envFrom: [{secretRef: {name: mounted}}]}]
`}

func TestTheEvidenceOfAFailedHookOutlastsItsPodAndHoldsNoSecret(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", deletedHook)
	values := map[string]string{"values.yaml": "password: first-hunter2"}
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("values"), StringData: values})
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("mounted"), StringData: map[string]string{"TOKEN": "mounted-token-42"}})
	defer fail(e, "migrate")()
	e.Declare("web", "valuesFrom: [{kind: Secret, name: values}]").AwaitStalled("HookFailed")
	e.Eventually("the Job to be gone", func() bool { return e.Kubectl("", "get", "jobs,pods", "-o", "name") == "" })

	evidence := storedRevisions(e)[0].Evidence
	h.Want(e, "the blocker", fmt.Sprint(evidence.Object), "{Job migrate}")
	e.WantText(evidence.Pod.Detail, "container main exited with code 1")
	h.Want(e, "the log", strings.Join(evidence.Log.Lines, "|"), "login [redacted] [redacted]|no such column")
	why, history := exits(e, 0, "why", "web"), exits(e, 0, "history", "web")
	e.WantText(why, "Blocked by pre-install hook Job "+e.Namespace+"/migrate", "BackoffLimitExceeded", "no such column")
	e.WantText(history, "Revision 1 was blocked by Job", "no such column")
	annotations := e.Kubectl("", "get", "secrets", "-l", "owner=helm", "-o", "jsonpath={..annotations}")
	e.WantText(annotations, "no such column")
	wantNoText(e, why+history+annotations, "first-hunter2", "mounted-token-42")
}

func TestARecordWithNoStoredReasonIsStillExplained(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Helm("install", "web", e.Publish("1.0.0", h.ConfigMap("settings")))
	e.Declare("web", "")
	h.Want(e, "the revision", storedRevisions(e)[0], storedRevision{Cause: "made outside Pawl"})
	e.WantText(exits(e, 0, "history", "web"), "made outside Pawl")
}

func TestTheLogOfAPodWhoseSecretIsGoneIsNotStored(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", deletedHook)
	defer fail(e, "migrate")()
	e.Declare("web", "values: {password: plain}").AwaitStalled("HookFailed")

	evidence := storedRevisions(e)[0].Evidence
	e.WantText(evidence.Pod.Detail, "container main exited with code 1")
	annotations := e.Kubectl("", "get", "secrets", "-l", "owner=helm", "-o", "jsonpath={..annotations}")
	e.WantText(annotations, "it could show Secret mounted")
	wantNoText(e, annotations, "mounted-token-42")
}
