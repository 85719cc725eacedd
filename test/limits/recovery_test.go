package limits

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/child"
	h "pawl.dev/pawl/test/internal/harness"
)

// upgradeByHand starts a helm upgrade of web, and returns once that waits for its hook.
func upgradeByHand(e *h.Env) (helm *child.Process, release func()) {
	e.T.Helper()
	chart := e.Publish("2.0.0", h.ConfigMap("settings"), h.Job("by-hand", h.Hook("pre-upgrade")))
	release = hold(e, "by-hand")
	helm, err := child.Start(h.Command(h.Cluster.Tools.Helm4,
		"upgrade", "web", chart, "--namespace="+e.Namespace, "--set=value=by-hand"))
	e.Must(err)
	e.T.Cleanup(helm.Kill)
	e.AwaitStart("by-hand", 1)
	return helm, release
}

func TestLiveHelmUpgradeIsWaitedFor(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	helm, release := upgradeByHand(e)
	pending := web.Records()[1].ResourceVersion

	web.Edit("values: {value: declared}")
	e.WantText(web.AwaitCondition(v1alpha1.ConditionReconciling, "ForeignOperation"),
		"revision 2 is pending-upgrade", "Pawl did not start that", "marking it failed if it is not written to by")
	web.WantHistory("1 deployed, 2 pending-upgrade")
	h.Want(e, "the version of Helm's record", web.Records()[1].ResourceVersion, pending)

	release()
	e.Must(helm.Wait())
	web.AwaitRevision(3).WantHistory("1 superseded, 2 superseded, 3 deployed")
	h.Want(e, "value", e.Value("settings"), "declared")
	e.WantStarted("by-hand")
}

func TestAbandonedHelmUpgradeIsFailedAfterItsTimeout(t *testing.T) {
	e, patient := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	helm, release := upgradeByHand(e)
	helm.Kill()
	release()
	web.Edit("values: {value: declared}").AwaitCondition(v1alpha1.ConditionReconciling, "ForeignOperation")

	patient.Kill()
	e.StartController("--foreign-pending-timeout=2s")
	web.AwaitReady().WantHistory("1 superseded, 2 failed, 3 deployed")
	e.WantText(e.Helm("history", "web"), "with no write for 2s")
	h.Want(e, "value", e.Value("settings"), "declared")
	e.WantStarted("by-hand")
}

// denyValue has admission refuse ConfigMaps in the test's namespace whose value is v2, until lift.
func denyValue(e *h.Env, reason string) (lift func()) {
	e.T.Helper()
	policy := fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations: [{expression: "object.?data.?value.orValue('') != 'v2'", message: version 2 is not allowed, reason: %[2]s}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, e.Namespace, reason)
	denied := func() bool {
		probe := &corev1.ConfigMap{ObjectMeta: e.Meta("probe"), Data: map[string]string{"value": "v2"}}
		return h.Client.Create(context.Background(), probe, client.DryRunAll) != nil
	}
	e.Kubectl(policy, "create", "-f", "-")
	e.Eventually("the policy to take effect", denied)
	return func() {
		e.Kubectl(policy, "delete", "-f", "-")
		e.Eventually("the policy to end", func() bool { return !denied() })
	}
}

func TestUpgradeThatAdmissionRejectsKeepsTheOldObjects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ reason, spec, history string }{
		"in the dry run":              {"Invalid", "", "1 deployed"},
		"as forbidden in the dry run": {"Forbidden", "", "1 deployed"},
		"in the apply":                {"Invalid", "preflight: false", "1 deployed, 2 failed"},
		"with a rollback": {
			"Invalid", "{preflight: false, onFailure: {action: Rollback}}", "1 superseded, 2 failed, 3 deployed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), h.Claim("data"),
				h.Job("backup", h.Hook("pre-delete")))
			web := e.Declare("web", c.spec).AwaitReady()
			objects := []string{"configmap/settings", "deployment/web", "pvc/data"}
			before := uids(e, objects...)
			lift := denyValue(e, c.reason)

			e.WantText(web.Edit("values: {value: v2}").AwaitStalled("ObjectRejected"), "settings", "version 2 is not allowed")
			web.WantHistory(c.history)
			h.Want(e, "value", e.Value("settings"), "none")

			lift()
			web.Annotate(v1alpha1.RetryAnnotation, "again").AwaitReady()
			h.Want(e, "value", e.Value("settings"), "v2")
			h.Want(e, "UIDs", uids(e, objects...), before)
			e.WantStarted("")
		})
	}
}

// widgets is a CRD under templates/, in a group of the test's own.
type widgets struct {
	e     *h.Env
	group string
}

func newWidgets(e *h.Env) widgets { return widgets{e, e.Namespace + ".example.com"} }

func (w widgets) template(fields ...string) h.Files {
	return h.Files{"crd.yaml": h.CRD(w.group, "v1", fields...)}
}

func (w widgets) crd() string { return "crd/widgets." + w.group }

