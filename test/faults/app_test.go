package faults

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster/node"
	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

const releaseName = "app"

// app is an observed release in a namespace of its own, and the things that its user does.
type app struct {
	*h.Env
	*observer.Subject
	// template is the Release to create, but for its values.
	template *v1alpha1.Release
	// release is the last one that was created, as of the last write to it.
	release *unstructured.Unstructured
	// former is the one that release was renamed from, or nil.
	former *unstructured.Unstructured
	// values are the last that were declared.
	values  observer.Values
	api     *api
	removed bool
	chart   []byte
	// adopts is set if the helm CLI installs the release. keepsHistory is for a HelmRelease.
	adopts, keepsHistory bool
}

func (s *stage) newApp(t *testing.T, namespace, shard string, chart []byte) *app {
	a := &app{Env: &h.Env{T: t, Namespace: namespace}, Subject: s.observer.Observe(namespace), chart: chart, api: s.api}
	t.Cleanup(a.Close)
	a.CreateNamespace(namespace)
	a.template = &v1alpha1.Release{ObjectMeta: a.Meta(releaseName), Spec: v1alpha1.ReleaseSpec{
		ReleaseName: releaseName,
		Chart:       v1alpha1.Chart{Content: base64.StdEncoding.EncodeToString(chart)},
		WaitForJobs: true,
		OnFailure:   v1alpha1.OnFailure{Action: v1alpha1.FailureRollback},
		// No hook may time out because a test holds it.
		Timeout: &metav1.Duration{Duration: time.Hour},
	}}
	a.template.Labels = map[string]string{h.ShardLabel: shard}
	return a
}

func (a *app) encode(values observer.Values) []byte {
	encoded, err := json.Marshal(values)
	a.Must(err)
	return encoded
}

func (a *app) create(values observer.Values) {
	a.Note("create with %s", a.encode(values))
	a.release, a.removed, a.values = a.api.declare(a), false, values
	a.release.Object["spec"].(map[string]any)["values"] = a.api.values(a.encode(values))
	a.Create(a.release)
}

func (a *app) edit(values observer.Values) {
	if a.release.GetAnnotations()[v1alpha1.ApproveAnnotation] != "" {
		// Only the scenario's own plan waits for a person.
		a.annotate(v1alpha1.ApprovalAnnotation, string(v1alpha1.ApprovalAutomatic))
	}
	a.Note("edit to %s", a.encode(values))
	a.values = values
	value := a.api.values(a.encode(values))
	patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec/values", "value": value}})
	a.Must(err)
	a.Must(h.Client.Patch(a.T.Context(), a.release, client.RawPatch(types.JSONPatchType, patch)))
}

func (a *app) annotate(key, value string) {
	a.Note("annotate with %s=%s", key, value)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
	a.Must(h.Client.Patch(a.T.Context(), a.release, client.RawPatch(types.MergePatchType, patch)))
}

func (a *app) setTimeout(timeout time.Duration) {
	a.Note("set the timeout to %s", timeout)
	patch := fmt.Appendf(nil, `{"spec": {"timeout": %q}}`, timeout)
	a.Must(h.Client.Patch(a.T.Context(), a.release, client.RawPatch(types.MergePatchType, patch)))
}

// rename replaces the Release with one that differs only in its name.
func (a *app) rename(deleteFirst bool) {
	a.former, a.template.Name = a.release, a.template.Name+"x"
	a.Note("rename to %s", a.template.Name)
	if deleteFirst {
		a.Delete(a.former)
	}
	if a.create(a.values); !deleteFirst {
		a.Delete(a.former)
	}
}

var awaitedPlan = regexp.MustCompile(`plan (\S+) awaits`)

// awaitPlan returns the digest that the status asks a person to approve.
func (a *app) awaitPlan() string {
	a.T.Helper()
	var found []string
	a.await("a plan", func() bool {
		found = awaitedPlan.FindStringSubmatch(a.Message())
		return found != nil
	})
	return found[1]
}

func (a *app) remove() {
	a.Note("delete")
	a.removed = true
	a.Must(client.IgnoreNotFound(h.Client.Delete(a.T.Context(), a.release)))
}

// wipeStatus makes a controller look at the release again, with no help from its last report.
func (a *app) wipeStatus() {
	a.Note("wipe the status")
	wipe := client.RawPatch(types.MergePatchType, []byte(`{"status": null}`))
	a.Must(client.IgnoreNotFound(h.Client.Status().Patch(a.T.Context(), a.release, wipe)))
}

// await fails the test if the release stands still for too long before done is true. It reads no API.
func (a *app) await(what string, done func() bool) {
	a.T.Helper()
	began, arrived := time.Now(), false
	clock.Poll(longestWait, func() bool {
		arrived = done()
		return arrived || min(time.Since(began), a.Silence()) > patience || a.Broken() != nil
	})
	if !arrived {
		a.T.Fatalf("gave up waiting for %s; as things stand:\n%v", what, a.Judge())
	}
}

func (a *app) concluded() bool {
	if a.removed {
		return a.Gone(a.release.GetUID())
	}
	return a.Concluded(a.release.GetUID(), a.release.GetGeneration())
}

func (a *app) awaitConcluded() {
	a.T.Helper()
	a.await("the operation to end", a.concluded)
}

func (a *app) awaitStart(job string, times int) {
	a.T.Helper()
	a.await(job+" to start", func() bool {
		starts := h.Cluster.Node.Starts(a.Namespace)
		return len(slices.DeleteFunc(starts, func(start node.Start) bool { return start.Owner != job })) >= times
	})
}

// wantPromisesKept waits for quiet, and fails the test on any violation.
func (a *app) wantPromisesKept() {
	a.T.Helper()
	ctx, cancel := context.WithTimeout(a.T.Context(), longestWait)
	defer cancel()
	a.Must(a.AwaitQuiet(ctx, patience))
}

func (a *app) wantHelmToRead() {
	a.T.Helper()
	a.Must(a.CheckHelm(func(args ...string) (string, error) { return h.Run("", h.Cluster.Tools.Helm4, args...) }))
}

// discard ends the observation, and removes the CRDs, which make discovery dearer for every other release.
func (a *app) discard() {
	a.Close()
	crds := &metav1.PartialObjectMetadata{}
	crds.APIVersion, crds.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	a.Must(h.Client.DeleteAllOf(context.Background(), crds, client.MatchingLabels{observer.NamespaceLabel: a.Namespace}))
}
