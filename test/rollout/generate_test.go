package rollout

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/harness"
)

func TestOverridesAndTemplates(t *testing.T) {
	s := newScene(t, "a1", "b1", "b2")
	s.git.Commit(map[string]string{"values.yaml": "value: one\nlimits: {cpu: 1, memory: 2}\n"})
	s.editCluster("a1", "spec: {values: {size: 1}}")
	s.editCluster("b1", "spec: {values: {size: 2}}")
	controller := s.StartController()
	web := s.declare("web", `templating: {enabled: true, values: {size: "${ mul .ClusterValues.size 10 }"}}
template: {spec: {values: {value: "${ .ClusterName | upper }"}}}
overrides:
  - {clusters: [{selector: {matchLabels: {wave: b}}}], valuesYAML: "limits: {cpu: null}", spec: {maxHistory: 3}}
  - {clusters: [{selector: {matchLabels: {retired: "yes"}}}], exclude: true}`)
	status := web.await("TemplateFailed b2=TemplateFailed")
	s.WantText(status.Lagging[0].Message, "templating.values.size", `no entry for key "size"`)
	harness.Want(s.Env, "a1", s.data("a1", "web", "all"), `{"limits":{"cpu":1,"memory":2},"size":10,"value":"A1"}`)
	harness.Want(s.Env, "b1", s.data("b1", "web", "all"), `{"limits":{"memory":2},"size":20,"value":"B1"}`)
	harness.Want(s.Env, "maxHistory", *web.release("b1").Get().Spec.MaxHistory, 3)

	// An error leaves what runs, and a label that no template reads changes nothing.
	s.editCluster("a1", "metadata: {labels: {unread: x}}")
	s.editCluster("b1", "spec: {values: null}")
	s.editCluster("b2", "spec: {values: {size: 3}}")
	web.await("TemplateFailed b1=TemplateFailed")
	web.wantRunning("A1@1 B1@1 B2@1")

	s.editCluster("b1", `metadata: {labels: {retired: "yes"}}`)
	web.await("RolledOut")
	web.wantRunning("A1@1 -@0 B2@1")

	controller.Kill()
	s.StartController()
	web.refresh("after the restart")
	harness.Want(s.Env, "generation", web.release("a1").Get().Generation, 1)
}

func TestUnreadableInputPrunesNothing(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	controller := s.StartController()
	web := s.declare("web", "")
	web.await("RolledOut")

	status := web.edit("clusters: [{selector: {matchExpressions: [{key: wave, operator: Inn, values: [a]}]}}]").
		await("InvalidSpec")
	s.WantText(readyOf(status.Conditions).Message, "spec.clusters[0].selector", "Inn")
	web.edit("clusters: [{selector: {}}]").await("RolledOut")

	s.git.SetDown(true)
	if status = web.refresh("down"); status.Sources[0].Error == "" || status.Ready != 3 {
		t.Fatalf("a failed poll is reported as %+v", status)
	}
	controller.Kill()
	s.StartController()
	web.edit("clusters: [{names: [a1, b1]}]").refresh("still down")
	web.awaitStatus("the kept Release", func(status v1alpha1.ReleaseSetStatus) bool {
		return len(status.Lagging) == 1 && status.Lagging[0].Reason == "NotPruned" && status.Sources[0].Resolved != ""
	})
	web.wantRunning("one@1 one@1 one@1")

	s.git.SetDown(false)
	web.refresh("up")
	web.await("RolledOut")
	web.wantRunning("one@1 one@1 -@0")
}

func TestOrphanHoldsBeforeItHasRolledOut(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.StartController()
	web := s.declare("web", "")
	web.await("RolledOut")
	s.Delete(web.edit("paused: true\ntemplate: {spec: {deletionPolicy: Orphan}}").stub())
	s.Eventually("the set to go", func() bool { return web.get() == nil })
	web.release("b1").AwaitGone()
	web.wantRunning("one@1 one@1")
}

