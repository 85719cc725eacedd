package fleet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/port"
	"pawl.dev/pawl/test/internal/harness"
)

// ownHub is held by the test that keeps its declarations in edge-0, because it does what would reach every other test.
var ownHub sync.Mutex

func newOwnHub(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.home = w.remote(0)
	ownHub.Lock()
	t.Cleanup(ownHub.Unlock)
	w.Must(installCRDs(w.home.cluster))
	return w
}

func (s site) kubectl(stdin string, args ...string) string {
	s.e.T.Helper()
	out, err := harness.Run(stdin, s.cluster.Tools.Kubectl,
		append([]string{"--kubeconfig", s.cluster.Kubeconfig, "-n", s.e.Namespace}, args...)...)
	s.e.Must(err)
	return out
}

// addKinds gives a cluster stand-ins for those CRDs of Fleet's that it lacks.
func (s site) addKinds(kinds ...string) {
	s.e.T.Helper()
	for _, kind := range kinds {
		plural := strings.ToLower(kind) + "s"
		_, err := harness.Run(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.fleet.cattle.io}
spec:
  group: fleet.cattle.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
    - {name: v1alpha1, served: true, storage: true, subresources: {status: {}},
        schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, kind, plural), s.cluster.Tools.Kubectl, "--kubeconfig", s.cluster.Kubeconfig, "create", "-f", "-")
		if err != nil && !strings.Contains(err.Error(), "AlreadyExists") {
			s.e.T.Fatal(err)
		}
		s.kubectl("", "wait", "--for=condition=Established", "crd", plural+".fleet.cattle.io")
	}
}

func (r *repo) patchStatus(status string) {
	r.w.T.Helper()
	r.w.Must(r.w.home.client.Status().Patch(context.Background(), r.object,
		client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

// What is checked here is what the real Fleet was seen to go by when it returned.
func TestFleetThatReturnsFindsNothingOfItsLastCommit(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	local.addKinds("Bundle", "BundleDeployment")
	old := w.commit(plain("web", "one"))
	w.declare("Bundle", "apps-web", "fleet.cattle.io/repo-name: apps", "")
	w.declare("Bundle", "others-web", "fleet.cattle.io/repo-name: others", "")
	w.declare("BundleDeployment", "apps-web", "fleet.cattle.io/bundle-name: apps-web, fleet.cattle.io/bundle-namespace: $NS",
		"deploymentID: 's-old:1'")
	apps := w.gitRepo("apps", "")
	apps.patchStatus(fmt.Sprintf(`{"observedGeneration":1,"commit":%[1]q,"pollingCommit":%[1]q,"webhookCommit":%[1]q}`, old))
	w.start()
	apps.awaitReady(w.commit(plain("web", "two")), 1)

	field := func(object, path string) string { return local.kubectl("", "get", object, "-o=jsonpath="+path) }
	// It builds Bundles if this differs from spec.forceSyncGeneration, and at the commit that it last polled if there is one.
	harness.Want(w.Env, "the GitRepo",
		field("gitrepo/apps", "{.status.updateGeneration}{.status.pollingCommit}{.status.webhookCommit}"), "-1")
	// Until then its agent must find nothing to deploy, and its scan nothing to prune.
	harness.Want(w.Env, "the BundleDeployment",
		field("bundledeployment/apps-web", "{.spec.paused} {.spec.offSchedule} {.spec.deploymentID}"),
		"true true retired-by-pawl")
	harness.Want(w.Env, "the Bundle",
		field("bundle/apps-web", `{.spec.paused}{.metadata.labels.fleet\.cattle\.io/repo-name}`), "true")
	harness.Want(w.Env, "another GitRepo's Bundle", field("bundle/others-web", "{.spec.paused}"), "")

	// Its Helm applies as the last revision says. Server-side, it would conflict with each field that Pawl has written.
	var metadata struct{ ApplyMethod string }
	w.Must(json.Unmarshal([]byte(w.Helm("get", "metadata", "apps-web", "-o", "json")), &metadata))
	harness.Want(w.Env, "the apply method", metadata.ApplyMethod, "csa")
}

func TestReleasesAreLeftAloneWhileFleetRuns(t *testing.T) {
	w := newOwnHub(t)
	local := w.local("")
	const system = "cattle-fleet-system"
	w.Must(client.IgnoreAlreadyExists(local.client.Create(context.Background(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: system}})))
	local.kubectl("", "create", "deployment", "fleet-controller", "--image=fleet", "-n", system)
	t.Cleanup(func() { local.kubectl("", "delete", "deployments,leases", "--all", "-n", system) })
	commit := w.commit(plain("web", "one"))
	w.start("--kubeconfig=" + local.cluster.Kubeconfig)
	w.Publish("1.0.0", echo)
	apps, op := w.gitRepo("apps", ""), w.helmOp("op", "", "")
	awaitStandDown := func(sign, data string) {
		t.Helper()
		w.Eventually("Pawl to stand down for "+sign, func() bool {
			local.wantData("web", data)
			var releases v1alpha1.ReleaseList
			w.Must(local.client.List(context.Background(), &releases, client.InNamespace(w.Namespace),
				client.HasLabels{"fleet.cattle.io/repo-name"}))
			repo := apps.get()
			message := condition(repo.Status.Conditions, fleetv1.ConditionSupported).Message
			return strings.Contains(message, sign) && strings.Contains(message, "to zero") &&
				len(repo.Finalizers)+len(releases.Items) == 0
		})
	}
	awaitStandDown("Deployment "+system+"/fleet-controller", "absent")
	report, _ := harness.Command(harness.Pawl, "doctor", "-n", w.Namespace, "--kubeconfig", local.cluster.Kubeconfig).Output()
	w.WantText(string(report), "Fleet still runs", "scale deployment fleet-controller")
	local.wantData("op", "absent")
	local.kubectl("", "scale", "deployment", "fleet-controller", "--replicas=0", "-n", system)
	apps.awaitReady(commit, 1)
	op.awaitReady("1.0.0")

	// It comes back, as Rancher may have it, and then ends without giving up its lease.
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: "fleet-agent"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("agent"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro()),
		},
	}
	w.Must(local.client.Create(context.Background(), lease))
	awaitStandDown("Lease "+system+"/fleet-agent", "v=one")
	w.Eventually("Pawl to let the HelmOp go", func() bool {
		left := op.get()
		return len(left.Finalizers) == 0 && !local.get("op.local", &v1alpha1.Release{}) &&
			strings.Contains(condition(left.Status.Conditions, fleetv1.ConditionReady).Message, "this HelmOp's releases alone")
	})
	local.wantData("op", "at=1.0.0 v=")
	w.Publish("1.1.0", echo)
	commit = w.commit(plain("web", "two"))
	lease.Spec.LeaseDurationSeconds = new(int32(time.Since(lease.Spec.RenewTime.Time).Seconds()) + 2)
	w.Must(local.client.Update(context.Background(), lease))
	apps.awaitReady(commit, 1)
	local.wantRevision("apps-web", 2)
	op.awaitReady("1.0.0")
	local.wantRevision("op", 1)

	// Wherever it runs, its polls show.
	apps.patchStatus(fmt.Sprintf(`{"lastPollingTriggered":%q}`, time.Now().Add(time.Hour).UTC().Format(time.RFC3339)))
	awaitStandDown("polls this repository", "v=two")
	apps.patchStatus(`{"lastPollingTriggered":null}`)
	apps.awaitReady(commit, 1)
	local.wantRevision("apps-web", 2)
}

