package k0s

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/kinds"
	h "pawl.dev/pawl/test/internal/harness"
)

var namedSettings = h.ConfigMap("{{ .Release.Name }}")

func writeFile(e *h.Env, path, text string) string {
	e.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	e.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestStatusValuesAndEditsThatAddNoRevision(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"),
		h.Files{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, appVersion: '7.10'}"})
	outside := draft(e, "outside", "")
	outside.Namespace = e.Namespace
	e.Create(outside)
	web := declare(e, "web", "values: 'value: one'").ready()
	status := web.get().Status
	h.Want(e, "status", fmt.Sprintln(status.ReleaseName, status.Namespace, status.Version,
		status.AppVersion, status.Revision, status.ObservedGeneration, status.Error == ""),
		fmt.Sprintln("web", e.Namespace, "1.0.0", "7.10", 1, 1, true))
	h.Want(e, "hash", status.ValuesHash, fmt.Sprintf("%x", sha256.Sum256([]byte("webvalue: one"))))
	h.Want(e, "the Ready condition", web.isReadyByCondition(), true)

	e.Repo.SetDown(true)
	web.edit("{timeout: 3m, forceUpgrade: false, order: -1, releaseName: other, namespace: other}").ready()
	e.Repo.SetDown(false)
	e.WantText(web.edit(`values: "value: two\nlist: [a\nb: }"`).awaitReport("Stalled (ValuesInvalid)").Error,
		"spec.values", "line 2")
	web.wantHistory("1 deployed")
	h.Want(e, "value", e.Value("settings"), "one")

	web.edit("values: ''").ready().wantHistory("1 superseded, 2 deployed")
	h.Want(e, "value, from the chart's defaults", e.Value("settings"), "none")
	e.Repo.Add("successor", "1.0.0", e.Archive("1.0.0", h.ConfigMap("successor")))
	web.edit("chartName: test/successor").ready()
	h.Want(e, "value", e.Value("successor"), "none")

	e.Helm("uninstall", "web")
	web.release.AwaitHistory("1 deployed")

	e.Release("outside").WantHistory("")
	e.WantText(e.Pawl("get", "chart/"+outside.Name), "only Charts in kube-system")
}

func TestBadSpecsNameTheRemedyAndCanBeDeleted(t *testing.T) {
	e, _ := start(t)
	incomplete := t.TempDir()
	writeFile(e, filepath.Join(incomplete, "Chart.yaml"),
		"{apiVersion: v2, name: app, version: 0.1.0, dependencies: [{name: part, version: 0.1.0}]}")
	for spec, remedy := range map[string]string{
		"chartName: " + incomplete:          "helm dependency",
		"chartName: app":                    "REPOSITORY/CHART",
		"repository: null":                  `no repository is named "test"`,
		"repository: {url: ''}":             "spec.repository has no url",
		"releaseName: Not/Valid":            "not a valid release name",
		"namespace: Not/Valid":              "not a valid namespace",
		"chartName: /no/such/chart":         "where Pawl runs",
		"repository: {caFile: /no/such/ca}": "caFile",
	} {
		bad := declare(e, "bad", spec)
		e.WantText(bad.awaitReport(remedy).Error, remedy)
		bad.remove()
	}
}

func TestEachFormOfChartInstalls(t *testing.T) {
	e, _ := start(t)
	archive := e.Publish("1.0.0", namedSettings)
	registry := sourcetest.NewRegistry(t)
	registry.Push("app", "1.0.0", e.Archive("1.0.0", namedSettings))
	secureRegistry, secure := httptest.NewTLSServer(registry), httptest.NewTLSServer(e.Repo)
	t.Cleanup(secureRegistry.Close)
	t.Cleanup(secure.Close)
	folder := t.TempDir()
	ca := writeFile(e, filepath.Join(t.TempDir(), "ca.crt"),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	writeFile(e, filepath.Join(folder, "Chart.yaml"), "{apiVersion: v2, name: app, version: 0.1.0}")
	writeFile(e, filepath.Join(folder, "charts/part/Chart.yaml"), "{apiVersion: v2, name: part, version: 0.1.0}")
	writeFile(e, filepath.Join(folder, "charts/part/templates/settings.yaml"),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: folder}, data: {value: none}}")
	writeFile(e, filepath.Join(folder, "templates/draft.yaml"), "{{ fail }}")
	writeFile(e, filepath.Join(folder, ".helmignore"), "draft.yaml\r\n")

	var charts []chart
	for name, spec := range map[string]string{
		"archive": fmt.Sprintf("{chartName: %q, version: 9.9.9}", archive),
		"folder":  fmt.Sprintf("chartName: %q", folder),
		"address": fmt.Sprintf("{chartName: '%s/app-1.0.0.tgz', repository: null}", e.Repo.URL),
		"registry": fmt.Sprintf("{chartName: 'oci://%s/charts/app', repository: {url: '', caFile: %q}}",
			secureRegistry.Listener.Addr(), ca),
		"ca":       fmt.Sprintf("repository: {url: %q, caFile: %q}", secure.URL, ca),
		"insecure": fmt.Sprintf("repository: {url: %q, insecure: true}", secure.URL),
	} {
		charts = append(charts, declare(e, name, spec))
	}
	unverified := declare(e, "unverified", fmt.Sprintf("repository: {url: %q}", secure.URL))
	apart := declare(e, "apart", "namespace: "+e.Namespace+"-new")
	for _, installed := range charts {
		installed.ready().wantHistory("1 deployed")
		h.Want(e, "value", e.Value(installed.release.Name), "none")
	}
	unverified.awaitReport("spec.repository.caFile")
	h.Want(e, "the namespace that was created", apart.ready().get().Status.Namespace, e.Namespace+"-new")
}

func TestSecretOverridesTheRepositoryAndWakesTheChart(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", namedSettings)
	e.Repo.RequireBasicAuth("reader", "right-password")
	web := declare(e, "web", fmt.Sprintf("repository: {url: '', username: reader, "+
		"password: wrong-password, configFrom: {secretRef: {name: login, namespace: %s}}}", e.Namespace))
	web.awaitReport("does not exist")
	secret := &corev1.Secret{ObjectMeta: e.Meta("login"), StringData: map[string]string{"url": e.Repo.URL + "\n", "password": ""}}
	e.Create(secret)
	shown := web.awaitReport("401").Status
	e.Patch(secret, `{"stringData":{"password":"right-password"}}`)
	web.ready().wantHistory("1 deployed")
	shown += controller.Log() + e.Kubectl("", "get", "events", "--namespace=kube-system")
	h.Want(e, "a password is shown", strings.Contains(shown, "-password"), false)
}

func TestOnlyTheIntervalMovesAFloatingVersion(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", namedSettings)
	web := declare(e, "web", "version: 1.x").ready()
	e.Publish("1.1.0", namedSettings)
	h.Want(e, "version", web.edit("values: 'value: two'").ready().get().Status.Version, "1.0.0")
	web.annotate(v1beta1.IntervalAnnotation, "daily").awaitReport("give a duration")
	web.annotate(v1beta1.IntervalAnnotation, "1s").await("the new version", func(object *v1beta1.Chart) bool {
		return object.Status.Version == "1.1.0"
	})
	web.wantHistory("1 superseded, 2 superseded, 3 deployed")
}

func TestFailedUpgradeRollsBackAndCanBeRetried(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Claim("data"))
	e.Publish("2.0.0", h.ConfigMap("settings"), h.Claim("data"), h.Job("migrate", h.Hook("post-upgrade")))
	web := declare(e, "web", "values: 'value: one'").ready()
	mend := h.Cluster.Node.Fail(e.Namespace, "migrate")
	// The third try is the first whose pause leaves time to look.
	status := web.edit("{version: 2.0.0, values: 'value: two'}").awaitReport("try 4 of 13")
	e.WantText(status.Error, "rolled back", "migrate")
	h.Want(e, "version", status.Version, "1.0.0")
	e.Eventually("the old value", func() bool { return e.Value("settings") == "one" })
	e.Pawl("retry", "--namespace=kube-system", "chart/"+web.name)
	web.await("the count of tries to begin again", func(object *v1beta1.Chart) bool {
		return strings.Contains(object.Status.Status, "try 2 of") || strings.Contains(object.Status.Status, "try 3 of")
	})
	mend()
	web.ready()
	summary := web.summary()
	h.Want(e, "summary", fmt.Sprintln(summary.State, summary.ReleaseName, summary.Chart.Name, summary.Chart.Version),
		fmt.Sprintln(kinds.StateReady, "web app 2.0.0"))
	h.Want(e, "error", web.get().Status.Error, "")
}

