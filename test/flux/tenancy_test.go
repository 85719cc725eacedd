package flux

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	h "pawl.dev/pawl/test/internal/harness"
)

// tenantChart has an object that no tenant may make, if .Values.greedy is set.
var tenantChart = h.Files{"greedy.yaml": `{{ if .Values.greedy }}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }} }}
{{ end }}`}

// tenant makes a namespace with its own OCIRepository, and with the account deployer, which may manage Secrets and ConfigMaps there.
func (w *world) tenant(suffix string) *h.Env {
	w.T.Helper()
	e := w.in(w.namespace(suffix))
	_, err := w.sources.Push(w.T.Context(), e.Key("app"), "1.0.0", w.Archive("1.0.0", tenantChart, h.ConfigMap("{{ .Release.Name }}")))
	w.Must(err)
	w.Create(&corev1.ServiceAccount{ObjectMeta: e.Meta("deployer")})
	grant(e, e, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"*"}})
	return e
}

var getSources = rbacv1.PolicyRule{APIGroups: []string{sourcev1.GroupVersion.Group}, Resources: []string{"*"}, Verbs: []string{"get"}}

func grant(in, tenant *h.Env, rule rbacv1.PolicyRule) {
	in.T.Helper()
	in.Create(&rbacv1.Role{ObjectMeta: in.Meta("deployer"), Rules: []rbacv1.PolicyRule{rule}})
	in.Create(&rbacv1.RoleBinding{
		ObjectMeta: in.Meta("deployer"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "deployer"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: tenant.Namespace, Name: "deployer"}},
	})
}

func hasClusterRole(e *h.Env) bool {
	return e.Get(client.ObjectKey{Name: e.Namespace}, &rbacv1.ClusterRole{})
}

// foreignCharts are both ways to name a source in the test's own namespace.
func (w *world) foreignCharts() (chartRef, chart string) {
	w.push("1.0.0", h.ConfigMap("{{ .Release.Name }}"))
	w.publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"))
	return "chartRef: {kind: OCIRepository, name: app, namespace: " + w.Namespace + "}",
		"chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts, namespace: " + w.Namespace + "}}}"
}

func TestForgottenFlagsGiveATenantNoRights(t *testing.T) {
	w := parallel(t)
	tenant, home := w.tenant("tenant"), w.tenant("flux")
	w.startController("--flux-namespace=" + home.Namespace)
	chartRef, chart := w.foreignCharts()
	const account = "\nserviceAccountName: deployer"
	trusted := w.declareIn(home.Namespace, "app", "values: {greedy: true}")
	bare := w.declareIn(tenant.Namespace, "bare", "")
	r := w.declareIn(tenant.Namespace, "app", account)
	byRef, byChart := w.declareIn(tenant.Namespace, "ref", chartRef+account), w.declareIn(tenant.Namespace, "chart", chart+account)

	trusted.ready(1)
	h.Want(w.Env, "Flux's own namespace has Pawl's rights", hasClusterRole(home), true)
	bare.awaitCondition("Ready=False InstallFailed", tenant.Namespace, "default", "--flux-trust-all-namespaces")
	h.Want(w.Env, "the object of a HelmRelease with no account", tenant.Value("bare"), "absent")
	bare.remove()
	r.ready(1).edit("values: {greedy: true}").awaitCondition("Ready=False UpgradeFailed", "deployer")
	h.Want(w.Env, "the tenant has a ClusterRole", hasClusterRole(tenant), false)

	byRef.awaitCondition("Ready=False AccessDenied", "OCIRepository", "deployer")
	byChart.awaitCondition("Ready=False AccessDenied", "HelmRepository", "deployer")
	h.Want(w.Env, "a HelmChart beside the source", h.Read[sourcev1.HelmChart](w.Env, tenant.Namespace+"-chart"), nil)
	grant(w.Env, tenant, getSources)
	byRef.ready(1)
	byChart.ready(1)
}

func TestALockedDownClusterStaysSo(t *testing.T) {
	w, _ := start(t, "--default-service-account=deployer", "--no-cross-namespace-refs")
	tenant := w.tenant("tenant")
	chartRef, chart := w.foreignCharts()
	grant(w.Env, tenant, getSources)
	trusted, r := w.declare("app", ""), w.declareIn(tenant.Namespace, "app", "")
	byRef, byChart := w.declareIn(tenant.Namespace, "ref", chartRef), w.declareIn(tenant.Namespace, "chart", chart)
	elsewhere := w.declareIn(tenant.Namespace, "elsewhere", "{releaseName: elsewhere, targetNamespace: "+w.Namespace+"}")

	trusted.awaitCondition("Ready=False InstallFailed", "deployer")
	elsewhere.awaitCondition("Ready=False InstallFailed", "deployer")
	h.Want(w.Env, "objects in the trusted namespace", w.Value("app")+" "+w.Value("elsewhere"), "absent absent")
	r.ready(1).edit("values: {greedy: true}").awaitCondition("Ready=False UpgradeFailed", "deployer")
	h.Want(w.Env, "the tenant has a ClusterRole", hasClusterRole(tenant), false)
	for _, foreign := range []helmRelease{byRef, byChart} {
		foreign.awaitCondition("Stalled=True AccessDenied", "--no-cross-namespace-refs")
		h.Want(w.Env, "a HelmChart beside the source", h.Read[sourcev1.HelmChart](w.Env, tenant.Namespace+"-chart"), nil)
		foreign.wantHistory("").remove()
	}
	r.remove().wantHistory("")
}

func TestTrustingAllNamespacesStillObeysAnAccount(t *testing.T) {
	w, _ := start(t, "--flux-trust-all-namespaces")
	tenant := w.tenant("tenant")
	_, chart := w.foreignCharts()
	foreign := w.declareIn(tenant.Namespace, "chart", chart)
	r := w.declareIn(tenant.Namespace, "app", "{serviceAccountName: deployer, values: {greedy: true}}")
	r.awaitCondition("Ready=False InstallFailed", "deployer")
	h.Want(w.Env, "the account has made a ClusterRole", hasClusterRole(tenant), false)
	r.edit("serviceAccountName: null").ready(1)
	h.Want(w.Env, "Pawl has made a ClusterRole", hasClusterRole(tenant), true)
	foreign.ready(1)
}
