package git

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestPinsAndForcePush(t *testing.T) {
	e, _, g := start(t)
	first, second := g.Commit(chartWith("first")), g.Commit(chartWith("second"))
	third := g.Commit(chartWith("third"))
	g.Tag("v1", second)
	pinned := awaitCommit(follow(e, "pinned", g.URL, "ref: {commit: '"+first+"'}"), first)
	tagged := awaitCommit(follow(e, "tagged", g.URL, "ref: {tag: v1}"), second)
	branch := awaitCommit(follow(e, "branch", g.URL, "ref: {branch: main}"), third)

	g.Tag("v1", third)
	g.Reset(sourcetest.DefaultBranch, first)
	awaitCommit(tagged, third).AwaitHistory(two)
	awaitCommit(branch, first).AwaitHistory(two)
	h.Want(e, "values", e.Value("pinned")+" "+e.Value("tagged")+" "+e.Value("branch"), "first third first")

	equal := g.CommitTo("copy", chartWith("first"))
	awaitCommit(pinned.Edit("chart: {git: {ref: {commit: '"+equal+"'}}}"), equal).WantHistory(one)
}

func TestOnlyAPollMovesABranch(t *testing.T) {
	e, controller, g := start(t)
	first := g.Commit(chartWith("first"))
	release := awaitCommit(hold(e, "web", g.URL, ""), first)
	second := g.Commit(chartWith("second"))
	awaitCommit(release.Annotate(v1alpha1.RefreshAnnotation, "1"), second)

	g.Commit(chartWith("third"))
	controller.Kill()
	release.WipeStatus().Edit("values: {value: -a}")
	controller = e.StartController()
	awaitCommit(release, second).AwaitHistory(three)
	h.Want(e, "value after a restart and new values", e.Value("web"), "second-a")

	// A token that arrives while no controller runs is not lost.
	controller.Kill()
	fourth := g.Commit(chartWith("fourth"))
	release.Annotate(v1alpha1.RefreshAnnotation, "2")
	controller = e.StartController()
	awaitCommit(release, fourth)

	// Nor does a commit that a force-push has dropped block new values.
	controller.Kill()
	g.Reset(sourcetest.DefaultBranch, first)
	e.StartController()
	awaitCommit(release.Edit("values: {value: -b}"), first)
	h.Want(e, "value", e.Value("web"), "first-b")
	h.Want(e, "revision", release.Get().Status.Revision, 5)
}

func TestRepositoryDownLeavesTheReleaseReady(t *testing.T) {
	e, _, g := start(t)
	first := g.Commit(chartWith("first"))
	release := awaitCommit(follow(e, "web", g.URL, ""), first)
	g.SetDown(true)
	e.WantText(release.AwaitEvent("PollFailed"), "503")
	awaitCommit(release, first).WantHistory(one)
	second := g.Commit(chartWith("second"))
	g.SetDown(false)
	awaitCommit(release, second).AwaitHistory(two)
}

func TestTheFixOfABadCommitWaitsForNoTimeout(t *testing.T) {
	e, _, g := start(t)
	broken := files{"a.yaml": "a: b\n c: d"}
	g.Commit(broken)
	release := follow(e, "web", g.URL, "renderTemplates: true").Edit("timeout: 1h")
	e.WantText(release.AwaitStalled("YAMLInvalid"), "a.yaml: line 2")
	awaitCommit(release, g.Commit(files{"a.yaml": configMap("web", "good")}))

	bad := g.Commit(broken)
	e.WantText(release.AwaitStalled("YAMLInvalid"), "commit "+bad[:12])
	h.Want(e, "value", e.Value("web"), "good")
	awaitCommit(release, g.Commit(files{"a.yaml": configMap("web", "good")})).WantHistory(one)

	withImage := func(image string) (template files) {
		for _, text := range h.Deployment("web") {
			template = files{"templates/d.yaml": fmt.Sprintf(`{{ $_ := set .Values "image" %q }}`, image) + text}
		}
		return template
	}
	g.Commit(withImage("broken"))
	release.Await("the wait", func(object *v1alpha1.Release) bool { return object.Status.Step == "wait" })
	awaitCommit(release, g.Commit(withImage("fixed"))).AwaitHistory("1 superseded, 2 failed, 3 deployed")
}