func TestAnotherKubeconfigUninstallsNothing(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.StartController()
	web := s.declare("web", "")
	web.await("RolledOut")
	installed := func() (uids string) {
		for _, cluster := range s.names {
			configMap := &corev1.ConfigMap{}
			s.Must(s.servers[cluster].Get(t.Context(), s.Key("web"), configMap))
			uids += string(configMap.UID)
		}
		return uids
	}
	before := installed()

	s.StoreKubeconfig("home", harness.Cluster.Kubeconfig)
	s.StoreKubeconfig("renamed", harness.Remote(t, 0).Kubeconfig)
	s.Delete(&corev1.Secret{ObjectMeta: s.Meta("b1")})
	for cluster, secret := range map[string]string{"a1": "home", "b1": "renamed"} {
		s.editCluster(cluster, "spec: {kubeConfig: {secretRef: {name: "+secret+"}}}")
		web.release(cluster).Await("the new Secret", func(r *v1alpha1.Release) bool {
			return r != nil && r.Spec.KubeConfig != nil && r.Spec.KubeConfig.SecretRef.Name == secret
		})
		web.release(cluster).AwaitReady()
	}
	web.wantRunning("one@1 one@1")
	harness.Want(s.Env, "the objects", installed(), before)
}

func TestOwnershipAndDeletion(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	s.StartController()
	foreign := s.Declare("web.c1", "suspend: true")
	db := s.declare("db", "paused: true")
	web := s.declare("web", "template: {spec: {dependsOn: [{name: db}]}}")
	web.await("RollingOut c1=NameTaken a1=DependencyNotReady b1=DependencyNotReady")
	s.editCluster("b1", "spec: {paused: true}")
	db.edit("paused: false")
	web.await("RollingOut c1=NameTaken b1=DependencyNotReady")
	s.editCluster("b1", "spec: {paused: false}")
	web.await("NameTaken c1=NameTaken")
	web.wantRunning("one@1 one@1 -@0")

	// A replacement that could never finish does not begin.
	db.await("RolledOut")
	db.edit("overrides: [{clusters: [{names: [a1]}], spec: {releaseName: other}}]").await("DependedOn a1=DependedOn")
	db.edit("overrides: null").await("RolledOut")

	// Edits to a generated Release are undone.
	web.release("a1").Edit("maxHistory: 1").Await("the edit to be undone",
		func(r *v1alpha1.Release) bool { return *r.Spec.MaxHistory == 10 })
	s.Kubectl("", "label", "release", "web.a1", v1alpha1.ReleaseSetLabel+"-")
	web.release("a1").Await("its label", func(r *v1alpha1.Release) bool { return r.Labels[v1alpha1.ReleaseSetLabel] == "web" })
	s.Eventually("the Cluster's report", func() bool { return harness.Read[v1alpha1.Cluster](s.Env, "a1").Status.Ready == 2 })

	s.Kubectl("", "delete", "clusters.pawl.dev", "b1")
	db.release("b1").AwaitGone()
	web.release("b1").AwaitGone()
	web.wantRunning("one@1 one@1 -@0")

	// The set outlasts its Releases.
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "true")
	s.Delete(web.stub())
	web.await("Deleting a1=Suspended")
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "false")
	s.Eventually("the set to go", func() bool { return web.get() == nil })
	web.wantRunning("-@0 one@1 -@0")
	harness.Want(s.Env, "the foreign Release's generation", foreign.Get().Generation, 1)

	s.Kubectl("", "delete", "releaseset", "db", "--cascade=orphan", "--wait=false")
	s.Eventually("the set to let go", func() bool {
		set := db.get()
		return set == nil || !slices.Contains(set.Finalizers, v1alpha1.ReleaseSetFinalizer)
	})
	harness.Want(s.Env, "owners", len(db.release("a1").Get().OwnerReferences), 0)
	db.wantRunning("one@1 one@1 one@1")
	harness.Want(s.Env, "kept", db.release("a1").Get().DeletionTimestamp == nil, true)
}

func TestAVersionRangeIsPinnedAndPolled(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.Publish("1.0.0", harness.ConfigMap("web"))
	s.StartController()
	web := s.declare("web",
		fmt.Sprintf("template: {spec: {chart: {git: null, repo: %q, name: app, version: 1.x, interval: 1s}}}", s.Repo.URL))
	web.await("RolledOut")

	// Polls that bring no news write nothing.
	before, requests := web.get().ResourceVersion, len(s.Repo.Requests())
	s.Eventually("two polls", func() bool { return len(s.Repo.Requests()) >= requests+2 })
	harness.Want(s.Env, "the set's version", web.get().ResourceVersion, before)

	s.Publish("1.1.0", harness.ConfigMap("web"))
	web.awaitStatus("1.1.0", func(status v1alpha1.ReleaseSetStatus) bool {
		return status.Sources[0].Resolved == "1.1.0" && status.Ready == 2
	})
	harness.Want(s.Env, "the pinned version", web.release("b1").Get().Spec.Chart.Version, "1.1.0")
	web.wantRunning("none@2 none@2")
}

