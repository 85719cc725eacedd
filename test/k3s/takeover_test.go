package k3s

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/node"
	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
)

// marked is the metadata of an object that the built-in controller made for a chart.
func marked(e *h.Env, chart, name string) metav1.ObjectMeta {
	meta, id := e.Meta(name), "helm-controller-chart-registration"
	if strings.HasPrefix(name, "helm-delete-") {
		id = "helm-chart-registration"
	}
	meta.Labels = map[string]string{"objectset.rio.cattle.io/hash": "0123abcd"}
	meta.Annotations = map[string]string{
		"objectset.rio.cattle.io/id": id, "objectset.rio.cattle.io/owner-gvk": "helm.cattle.io/v1, Kind=HelmChart",
		"objectset.rio.cattle.io/owner-name": chart, "objectset.rio.cattle.io/owner-namespace": e.Namespace,
	}
	return meta
}

func oldJob(e *h.Env, chart, name string) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: marked(e, chart, name)}
	job.Labels["helmcharts.helm.cattle.io/chart"] = chart
	job.Spec.Template.Labels = map[string]string{"helmcharts.helm.cattle.io/chart": chart}
	job.Spec.Template.Spec = corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyOnFailure, Containers: []corev1.Container{{Name: "helm", Image: "job"}},
	}
	return job
}

func leaveFinishedJob(e *h.Env, name string) *batchv1.Job {
	job := oldJob(e, "web", name)
	e.Create(job)
	e.Eventually(name+" to finish", func() bool { return h.Read[batchv1.Job](e, name).Status.Succeeded == 1 })
	return job
}

func awaitContainer(e *h.Env, job string, in func(corev1.ContainerState) bool) {
	e.Eventually("the container of "+job, func() bool {
		pods := &corev1.PodList{}
		e.Must(h.Client.List(context.Background(), pods, client.InNamespace(e.Namespace), client.MatchingLabels{"job-name": job}))
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) > 0 && in(pod.Status.ContainerStatuses[0].State)
		})
	})
}

// leaveRunningJob starts a Job that runs until finish is called.
func leaveRunningJob(e *h.Env, chart, name string) (finish func()) {
	finish = h.Cluster.Node.Hold(e.Namespace, name)
	e.Create(oldJob(e, chart, name))
	awaitContainer(e, name, func(state corev1.ContainerState) bool { return state.Running != nil })
	return finish
}

// inherit declares a chart as the built-in controller leaves it, and returns what that made, apart from Jobs.
func inherit(e *h.Env, name, spec string) (chart, []client.Object) {
	declared := declare(e, name, spec,
		annotated(helmv1.ManagedByAnnotation, helmv1.ManagedByBuiltIn), func(object *helmv1.HelmChart) {
			object.Finalizers = []string{helmv1.BuiltInFinalizer}
		})
	declared.patchStatus(fmt.Sprintf(`{jobName: helm-install-%s, `+
		`conditions: [{type: JobCreated, status: "True", reason: Job created}, {type: Failed, status: "False"}]}`, name))
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: marked(e, name, "helm-"+e.Namespace+"-"+name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: e.Namespace, Name: "helm-" + name}},
	}
	binding.Namespace = ""
	made := []client.Object{
		binding,
		&corev1.ServiceAccount{ObjectMeta: marked(e, name, "helm-"+name)},
		&corev1.Secret{ObjectMeta: marked(e, name, "chart-values-"+name), Type: "helmcharts.helm.cattle.io/values"},
		&corev1.ConfigMap{ObjectMeta: marked(e, name, "chart-content-"+name)},
	}
	owner := metav1.NewControllerRef(declared.get(), helmv1.GroupVersion.WithKind("HelmChart"))
	for _, object := range made {
		if object.GetNamespace() != "" {
			object.SetOwnerReferences([]metav1.OwnerReference{*owner})
		}
		e.Create(object)
	}
	return declared, made
}

