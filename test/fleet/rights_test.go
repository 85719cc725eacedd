package fleet_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/test/internal/harness"
)

func TestRestrictionsAndAccounts(t *testing.T) {
	w := newWorld(t)
	agent := w.Namespace + "-agent"
	w.CreateNamespace(agent)
	w.declare("Cluster", "local", "", "agentNamespace: "+agent)
	for _, name := range []string{"fleet-default", "deployer"} {
		account := &corev1.ServiceAccount{}
		account.Namespace, account.Name = agent, name
		w.Create(account)
	}
	w.Create(&rbacv1.RoleBinding{
		ObjectMeta: w.Meta("deployer"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: agent, Name: "deployer"}},
	})
	// The account in the agent's namespace may not read this one, and need not.
	w.secret("gitcredential", files{"username": "reader", "password": "opensesame"})
	commit := w.commit(plain("web", "one"))
	w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitMessage(fleetv1.ConditionReady, agent+":fleet-default")
	w.home.wantData("web", "absent")

	restriction := &fleetv1.GitRepoRestriction{ObjectMeta: w.Meta("tenants"), AllowedServiceAccounts: []string{"deployer"}}
	restriction.DefaultServiceAccount = "deployer"
	w.Create(restriction)
	apps.awaitReady(commit, 1)
	harness.Want(w.Env, "the default account", apps.get().Spec.ServiceAccount, "deployer")

	// A refused GitRepo neither deploys nor uninstalls.
	apps.edit("serviceAccount: admin").awaitMessage(fleetv1.ConditionAccepted, `spec.serviceAccount "admin"`)
	commit = w.commit(plain("web", "two"))
	w.Patch(restriction, `{"allowedServiceAccounts":null,"allowedTargetNamespaceSelector":{"matchLabels":{"team":"shop"}}}`)
	apps.awaitMessage(fleetv1.ConditionAccepted, "allowedTargetNamespaceSelector")
	apps.edit("serviceAccount: deployer").awaitMessage(fleetv1.ConditionAccepted, "allowedTargetNamespaceSelector")
	w.home.wantData("web", "v=one")
	w.Create(&fleetv1.Policy{ObjectMeta: w.Meta("tenants"), AllowedServiceAccounts: []string{"deployer"}})
	w.Delete(restriction)
	apps.awaitReady(commit, 1)

	w.commit(plain("web", "three", "targetCustomizations: [{clusterName: local, serviceAccount: admin}]"))
	apps.awaitMessage(fleetv1.ConditionStalled, "web/fleet.yaml:2: no Policy allows")
	w.home.wantData("web", "v=two")
	w.home.wantRevision("apps-web", 2)

	// Outside a trusted namespace, a Release cannot borrow that account.
	w.Publish("1.0.0", harness.ConfigMap("borrowed"))
	w.DeclareIn(agent, "borrowed", "targetServiceAccount: {namespace: "+agent+", name: deployer}").
		AwaitMessage("needs a trusted namespace")
}

func TestDeletionEndsWhenTheTargetAccountHasLostItsRights(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Publish("1.0.0", harness.ConfigMap("settings"))
	e.Create(&corev1.ServiceAccount{ObjectMeta: e.Meta("deployer")})
	binding := &rbacv1.RoleBinding{
		ObjectMeta: e.Meta("deployer"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: e.Namespace, Name: "deployer"}},
	}
	e.Create(binding)
	e.StartController()
	web := e.Declare("web", "targetServiceAccount: {namespace: "+e.Namespace+", name: deployer}").AwaitReady()
	e.Delete(binding)
	web.Edit("timeout: 1s\nvalues: {value: refused}").AwaitMessage("deployer")
	web.Delete().AwaitGone()
	e.WantText(web.AwaitEvent("UninstallIncomplete"), "left running")
	web.WantHistory("1 deployed")
}
