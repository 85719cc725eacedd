package cli

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestOnlyTheApprovedPlanRunsAndOnlyOnce(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	proxy, flag := e.Proxy()
	controller := e.StartController(flag)
	e.Publish("1.0.0", h.ConfigMap("page"), h.Job("seed", h.Hook("pre-install")), h.Files{
		"crds/widget.yaml": h.CRD(e.Namespace+".example.com", "v1", "size"),
		"varying.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: varying},
  data: {token: "{{ randAlphaNum 20 }}", at: "{{ now }}",
    found: "{{ (lookup "v1" "ConfigMap" "` + e.Namespace + `" "input").data }}"}}`,
	})
	web := e.Declare("web",
		"{approval: Manual, createNamespace: true, targetNamespace: "+e.Namespace+"-new, values: {value: one}}")
	first := string(planOf(e, "web").Digest)
	h.Want(e, "reason", web.AwaitMessage(first).Reason, "AwaitingApproval")

	// The approval reaches a controller only after the values have changed, and again after what lookup finds has.
	controller.Kill()
	exits(e, 0, "approve", "web", first)
	web.Edit("values: {value: two}")
	e.WantText(exits(e, 3, "approve", "web", "0123456789012345678901234567890123456789"), "nothing was approved")
	second := string(planOf(e, "web").Digest)
	e.StartController(flag)
	web.AwaitMessage(second)
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("input"), Data: map[string]string{"a": "b"}})
	exits(e, 0, "approve", "web", second)
	third := string(planOf(e, "web").Digest)
	web.AwaitMessage(third)
	h.Want(e, "distinct plans", first != second && second != third, true)
	wantNoWrites(e, proxy, "releases", "events")

	e.WantText(exits(e, 2, "approve", "web"), "+  value: two", third)
	e.StartController()
	e.WantText(exits(e, 0, "approve", "web", "--yes"), "Approved plan "+third)
	web.AwaitReady().WantHistory("1 deployed")
	h.Want(e, "starts", len(h.Cluster.Node.Starts(web.Target)), 1)

	// With the records gone, all is as it was when the plan was approved.
	e.Helm("uninstall", "web", "--namespace="+web.Target)
	web.AwaitMessage("awaits approval")
	web.WantHistory("")
	e.WantText(exits(e, 3, "approve", "web", third), "used once")
}

func TestANewCommitVoidsAnApproval(t *testing.T) {
	e, _ := start(t)
	git := sourcetest.NewGit(t)
	page := func(value string) string {
		return git.Commit(map[string]string{
			"page.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {value: " + value + "}}",
		})
	}
	page("one")
	web := e.Declare("web", "chart: {interval: 1h, git: {url: '"+git.URL+"'}}").AwaitReady().Edit("approval: Manual")
	page("two")
	stale := planOf(e, "web")
	newest := page("three")
	exits(e, 3, "approve", "web", string(stale.Digest))
	current := planOf(e, "web")
	h.Want(e, "the planned commit", current.Chart.Commit, newest)
	exits(e, 0, "approve", "web", string(current.Digest))
	web.AwaitRevision(2)
	h.Want(e, "the value", e.Value("page"), "three")
}

func TestAPlanThatWaitsLetsTheRunningOperationEnd(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("page"), h.Job("first", h.Hook("pre-install")), h.Job("second", h.Hook("post-install")))
	release := hold(e, "first")
	web := e.Declare("web", "values: {value: one}")
	e.AwaitStart("first", 1)
	web.Edit("{approval: Manual, values: {value: two}}")
	release()
	web.AwaitHistory("1 deployed").AwaitMessage("awaits approval")
	e.WantStarted("first second")
	h.Want(e, "the value", e.Value("page"), "one")
}

func TestANewVersionInTheRangeVoidsAnApproval(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("page"))
	web := e.Declare("web", "{chart: {version: 1.x}}").AwaitReady()
	e.WantText(exits(e, 1, "approve", "web"), "needs no approval")
	web.Annotate("pawl.dev/approval", "Manual")

	e.Publish("1.1.0", h.ConfigMap("page"))
	stale := planOf(e, "web")
	h.Want(e, "the planned version", stale.Chart.Version, "1.1.0")
	e.Publish("1.2.0", h.ConfigMap("page"))
	exits(e, 3, "approve", "web", string(stale.Digest))
	web.Annotate("pawl.dev/approve", string(stale.Digest)).Annotate("pawl.dev/refresh", "now")
	web.AwaitMessage("awaits approval")
	web.WantHistory("1 deployed")

	e.Publish("1.3.0", h.ConfigMap("page"))
	exits(e, 0, "approve", "web", string(planOf(e, "web").Digest))
	h.Want(e, "the version", web.AwaitRevision(2).Get().Status.Chart.Version, "1.3.0")
}

func TestTheCommandsThatArePrintedForARetryRunIt(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("setup-{{ .Release.Name }}", h.Hook("pre-install")))
	defer fail(e, "setup")()
	const retry = "--retry --skip-hook setup-file"
	exits(e, 3, "apply", "-f", saved(e, releaseFile(e, "file", "1.0.0", "")))
	arguments := append([]string{"-f", saved(e, releaseFile(e, "file", "1.0.0", "approval: Manual,"))}, strings.Fields(retry)...)
	digest := string(planOf(e, arguments...).Digest)
	e.WantText(exits(e, 3, append([]string{"diff"}, arguments...)...), retry+" --approve "+digest)
	e.WantText(exits(e, 3, append([]string{"apply"}, arguments...)...),
		"pawl diff -f FILE "+retry, "pawl apply -f FILE "+retry+" --approve "+digest)
	exits(e, 0, append([]string{"apply", "--approve", digest}, arguments...)...)

	web := e.Declare("web", "").AwaitHistory("1 failed").Edit("approval: Manual")
	_, line, _ := strings.Cut(exits(e, 3, "diff", "web", "--retry", "--skip-hook=setup-web"), "It needs approval: ")
	for command := range strings.SplitSeq(line, " && ") {
		exits(e, 0, strings.Fields(command)[1:]...)
	}
	web.AwaitRevision(2)
	e.WantStarted("setup-file setup-web")
}

func TestLookupVoidsTheApprovalOfAChartThatNeedsRandomValues(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Files{"page.yaml": `{{ if eq (randAlphaNum 16) (randAlphaNum 16) }}{{ fail "not random" }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: page},
  data: {found: "{{ (lookup "v1" "ConfigMap" "` + e.Namespace + `" "input").data }}"}}`})
	e.Declare("web", "approval: Manual")
	input := &corev1.ConfigMap{ObjectMeta: e.Meta("input"), Data: map[string]string{"a": "first"}}
	e.Create(input)
	first := planOf(e, "web").Digest
	h.Want(e, "the digest of the same plan", planOf(e, "web").Digest, first)
	e.Patch(input, `{"data":{"a":"second"}}`)
	h.Want(e, "the digest is the same after what lookup finds has changed", planOf(e, "web").Digest == first, false)
}