func TestARestartMovesNoVersion(t *testing.T) {
	s := newScene(t, "a1")
	s.Publish("1.0.0", harness.ConfigMap("web"))
	controller := s.StartController()
	web := s.declare("web", fmt.Sprintf("template: {spec: {chart: {git: null, repo: %q, name: app, version: 1.x}}}", s.Repo.URL))
	web.await("RolledOut")

	s.Publish("1.1.0", harness.ConfigMap("web"))
	controller.Kill()
	s.StartController()
	harness.Want(s.Env, "the version",
		web.edit("template: {spec: {maxHistory: 5}}").await("RolledOut").Sources[0].Resolved, "1.0.0")
	web.wantRunning("none@1")
	harness.Want(s.Env, "the version after a refresh", web.refresh("now").Sources[0].Resolved, "1.1.0")
}

func TestASetReadsCredentialsWithItsReleasesRights(t *testing.T) {
	s := newScene(t, "a1")
	s.git.RequireBasicAuth("reader", "correct-horse")
	s.Create(&corev1.Secret{
		ObjectMeta: s.Meta("login"), StringData: map[string]string{"username": "reader", "password": "correct-horse"},
	})
	s.StartController()
	web := s.declare("web", "template: {spec: {serviceAccountName: default, chart: {secretRef: {name: login}}}}")
	s.WantText(web.await("SourceFailed a1=SourceFailed").Lagging[0].Message, s.Namespace+":default", "RoleBinding")
	harness.Want(s.Env, "requests to Git", s.git.Listings(), 0)

	s.Kubectl("", "create", "rolebinding", "deploy", "--clusterrole=cluster-admin", "--serviceaccount="+s.Namespace+":default")
	web.await("RolledOut")
	web.wantRunning("one@1")
}

func TestAWebhookStartsARollout(t *testing.T) {
	s := newScene(t, "a1", "b1")
	s.Create(&corev1.Secret{ObjectMeta: s.Meta("hook"), StringData: map[string]string{"token": "correct-horse"}})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Must(listener.Close())
	s.StartController("--webhook-bind-address=" + listener.Addr().String())
	web := s.declare("web", "template: {spec: {chart: {git: {ref: {branch: main}, webhookSecretRef: {name: hook}}}}}")
	web.await("RolledOut")

	commit := s.git.Commit(map[string]string{"values.yaml": "value: two\n"})
	body := fmt.Sprintf(`{"ref": "refs/heads/main", "after": %q, "project": {"git_http_url": %q}}`, commit, s.git.URL)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
		"http://"+listener.Addr().String(), strings.NewReader(body))
	s.Must(err)
	request.Header.Set("X-Gitlab-Token", "correct-horse")
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	s.Must(response.Body.Close())
	harness.Want(s.Env, "the answer", response.StatusCode, http.StatusOK)
	web.awaitStatus("the commit", func(status v1alpha1.ReleaseSetStatus) bool {
		return status.Sources[0].Resolved == commit && status.Ready == 2
	})
	web.wantRunning("two@2 two@2")
	harness.Want(s.Env, "a Release's own refresh token", web.release("a1").Get().Annotations[v1alpha1.RefreshAnnotation], "")
}

func TestTheManualsExampleIsAccepted(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	manual, err := os.ReadFile("../../docs/reference/rollouts.md")
	e.Must(err)
	_, example, _ := strings.Cut(string(manual), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	e.WantText(e.Kubectl(strings.ReplaceAll(example, "pawl-system", e.Namespace), "apply", "-f", "-"),
		"cluster.pawl.dev/paris created", "releaseset.pawl.dev/web created")
}

func TestTheAPIServerRefusesBadSets(t *testing.T) {
	t.Parallel()
	const template = "template: {spec: {chart: {url: 'https://example.com/web.tgz'}}}"
	for spec, want := range map[string]string{
		template:                      "spec.clusters: Required",
		"clusters: [{}], " + template: "at least 1 properties",
		"clusters: [], rollout: {maxUnavailable: 101%}, " + template:                                   "percentage such as 25%",
		"clusters: [], rollout: {tolerance: -1}, " + template:                                          "percentage such as 25%",
		"clusters: [], template: {spec: {chart: {content: AA==}, kubeConfig: {secretRef: {name: x}}}}": "comes from each Cluster",
	} {
		text := "---\n{apiVersion: pawl.dev/v1alpha1, kind: ReleaseSet, metadata: {name: web}, spec: {" + spec + "}}"
		_, err := harness.Run(text, harness.Cluster.Tools.Kubectl, "create", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}
