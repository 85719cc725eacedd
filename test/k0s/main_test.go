// Package k0s tests Pawl in place of the Helm controller of k0s, on a real control plane.
package k0s

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds"
	h "pawl.dev/pawl/test/internal/harness"
)

const compat = "--compat=k0s"

func TestMain(m *testing.M) { h.Main(m) }

func applyCRD(text string) error {
	_, err := h.Run(text, h.Cluster.Tools.Kubectl, "apply", "--server-side", "--force-conflicts", "-f", "-")
	if err == nil {
		_, err = h.Run(text, h.Cluster.Tools.Kubectl, "wait", "--for=condition=Established", "-f", "-")
	}
	return err
}

var prepare = sync.OnceValue(func() error {
	if err := v1beta1.AddToScheme(h.Client.Scheme()); err != nil {
		return err
	}
	return applyCRD(install.CRDs(v1beta1.GroupVersion.Group))
})

// alone is for a test that changes what all controllers see. Such tests end before the parallel ones go on.
func alone(t *testing.T) *h.Env {
	t.Helper()
	if err := prepare(); err != nil {
		t.Fatal(err)
	}
	return h.New(t)
}

func parallel(t *testing.T) *h.Env {
	t.Helper()
	t.Parallel()
	return alone(t)
}

func start(t *testing.T, flags ...string) (*h.Env, *h.Controller) {
	t.Helper()
	e := parallel(t)
	return e, e.StartController(append(flags, compat)...)
}

// chart is a handle on a Chart whose release is in the test's namespace.
type chart struct {
	env     *h.Env
	name    string
	release *h.Release
}

// draft is a Chart of version 1.0.0 in the test's repository, with YAML merged into its spec.
func draft(e *h.Env, release, spec string) *v1beta1.Chart {
	e.T.Helper()
	object := &v1beta1.Chart{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v1beta1.Namespace, Name: e.Namespace + "-" + release, Labels: map[string]string{h.ShardLabel: e.Namespace},
		},
		Spec: v1beta1.ChartSpec{
			ChartName: "test/" + h.ChartName, Version: "1.0.0", ReleaseName: release, Namespace: e.Namespace,
			Repository: &v1beta1.Repository{URL: e.Repo.URL},
		},
	}
	e.Must(yaml.Unmarshal([]byte(spec), &object.Spec))
	return object
}

func create(e *h.Env, object *v1beta1.Chart) chart {
	e.T.Helper()
	e.Create(object)
	return chart{e, object.Name, e.Release(object.Spec.ReleaseName)}
}

func declare(e *h.Env, release, spec string) chart {
	e.T.Helper()
	return create(e, draft(e, release, spec))
}

// withFinalizer makes deleting a hand-written Chart uninstall its release.
func withFinalizer(object *v1beta1.Chart) *v1beta1.Chart {
	object.Finalizers = []string{v1beta1.Finalizer}
	return object
}

func (c chart) stub() *v1beta1.Chart {
	return &v1beta1.Chart{ObjectMeta: metav1.ObjectMeta{Namespace: v1beta1.Namespace, Name: c.name}}
}

func (c chart) get() *v1beta1.Chart {
	if object := c.stub(); c.env.Get(client.ObjectKeyFromObject(object), object) {
		return object
	}
	return nil
}

func (c chart) edit(spec string) chart {
	c.env.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte(spec))
	c.env.Must(err)
	c.env.Patch(c.stub(), `{"spec":`+string(patch)+`}`)
	return c
}

func (c chart) annotate(name, value string) chart {
	c.env.T.Helper()
	c.env.Patch(c.stub(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, name, value))
	return c
}

func (c chart) patchStatus(status string) chart {
	c.env.T.Helper()
	c.env.Must(h.Client.Status().Patch(context.Background(), c.stub(),
		client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
	return c
}

func (c chart) await(what string, done func(*v1beta1.Chart) bool) *v1beta1.Chart {
	c.env.T.Helper()
	var last *v1beta1.Chart
	if !h.Poll(func() bool { last = c.get(); return done(last) }) {
		var status v1beta1.ChartStatus
		if last != nil {
			status = last.Status
		}
		c.env.T.Fatalf("gave up waiting for %s: %s; history: %s; status: %s", c.name, what, c.release.History(), status.Status)
	}
	return last
}

// awaitReport waits until the report on the present generation has some text.
func (c chart) awaitReport(part string) v1beta1.ChartStatus {
	c.env.T.Helper()
	return c.await(part, func(object *v1beta1.Chart) bool {
		return object != nil && strings.Contains(object.Status.Status, fmt.Sprintf("at generation %d:", object.Generation)) &&
			strings.Contains(object.Status.Status, part)
	}).Status
}

func (c chart) ready() chart {
	c.env.T.Helper()
	c.awaitReport("Ready (Deployed)")
	return c
}

func (c chart) wantHistory(want string) chart {
	c.env.T.Helper()
	c.release.WantHistory(want)
	return c
}

func (c chart) awaitGone() {
	c.env.T.Helper()
	c.await("deletion", func(object *v1beta1.Chart) bool { return object == nil })
}

func (c chart) remove() {
	c.env.T.Helper()
	c.env.Delete(c.stub())
	c.awaitGone()
}

func (c chart) isReadyByCondition() bool {
	return meta.IsStatusConditionTrue(c.get().Status.Conditions, "Ready")
}

// summary is what pawl get says.
func (c chart) summary() kinds.Summary {
	c.env.T.Helper()
	output := c.env.Pawl("get", "--namespace="+v1beta1.Namespace, "chart/"+c.name, "--output=json")
	var summaries []kinds.Summary
	c.env.Must(json.Unmarshal([]byte("["+strings.Trim(strings.TrimSpace(output), "[]")+"]"), &summaries))
	h.Want(c.env, "summaries", len(summaries), 1)
	return summaries[0]
}

func hold(e *h.Env, prefix string) (release func()) { return h.Cluster.Node.Hold(e.Namespace, prefix) }

func awaitLog(e *h.Env, controller *h.Controller, part string) {
	e.T.Helper()
	e.Eventually("the log to say "+part, func() bool { return strings.Contains(controller.Log(), part) })
}
