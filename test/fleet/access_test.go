package fleet_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/port"
	"pawl.dev/pawl/test/internal/harness"
)

func TestWaysToARepository(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	first := w.commit(plain("ca", "one"), plain("insecure", "one"), plain("ssh", "one"))
	w.git.Tag("v1", first)
	second := w.commit(plain("ca", "two"), plain("insecure", "two"), plain("ssh", "two"))
	w.git.RequireBasicAuth("reader", "opensesame")
	url, ca := w.git.ServeTLS()
	ssh := w.git.ServeSSH()
	w.secret("gitcredential", files{"username": "reader", "password": "mistaken-password"})
	w.secret("key", files{"ssh-privatekey": string(ssh.Identity), "known_hosts": string(ssh.KnownHosts)})
	asked, end := make(chan struct{}), make(chan struct{})
	closeAsked := sync.OnceFunc(func() { close(asked) })
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { closeAsked(); <-end }))
	t.Cleanup(func() { close(end); silent.Close() })
	controller := w.start()

	// A server that never answers holds up none of the others.
	w.gitRepo("silent", fmt.Sprintf("repo: %q", silent.URL+"/repo.git"))
	await(w, "a request to the silent server", asked)
	trusting := w.gitRepo("ca", fmt.Sprintf("repo: %q, paths: [ca], caBundle: %s", url, base64.StdEncoding.EncodeToString(ca)))
	tagged := w.gitRepo("insecure",
		fmt.Sprintf("repo: %q, paths: [insecure], insecureSkipTLSVerify: true, branch: '', revision: v1", url))
	w.gitRepo("ssh", fmt.Sprintf("repo: %q, bundles: [{base: ssh}], clientSecretName: key, branch: '', revision: %s",
		ssh.URL, first)).awaitReady(first, 1)
	refusal := trusting.awaitMessage(fleetv1.ConditionGitPolling, "401")
	if strings.Contains(refusal+trusting.events()+controller.Log(), "mistaken-password") {
		t.Error("the password was shown")
	}
	w.Patch(&corev1.Secret{ObjectMeta: w.Meta("gitcredential")}, `{"stringData":{"password":"opensesame"}}`)
	trusting.awaitReady(second, 1)
	tagged.awaitReady(first, 1)
	local.wantData("ca", "v=two")
	local.wantData("insecure", "v=one")
	local.wantData("ssh", "v=one")
}

func TestWebhookInsteadOfPolling(t *testing.T) {
	w := newWorld(t)
	local := w.local("")
	number, release, err := port.Reserve()
	w.Must(err)
	t.Cleanup(func() { _ = release() })
	address := fmt.Sprint("127.0.0.1:", number)
	w.secret("hook", files{"github": "shared-secret"})
	first := w.commit(plain("web", "one"))
	controller := w.start()
	apps := w.gitRepo("apps", "disablePolling: true, webhookSecret: hook")
	apps.awaitReady(first, 1)

	// A restart is no reason to look. A second GitRepo shows that the new controller is at work.
	second := w.commit(plain("web", "two"), plain("other", "one"))
	controller.Kill()
	w.start("--webhook-bind-address=" + address)
	other := w.gitRepo("other", "paths: [other]")
	other.awaitReady(second, 1)
	other.deleteAndWait()
	send := func(secret string) int {
		body := fmt.Sprintf(`{"ref":"refs/heads/main","after":%q,"repository":{"clone_url":%q}}`, second, w.git.URL)
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address, strings.NewReader(body))
		w.Must(err)
		request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		response, err := http.DefaultClient.Do(request)
		w.Must(err)
		w.Must(response.Body.Close())
		return response.StatusCode
	}
	harness.Want(w.Env, "answer to a wrong signature", send("another-secret"), http.StatusUnauthorized)
	harness.Want(w.Env, "commit", apps.get().Status.Commit, first)
	local.wantData("web", "v=one")
	harness.Want(w.Env, "answer", send("shared-secret"), http.StatusOK)
	apps.awaitReady(second, 2)
	local.wantData("web", "v=two")
}

func TestClusterThatOnlyDialsOut(t *testing.T) {
	w := newWorld(t)
	edge := w.remote(1)
	commit := w.commit(plain("web", "base",
		"targetCustomizations: [{clusterSelector: {matchLabels: {env: shop}}, yaml: {overlays: [shop]}}]"),
		files{"web/overlays/shop/map_patch.yaml": "data: {v: shop}\n"})

	// The same objects go to both clusters. The management cluster must not take the shop for itself.
	own := *w
	own.home = edge
	w.Must(installCRDs(edge.cluster))
	w.start()
	w.start("--kubeconfig="+edge.cluster.Kubeconfig, "--fleet-cluster="+w.Namespace+"/shop")
	var repos []*repo
	for _, at := range []*world{w, &own} {
		at.declare("Cluster", "shop", "env: shop", "clientID: registered-by-itself")
		repos = append(repos, at.gitRepo("apps", ""))
	}
	repos[1].awaitReady(commit, 1)
	edge.wantData("web", "v=shop")
	repos[0].awaitMessage(fleetv1.ConditionReady, "no Cluster that Pawl can reach")
	shop := w.awaitUnreadyCluster(w.Key("shop"), "--fleet-cluster="+w.Namespace+"/shop")
	harness.Want(w.Env, "state", shop.Status.Display.State, "WaitCheckIn")
	w.home.wantData("web", "absent")
}

