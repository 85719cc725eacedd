package clusters

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

// hub is a second cluster that holds declarations, and whose CRDs a test may delete.
type hub struct {
	e *h.Env
	*h.RemoteCluster
}

func newHub(t *testing.T) hub {
	e := h.New(t)
	second := hub{e, h.Remote(t, 1).Join(e, "second")}
	second.installCRDs()
	return second
}

func (b hub) kubectl(stdin string, args ...string) string {
	b.e.T.Helper()
	return b.e.Kubectl(stdin, append([]string{"--kubeconfig=" + b.Kubeconfig}, args...)...)
}

func (b hub) installCRDs() {
	b.kubectl(b.e.Pawl("manifests", "--crds-only", "--compat=k3s,k0s"), "apply", "--server-side", "-f", "-")
	b.kubectl("", "wait", "--for=condition=Established", "crd", "--all")
}

func (b hub) startController(flags ...string) *h.Controller {
	return b.e.StartController(append(flags, "--kubeconfig="+b.Kubeconfig, "--compat=k3s,k0s")...)
}

func (b hub) declare(apiVersion, kind, namespace, name, spec string) {
	b.kubectl(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s, labels: {%s: %s}}, spec: {%s}}",
		apiVersion, kind, name, namespace, h.ShardLabel, b.e.Namespace, spec), "apply", "--namespace="+namespace, "-f", "-")
}

func (b hub) declareRelease(name, spec string) {
	b.declare("pawl.dev/v1alpha1", "Release", b.e.Namespace, name,
		"chart: {repo: '"+b.e.Repo.URL+"', name: app, version: 1.0.0}, "+spec)
}

// verdict waits until a Release is Ready or has failed, and returns its reason and message.
func (b hub) verdict(name string) (text string) {
	b.e.T.Helper()
	b.e.Eventually("a verdict on "+name, func() bool {
		text = b.kubectl("", "get", "releases.pawl.dev", name,
			`-o=jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.reason}: {.message}{end}`)
		return text != "" && !strings.HasPrefix(text, "Unknown")
	})
	return text
}

func (b hub) records() string {
	return b.kubectl("", "get", "secrets", "--selector=owner=helm",
		`-o=jsonpath={range .items[*]}{.metadata.uid} {.metadata.labels.status};{end}`)
}

// The parts share the second hub, and so run in turn.
func TestWithASecondHub(t *testing.T) {
	t.Parallel()
	t.Run("the first Pawl keeps a release until it is moved", testFirstPawlKeepsARelease)
	t.Run("a Pawl in the release's own cluster keeps it", testPawlBesideTheRecordsKeepsARelease)
	t.Run("deleting the CRDs leaves every release", testDeletingTheCRDsLeavesEveryRelease)
	t.Run("a HelmChart is renamed to a Release", testRenameAcrossKinds)
}

func testFirstPawlKeepsARelease(t *testing.T) {
	second := newHub(t)
	e := second.e
	edge := h.Remote(t, 0).Join(e, "edge")
	second.kubectl("", "create", "secret", "generic", "edge", "--from-file=value="+edge.Kubeconfig)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.StartController()
	second.startController()
	first := declareIn(e, edge, "edge", "web", "values: {value: first}").AwaitReady()
	second.declareRelease("web", "kubeConfig: {secretRef: {name: edge}}, values: {value: second}")
	refusal := second.verdict("web")
	e.WantText(refusal, "OtherWriter", "Release "+e.Namespace+"/web of another Pawl", "kubectl annotate")
	first.AwaitReady().WantHistory("1 deployed")

	second.kubectl("", strings.Fields(regexp.MustCompile(`annotate .*`).FindString(refusal))...)
	e.Kubectl("", strings.Fields(regexp.MustCompile(`annotate .*`).FindString(first.AwaitStalled("OtherWriter")))...)
	// Each has now been given consent once, and that does not make them take turns.
	e.Eventually("the second hub to give way", func() bool { return strings.Contains(second.verdict("web"), "OtherWriter") })
	first.AwaitReady()
	h.Want(e, "the value", settingIn(e, edge), "first")

	first.Edit("deletionPolicy: Orphan").Delete().AwaitGone()
	e.Eventually("the second hub to take over", func() bool { return strings.HasPrefix(second.verdict("web"), "True") })
	h.Want(e, "the value", settingIn(e, edge), "second")
	second.kubectl("", "delete", "releases.pawl.dev", "web")
	first.WantHistory("")
}

