// Package k3s tests the pawl binary through the HelmChart API, on a real control plane.
package k3s

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

const k3s = "--compat=k3s"

func TestMain(m *testing.M) { h.Main(m) }

func applyCRDs() error {
	_, err := h.Run(install.CRDs(helmv1.GroupVersion.Group), h.Cluster.Tools.Kubectl,
		"apply", "--server-side", "--force-conflicts", "-f", "-")
	return err
}

var installCRDs = sync.OnceValue(func() error {
	if err := errors.Join(helmv1.AddToScheme(h.Client.Scheme()), applyCRDs()); err != nil {
		return err
	}
	_, err := h.Run("", h.Cluster.Tools.Kubectl, "wait", "--for=condition=Established", "crd", "--all")
	return err
})

// prepareAlone is for a test that changes what all tests share.
func prepareAlone(t *testing.T) *h.Env {
	t.Helper()
	if err := installCRDs(); err != nil {
		t.Fatal(err)
	}
	return h.New(t)
}

func prepare(t *testing.T) *h.Env {
	t.Helper()
	t.Parallel()
	return prepareAlone(t)
}

func start(t *testing.T) *h.Env {
	t.Helper()
	e := prepare(t)
	e.StartController(k3s)
	return e
}

// startBehindProxy starts a controller whose requests the test can see.
func startBehindProxy(e *h.Env, compat string) *faultproxy.Proxy {
	proxy, flag := e.Proxy()
	e.StartController(compat, flag)
	return proxy
}

// chart is a handle on a HelmChart.
type chart struct {
	e    *h.Env
	name string
	// release reads its Helm records.
	release *h.Release
}

// declare creates a HelmChart. spec is YAML, and its chart defaults to version 1.0.0 in the test's repository.
func declare(e *h.Env, name, spec string, changes ...func(*helmv1.HelmChart)) chart {
	e.T.Helper()
	object := &helmv1.HelmChart{ObjectMeta: e.Meta(name)}
	object.Labels = map[string]string{h.ShardLabel: e.Namespace}
	object.Spec = helmv1.HelmChartSpec{Repo: e.Repo.URL, Chart: h.ChartName, Version: "1.0.0"}
	e.Must(yaml.UnmarshalStrict([]byte(spec), &object.Spec))
	for _, change := range changes {
		change(object)
	}
	e.Must(h.Client.Create(context.Background(), object, client.FieldValidation(metav1.FieldValidationStrict)))
	return chart{e, name, e.Release(name)}
}

func annotated(name, value string) func(*helmv1.HelmChart) {
	return func(object *helmv1.HelmChart) { metav1.SetMetaDataAnnotation(&object.ObjectMeta, name, value) }
}

func (c chart) stub() *helmv1.HelmChart { return &helmv1.HelmChart{ObjectMeta: c.e.Meta(c.name)} }

func (c chart) get() *helmv1.HelmChart { return h.Read[helmv1.HelmChart](c.e, c.name) }

func (c chart) json(text string) string {
	converted, err := yaml.YAMLToJSON([]byte(text))
	c.e.Must(err)
	return string(converted)
}

func (c chart) edit(spec string) chart {
	c.e.T.Helper()
	c.e.Patch(c.stub(), `{"spec":`+c.json(spec)+`}`)
	return c
}

func (c chart) annotate(name, value string) chart {
	c.e.T.Helper()
	c.e.Patch(c.stub(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, name, value))
	return c
}

func (c chart) patchStatus(status string) chart {
	c.e.T.Helper()
	c.e.Must(h.Client.Status().Patch(context.Background(), c.stub(),
		client.RawPatch(types.MergePatchType, []byte(`{"status":`+c.json(status)+`}`))))
	return c
}

func (c chart) await(what string, done func(*helmv1.HelmChart) bool) chart {
	c.e.T.Helper()
	var last *helmv1.HelmChart
	if !h.Poll(func() bool { last = c.get(); return done(last) }) {
		var text []byte
		if last != nil {
			text, _ = yaml.Marshal(last.Status)
		}
		c.e.T.Fatalf("gave up waiting for %s of %s; history: %s\n%s", what, c.name, c.release.History(), text)
	}
	return c
}

// condition returns the zero value for one that is missing or about another generation.
func condition(object *helmv1.HelmChart, conditionType string) helmv1.Condition {
	for _, found := range object.Status.Conditions {
		if found.Type == conditionType && (found.ObservedGeneration == object.Generation || found.ObservedGeneration == 0) {
			return found
		}
	}
	return helmv1.Condition{}
}

func (c chart) awaitMessage(part string) chart {
	c.e.T.Helper()
	return c.await("a message with "+part, func(object *helmv1.HelmChart) bool {
		return strings.Contains(condition(object, "Ready").Message, part)
	})
}

func (c chart) awaitReady() chart {
	c.e.T.Helper()
	return c.await("Ready", func(object *helmv1.HelmChart) bool {
		return condition(object, "Ready").Status == metav1.ConditionTrue
	})
}

func (c chart) awaitRevision(revision int) chart {
	c.e.T.Helper()
	return c.awaitMessage(fmt.Sprintf("revision %d is deployed", revision))
}

// awaitFailed returns the message.
func (c chart) awaitFailed(reason string) (message string) {
	c.e.T.Helper()
	c.await("Failed with "+reason, func(object *helmv1.HelmChart) bool {
		failed := condition(object, helmv1.ConditionFailed)
		message = failed.Message
		return failed.Status == metav1.ConditionTrue && failed.Reason == reason
	})
	return message
}

func (c chart) wantHistory(want string) chart {
	c.e.T.Helper()
	c.release.WantHistory(want)
	return c
}

func (c chart) awaitGone() chart {
	c.e.T.Helper()
	return c.await("deletion", func(object *helmv1.HelmChart) bool { return object == nil })
}

func (c chart) remove() chart {
	c.e.T.Helper()
	c.e.Delete(c.stub())
	return c.awaitGone()
}

// state is what pawl get says.
func (c chart) state() string {
	c.e.T.Helper()
	var summary kinds.Summary
	c.e.Must(json.Unmarshal([]byte(c.e.Pawl("get", "helmchart/"+c.name, "-o=json")), &summary))
	return string(summary.State)
}

// events returns the messages of those with a reason.
func (c chart) events(reason string) (messages []string) {
	list := &corev1.EventList{}
	c.e.Must(h.Client.List(context.Background(), list, client.InNamespace(c.e.Namespace),
		client.MatchingFields{"involvedObject.kind": "HelmChart", "involvedObject.name": c.name, "reason": reason}))
	for _, event := range list.Items {
		messages = append(messages, event.Message)
	}
	slices.Sort(messages)
	return messages
}

// own is a ConfigMap that is named after its release.
var own = h.ConfigMap("{{ .Release.Name }}")

func createSecret(e *h.Env, name string, data map[string]string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: e.Meta(name), StringData: data}
	e.Create(secret)
	return secret
}
