package clusters

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// newTenant makes an untrusted namespace, whose default account may do anything inside it.
func newTenant(e *h.Env, suffix string) string {
	name := e.Namespace + suffix
	e.CreateNamespace(name)
	e.Kubectl("", "create", "rolebinding", "all", "-n", name, "--clusterrole=cluster-admin", "--serviceaccount="+name+":default")
	return name
}

// allow lets a tenant's default account do something to the Releases of the test's namespace.
func allow(e *h.Env, tenant, verb, resource string) {
	e.Kubectl(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s-%s},
  rules: [{apiGroups: [pawl.dev], resources: [%s], verbs: [%[2]s]}]}`, tenant, verb, resource), "create", "-f", "-")
	e.Kubectl("", "create", "rolebinding", tenant+"-"+verb, "--role="+tenant+"-"+verb, "--serviceaccount="+tenant+":default")
}

func TestTenantLearnsNothingOfAnotherNamespaceUntilItMayRead(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"))
	tenant := newTenant(e, "-t")
	db := e.Declare("db", "").AwaitReady()
	e.Patch(&v1alpha1.Release{ObjectMeta: e.Meta("db")}, `{"metadata": {"labels": {"tier": "base"}}}`)
	db.Edit("dependsOn: [{namespace: " + tenant + ", name: web}]")
	on := func(entry string) string { return "dependsOn: [{namespace: " + e.Namespace + ", " + entry + "}]" }
	web, lost := e.DeclareIn(tenant, "web", on("name: db")), e.DeclareIn(tenant, "lost", on("name: absent"))
	wide := e.DeclareIn(tenant, "wide", on("selector: {matchLabels: {tier: base}}"))
	refusal := web.AwaitMessage(tenant + "/default may not get releases.pawl.dev in namespace " + e.Namespace + "; grant").Message
	h.Want(e, "the message about one that is absent", lost.AwaitMessage("may not get").Message, refusal)

	allow(e, tenant, "get", "releases")
	lost.AwaitMessage("Release " + e.Namespace + "/absent, which does not exist")
	e.WantText(web.AwaitStalled("DependencyInvalid"), "web -> "+e.Namespace+"/db -> web")
	db.Edit("dependsOn: null")
	web.AwaitReady()
	wide.AwaitMessage("may not list")
	allow(e, tenant, "list", "releases")
	wide.Annotate("example.com/look", "now").AwaitReady()
}

func TestAnotherNamespaceHoldsBackAnUninstallOnlyWithTheRightToItsFinalizers(t *testing.T) {
	e, _ := start(t)
	publishSteps(e)
	reader, partner := newTenant(e, "-r"), newTenant(e, "-p")
	allow(e, reader, "get", "releases")
	allow(e, partner, "get", "releases")
	allow(e, partner, "update", "releases/finalizers")
	finish := h.Cluster.Node.Hold(e.Namespace, "db-up")
	db, on := e.Declare("db", ""), "dependsOn: [{namespace: "+e.Namespace+", name: db}]"
	web, api := e.DeclareIn(reader, "web", on), e.DeclareIn(partner, "api", on)
	web.AwaitMessage("Release " + e.Namespace + "/db, which is not Ready yet")
	e.WantText(e.Pawl("why", "web", "-n", reader), "Waits for\n  "+e.Namespace+"/db", "pawl why release/db -n "+e.Namespace)
	finish()
	web.AwaitReady()
	api.AwaitReady()

	message := db.Delete().AwaitMessage("depends on this one: " + partner + "/api;").Message
	h.Want(e, message+" names the reader", strings.Contains(message, reader), false)
	api.Delete()
	db.AwaitGone()
	web.WantHistory("1 deployed")
}

func TestApplyOrdersReleasesOfOneNameInTwoNamespaces(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	other := e.Namespace + "-o"
	e.CreateNamespace(other)
	e.Publish("1.0.0", h.Files{"fail.yaml": `{{ if .Values.broken }}{{ fail "it is broken" }}{{ end }}`})
	declare := func(namespace, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: pawl.dev/v1alpha1, kind: Release, metadata: {namespace: %s, name: app},"+
			" spec: {chart: {repo: %q, name: app, version: 1.0.0}, %s}}\n", namespace, e.Repo.URL, spec)
	}
	file := declare(e.Namespace, "dependsOn: [{namespace: "+other+", name: app}]") + declare(other, "values: {broken: true}")
	output, err := h.Run(file, h.Pawl, "apply", "-f", "-")
	e.WantText(fmt.Sprint(output, err), "it is broken", "Release "+other+"/app is not Ready")
	e.Release("app").WantHistory("")
}
