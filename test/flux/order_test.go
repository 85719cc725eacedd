package flux

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestDependsOnOrdersInstallsAndNoUninstall(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.Job("{{ .Release.Name }}-up", h.Hook("post-install")))
	const waiting = "Ready=False DependencyNotReady"
	web := w.declare("web", "dependsOn: [{name: db}]")
	web.awaitCondition(waiting, "HelmRelease db, which does not exist")
	db := w.declare("db", "dependsOn: [{name: web}]")
	db.awaitCondition("Stalled=True DependencyInvalid", "db -> web -> db")
	db.edit("dependsOn: null")
	web.ready(1)
	w.WantStarted("db-up web-up")

	// Among those that are Ready, a cycle holds nobody back.
	db.edit("dependsOn: [{name: web}]\nvalues: {value: two}").ready(2)
	db.remove()
	web.ready(1)
}

func TestReadyExprOfATenantNeedsTheRightToRead(t *testing.T) {
	w, _ := start(t, "--no-cross-namespace-refs", "--default-service-account=default")
	tenant, chart := w.namespace("shop"), h.ConfigMap("{{ .Release.Name }}")
	w.push("1.0.0", chart)
	_, err := w.sources.Push(t.Context(), client.ObjectKey{Namespace: tenant, Name: h.ChartName}, "1.0.0", w.Archive("1.0.0", chart))
	w.Must(err)
	for _, namespace := range []string{w.Namespace, tenant} {
		w.Kubectl("", "create", "rolebinding", "all", "-n", namespace, "--clusterrole=admin", "--serviceaccount="+namespace+":default")
	}
	db := w.declare("db", "values: {schema: 1}")
	on := "dependsOn: [{namespace: " + w.Namespace + ", name: db"
	web := w.declareIn(tenant, "web", on+"}]").ready(1)

	web.edit(on+", readyExpr: 'dep.spec.values.schema == slef.spec.values.schema'}]").
		awaitCondition("Stalled=True InvalidCELExpression", "spec.dependsOn[0].readyExpr: line 1, column 27", "slef")
	web.edit(on+", readyExpr: 'dep.spec.values.schema == self.spec.values.schema'}]\nvalues: {schema: 2}").
		awaitCondition("Ready=False DependencyNotReady", "may not get helmreleases.helm.toolkit.fluxcd.io")
	w.Kubectl("", "create", "role", "reader", "--verb=get", "--resource=helmreleases.helm.toolkit.fluxcd.io", "--resource-name=db")
	w.Kubectl("", "create", "rolebinding", "reader", "--role=reader", "--serviceaccount="+tenant+":default")
	web.request("now").awaitCondition("Ready=False DependencyNotReady", w.Namespace+"/db, which does not meet its readyExpr")
	db.edit("values: {schema: 2}")
	web.ready(2)
}