func testPawlBesideTheRecordsKeepsARelease(t *testing.T) {
	second := newHub(t)
	e := second.e
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.StartController()
	second.startController()
	second.declareRelease("local", "releaseName: web")
	e.WantText(second.verdict("local"), "Deployed")
	far := declareIn(e, second.RemoteCluster, "second", "web", "values: {value: far}")
	e.WantText(far.AwaitMessage("release").Message, "Release "+e.Namespace+"/local of another Pawl, in the release's own cluster")
	far.WantHistory("1 deployed").Delete().AwaitGone()
	second.kubectl("", "delete", "releases.pawl.dev", "local")
}

func testDeletingTheCRDsLeavesEveryRelease(t *testing.T) {
	second := newHub(t)
	e := second.e
	e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"), h.Job("{{ .Release.Name }}-backup", h.Hook("pre-delete")))
	archive := e.Repo.URL + "/app-1.0.0.tgz"
	declareAll := func() {
		second.declareRelease("own", "")
		second.declare("helm.cattle.io/v1", "HelmChart", e.Namespace, "k3s", "chart: app, version: 1.0.0, repo: '"+e.Repo.URL+"'")
		second.declare("helm.k0sproject.io/v1beta1", "Chart", "kube-system", "k0s",
			"chartName: '"+archive+"', namespace: "+e.Namespace)
		second.declare("pawl.dev/v1alpha1", "ReleaseSet", e.Namespace, "set",
			"clusters: [{selector: {}}], template: {spec: {chart: {url: '"+archive+"'}}}")
	}
	awaitAll := func() {
		e.Eventually("four Ready declarations", func() bool {
			all := e.Pawl("get", "-A", "-o=json", "--kubeconfig="+second.Kubeconfig, "-l", h.ShardLabel+"="+e.Namespace)
			return strings.Count(all, `"ready": true`) == 4
		})
	}
	second.declare("pawl.dev/v1alpha1", "Cluster", e.Namespace, "here", "")
	controller := second.startController()
	declareAll()
	awaitAll()
	before := second.records()

	// Two kinds go while Pawl runs, and Releases while it is down.
	second.kubectl("", "delete", "crd", "helmcharts.helm.cattle.io", "--timeout=60s")
	controller.Kill()
	second.installCRDs()
	second.kubectl("", "delete", "crd", "releases.pawl.dev", "--wait=false")
	second.kubectl("", "wait", "releases.pawl.dev", "own", "--for=jsonpath={.metadata.deletionTimestamp}")
	controller = second.startController()
	second.kubectl("", "delete", "crd", "releases.pawl.dev", "charts.helm.k0sproject.io", "--ignore-not-found", "--timeout=60s")
	h.Want(e, "the records", second.records(), before)

	controller.Kill()
	second.installCRDs()
	declareAll()
	second.startController()
	awaitAll()
	h.Want(e, "the records", second.records(), before)
	h.Want(e, "starts", len(second.Started(e.Namespace)), 0)
}

func testRenameAcrossKinds(t *testing.T) {
	second := newHub(t)
	e := second.e
	e.Publish("1.0.0", h.ConfigMap("settings"))
	second.startController(h.RealRenameWindow)
	second.declare("helm.cattle.io/v1", "HelmChart", e.Namespace, "web", "chart: app, version: 1.0.0, repo: '"+e.Repo.URL+"'")
	e.Eventually("the install", func() bool { return strings.Contains(second.records(), "deployed") })
	before := second.records()
	second.declareRelease("web", "")
	e.WantText(second.verdict("web"), "ReleaseConflict")
	second.kubectl("", "delete", "helmcharts", "web")
	h.Want(e, "the records", second.records(), before)
	e.Eventually("the take-over", func() bool { return strings.HasPrefix(second.verdict("web"), "True") })
	h.Want(e, "the records", second.records(), before)
}