func wantExisting(e *h.Env, objects []client.Object, want bool) {
	e.T.Helper()
	for _, object := range objects {
		h.Want(e, object.GetName()+" exists", e.Get(client.ObjectKeyFromObject(object), object), want)
	}
}

func TestTakeoverAddsNoRevisionAndRestartsNoPod(t *testing.T) {
	e := prepare(t)
	archive := e.Publish("1.0.0", own, h.Deployment("server"), h.Job("setup", h.Hook("pre-upgrade")))
	e.Publish("2.0.0", own)
	e.Helm("install", "web", archive,
		"--labels=helmcharts.helm.cattle.io/configHash=ABC123", "--set-string", `value=a\,b`, "--set", "count=3")
	web, made := inherit(e, "web", `{version: "", set: {value: "a,b", count: 3}}`)
	finish := leaveRunningJob(e, "web", "helm-install-web")
	made = append(made, oldJob(e, "web", "helm-install-web"))
	e.Eventually("the server to start", func() bool { return len(h.Cluster.Node.Starts(e.Namespace)) == 2 })
	proxy := startBehindProxy(e, k3s)

	web.awaitMessage("Job helm-install-web of the built-in controller, which is still running")
	wantExisting(e, made, true)
	finish()
	web.awaitReady().wantHistory("1 deployed")
	wantExisting(e, made, false)
	h.Want(e, "pod starts", len(h.Cluster.Node.Starts(e.Namespace)), 2)
	h.Want(e, "jobName", web.get().Status.JobName, "")

	// After one more change, the controller's cache is sure to show the handover.
	web.edit("timeout: 9m").awaitReady()
	handedOver := len(proxy.Requests())
	web.edit("set: {value: new}").awaitRevision(2)
	h.Want(e, "chart", web.get().Status.Chart.Version, "1.0.0")
	web.remove().wantHistory("")
	for _, request := range proxy.Requests()[handedOver:] {
		if strings.HasPrefix(request.Name, "helm-") || strings.HasPrefix(request.Name, "chart-") {
			t.Errorf("a request after the handover: %s", request)
		}
	}
}

func TestTakeoverEndsIdleJobsAndSparesNamesakes(t *testing.T) {
	e := prepare(t)
	e.Publish("1.0.0", own)
	suspended, waiting := oldJob(e, "web", "helm-delete-web"), oldJob(e, "web", "helm-install-web")
	suspended.Spec.Suspend = new(true)
	// The simulated node leaves this container waiting, as one is between two crashes.
	waiting.Spec.Template.Annotations = map[string]string{node.BehaviorAnnotation: "unknown"}
	namesakes := []client.Object{
		&corev1.ServiceAccount{ObjectMeta: e.Meta("helm-web")},
		&corev1.ConfigMap{ObjectMeta: marked(e, "other", "chart-content-web")},
	}
	for _, object := range append(namesakes, suspended, waiting) {
		e.Create(object)
	}
	awaitContainer(e, waiting.Name, func(state corev1.ContainerState) bool { return state.Waiting != nil })
	e.StartController(k3s)

	declare(e, "web", "").awaitReady()
	wantExisting(e, []client.Object{suspended, waiting}, false)
	wantExisting(e, namesakes, true)
	pods := e.Kubectl("", "get", "pods", "--field-selector=status.phase!=Failed", "-o", "name")
	h.Want(e, "pods that could still run", pods, "")
}

// damage gives the newest revision the status in which a killed Helm leaves it.
func damage(e *h.Env, name string, revision int, status common.Status) {
	record := h.Read[corev1.Secret](e, fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision))
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record.Data["release"])))
	e.Must(err)
	var stored releasev1.Release
	e.Must(json.NewDecoder(unpacked).Decode(&stored))
	stored.Info.Status, record.Labels["status"] = status, status.String()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	e.Must(errors.Join(json.NewEncoder(packer).Encode(stored), packer.Close()))
	record.Data["release"] = base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	e.Must(h.Client.Update(context.Background(), record))
}

