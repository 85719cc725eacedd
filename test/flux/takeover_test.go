package flux

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// workload has the chart's version in its pod template, as most charts do. Its flags are there only if they are set.
var workload = h.Files{"web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web, helm.sh/chart: app-{{ .Chart.Version | replace "+" "_" }} }
    spec:
      containers:
        - name: main
          image: server
          {{- with .Values.flags }}
          args: [{{ . }}]
          {{- end }}
`}

// predecessor does with the helm CLI what helm-controller does for the HelmRelease named app.
type predecessor struct {
	helmRelease
	origin         digest.Digest
	version, chart string
}

// declareForFlux pushes a chart and declares it, while no Pawl runs.
func (w *world) declareForFlux(spec string, files ...h.Files) predecessor {
	w.T.Helper()
	p := predecessor{origin: w.push("1.0.0", files...), chart: filepath.Join(w.T.TempDir(), "app.tgz")}
	p.helmRelease, p.version = w.declare("app", spec), "1.0.0+"+p.origin.Encoded()[:12]
	labels := fmt.Sprintf("\nmetadata:\n  labels: {%s: app, %s: %s}\n", helmv2.NameLabel, helmv2.NamespaceLabel, w.Namespace)
	labelled := h.Files{}
	for _, some := range files {
		for name, text := range some {
			labelled[name] = strings.Replace(text, "\nmetadata:\n", labels, 1)
		}
	}
	w.Must(os.WriteFile(p.chart, w.Archive(p.version, labelled), 0o600))
	p.patch("metadata: {finalizers: [" + helmv2.Finalizer + "]}")
	return p
}

func (p predecessor) helmArguments(flags ...string) []string {
	return append([]string{"upgrade", "--install", "app", p.chart, "--namespace=" + p.Namespace}, flags...)
}

// deploy makes a revision of workload, under helm-controller's name as a field manager, and reports it.
func (p predecessor) deploy(revision int, how metav1.ManagedFieldsOperationType, flags ...string) {
	p.w.T.Helper()
	p.w.Helm(p.helmArguments(append(flags, fmt.Sprint("--server-side=", how == metav1.ManagedFieldsOperationApply))...)...)
	p.w.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		web := h.Read[appsv1.Deployment](p.w.Env, "web")
		for i, entry := range web.ManagedFields {
			if entry.Manager == "helm" && entry.Operation == how {
				web.ManagedFields[i].Manager = "helm-controller"
			}
		}
		return h.Client.Update(p.w.T.Context(), web)
	}))
	p.report(revision)
}

// report writes the status that follows a success.
func (p predecessor) report(revision int) {
	p.w.T.Helper()
	action, reason := "upgrade", "UpgradeSucceeded"
	if revision == 1 {
		action, reason = "install", "InstallSucceeded"
	}
	patch, err := yaml.YAMLToJSON([]byte(strings.NewReplacer(
		"$NAMESPACE", p.Namespace, "$REVISION", fmt.Sprint(revision), "$VERSION", p.version, "$ORIGIN", p.origin.String(),
		"$GENERATION", fmt.Sprint(p.get().Generation), "$ACTION", action, "$REASON", reason,
	).Replace(`status:
  observedGeneration: $GENERATION
  lastAttemptedGeneration: $GENERATION
  lastAttemptedReleaseAction: $ACTION
  lastAttemptedRevision: $VERSION
  storageNamespace: $NAMESPACE
  conditions:
    - &success
      type: Ready
      status: "True"
      reason: $REASON
      message: Helm $ACTION succeeded for release $NAMESPACE/app.v$REVISION with chart app@$VERSION
      observedGeneration: $GENERATION
      lastTransitionTime: &then "2020-01-01T00:00:00Z"
    - {<<: *success, type: Released}
  history:
    - {name: app, namespace: $NAMESPACE, version: $REVISION, status: deployed, action: $ACTION, chartName: app, chartVersion: $VERSION,
       ociDigest: "$ORIGIN", digest: "sha256:00", configDigest: "sha256:00", firstDeployed: *then, lastDeployed: *then}
`)))
	p.w.Must(err)
	p.w.Must(h.Client.Status().Patch(p.w.T.Context(), p.stub(), client.RawPatch(types.MergePatchType, patch)))
}

// takeOver starts Pawl, and checks that nothing shows it but its own condition.
func (p predecessor) takeOver(revision int) *h.Controller {
	w := p.w
	w.T.Helper()
	history, started, web := p.release.History(), strings.Join(w.Started(), " "), h.Read[appsv1.Deployment](w.Env, "web")
	before, states := condition(p.get(), "Ready"), p.follow()
	controller := w.startController()
	p.ready(revision).wantHistory(history)
	w.WantStarted(started)
	h.Want(w.Env, "the Deployment's generation", h.Read[appsv1.Deployment](w.Env, "web").Generation, web.Generation)
	for _, state := range states() {
		h.Want(w.Env, "Ready", condition(state, "Ready"), before)
		h.Want(w.Env, "the newest snapshot's digest", state.Status.History[0].Digest, "sha256:00")
	}
	return controller
}

func TestATakeoverAndAReturnChangeNothing(t *testing.T) {
	w := parallel(t)
	p := w.declareForFlux("values: {flags: one}", workload, hook("migrate", "pre-install,pre-upgrade"))
	flags := func() string {
		return fmt.Sprint(h.Read[appsv1.Deployment](w.Env, "web").Spec.Template.Spec.Containers[0].Args)
	}
	p.deploy(1, metav1.ManagedFieldsOperationApply, "--set=flags=one")
	controller := p.takeOver(1)

	// Events are posted in order, so this one shows that the takeover had none.
	p.edit("values: null").ready(2).awaitPosted("UpgradeSucceeded")
	h.Want(w.Env, "a field that helm-controller applied", flags(), "[]")
	for _, entry := range h.Read[appsv1.Deployment](w.Env, "web").ManagedFields {
		h.Want(w.Env, "a manager that helm-controller cannot take fields from", entry.Manager == "helm", false)
	}
	w.WantStarted("migrate migrate")

	controller.Kill()
	p.edit("values: {flags: three}")
	p.deploy(3, metav1.ManagedFieldsOperationUpdate, "--set=flags=three")
	p.takeOver(3)
	p.edit("values: null").ready(4).awaitPosted("UpgradeSucceeded UpgradeSucceeded")
	h.Want(w.Env, "a field that helm-controller patched", flags(), "[]")

	w.Helm(p.helmArguments("--set=flags=manual", "--no-hooks")...)
	p.ready(6)
	h.Want(w.Env, "a field from a person's revision", flags(), "[]")
}

func TestATakeoverDoesNotFollowWhatHasChangedInTheCluster(t *testing.T) {
	w := parallel(t)
	const follows = `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data: {value: "{{ not (empty (lookup "v1" "Secret" .Release.Namespace "later")) }}"}
`
	p := w.declareForFlux("", workload, h.Files{"settings.yaml": follows})
	p.deploy(1, metav1.ManagedFieldsOperationApply)
	w.Create(&corev1.Secret{ObjectMeta: w.Meta("later")})
	p.takeOver(1)
	h.Want(w.Env, "the value", w.Value("settings"), "false")
}

// failUpgrade leaves revision 2 as helm-controller does when it gives up, with or without a rollback.
func (p predecessor) failUpgrade(rollBack bool) {
	w := p.w
	w.T.Helper()
	defer w.fail("migrate")()
	_, err := h.Run("", h.Cluster.Tools.Helm4, p.helmArguments("--set=flags=two")...)
	h.Want(w.Env, "the upgrade fails", err != nil, true)

	declared := p.get()
	status := &declared.Status
	add := func(action, state string) {
		next := status.History[0]
		next.Version, next.Action, next.Status = next.Version+1, action, state
		status.History = slices.Insert(status.History, 0, next)
	}
	set := func(conditionType string, value metav1.ConditionStatus, reason string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: conditionType, Status: value, Reason: reason,
			Message: "in helm-controller's words", ObservedGeneration: declared.Generation,
		})
	}
	add("upgrade", "failed")
	set("Released", metav1.ConditionFalse, "UpgradeFailed")
	set("Ready", metav1.ConditionFalse, "UpgradeFailed")
	set("Stalled", metav1.ConditionTrue, "RetriesExceeded")
	if rollBack {
		w.Helm("rollback", "app", "1")
		status.History[1].Status = "superseded"
		add("rollback", "deployed")
		set("Remediated", metav1.ConditionTrue, "RollbackSucceeded")
		set("Ready", metav1.ConditionFalse, "RollbackSucceeded")
	}
	status.LastAttemptedReleaseAction, status.Failures, status.UpgradeFailures = "upgrade", 1, 1
	w.Must(h.Client.Status().Update(w.T.Context(), declared))
}

func TestWhatHelmControllerGaveUpOnWaitsForAReset(t *testing.T) {
	for name, rollBack := range map[string]bool{"failed": false, "rolled back": true} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			p := w.declareForFlux(fmt.Sprintf("{values: {flags: two}, upgrade: {remediation: {remediateLastFailure: %t}}}", rollBack),
				workload, hook("setup", "pre-install"), hook("migrate", "pre-upgrade"))
			p.deploy(1, metav1.ManagedFieldsOperationApply)
			p.failUpgrade(rollBack)
			history, reason, states := p.release.History(), condition(p.get(), "Ready").Reason, p.follow()
			w.startController()
			p.awaitCondition("PawlReady=False Stalled:OperationFailed")
			p.stalled(history).wantFailures(0, 1)
			for _, state := range states() {
				h.Want(w.Env, "the reason of Ready", condition(state, "Ready").Reason, reason)
			}
			w.WantStarted("setup migrate")
			p.request("1", helmv2.ResetAnnotation).ready(len(strings.Split(history, ",")) + 1).awaitPosted("UpgradeSucceeded")
			w.WantStarted("setup migrate migrate")
		})
	}
}

func TestAHeadThatHelmControllerLeftPendingIsUpgraded(t *testing.T) {
	w := parallel(t)
	p := w.declareForFlux("values: {flags: two}", workload, hook("setup", "pre-install"), hook("migrate", "pre-upgrade"))
	p.deploy(1, metav1.ManagedFieldsOperationApply)
	finish := w.hold("migrate")
	helm := h.Command(h.Cluster.Tools.Helm4, p.helmArguments("--set=flags=two")...)
	w.Must(helm.Start())
	w.AwaitStart("migrate", 1)
	w.Must(helm.Process.Kill())
	_ = helm.Wait()
	finish()
	p.wantHistory("1 deployed, 2 pending-upgrade")
	w.startController()
	p.ready(3).wantHistory("1 superseded, 2 failed, 3 deployed")
	w.WantStarted("setup migrate migrate")
}

func TestDeletingAHelmReleaseBeforeItsTakeoverUninstalls(t *testing.T) {
	w := parallel(t)
	p := w.declareForFlux("", workload, hook("farewell", "pre-delete"))
	p.deploy(1, metav1.ManagedFieldsOperationApply)
	w.Delete(p.stub())
	w.startController()
	p.await("deletion", func(object *helmv2.HelmRelease) bool { return object == nil })
	p.wantHistory("")
	w.WantStarted("farewell")
	h.Want(w.Env, "the Deployment", h.Read[appsv1.Deployment](w.Env, "web"), nil)
}

func TestPawlStandsBackWhileHelmControllerRuns(t *testing.T) {
	w := parallel(t)
	// It is a shard's lease, since the plain one would stop the controllers of other tests too.
	lease := &coordinationv1.Lease{ObjectMeta: w.Meta("helm-controller-leader-election-shard"), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("flux"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
	}}
	w.Create(lease)
	w.publish("1.0.0", h.ConfigMap("fresh"))
	p, fresh := w.declareForFlux("", workload), w.declare("fresh", fromRepository("1.0.0"))
	p.deploy(1, metav1.ManagedFieldsOperationApply)
	p.edit("values: {flags: two}")
	before, tenant := p.get().Status, w.declareIn(w.namespace("tenant"), "tenant", "")
	proxy, throughProxy := w.Proxy()
	w.startController(throughProxy)
	const standsBack = "PawlReady=False Stalled:OtherWriter"
	p.awaitCondition(standsBack, "helm-controller still runs", "lease")

	pods := map[string]string{"app": "flux"}
	deployment := &appsv1.Deployment{ObjectMeta: w.Meta("helm-controller"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pods},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: pods},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "server"}}},
		},
	}}
	w.Create(deployment)
	w.Delete(lease)
	p.patch("metadata: {annotations: {" + helmv2.ReconcileAnnotation + ": now, " + helmv2.ForceAnnotation + ": now}}")
	p.awaitCondition(standsBack, "Deployment "+w.Namespace+"/helm-controller", "scale")
	fresh.awaitCondition(standsBack)
	tenant.awaitCondition(standsBack)
	h.Want(w.Env, "the conditions of one that Pawl has no rights for", len(tenant.get().Status.Conditions), 1)

	after := p.get().Status
	if meta.RemoveStatusCondition(&after.Conditions, helmv2.ConditionPawl); !equality.Semantic.DeepEqual(before, after) {
		t.Errorf("the status has changed from %+v to %+v", before, after)
	}
	writes := slices.DeleteFunc(proxy.Requests(), func(request faultproxy.Request) bool {
		isReport := request.Resource == "events" || (request.Resource == "helmreleases" && request.Subresource == "status")
		return !request.IsWrite() || isReport || (request.Namespace != "" && request.Namespace != w.Namespace) // Or the sweeper's.
	})
	h.Want(w.Env, "other writes", fmt.Sprint(writes), "[]")

	w.Patch(deployment, `{"spec": {"replicas": 0}}`)
	fresh.ready(1)
	p.ready(2).awaitPosted("UpgradeSucceeded")
}
