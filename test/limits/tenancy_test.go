package limits

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// elsewhere is a template of the ConfigMap "planted" in a given namespace.
func elsewhere(namespace string, annotations ...string) h.Files {
	return h.Files{"planted.yaml": fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: planted, namespace: %s, annotations: {%s}}
`,
		namespace, strings.Join(annotations, ", "))}
}

func TestTenantCannotExceedItsAccount(t *testing.T) {
	e, _ := start(t)
	shop := newTenant(e, "shop")
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("private"), StringData: map[string]string{"value": "not for tenants"}})
	newNamespace, w := e.Namespace+"-new", newWidgets(e)
	lookup := func(name string) h.Files {
		return h.Files{"copy.yaml": fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: copy},
  data: {value: {{ lookup "v1" "Secret" %q %q | toJson | quote }}}}`, e.Namespace, name)}
	}
	escalation := h.Files{"binding.yaml": `apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: planted}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: deployer}]
`}
	inTrusted := fmt.Sprintf("in the namespace %q", e.Namespace)
	for i, c := range []struct {
		name    string
		chart   h.Files
		spec    string
		refused []string
		// history is what the refusal costs.
		history string
	}{
		{name: "object in another namespace", chart: elsewhere(e.Namespace), refused: []string{`"configmaps"`, inTrusted}},
		{
			name: "the same without preflight", chart: elsewhere(e.Namespace), spec: "preflight: false\ntakeOwnership: true",
			refused: []string{`"configmaps"`, inTrusted},
		},
		{name: "cluster-wide object", chart: clusterRole(e.Namespace), refused: []string{`"clusterroles"`}},
		{name: "binding for itself", chart: escalation, refused: []string{`"rolebindings"`}},
		{name: "lookup by name", chart: lookup("private"), refused: []string{`cannot get resource "secrets"`, inTrusted}},
		{name: "lookup of a list", chart: lookup(""), refused: []string{`cannot list resource "secrets"`, inTrusted}},
		{
			name: "hook in another namespace", chart: elsewhere(e.Namespace, h.Hook("pre-install")...),
			refused: []string{`"configmaps"`, inTrusted},
		},
		{
			name: "hook of another kind, without preflight", chart: h.Pod("planted", h.Hook("pre-install")), spec: "preflight: false",
			refused: []string{`"pods"`}, history: "1 failed",
		},
		{
			name: "crds folder", chart: h.Files{"crds/widget.yaml": h.CRD(w.group, "v1")},
			refused: []string{`"customresourcedefinitions"`},
		},
		{
			name: "targetNamespace", chart: h.ConfigMap("planted"),
			spec: "targetNamespace: " + e.Namespace, refused: []string{inTrusted},
		},
		{
			name: "createNamespace", spec: "createNamespace: true\ntargetNamespace: " + newNamespace,
			refused: []string{newNamespace},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			shop := tenant{within(t, shop.Env), within(t, e)}
			version := fmt.Sprint("1.0.", i)
			shop.Publish(version, h.ConfigMap("settings"), c.chart)
			release := shop.declare(fmt.Sprint("web", i), "chart: {version: "+version+"}", "timeout: 1s", c.spec)
			if c.history != "" {
				release.AwaitStalled("HookFailed")
			}
			shop.wantRefusal(release, c.refused...)
			release.WantHistory(c.history)
		})
	}
	h.Want(e, "something was made outside the tenant's namespace",
		exists(e, "configmap/planted", "configmap/settings", "clusterrole/"+e.Namespace, w.crd(), "namespace/"+newNamespace),
		false)
	h.Want(e, "something was made inside it",
		exists(shop.Env, "configmap/settings", "configmap/copy", "rolebinding/planted", "pod/planted"), false)
}

func TestTenantWithoutAnAccountActsAsDefault(t *testing.T) {
	e, _ := start(t)
	shop := newTenant(e, "shop")
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.DeclareIn(shop.Namespace, "web", "")
	e.WantText(web.AwaitCondition(v1alpha1.ConditionReconciling, "Forbidden"),
		"service account "+shop.Namespace+"/default", "RoleBinding")
	web.WantHistory("")

	shop.Kubectl("", "create", "rolebinding", "default", "--role=deployer", "--serviceaccount="+shop.Namespace+":default")
	web.AwaitReady().WantHistory("1 deployed")
}