func TestChangesToAClusterUninstallNothing(t *testing.T) {
	w := newWorld(t)
	edge := w.edge(0, "env: a", "")
	commit := w.commit(plain("web", "one"))
	w.start()
	apps := w.gitRepo("apps", "targets: [{clusterSelector: {matchLabels: {env: a}}}]")
	apps.awaitReady(commit, 1)
	var before, after corev1.ConfigMap
	edge.get("web", &before)
	cluster, release := &fleetv1.Cluster{ObjectMeta: w.Meta(edge.name)}, w.Release("apps-web."+edge.name)

	w.StoreKubeconfig("renamed", edge.cluster.Kubeconfig)
	w.Patch(cluster, `{"spec":{"kubeConfigSecret":"renamed"}}`)
	release.Await("the new Secret", func(r *v1alpha1.Release) bool {
		return r != nil && r.Spec.KubeConfig.SecretRef.Name == "renamed"
	})
	release.AwaitReady()

	mirror, earlier := harness.Read[v1alpha1.Cluster](w.Env, edge.name), release.Get().UID
	w.Delete(mirror)
	release.Await("a Release for the new pawl.dev Cluster", func(r *v1alpha1.Release) bool {
		return r != nil && r.UID != earlier
	})
	release.AwaitReady()

	w.Patch(cluster, `{"metadata":{"finalizers":["fleet.cattle.io/cluster-finalizer"]}}`)
	w.Delete(cluster)
	w.Eventually("both Clusters to go", func() bool {
		return harness.Read[fleetv1.Cluster](w.Env, edge.name) == nil && harness.Read[v1alpha1.Cluster](w.Env, edge.name) == nil
	})
	apps.awaitReady(commit, 0)
	w.edge(0, "env: a", "")
	apps.awaitReady(commit, 1)
	edge.get("web", &after)
	harness.Want(w.Env, "the ConfigMap", after.UID, before.UID)
	edge.wantRevision("apps-web", 1)

	// Only a cluster that the targets no longer match loses the bundle, and the last one only on a person's word.
	w.Patch(cluster, `{"metadata":{"labels":{"env":"b"}}}`)
	w.run(apps.awaitCommand(edge, "web"))
	edge.awaitData("web", "absent")
}

func TestNamespacesReachOnlyTheirOwnClusters(t *testing.T) {
	w := newWorld(t)
	tenant, stranger := w.Namespace+"-tenant", w.Namespace+"-stranger"
	w.CreateNamespace(tenant)
	w.CreateNamespace(stranger)
	local, theirs, ours := w.local(""), w.remote(0), w.edge(1, "", "")
	commit := w.commit(plain("web", "one"))
	w.Publish("1.0.0", harness.ConfigMap("direct"))
	key := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: tenant, Name: name} }
	config, err := clientcmd.LoadFromFile(theirs.cluster.Kubeconfig)
	w.Must(err)
	store := func(name string) {
		text, err := clientcmd.Write(*config)
		w.Must(err)
		w.Create(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: name}, Data: map[string][]byte{"value": text},
		})
		w.declare("Cluster", tenant+"/"+name, "", "kubeConfigSecret: "+name)
	}
	store("theirs")
	for _, user := range config.AuthInfos {
		user.TokenFile = t.TempDir() + "/token"
	}
	store("with-file")
	w.declare("Cluster", tenant+"/local", "", "")
	w.declare("Cluster", tenant+"/borrowed", "", "kubeConfigSecret: edge-1, kubeConfigSecretNamespace: $NS")
	w.start("--fleet-namespaces=" + tenant)

	w.gitRepo(tenant+"/apps", "").await("one cluster of two", func(status fleetv1.GitRepoStatus) bool {
		return status.Commit == commit && status.Summary.Ready == 1 &&
			status.Summary.ErrApplied == 1 && status.Summary.DesiredReady == 2
	})
	w.awaitUnreadyCluster(key("with-file"), "trusted")
	w.awaitUnreadyCluster(key("local"), "no spec.kubeConfigSecret")
	w.awaitUnreadyCluster(key("borrowed"), "kubeConfigSecretNamespace")
	w.gitRepo(stranger+"/apps", "").awaitMessage(fleetv1.ConditionAccepted, "--fleet-namespaces")
	w.DeclareIn(tenant, "direct", "targetNamespace: "+w.Namespace).AwaitMessage(tenant + "/default")
	theirs.wantData("web", "v=one")
	ours.wantData("web", "absent")
	local.wantData("web", "absent")
	local.wantData("direct", "absent")

	// A GitRepo of another shard is left alone.
	foreign := w.gitRepo("foreign", "paths: [absent]")
	foreign.awaitMessage(fleetv1.ConditionStalled, "nothing to deploy")
	w.Patch(foreign.object, fmt.Sprintf(`{"metadata":{"labels":{%q:"other"}},"spec":{"paths":null}}`, harness.ShardLabel))
	w.gitRepo("served", "targets: [{clusterName: local}]").awaitReady(commit, 1)
	var sets v1alpha1.ReleaseSetList
	w.Must(harness.Client.List(context.Background(), &sets, client.InNamespace(w.Namespace)))
	harness.Want(w.Env, "sets", len(sets.Items), 1)
}
