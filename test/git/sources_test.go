package git

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestEachFormatIsAHelmRelease(t *testing.T) {
	e, _, g := start(t)
	e.Publish("1.0.0", h.ConfigMap("dependency"))
	e.Repo.RequireBasicAuth("charts", "hunter2")
	createSecret(e, "charts", files{"username": "charts", "password": "hunter2"})
	group := e.Namespace + ".example.com"
	first := g.Commit(files{
		"chart/Chart.yaml": fmt.Sprintf(`{apiVersion: v2, name: c, version: 2.0.0,
  dependencies: [{name: app, version: 1.x, repository: %q}]}`, e.Repo.URL),
		"chart/values.yaml": "app: {value: fetched}",
		"base/a.yaml":       configMap("a", "built"), "base/kustomization.yaml": "resources: [a.yaml]",
		"prod/kustomization.yaml": "{namePrefix: prod-, resources: [../base]}",
		"plain/a.yaml":            configMap("plain", "{{ .Values.x }}"), "plain/crd.yaml": h.CRD(group, "v1", "size"),
		"plain/widget.json": fmt.Sprintf(`{"apiVersion": "%s/v1", "kind": "Widget", "metadata": {"name": "w"}}`, group),
		"plain/job.yaml": `{apiVersion: batch/v1, kind: Job,
  metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: migrate}]}}}}`,
	})
	chart := follow(e, "chart", g.URL,
		fmt.Sprintf("path: chart, dependencies: {secretRef: {name: charts}, urlPattern: %q}", e.Repo.URL+"/"))
	built, plain := follow(e, "built", g.URL, "path: prod"), follow(e, "plain", g.URL, "path: plain")
	all := []*h.Release{chart, built, plain}
	for _, release := range all {
		awaitCommit(release, first)
	}
	h.Want(e, "values", e.Value("dependency")+" "+e.Value("prod-a")+" "+e.Value("plain"), "fetched built {{ .Values.x }}")
	e.WantText(e.Helm("list"), "c-2.0.0", "built-0.0.0", "plain-0.0.0")
	e.WantText(e.Helm("get", "manifest", "plain"), "kind: CustomResourceDefinition", "kind: Widget")

	unrelated := g.Commit(files{"README.md": "new", "plain/a.yaml": "# A comment.\n" + configMap("plain", "{{ .Values.x }}")})
	for _, release := range all {
		awaitCommit(release, unrelated).WantHistory(one)
	}
	related := g.Commit(files{"base/a.yaml": configMap("a", "changed")})
	awaitCommit(built, related).AwaitHistory(two)
	awaitCommit(chart, related).WantHistory(one)
	awaitCommit(plain, related).WantHistory(one)
	h.Want(e, "value", e.Value("prod-a"), "changed")
	h.Want(e, "fetches for three commits", g.Fetches(), 3)
	e.WantStarted("migrate")

	built.Delete().AwaitGone()
	h.Want(e, "value", e.Value("prod-a"), "absent")
}

func TestAKustomizationAndAForcedNamespace(t *testing.T) {
	e, _, g := start(t)
	g.Commit(files{
		"a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: elsewhere}, data: {value: rendered}}",
	})
	web := e.Declare("web", fmt.Sprintf(`
chart: {interval: 1h, git: {url: %q}}
forceNamespace: true
kustomization:
  dir: prod
  files:
    prod/kustomization.yaml: "{namePrefix: prod-, resources: [b.yaml]}"
    prod/b.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {value: added}}"
`, g.URL)).AwaitReady()
	h.Want(e, "values", e.Value("prod-a")+" "+e.Value("prod-b")+" "+e.Value("a"), "rendered added absent")

	web.Edit(`kustomization: {files: {prod/kustomization.yaml: "namePrefix: next-"}}`).AwaitRevision(2)
	h.Want(e, "values", e.Value("next-a")+" "+e.Value("prod-a")+" "+e.Value("prod-b"), "rendered absent absent")

	web.Edit(`kustomization: {files: {prod/kustomization.yaml: "resources: [b.yaml]", ` +
		`prod/b.yaml: "{apiVersion: v1, kind: Namespace, metadata: {name: extra}}"}}`)
	e.WantText(web.AwaitCondition("Stalled", ""), "Namespace", "forceNamespace")
	web.AwaitHistory(two)
}

func TestHTTPSAndSSH(t *testing.T) {
	e, controller, g := start(t)
	commit := g.Commit(chartWith("x"))
	g.RequireBasicAuth("ci", "hunter2")
	secure, ca := g.ServeTLS()
	access, stranger := g.ServeSSH(), g.ServeSSH()
	host, _, _ := strings.Cut(string(access.KnownHosts), " ")
	_, otherKey, _ := strings.Cut(string(stranger.KnownHosts), " ")
	declare := func(name, url string, secret files) *h.Release {
		createSecret(e, name, secret)
		return e.Declare(name, fmt.Sprintf("chart: {secretRef: {name: %s}, git: {url: %q}}", name, url))
	}
	withHosts := func(hosts string) files { return files{"identity": string(access.Identity), "known_hosts": hosts} }

	awaitCommit(declare("https", secure, files{"username": "ci", "password": "hunter2", "ca.crt": string(ca)}), commit)
	awaitCommit(declare("ssh", access.URL, withHosts(string(access.KnownHosts))), commit)
	declare("anonymous", secure, files{"ca.crt": string(ca)}).AwaitMessage("401")
	declare("unknown", access.URL, withHosts(string(stranger.KnownHosts))).AwaitMessage("has no line for that host")
	wrong := declare("wrong", access.URL, withHosts(host+" "+otherKey))
	h.Want(e, "reason", wrong.AwaitMessage("is not the one in known_hosts").Reason, "HostKeyRejected")
	wrong.WantHistory("").Edit("chart: {secretRef: {name: ssh}}")
	awaitCommit(wrong, commit)
	h.Want(e, "the password is in the log", strings.Contains(controller.Log(), "hunter2"), false)
}

func TestBadRepositories(t *testing.T) {
	e, _, g := start(t)
	g.Commit(files{"link/a.yaml": sourcetest.Link("../../a.yaml")})
	g.CommitTo("huge", files{"zeros": strings.Repeat("0", source.DefaultMaxGitBytes)})
	link := hold(e, "link", g.URL, "path: link")
	path := hold(e, "path", g.URL, "path: ../x")
	huge := hold(e, "huge", g.URL, "ref: {branch: huge}")
	e.WantText(link.AwaitStalled("PathRefused"), "the link link/a.yaml leaves the repository")
	e.WantText(path.AwaitStalled("PathRefused"), `"../x" leaves the repository`)
	h.Want(e, "reason", huge.AwaitMessage("inflates to more than 128 MiB").Reason, "SourceTooLarge")

	for _, url := range []string{"file:///srv/repo", "/srv/repo"} {
		_, err := h.Run(fmt.Sprintf(`{apiVersion: pawl.dev/v1alpha1, kind: Release, metadata: {name: local},
  spec: {chart: {git: {url: %q}}}}`, url),
			h.Cluster.Tools.Kubectl, "create", "-n", e.Namespace, "-f", "-")
		e.WantText(fmt.Sprint(err), "spec.chart.git.url")
	}
}