// An account can be allowed everything in its target, and still be refused what its Release refers to.
func TestTenantCannotExceedItsAccountOutsideItsTarget(t *testing.T) {
	e, _ := start(t)
	shop := newTenant(e, "shop")
	target := e.Namespace + "-target"
	e.Publish("1.0.0", h.ConfigMap("settings"))
	shop.Create(&corev1.Secret{
		ObjectMeta: shop.Meta("private"), StringData: map[string]string{"values.yaml": "value: hidden", "token": "hidden"},
	})
	shop.Create(&corev1.ConfigMap{ObjectMeta: shop.Meta("private"), Data: map[string]string{"values.yaml": "value: hidden"}})
	// Listing records everywhere lets it get as far as creating the namespace, and reading its references.
	shop.Create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: shop.Namespace}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "create", "patch"},
			ResourceNames: []string{"settings"}},
	}})
	shop.Kubectl("", "create", "clusterrolebinding", shop.Namespace, "--clusterrole="+shop.Namespace, "--user="+shop.user())
	shop.Kubectl("", "delete", "rolebinding", "deployer")
	shop.awaitRights(false)

	for name, c := range map[string]struct{ spec, refused string }{
		"namespace":   {"createNamespace: true", `resource "namespaces"`},
		"secret":      {"valuesFrom: [{kind: Secret, name: private}]", `cannot get resource "secrets"`},
		"optional":    {"valuesFrom: [{kind: Secret, name: private, optional: true}]", `cannot get resource "secrets"`},
		"configmap":   {"valuesFrom: [{kind: ConfigMap, name: private}]", `cannot get resource "configmaps"`},
		"credentials": {"chart: {secretRef: {name: private}}", `cannot get resource "secrets"`},
	} {
		release := shop.declare(name, "targetNamespace: "+target, c.spec)
		release.AwaitMessage(c.refused)
		shop.wantRefusal(release, c.refused)
	}
	h.Want(e, "the namespace exists", exists(e, "namespace/"+target), false)
}

func TestReferencesStayInTheTenantsNamespace(t *testing.T) {
	e, _ := start(t)
	shop := newTenant(e, "shop")
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("private"), StringData: map[string]string{"values.yaml": "value: hidden"}})
	e.WantText(shop.declare("plain", "valuesFrom: [{kind: Secret, name: private}]").AwaitStalled("ReferenceMissing"),
		shop.Namespace+"/private")
	path := fmt.Sprintf("../../%s/secrets/private", e.Namespace)
	shop.declare("path", "valuesFrom: [{kind: Secret, name: "+path+"}]").AwaitMessage("may not contain '/'")
	h.Want(e, "value", shop.Value("settings"), "absent")
}

func TestTenantCannotTouchAnothersReleaseByItsName(t *testing.T) {
	e, _ := start(t)
	shop, other := newTenant(e, "shop"), newTenant(e, "other")
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := shop.declare("web", "values: {value: shop}").AwaitReady()
	record := web.Records()[0].ResourceVersion

	intruder := other.declare("intruder", "releaseName: web",
		"targetNamespace: "+shop.Namespace, "takeOwnership: true", "timeout: 1s")
	other.wantRefusal(intruder, shop.Namespace)
	h.Want(e, "the revision that the intruder sees", intruder.Get().Status.Revision, 0)
	// With Pawl's finalizer, it looks as if it had something to uninstall.
	e.Patch(intruder.Get(), `{"metadata": {"finalizers": ["`+v1alpha1.Finalizer+`"]}}`)
	intruder.Delete().AwaitGone()

	// The same name in its own namespace is another release.
	other.declare("web", "values: {value: other}").AwaitReady().Delete().AwaitGone()

	h.Want(e, "the version of the record", web.AwaitReady().WantHistory("1 deployed").Records()[0].ResourceVersion, record)
	h.Want(e, "value", shop.Value("settings"), "shop")
}

func TestEditedInventoryDeletesNothingOfOthers(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"upgrade", "uninstall", "uninstall without records"} {
		t.Run(action, func(t *testing.T) {
			e, controller := start(t)
			shop := newTenant(e, "shop")
			e.Publish("1.0.0", h.ConfigMap("settings"))
			web := shop.declare("web", "timeout: 2s").AwaitReady()
			// With the release's marks on it, only the account's rights protect this one.
			marked := e.Meta("marked")
			marked.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
			marked.Annotations = map[string]string{
				"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": shop.Namespace,
			}
			e.Create(&corev1.ConfigMap{ObjectMeta: marked})

			controller.Kill()
			setInventory(e, web, "ConfigMap/"+e.Namespace+"/marked")
			switch action {
			case "upgrade":
				web.Edit("values: {value: changed}")
			case "uninstall without records":
				e.Delete(&web.Records()[0])
				fallthrough
			default:
				web.Delete()
			}
			e.StartController()

			if action == "upgrade" {
				web.AwaitStalled("Forbidden")
				shop.wantRefusal(web, "marked")
			} else {
				web.AwaitGone()
				e.WantText(web.AwaitEvent("UninstallIncomplete"), shop.Namespace+"/deployer", "marked")
			}
			h.Want(e, "the other namespace's object exists", exists(e, "configmap/marked"), true)
		})
	}
	t.Run("within the account's reach", func(t *testing.T) {
		e, controller := start(t)
		shop := newTenant(e, "shop")
		e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"))
		web := shop.declare("web").AwaitReady()
		shop.declare("other").AwaitReady()
		shop.Create(&corev1.ConfigMap{ObjectMeta: shop.Meta("unowned")})

		controller.Kill()
		setInventory(e, web, "ConfigMap//other", "ConfigMap//unowned")
		web.Delete()
		e.StartController()
		web.AwaitGone()
		h.Want(e, "objects left", strings.Join(strings.Fields(shop.Kubectl("", "get", "configmaps", "-o=name")), " "),
			"configmap/kube-root-ca.crt configmap/other configmap/unowned")
	})
}