// use makes a Widget that is not the release's, and returns a check that it and its CRD are still the same.
func (w widgets) use() (wantIntact func()) {
	w.e.T.Helper()
	// kubectl's discovery may lag behind a new CRD.
	w.e.Eventually("a Widget to be accepted", func() bool {
		widget := fmt.Sprintf(`{"apiVersion": "%s/v1", "kind": "Widget", "metadata": {"name": "mine"}}`, w.group)
		_, err := h.Run(widget, h.Cluster.Tools.Kubectl, "create", "--raw", w.path(), "-f", "-")
		return err == nil
	})
	state := func() string { return string(uids(w.e, w.crd())) + w.e.Kubectl("", "get", "--raw", w.path()+"/mine") }
	before := state()
	return func() {
		w.e.T.Helper()
		h.Want(w.e, "the CRD and its Widget", state(), before)
	}
}

func (w widgets) path() string {
	return "/apis/" + w.group + "/v1/namespaces/" + w.e.Namespace + "/widgets"
}

func TestResumedUpgradeKeepsATemplatedCRD(t *testing.T) {
	e, controller := start(t)
	w := newWidgets(e)
	e.Publish("1.0.0", w.template("size"))
	e.Publish("2.0.0", w.template("size", "colour"), h.Job("migrate", h.Hook("pre-upgrade")))
	web := e.Declare("web", "").AwaitReady()
	wantIntact := w.use()
	release := hold(e, "migrate")
	web.Edit("chart: {version: 2.0.0}")
	e.AwaitStart("migrate", 1)

	controller.Kill()
	e.StartController()
	release()
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
	wantIntact()
}

func TestRollbackKeepsTheCRDThatTheFailedUpgradeAdded(t *testing.T) {
	e, controller := start(t)
	w := newWidgets(e)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Publish("2.0.0", h.ConfigMap("settings"), w.template("size"), h.Job("verify", h.Hook("post-upgrade")))
	// Even consent to delete CRDs does not extend to a recovery.
	web := e.Declare("web", "{onFailure: {action: Rollback}, deleteCRDsInUse: true}").AwaitReady()
	release := hold(e, "verify")
	web.Edit("chart: {version: 2.0.0}")
	e.AwaitStart("verify", 1)
	wantIntact := w.use()

	controller.Kill()
	defer h.Cluster.Node.Fail(e.Namespace, "verify")()
	release()
	e.StartController()
	e.WantText(web.AwaitStalled("HookFailed"), "was rolled back")
	web.WantHistory("1 superseded, 2 failed, 3 deployed")
	wantIntact()
}

func TestCRDInUseIsRemovedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	install := func(t *testing.T) (*h.Env, widgets, *h.Release) {
		e, _ := start(t)
		w := newWidgets(e)
		e.Publish("1.0.0", h.ConfigMap("settings"), w.template("size"))
		e.Publish("2.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
		return e, w, e.Declare("web", "").AwaitReady()
	}
	wantRefusal := func(e *h.Env, web *h.Release) {
		e.T.Helper()
		e.WantText(web.AwaitStalled("CRDInUse"), "mine", "set deleteCRDsInUse")
	}
	consent := func(e *h.Env, w widgets, web *h.Release) {
		web.Edit("deleteCRDsInUse: true").Annotate(v1alpha1.RetryAnnotation, "again").AwaitReady()
		e.Eventually("the CRD to go", func() bool { return !exists(e, w.crd()) })
	}

	t.Run("by an upgrade", func(t *testing.T) {
		e, w, web := install(t)
		wantIntact := w.use()
		wantRefusal(e, web.Edit("chart: {version: 2.0.0}"))
		web.WantHistory("1 deployed")
		e.WantStarted("")
		wantIntact()
		consent(e, w, web)
	})
	t.Run("by an upgrade that began while it was unused", func(t *testing.T) {
		e, w, web := install(t)
		release := hold(e, "migrate")
		web.Edit("chart: {version: 2.0.0}")
		e.AwaitStart("migrate", 1)
		wantIntact := w.use()
		release()
		wantRefusal(e, web)
		wantIntact()
		consent(e, w, web)
	})
	t.Run("by an uninstall", func(t *testing.T) {
		e, w, web := install(t)
		wantIntact := w.use()
		wantRefusal(e, web.Delete())
		wantIntact()
		web.Edit("deleteCRDsInUse: true").AwaitGone()
		h.Want(e, "the CRD exists", exists(e, w.crd()), false)
	})
}

func TestUninstallOutlivesHelmsRecords(t *testing.T) {
	t.Parallel()
	for _, controllerIs := range []string{"running", "down"} {
		t.Run("controller "+controllerIs, func(t *testing.T) {
			e, controller := start(t)
			e.Publish("1.0.0", clusterRole(e.Namespace), h.ConfigMap("settings"),
				h.ConfigMap("kept", "helm.sh/resource-policy: keep"))
			web := e.Declare("web", "").AwaitReady()
			h.Want(e, "the ClusterRole exists", exists(e, "clusterrole/"+e.Namespace), true)

			if controllerIs == "down" {
				controller.Kill()
			}
			e.Delete(&web.Records()[0])
			web.Delete()
			if controllerIs == "down" {
				e.StartController()
			}

			web.AwaitGone()
			h.Want(e, "the ClusterRole exists", exists(e, "clusterrole/"+e.Namespace), false)
			left := e.Kubectl("", "get", "configmaps,secrets", "-o=name")
			h.Want(e, "objects left", strings.Join(strings.Fields(left), " "), "configmap/kept configmap/kube-root-ca.crt")
		})
	}
}