func TestDamagedReleasesRecoverWithoutAnUninstall(t *testing.T) {
	e := prepare(t)
	archive := e.Publish("1.0.0", own, h.Claim("{{ .Release.Name }}"), h.Job("{{ .Release.Name }}-backup", h.Hook("pre-delete")))
	type damaged struct {
		chart
		claim *corev1.PersistentVolumeClaim
		next  int
	}
	var all []damaged
	for _, status := range []common.Status{
		common.StatusPendingInstall, common.StatusPendingUpgrade, common.StatusPendingRollback,
		common.StatusUninstalling, common.StatusFailed, common.StatusUninstalled,
	} {
		name, head := status.String(), 1
		e.Helm("install", name, archive)
		if status == common.StatusPendingUpgrade {
			e.Helm("upgrade", name, archive)
			damage(e, name, 1, common.StatusDeployed)
			head = 2
		}
		damage(e, name, head, status)
		declared, _ := inherit(e, name, "set: {value: recovered}")
		all = append(all, damaged{declared, h.Read[corev1.PersistentVolumeClaim](e, name), head + 1})
	}
	e.StartController(k3s)
	for _, one := range all {
		one.awaitRevision(one.next)
		h.Want(e, one.name+": value", e.Value(one.name), "recovered")
		h.Want(e, one.name+": the claim", h.Read[corev1.PersistentVolumeClaim](e, one.name).UID, one.claim.UID)
	}
	e.WantStarted("")
}

func TestAChartDeletedBeforeTheTakeoverIsUninstalled(t *testing.T) {
	e := prepare(t)
	e.Helm("install", "web", e.Publish("1.0.0", own))
	web, made := inherit(e, "web", "helmVersion: v2")
	leaveFinishedJob(e, "helm-delete-web")
	e.Delete(web.stub())
	e.StartController(k3s)
	web.awaitGone().wantHistory("")
	h.Want(e, "value", e.Value("web"), "absent")
	wantExisting(e, made, false)
}