func setInventory(e *h.Env, release *h.Release, entries ...string) {
	e.T.Helper()
	objects, err := json.Marshal(entries)
	e.Must(err)
	release.Annotate("pawl.dev/inventory", fmt.Sprintf(`{"format": 1, "objects": %s}`, objects))
}

func TestCacheGivesATenantNoChartThatOnlyAnotherMayFetch(t *testing.T) {
	e, _ := start(t)
	shop, other := newTenant(e, "shop"), newTenant(e, "other")
	e.Publish("1.0.0", h.ConfigMap("settings"))
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(e.Archive("1.0.0", h.ConfigMap("settings"))))
	e.Repo.RequireBasicAuth("shopper", "right-password")
	shop.Create(&corev1.Secret{
		ObjectMeta: shop.Meta("login"), StringData: map[string]string{"username": "shopper", "password": "right-password"},
	})
	other.Create(&corev1.Secret{
		ObjectMeta: other.Meta("login"), StringData: map[string]string{"username": "shopper", "password": "wrong-password"},
	})
	web := shop.declare("web", "chart: {secretRef: {name: login}}").AwaitReady()
	h.Want(e, "digest", web.Get().Status.Chart.Digest, digest)

	url := e.Repo.URL + "/app-1.0.0.tgz"
	for name, chart := range map[string]string{
		"anonymous":      "{}",
		"same-name":      "{secretRef: {name: login}}",
		"digest":         fmt.Sprintf("{digest: %q}", digest),
		"url-and-digest": fmt.Sprintf("{url: %q, digest: %q}", url, digest),
	} {
		release := other.declare(name, "chart: "+chart)
		release.AwaitCondition(v1alpha1.ConditionReconciling, "AuthenticationFailed")
		release.WantHistory("")
	}
	other.declare("digest-alone", fmt.Sprintf("chart: {url: %q, digest: %q}", h.New(t).Repo.URL+"/app-1.0.0.tgz", digest)).
		AwaitCondition(v1alpha1.ConditionReconciling, "ChartNotFound")
	h.Want(e, "value", other.Value("settings"), "absent")
}

func TestUninstallWithoutRightsEndsAndListsWhatIsLeft(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		removed []string
		timeout string
	}{
		// Its timeout is beyond the test's patience, since there is nothing to wait for.
		"account and binding deleted": {[]string{"serviceaccount/deployer", "rolebinding/deployer"}, "1h"},
		"binding deleted":             {[]string{"rolebinding/deployer"}, "3s"},
	} {
		t.Run(name, func(t *testing.T) {
			e, controller := start(t)
			shop := newTenant(e, "shop")
			e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), h.Job("backup", h.Hook("pre-delete")))
			web := shop.declare("web").AwaitReady().Edit("timeout: " + c.timeout).AwaitReady()
			before := uids(shop.Env, "configmap/settings", "deployment/web")

			shop.Kubectl("", append([]string{"delete"}, c.removed...)...)
			shop.awaitRights(false)
			web.Delete().AwaitGone()

			left := []string{
				shop.Namespace + "/deployer", "ConfigMap " + shop.Namespace + "/settings",
				"Deployment " + shop.Namespace + "/web", "Helm's records",
			}
			e.WantText(web.AwaitEvent("UninstallIncomplete"), left...)
			e.WantText(controller.Log(), left...)
			h.Want(e, "UIDs", uids(shop.Env, "configmap/settings", "deployment/web"), before)
			web.WantHistory("1 deployed")
			shop.WantStarted("")
		})
	}
}

