package limits

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/child"
	h "pawl.dev/pawl/test/internal/harness"
)

// startAsInAPod starts a controller with the variable by which a program knows that it runs in one.
func startAsInAPod(e *h.Env) {
	cmd := h.Command(h.Pawl, "controller", "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0",
		"--shard-selector="+h.ShardLabel+"="+e.Namespace, "--trusted-namespaces="+e.Namespace)
	cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST=127.0.0.1")
	process, err := child.Start(cmd)
	e.Must(err)
	e.T.Cleanup(process.Kill)
}

// Every address here is that of the test's own server. The rule for other addresses is tested in internal/egress.
func TestTenantCannotReachLoopbackInPawlsPod(t *testing.T) {
	e := parallel(t)
	startAsInAPod(e)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		e.Repo.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	// This also leaves the chart in the cache.
	e.Declare("trusted", fmt.Sprintf("chart: {repo: %q}", server.URL)).AwaitReady()
	before := requests.Load()

	shop := newTenant(e, "shop")
	shop.Create(&corev1.Secret{ObjectMeta: shop.Meta("access"), StringData: map[string]string{"proxy": server.URL, "value": `{
  clusters: [{name: a, cluster: {server: "` + server.URL +
		`"}}], users: [{name: a, user: {token: a}}], contexts: [{name: a, context: {cluster: a, user: a}}]}`}})
	for name, spec := range map[string]string{
		"repo":       `chart: {repo: "http://HOST"}`,
		"name":       `chart: {repo: "http://NAME"}`,
		"url":        `chart: {url: "http://HOST/app-1.0.0.tgz"}`,
		"oci":        `chart: {repo: "oci://HOST/charts", plainHTTP: true}`,
		"git":        `chart: {git: {url: "http://HOST/deploy.git"}}`,
		"proxy":      `chart: {repo: "http://HOST", secretRef: {name: access}}`,
		"kubeconfig": `kubeConfig: {secretRef: {name: access, key: value}}`,
	} {
		host := server.Listener.Addr().String()
		release := shop.declare(name,
			strings.NewReplacer("HOST", host, "NAME", strings.Replace(host, "127.0.0.1", "localhost", 1)).Replace(spec))
		judged := release.Await("a verdict", func(object *v1alpha1.Release) bool {
			ready := h.Current(object, v1alpha1.ConditionReady)
			return ready != nil && ready.Status != "Unknown"
		})
		e.WantText(h.Current(judged, v1alpha1.ConditionReady).Message, "is a loopback address of Pawl's pod")
	}
	shop.Kubectl("{apiVersion: pawl.dev/v1alpha1, kind: Cluster, metadata: {name: here}, spec: {}}", "create", "-f", "-")
	shop.Kubectl(fmt.Sprintf(`{apiVersion: pawl.dev/v1alpha1, kind: ReleaseSet, metadata: {name: set, labels: {%s: %s}},
  spec: {clusters: [{selector: {}}], template: {spec: {chart: {repo: %q, name: app}}}}}`, h.ShardLabel, e.Namespace, server.URL),
		"create", "-f", "-")
	e.Eventually("the set's refusal", func() bool {
		return strings.Contains(shop.Kubectl("", "get", "releaseset", "set", "-o=jsonpath={.status}"), "is a loopback address")
	})
	h.Want(e, "requests for the tenant", requests.Load()-before, 0)
}