func TestARolledBackCommitIsNotTriedAgain(t *testing.T) {
	e, _, g := start(t)
	first := g.Commit(chartWith("first"))
	release := awaitCommit(follow(e, "web", g.URL, "").Edit("onFailure: {action: Rollback}"), first)
	t.Cleanup(h.Cluster.Node.Fail(e.Namespace, "migrate"))
	failing := files{}
	for _, text := range h.Job("migrate", h.Hook("pre-upgrade")) {
		failing["templates/job.yaml"] = text
	}
	g.Commit(failing)
	const rolledBack = "1 superseded, 2 failed, 3 deployed"
	release.AwaitHistory(rolledBack)
	fetches := g.Fetches()
	g.Commit(nil)
	e.Eventually("the unrelated commit is fetched", func() bool { return g.Fetches() > fetches })
	listings := g.Listings()
	e.Eventually("another poll", func() bool { return g.Listings() > listings })
	release.WantHistory(rolledBack)

	awaitCommit(release, g.Commit(files{"templates/job.yaml": sourcetest.Deleted()})).WantHistory(rolledBack)
	e.WantStarted("migrate")
}

func TestAnUnrelatedPinLeavesAFailedReleaseAlone(t *testing.T) {
	e, _, g := start(t)
	t.Cleanup(h.Cluster.Node.Fail(e.Namespace, "migrate"))
	failing := chartWith("x")
	for _, text := range h.Job("migrate", h.Hook("pre-install")) {
		failing["templates/job.yaml"] = text
	}
	release := hold(e, "web", g.URL, "ref: {commit: '"+g.Commit(failing)+"'}").AwaitHistory("1 failed")
	unrelated := g.Commit(nil)
	release.Edit("chart: {git: {ref: {commit: '"+unrelated+"'}}}").AwaitCondition(v1alpha1.ConditionStalled, "")
	h.Want(e, "commit", release.WantHistory("1 failed").Get().Status.Chart.Commit, unrelated)
	e.WantStarted("migrate")
}

func TestABrokenBuildIsMendedWithoutACommit(t *testing.T) {
	e, _, g := start(t)
	e.Publish("1.0.0", h.ConfigMap("dependency"))
	first := g.Commit(chartWith("x"))
	release := awaitCommit(follow(e, "web", g.URL, "dependencies: {urlPattern: '('}"), first)
	second := g.Commit(files{"Chart.yaml": fmt.Sprintf(`{apiVersion: v2, name: web,
  version: 1.0.0, dependencies: [{name: app, version: 2.0.0, repository: %q}]}`, e.Repo.URL)})
	release.AwaitMessage("urlPattern")
	h.Want(e, "reason", release.Edit("chart: {git: {dependencies: {urlPattern: http}}}").AwaitMessage("2.0.0").Reason,
		"ChartNotFound")
	e.Publish("2.0.0", h.ConfigMap("dependency"))
	awaitCommit(release, second).AwaitHistory(two)
}

func TestAStaleReplicaDeploysNoOlderCommit(t *testing.T) {
	e, stale, g := start(t)
	// The server holds back one fetch, until the replica that asked for it has been overtaken.
	var armed atomic.Bool
	asked, overtaken, delivered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	overtake := sync.OnceFunc(func() { close(overtaken) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost && armed.CompareAndSwap(true, false) {
			defer close(delivered)
			close(asked)
			<-overtaken
		}
		g.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(overtake)
	first := g.Commit(chartWith("first"))
	release := awaitCommit(follow(e, "web", server.URL+"/repo.git", ""), first)

	armed.Store(true)
	g.Commit(chartWith("second"))
	<-asked
	stale.Signal(syscall.SIGSTOP)
	third := g.Commit(chartWith("third"))
	other := e.StartController()
	awaitCommit(release, third).AwaitHistory(two)
	other.Kill()
	overtake()
	<-delivered
	stale.Signal(syscall.SIGCONT)

	listings := g.Listings()
	e.Eventually("the stale replica polls again", func() bool { return g.Listings() >= listings+2 })
	awaitCommit(release, g.Commit(nil)).WantHistory(two)
	h.Want(e, "value", e.Value("web"), "third")
}
