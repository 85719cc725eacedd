package fleet_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/test/internal/harness"
)

func TestRepositoryThatOnlyFleetsRulesAccept(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	needs := func(dir, repository string) files {
		return files{dir + "/Chart.yaml": fmt.Sprintf(
			"{apiVersion: v2, name: %s, version: 1.0.0, dependencies: [{name: c, version: 1.0.0, repository: %q}]}", dir, repository)}
	}
	commit := w.commit(
		needs("shared", "file://../_shared/c"), needs("absent", "https://127.0.0.1:1"), plain("stray", "one"),
		files{
			"shared/fleet.yaml": "defaultNamespace: $NS", "_shared/c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
			"_shared/c/templates/map.yaml": configMap("shared", "v: one"),
			"absent/fleet.yaml":            "{defaultNamespace: $NS, helm: {disableDependencyUpdate: true}}",
			"absent/templates/map.yaml":    configMap("absent", "v: one"),
			"stray/notes.yaml":             "kind: Deployment\nmetadata: {name: draft}\n",
		})
	ssh := w.git.ServeSSH()
	w.secret("key", files{"ssh-privatekey": string(ssh.Identity)})
	w.start()
	apps := w.gitRepo("apps",
		fmt.Sprintf("repo: %q, paths: [shared, absent, stray], clientSecretName: key, pollingInterval: 1s", ssh.URL))
	apps.awaitMessage(fleetv1.ConditionGitPolling, "the GitRepo's clientSecretName")

	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "cattle-fleet-system"}}
	w.Must(client.IgnoreAlreadyExists(harness.Client.Create(t.Context(), system)))
	w.Create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: system.Name, Name: "known-hosts"},
		Data:       map[string]string{"known_hosts": string(ssh.KnownHosts)},
	})
	apps.awaitReady(commit, 3)
	for _, name := range []string{"shared", "absent", "stray"} {
		local.wantData(name, "v=one")
	}
}

func TestRemediesNameFleetsOwnFields(t *testing.T) {
	w := newWorld(t)
	w.local("")
	charts := httptest.NewTLSServer(w.Repo)
	t.Cleanup(charts.Close)
	w.commit(files{"web/fleet.yaml": fmt.Sprintf("{defaultNamespace: $NS, helm: {repo: %q, chart: web}}", charts.URL)})
	url, _ := w.git.ServeTLS()
	w.start()
	git, chart := w.gitRepo("git", fmt.Sprintf("repo: %q", url)), w.gitRepo("chart", "")
	git.awaitMessage(fleetv1.ConditionGitPolling, "put its authority in the GitRepo's caBundle")
	chart.awaitMessage(fleetv1.ConditionReady, "cacerts of the Secret that the GitRepo's helmSecretName names")
}