func TestDeletingFleetsCRDsUninstallsNothing(t *testing.T) {
	w := newOwnHub(t)
	local := w.home
	commit := w.commit(plain("web", "one"))
	declare := func(flags ...string) *harness.Controller {
		w.local("")
		w.declare("ClusterGroup", "default", "", "selector: {}")
		controller := w.start(append(flags, "--kubeconfig="+local.cluster.Kubeconfig)...)
		w.gitRepo("apps", "targets: []").awaitReady(commit, 1)
		return controller
	}
	controller := declare()
	w.Publish("1.0.0", echo)
	w.helmOp("op", "", "").awaitReady("1.0.0")
	var before, after corev1.ConfigMap
	local.get("web", &before)

	// No controller serves what the tests before this one left.
	for _, namespace := range strings.Fields(local.kubectl("", "get",
		"gitrepos", "-A", "-o=jsonpath={.items[*].metadata.namespace}")) {
		if namespace != w.Namespace {
			for object := range strings.FieldsSeq(local.kubectl("", "get", "gitrepos,helmops", "-n", namespace, "-o=name")) {
				local.kubectl("", "patch", object, "-n", namespace, "--type=merge", `-p={"metadata":{"finalizers":null}}`)
			}
		}
	}
	for _, plural := range []string{"clustergroups", "gitrepos", "helmops", "clusters"} {
		local.kubectl("", "delete", "crd", plural+".fleet.cattle.io", "--timeout=60s")
	}
	w.Eventually("the pawl.dev Cluster to go", func() bool { return !local.get("local", &v1alpha1.Cluster{}) })
	local.wantData("web", "v=one")

	controller.Kill()
	w.Must(installCRDs(local.cluster))

	// An older Fleet has no HelmOps, and their CRD may come later.
	local.kubectl("", "delete", "crd", "helmops.fleet.cattle.io")
	number, release, err := port.Reserve()
	w.Must(err)
	t.Cleanup(func() { _ = release() })
	address := fmt.Sprint("127.0.0.1:", number)
	declare("--metrics-bind-address=" + address)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	w.Must(err)
	metrics, err := http.DefaultClient.Do(request)
	w.Must(err)
	w.Must(metrics.Body.Close())
	harness.Want(w.Env, "the answer to a scrape", metrics.StatusCode, http.StatusOK)
	w.Must(installCRDs(local.cluster))
	w.helmOp("op", "", "").awaitReady("1.0.0")
	local.wantRevision("op", 1)

	local.get("web", &after)
	harness.Want(w.Env, "the ConfigMap", after.UID, before.UID)
	local.wantRevision("apps-web", 1)
}