func TestAddOnsConvergeWhateverTheirOrder(t *testing.T) {
	e, _ := start(t)
	group := e.Namespace + ".example.com"
	e.Repo.Add("user", "1.0.0",
		e.Archive("1.0.0", h.Files{"widget.yaml": "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: one}}"}))
	e.Repo.Add("operator", "1.0.0", e.Archive("1.0.0", h.Files{"crds/widget.yaml": h.CRD(group, "v1")}))
	e.Repo.Add("waiter", "1.0.0", e.Archive("1.0.0", h.Job("await-operator", h.Hook("pre-install"))))
	release := hold(e, "await-operator")
	user := declare(e, "user", "{chartName: test/user, order: -3}")
	waiter := declare(e, "waiter", "{chartName: test/waiter, order: -3}")
	user.awaitReport("KindMissing")
	declare(e, "operator", "{chartName: test/operator, order: -2}").ready()
	release()
	user.ready().wantHistory("1 deployed")
	waiter.ready().wantHistory("1 deployed")
}

func TestOrderDelaysAChartButNeverBlocksIt(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", namedSettings)
	first := draft(e, "first", "")
	first.Annotations = map[string]string{v1alpha1.SuspendAnnotation: "true"}
	create(e, first).awaitReport("Suspended")
	second := declare(e, "second", "order: 1")
	second.awaitReport("lower order")
	second.ready()
	e.Release("first").WantHistory("")
}

func TestConfinedChartsActAsAServiceAccount(t *testing.T) {
	e, _ := start(t, "--compat-confined")
	archive := e.Publish("1.0.0", namedSettings)
	web := declare(e, "web", "")
	e.WantText(web.awaitReport("Forbidden").Error, "kube-system/default")
	e.Kubectl("", "create", "rolebinding", "charts", "--clusterrole=cluster-admin", "--serviceaccount=kube-system:default")
	web.edit("timeout: 9m").ready()
	declare(e, "local", fmt.Sprintf("chartName: %q", archive)).awaitReport("only a trusted namespace may do")
	declare(e, "foreign", "repository: {configFrom: {secretRef: {name: login, namespace: default}}}").
		awaitReport("outside namespace kube-system")
}
