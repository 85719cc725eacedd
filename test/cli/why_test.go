package cli

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// explanation has the names that programs rely on.
type explanation struct {
	State, Reason string
	Suspended     bool
	Due           *origin
	Revisions     []revision
	Blocking      []struct {
		Object struct{ Kind, Name string }
		Hook   string
		Log    struct{ Lines []string }
	}
	Next []struct{ Command []string }
}

type origin struct {
	Triggers []string
	Changes  []struct{ Path, Action string }
}

type revision struct {
	origin
	Revision int
	Status   string
	Steps    []struct{ Name, State string }
}

// talkativeHook prints a referenced value, a rendered Secret and a Secret that it mounts, and tries to clear the screen.
var talkativeHook = h.Files{"secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: own}
stringData: {key: rendered-key-0123456789}
`, "hook.yaml": `apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        devcluster.pawl.dev/log: "login {{ .Values.password }} {{ .Values.password | b64enc }}\n\
          rendered-key-0123456789 mounted-token-42\n\e[2Jno such column"
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job, envFrom: [{secretRef: {name: mounted}}]}]
`}

func wantNoText(e *h.Env, text string, parts ...string) {
	e.T.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(part))) {
			e.T.Fatalf("%q must not be in: %s", part, text)
		}
	}
}

func TestWhyShowsAFailedHookAndNoSecret(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", talkativeHook)
	values := &corev1.Secret{
		ObjectMeta: e.Meta("values"), StringData: map[string]string{"values.yaml": "password: first-hunter2"},
	}
	e.Create(values)
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("mounted"), StringData: map[string]string{"TOKEN": "mounted-token-42"}})
	web := e.Declare("web", "valuesFrom: [{kind: Secret, name: values}]").AwaitReady()
	defer fail(e, "migrate")()
	e.Patch(values, `{"stringData": {"values.yaml": "{password: second-hunter2, db: {pool: 5}}"}}`)
	web.AwaitStalled("HookFailed")

	secrets := []string{"first-hunter2", "second-hunter2", "rendered-key-0123456789", "mounted-token-42"}
	text := exits(e, 0, "why", "web")
	e.WantText(text, "is Stalled (HookFailed)", "Revision 2: failed",
		"the values changed", "db.pool added, password changed", "[pre-upgrade: failed]",
		"Blocked by pre-upgrade hook Job "+e.Namespace+"/migrate", "container main exited with code 1", "BackoffLimitExceeded",
		"login [redacted] [redacted]", `\x1b[2Jno such column`, "kubectl logs migrate-", "pawl retry release/web -n "+e.Namespace)
	wantNoText(e, text+exits(e, 0, "history", "web"), append(secrets, "\x1b")...)

	// Once the Secret has changed, only the record knows what the log must not show.
	controller.Kill()
	e.Patch(values, `{"stringData": {"values.yaml": "{password: third-hunter2, db: {pool: 5}}"}}`)
	e.WantText(exits(e, 0, "why", "web"), "is Pending", "Declared, and in no revision yet", "kubectl get pods -A")
	got := decoded[explanation](e, 0, "why", "web")
	h.Want(e, "what is due", fmt.Sprint(*got.Due), "{[values] [{password changed}]}")
	h.Want(e, "the blocker", fmt.Sprint(got.Blocking[0].Object, got.Blocking[0].Hook, len(got.Blocking[0].Log.Lines)),
		"{Job migrate}pre-upgrade3")
	wantNoText(e, exits(e, 0, "why", "web", "-o", "json"), append(secrets, "third-hunter2")...)
}

func TestWhyFollowsDependenciesToAnUnreadyPod(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("{{ .Release.Name }}"))
	stop := fail(e, "db")
	db := e.Declare("db", "")
	e.Declare("api", "dependsOn: [{name: db}]").AwaitMessage("waiting for Release db")
	e.Declare("web", "dependsOn: [{name: api}]").AwaitMessage("waiting for Release api")
	db.AwaitMessage("waiting for Deployment")
	e.Eventually("the pod to crash", func() bool { return strings.Contains(e.Kubectl("", "get", "pods"), "CrashLoopBackOff") })

	e.WantText(exits(e, 0, "why", "web"), "(DependencyNotReady)", "Waits for\n  api", "pawl why release/db -n "+e.Namespace)
	e.WantText(exits(e, 0, "why", "db"),
		"the release was not installed", "apply > [wait: for ", "Blocked by Deployment "+e.Namespace+"/db",
		"container main is in CrashLoopBackOff", "kubectl describe pod/db-", "pawl wait release/db")
	stop()
	exits(e, 0, "wait", "--all")
}

func TestWhyOffersWaysPastAStuckDeletion(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("backup", h.Hook("pre-delete")))
	web := e.Declare("web", "").AwaitReady()
	settings := &corev1.ConfigMap{ObjectMeta: e.Meta("settings")}
	e.Patch(settings, `{"metadata": {"finalizers": ["example.com/keep"]}}`)
	defer fail(e, "backup")()
	web.Delete()
	exits(e, 3, "wait", "web", "--for=deleted")

	e.WantText(exits(e, 0, "why", "web"),
		`{"spec":{"deletionPolicy":"Orphan"}}`, "deletes the release's objects and keeps its volumes")
	e.Kubectl("", "annotate", "releases.pawl.dev/web", "pawl.dev/delete-data=true")
	e.WantText(exits(e, 0, "why", "web"), "deletes the release's objects and volumes")
	next := decoded[explanation](e, 0, "why", "web").Next
	skip := next[len(next)-1].Command
	h.Want(e, "the last advice", strings.Join(skip, " "), "pawl retry release/web -n "+e.Namespace+" --skip-hook backup")
	exits(e, 0, skip[1:]...)
	web.AwaitMessage("example.com/keep")
	e.WantText(exits(e, 0, "why", "web"), "Blocked by ConfigMap", "held by example.com/keep", "--for=deleted")
	e.Patch(settings, `{"metadata": {"finalizers": null}}`)
	exits(e, 0, "wait", "web", "--for=deleted")
	h.Want(e, "the Release", web.Get(), nil)
}

func TestWhyAndWaitKnowApprovalsAndRollbacks(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	web.Edit("{approval: Manual, values: {value: two}}").AwaitMessage("awaits approval")
	e.WantText(exits(e, 0, "why", "web"), "(AwaitingApproval)", "Values: value added", "pawl diff release/web")
	exits(e, 4, "wait", "web", "--timeout=0")
	web.Edit("approval: Automatic").AwaitRevision(2)

	exits(e, 0, "rollback", "web", "--wait=false")
	exits(e, 0, "wait", "web")
	e.WantText(exits(e, 0, "why", "web"),
		"(RolledBack)", "a person asked for a rollback to revision 1", "value removed", "# go back to the declaration")
}

func TestWhyReadsAnotherClusterButRunsNoProgram(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	// The way back to this cluster takes the same path as that to any other.
	e.StoreKubeconfig("edge", h.Cluster.Kubeconfig)
	web := e.Declare("web", "kubeConfig: {secretRef: {name: edge}}").AwaitReady()
	e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta("settings")}, `{"data": {"value": "edited"}}`)
	web.AwaitCondition(v1alpha1.ConditionDrifted, "")
	e.WantText(exits(e, 0, "why", "web"), "is Ready", "Drifted\n  ConfigMap", "Revision 1: deployed", `"mode":"Correct"`)
	controller.Kill()

	kubeconfig, err := clientcmd.LoadFromFile(h.Cluster.Kubeconfig)
	e.Must(err)
	trace, path := filepath.Join(t.TempDir(), "ran"), filepath.Join(t.TempDir(), "kubeconfig")
	for name := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{trace},
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}
	}
	e.Must(clientcmd.WriteToFile(*kubeconfig, path))
	e.StoreKubeconfig("edge", path)
	e.WantText(exits(e, 0, "why", "web"), "is Ready", "rests on the status alone", "runs a program")
	e.WantText(exits(e, 1, "history", "web"), "runs a program")
	_, err = os.Stat(trace)
	h.Want(e, "the program did not run", os.IsNotExist(err), true)
}

func TestWhySaysWhatAViewerMayNotRead(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"check.yaml": `{{ if .Values.bad }}{{ fail "no good" }}{{ end }}`})
	web := e.Declare("web", "").AwaitReady()
	web.Edit("values: {bad: true}").AwaitStalled("TemplateFailed")
	e.WantText(exits(e, 0, "why", "web"),
		"no good", "Declared, and in no revision yet", "bad added", "kubectl edit release.pawl.dev/web")

	e.Kubectl("", "create", "role", "viewer", "--verb=get,list,watch", "--resource=releases.pawl.dev")
	e.Kubectl("", "create", "rolebinding", "viewer", "--role=viewer", "--user=viewer")
	e.Eventually("the role", func() bool {
		_, err := h.Run("", h.Pawl, "get", "-n", e.Namespace, "--as=viewer")
		return err == nil
	})
	e.WantText(exits(e, 0, "why", "web", "--as=viewer"),
		"is Stalled (TemplateFailed)", "rests on the status alone", `cannot list resource "secrets"`, "--as viewer")
	e.WantText(exits(e, 1, "history", "web", "--as=viewer"), "forbidden")
	exits(e, 3, "wait", "web", "--as=viewer")
}