func TestFurtherRightsThatTheManualListsAreEnough(t *testing.T) {
	e, controller := start(t)
	shop, w, target := newTenant(e, "shop"), newWidgets(e), e.Namespace+"-target"
	writing := []string{"get", "create", "patch"}
	shop.Create(&rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: shop.Namespace}, Rules: append(h.Read[rbacv1.Role](shop.Env, "deployer").Rules,
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: writing},
			rbacv1.PolicyRule{
				APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"}, Verbs: writing,
			},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods/log"}, Verbs: []string{"get"}},
		),
	})
	shop.Kubectl("", "create", "clusterrolebinding", shop.Namespace, "--clusterrole="+shop.Namespace, "--user="+shop.user())
	e.Publish("1.0.0", h.Files{"crds/widget.yaml": h.CRD(w.group, "v1")},
		h.Job("setup", h.Hook("pre-install", "hook-output-log-policy: hook-succeeded")))

	shop.declare("web", "createNamespace: true", "targetNamespace: "+target).AwaitReady().WantHistory("1 deployed")
	h.Want(e, "the CRD exists", exists(e, w.crd()), true)
	e.Eventually("the hook's output", func() bool { return strings.Contains(controller.Log(), `msg="Hook output"`) })
}

// This test is not parallel, so that no other test's objects cause requests.
func TestEverythingDoneForATenantIsImpersonated(t *testing.T) {
	e := h.New(t)
	shop := newTenant(e, "shop")
	proxy, throughProxy := e.Proxy()
	// The sweeper looks with Pawl's own rights at any Job that lasts. Without these watches it sees none, and the engine polls.
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if isSharedWatch(request) && request.Resource == "jobs" {
			return faultproxy.Hold(nil)
		}
		return nil
	})
	e.StartController(throughProxy)
	shop.Create(&corev1.Secret{ObjectMeta: shop.Meta("values"), StringData: map[string]string{"values.yaml": "image: private"}})
	shop.Create(&corev1.Secret{
		ObjectMeta: shop.Meta("login"), StringData: map[string]string{"username": "shopper", "password": "right-password"},
	})
	e.Repo.RequireBasicAuth("shopper", "right-password")
	common := []h.Files{
		h.Deployment("web"), h.Job("before", h.Hook("pre-install,pre-upgrade,pre-delete")),
		h.Job("after", h.Hook("post-install,post-upgrade,post-delete", "hook-delete-policy: hook-succeeded")),
		{"service.yaml": "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}"},
		{"NOTES.txt": `{{ lookup "v1" "ConfigMap" .Release.Namespace "looked-up" }}`},
	}
	e.Publish("1.0.0", append(common, h.ConfigMap("pruned"), h.ConfigMap("settings"))...)
	e.Publish("2.0.0", append(common, h.ConfigMap("settings"))...)

	web := shop.declare("web", "chart: {secretRef: {name: login}}", "valuesFrom: [{kind: Secret, name: values}]").AwaitReady()
	web.Edit("{chart: {version: 2.0.0}, values: {value: changed}}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "values", shop.Value("settings")+" "+shop.Value("pruned"), "changed absent")
	web.Delete().AwaitGone()
	web.WantHistory("")
	shop.WantStarted("before after before after before after")
	h.Want(e, "objects are left", exists(shop.Env, "configmap/settings", "deployment/web", "service/web", "job/after"), false)

	var impersonated []string
	for _, request := range proxy.Requests() {
		switch {
		case request.Impersonates == shop.user():
			impersonated = append(impersonated, request.Verb+" "+request.Resource+" "+request.Name)
		case request.Impersonates != "" || !needsNoAccount(request):
			t.Errorf("not made as the tenant: %s", request)
		}
	}
	t.Logf("%d of %d requests were impersonated", len(impersonated), len(proxy.Requests()))
	e.WantText(strings.Join(impersonated, "\n"),
		"get secrets values", "get secrets login", "get configmaps looked-up", "create secrets sh.helm.release.v1.web.v2",
		"apply jobs before", "apply deployments web", "delete configmaps pruned", "delete services web",
		"delete secrets sh.helm.release.v1.web.v2")
}

func isSharedWatch(request faultproxy.Request) bool {
	return request.Namespace == "" && slices.Contains([]string{"list", "watch"}, request.Verb)
}

func needsNoAccount(request faultproxy.Request) bool {
	isDiscovery := request.Resource == "" && request.Verb == "get"
	isTombstone := request.Resource == "secrets" && request.Namespace == "kube-system"
	return isDiscovery || isTombstone || isSharedWatch(request) ||
		(request.Resource == "releases" && request.Name == "web") || (request.Resource == "events" && request.Verb == "create")
}
