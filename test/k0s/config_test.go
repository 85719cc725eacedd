package k0s

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pawl.dev/pawl/api/k0s/v1beta1"
	h "pawl.dev/pawl/test/internal/harness"
)

const generatedPrefix = "k0s-addon-chart-"

func generated(e *h.Env, name string) chart { return chart{e, generatedPrefix + name, e.Release(name)} }

func configuration(e *h.Env, names ...string) string {
	text := fmt.Sprintf(`apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
metadata: {name: k0s, namespace: kube-system}
spec:
  extensions:
    helm:
      repositories:
        - {name: test, url: %q, username: reader, password: listed-password}
      charts:`, e.Repo.URL)
	if len(names) == 0 {
		text += " []"
	}
	for _, name := range names {
		text += fmt.Sprintf(`
        - name: %s
          chartname: test/app
          namespace: %s
          version: 1.10
          values: |
            value: listed`, name, e.Namespace)
	}
	return text + "\n"
}

// This is the only parallel test with a generator that has input, and its controller serves the Charts of no shard.
func TestFileGeneratesTakesOverAndPrunesOnlyWhenWhole(t *testing.T) {
	e := parallel(t)
	e.Repo.RequireBasicAuth("reader", "listed-password")
	asK0s(e, "install", "old", e.Publish("1.10.0", namedSettings, namedClaim), "--set=value=listed")
	old := draft(e, "old",
		`{version: "1.10", timeout: 0s, values: "\nvalue: listed\n", repository: {username: reader, password: listed-password}}`)
	old.Name = generatedPrefix + "old"
	old.Finalizers = []string{v1beta1.Finalizer}
	old.Labels = map[string]string{v1beta1.StackLabel: v1beta1.Stack}
	create(e, old).patchStatus(statusOfK0s(e, "old"))
	byHand := draft(e, "by-hand", "{version: 1.10.0, repository: null}")
	byHand.Labels = nil
	path := filepath.Join(t.TempDir(), "k0s.yaml")
	controller := e.StartController(compat, "--k0s-config="+path, "--shard-selector=!"+h.ShardLabel)

	awaitLog(e, controller, "no such file")
	dependant := create(e, byHand)
	dependant.awaitReport("no repository is named")
	whole := configuration(e, "new", "old")
	writeFile(e, path, "\ufeff"+strings.ReplaceAll("# add-ons\n---\n"+whole, "\n", "\r\n"))
	h.Want(e, "version", generated(e, "new").ready().get().Spec.Version, "1.10")
	h.Want(e, "generation", generated(e, "old").ready().wantHistory("1 deployed").get().Generation, 1)
	dependant.ready()

	for text, complaint := range map[string]string{
		"": "with spec.extensions.helm",
		whole[:strings.Index(whole, "charts:")+len("charts:")]:           "no list of charts",
		strings.Replace(whole, "listed-password", "*listed-password", 1): "unknown alias",
		configuration(e, "new"): "will be deleted if",
	} {
		writeFile(e, path, text)
		awaitLog(e, controller, complaint)
		e.Must(os.Remove(path))
		h.Want(e, "the Chart is being deleted", generated(e, "old").get().DeletionTimestamp != nil, false)
	}
	claim := awaitBound(e, "old")
	writeFile(e, path, whole[:strings.Index(whole, "        - name: old")])
	generated(e, "old").awaitGone()
	generated(e, "old").wantHistory("")
	wantKept(e, claim)
	generated(e, "new").wantHistory("1 deployed")
	dependant.wantHistory("1 deployed")
	h.Want(e, "a password is logged", strings.Contains(controller.Log(), "listed-password"), false)
}

const clusterConfigCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterconfigs.k0s.k0sproject.io}
spec:
  group: k0s.k0sproject.io
  scope: Namespaced
  names: {kind: ClusterConfig, plural: clusterconfigs}
  versions:
    - {name: v1beta1, served: true, storage: true,
        schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func useDynamicConfiguration(e *h.Env) (apply func(text string)) {
	e.Must(applyCRD(clusterConfigCRD))
	e.T.Cleanup(func() { e.Kubectl(clusterConfigCRD, "delete", "-f", "-") })
	return func(text string) {
		e.Kubectl(strings.ReplaceAll(text, "version: 1.10\n", "version: 1.10.0\n"), "apply", "--namespace=kube-system", "-f", "-")
	}
}

func TestClusterConfigIsFollowedOnceItsKindExists(t *testing.T) {
	e := alone(t)
	e.Publish("1.10.0", namedSettings)
	controller := e.StartController(compat, "--shard-selector=")
	awaitLog(e, controller, "it does not exist")
	apply := useDynamicConfiguration(e)
	apply(configuration(e, "dynamic"))
	generated(e, "dynamic").ready()
	h.Want(e, "value", e.Value("dynamic"), "listed")
	h.Want(e, "values, in the form whose hash k0s compares", generated(e, "dynamic").get().Spec.Values, "\nvalue: listed\n")

	// A file that k0s no longer reads must not prune what the object lists.
	stale := filepath.Join(t.TempDir(), "k0s.yaml")
	writeFile(e, stale, configuration(e))
	misled := e.StartController(compat, "--k0s-config="+stale)
	awaitLog(e, misled, "remove --k0s-config")
	misled.Kill()

	apply(configuration(e))
	generated(e, "dynamic").confirmRemoval().awaitGone()
	h.Want(e, "value", e.Value("dynamic"), "absent")
}