func TestRKE2HandsOverOneChartAndTakesItBack(t *testing.T) {
	e := prepare(t)
	e.Helm3("install", "web", e.Publish("1.0.0", own), "--set", "value=old")
	// It has no values, so the built-in controller has been reusing those of the install.
	web, made := inherit(e, "web", "")
	unclaimed := declare(e, "unclaimed", "")
	e.StartController("--compat=rke2")
	declare(e, "new", "", annotated(helmv1.ManagedByAnnotation, helmv1.ManagedByPawl)).awaitReady()
	wantExisting(e, made, true)
	h.Want(e, "Ready before the handover", condition(web.get(), "Ready").Status, "")

	// The built-in controller deletes the Job at once, but its pod runs on.
	finish := leaveRunningJob(e, "web", "helm-install-web")
	e.Must(h.Client.Delete(context.Background(), oldJob(e, "web", "helm-install-web"),
		client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	e.Eventually("the Job to go", func() bool { return h.Read[batchv1.Job](e, "helm-install-web") == nil })
	web.annotate(helmv1.ManagedByAnnotation, helmv1.ManagedByPawl).awaitMessage("still running")
	finish()
	web.awaitReady().wantHistory("1 deployed")
	h.Want(e, "value", e.Value("web"), "old")
	wantExisting(e, made, false)

	web.annotate(helmv1.ManagedByAnnotation, helmv1.ManagedByBuiltIn).
		await("only the old finalizer", func(object *helmv1.HelmChart) bool {
			return slices.Equal(object.Finalizers, []string{helmv1.BuiltInFinalizer})
		}).wantHistory("1 deployed")
	h.Want(e, "Ready after the way back", condition(web.get(), "Ready").Status, "")
	h.Want(e, "the unclaimed chart is held",
		slices.Contains(unclaimed.wantHistory("").get().Finalizers, v1alpha1.Finalizer), false)

	// The built-in controller upgrades what it gets back. A second handover adopts that, and keeps reusing the values.
	// Its write of the status may have lost to Pawl's, so only its Job shows that.
	finish = leaveRunningJob(e, "web", "helm-install-web")
	web.annotate(helmv1.ManagedByAnnotation, helmv1.ManagedByPawl).awaitMessage("still running")
	e.Helm3("upgrade", "web", e.Publish("1.0.0", own))
	finish()
	web.awaitMessage("revision 2 is deployed")
	web.wantHistory("1 superseded, 2 deployed").annotate(v1alpha1.ForceAnnotation, "once").awaitMessage("revision 3 is deployed")
	h.Want(e, "value", e.Value("web"), "old")
}

// useTheDistributionsSchema makes the CRD keep as little of a status as that of k3s does.
func useTheDistributionsSchema(e *h.Env) {
	probe := declare(e, "probe", "chart: ''")
	awaitSchema := func(keeps bool) {
		e.Eventually("the schema to change", func() bool {
			return (probe.patchStatus("step: any").get().Status.Step != "") == keeps
		})
	}
	e.Kubectl("", "patch", "crd", "helmcharts.helm.cattle.io", "--type=json", "-p", probe.json(`
- op: replace
  path: /spec/versions/0/schema/openAPIV3Schema/properties/status
  value:
    type: object
    properties:
      jobName: {type: string}
      conditions:
        type: array
        items: {type: object,
          properties: {type: {type: string}, status: {type: string}, reason: {type: string}, message: {type: string}}}`))
	e.T.Cleanup(func() { e.Must(applyCRDs()); awaitSchema(true) })
	awaitSchema(false)
}

func TestUnderTheDistributionsSchemaReadyIsNeverAboutThePreviousSpec(t *testing.T) {
	e := prepareAlone(t)
	e.Publish("1.0.0", own)
	useTheDistributionsSchema(e)
	controller := e.StartController(k3s)
	web := declare(e, "web", "").awaitRevision(1)
	controller.Kill()

	e.Publish("2.0.0", own)
	e.WantText(web.edit("version: 2.0.0").state(), "Pending")
	asked, answer := make(chan struct{}), make(chan struct{})
	noteRequest := sync.OnceFunc(func() { close(asked) })
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		noteRequest()
		<-answer
		e.Repo.ServeHTTP(w, r)
	}))
	defer slow.Close()
	letGo := sync.OnceFunc(func() { close(answer) })
	defer letGo()
	web.edit("repo: " + slow.URL)
	e.StartController(k3s)
	select {
	case <-asked:
	case <-time.After(h.Patience):
		t.Fatal("the chart was never asked for")
	}
	h.Want(e, "Ready during the download", condition(web.get(), "Ready").Status, metav1.ConditionUnknown)
	letGo()
	e.WantText(web.awaitRevision(2).state(), "Ready")
}

func TestTheDistributionsSchemaCausesNoWriteLoop(t *testing.T) {
	e := prepareAlone(t)
	e.Publish("1.0.0", own)
	useTheDistributionsSchema(e)
	web, _ := inherit(e, "web", "jobImage: any")
	proxy := startBehindProxy(e, k3s)
	web.awaitRevision(1).edit("set: {value: new}").awaitRevision(2)
	h.Want(e, "jobName", web.get().Status.JobName, "")
	e.WantText(e.Pawl("get", "helmchart/web"), "Ready")

	// Each annotation causes a pass, as does the last status write a second later. Only time can show that none writes.
	settled := len(proxy.Requests())
	for i := range 3 {
		web.annotate("example.com/nudge", fmt.Sprint(i))
		clock.Elapse(500 * time.Millisecond)
	}
	for _, request := range proxy.Requests()[settled:] {
		if request.IsWrite() {
			t.Errorf("a write for a settled chart: %s", request)
		}
	}
	web.remove().wantHistory("")
}
