package faults

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

// scenario is one kind of operation.
type scenario struct {
	name string
	// prepare brings the release to just before the operation, and returns what sets it off.
	prepare func(*trial) (begin func())
	// history is the outcome, with or without a fault. It is empty for a release that is gone.
	history string
	// only, if set, lists the APIs whose sweeps have it.
	only []*api
	// adopts is set if the helm CLI installs the release.
	adopts bool
	// noCRDs is set if CRDs would add no write that another scenario lacks.
	noCRDs bool
}

func (s *scenario) uninstalls() bool {
	return s.history == "" || strings.HasSuffix(s.history, "uninstalled")
}

// plain has every object that outlasts an operation, and nothing that runs a pod.
func (t *trial) plain(value string) observer.Values {
	return observer.Values{Value: value, Pruned: true, Claim: true, CRD: t.crds}
}

// full has all of the chart.
func (t *trial) full(value string) observer.Values {
	values := t.plain(value)
	values.Hooks, values.UndoHooks, values.Job = true, true, true
	return values
}

// misspelt is plain, with a slip in the value that enables the claim.
func (t *trial) misspelt(value string) observer.Values {
	values := t.plain(value)
	values.Claim, values.Misspelt = false, true
	return values
}

func (a *app) install(values observer.Values) {
	a.create(values)
	a.awaitConcluded()
}

// The revisions that only set the scene leave out the pods that the operation would not meet, since pods are most of the cost.
var scenarios = []scenario{
	{name: "install", history: "1 deployed", prepare: func(t *trial) func() {
		t.template.Spec.Test = true
		return func() { t.create(t.full("v1")) }
	}},
	{name: "upgrade", history: "1 superseded, 2 deployed", prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		return func() { t.edit(t.full("v2")) }
	}},
	// It begins as the upgrade's Job is about to fail. The writes until then are those of the upgrade above.
	// k3s and k0s retry a failure, so their history has no fixed end. A HelmRelease cleans up before it rolls back.
	{name: "rollback", history: "1 superseded, 2 failed, 3 deployed", only: []*api{ownAPI, fluxAPI}, prepare: func(t *trial) func() {
		first, second := t.plain("v1"), t.plain("v2")
		first.UndoHooks, second.Fail = true, true
		t.install(first)
		letGo := h.Cluster.Node.Hold(t.Namespace, "task-v2")
		t.edit(second)
		t.awaitStart("task-v2", 1)
		return letGo
	}},
	{name: "go-back", history: "1 superseded, 2 superseded, 3 deployed", only: []*api{ownAPI}, prepare: func(t *trial) func() {
		first := t.plain("v1")
		first.UndoHooks = true
		t.install(first)
		t.edit(t.plain("v2"))
		t.awaitConcluded()
		head := &corev1.Secret{}
		t.Must(h.Client.Get(t.T.Context(), t.Key("sh.helm.release.v1."+releaseName+".v2"), head))
		return func() { t.annotate(v1alpha1.RollbackAnnotation, "1@"+string(head.UID)) }
	}},
	// It has no hooks, since only its first writes differ from the upgrade's.
	{name: "approve", history: "1 superseded, 2 deployed", only: []*api{ownAPI}, prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		t.annotate(v1alpha1.ApprovalAnnotation, string(v1alpha1.ApprovalManual))
		t.edit(t.plain("v2"))
		plan := t.awaitPlan()
		return func() { t.annotate(v1alpha1.ApproveAnnotation, plan) }
	}},
	// It begins with an edit during an upgrade's hook Job, which the next revision must replace with its own.
	{name: "supersede", history: "1 superseded, 2 failed, 3 deployed", prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		letGo := h.Cluster.Node.Hold(t.Namespace, "before")
		t.edit(t.full("v2"))
		t.awaitStart("before", 1)
		third := t.plain("v3")
		third.Hooks = true
		return func() {
			t.edit(third)
			// A slow pass that began before the edit would find the hook ended, and rightly finish revision 2.
			edited := time.Now()
			t.await("the controller to read the edit", func() bool { return t.trap.hasReadSince(edited) || t.trap.hasSprung() })
			letGo()
		}
	}},
	// It begins as the custom resource on which an upgrade has timed out becomes healthy.
	{name: "reopen", history: "1 superseded, 2 deployed", only: []*api{ownAPI}, noCRDs: true, prepare: func(t *trial) func() {
		t.template.Spec.OnFailure.Action = v1alpha1.FailureKeep
		t.install(t.plain("v1"))
		second := t.plain("v2")
		second.Gauge = true
		t.setTimeout(time.Second)
		t.edit(second)
		t.await("the timeout", func() bool { return t.History() == "1 deployed, 2 failed" })
		t.setTimeout(t.template.Spec.Timeout.Duration)
		t.awaitConcluded()
		return func() { t.Must(t.MendGauge(t.T.Context())) }
	}},
	{name: "adopt", history: "1 deployed", adopts: true, prepare: func(t *trial) func() {
		folder := t.T.TempDir()
		chart, values := filepath.Join(folder, "chart.tgz"), filepath.Join(folder, "values.json")
		t.Must(os.WriteFile(chart, t.chart, 0o600))
		t.Must(os.WriteFile(values, t.encode(t.full("v1")), 0o600))
		t.Helm("install", releaseName, chart, "--values", values)
		t.awaitStart("task-v1", 1)
		return func() { t.create(t.full("v1")) }
	}},
	{name: "keep", history: "1 superseded, 2 deployed", noCRDs: true, prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		return func() { t.edit(t.misspelt("v2")) }
	}},
	// The claim is that of an earlier release of the name.
	{name: "take-up", history: "1 deployed", noCRDs: true, prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		t.remove()
		t.awaitConcluded()
		return func() { t.create(t.plain("v2")) }
	}},
	{name: "delete-data", history: "1 superseded, 2 deployed", noCRDs: true, prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		t.annotate(v1alpha1.DeleteDataAnnotation, "true")
		return func() { t.edit(t.misspelt("v2")) }
	}},
	// The other kinds are named after their release, or their namespace.
	{name: "rename", history: "1 deployed", only: []*api{ownAPI}, noCRDs: true, prepare: func(t *trial) func() {
		t.install(t.plain("v1"))
		return func() { t.rename(false) }
	}},
	{name: "uninstall", prepare: func(t *trial) func() {
		first, second := t.plain("v1"), t.plain("v2")
		second.UndoHooks = true
		t.install(first)
		t.edit(second) // So that there is more than one record to purge.
		t.awaitConcluded()
		return t.remove
	}},
	{name: "keep-history", history: "1 uninstalled", only: []*api{fluxAPI}, noCRDs: true, prepare: func(t *trial) func() {
		values := t.plain("v1")
		values.UndoHooks, t.keepsHistory = true, true
		t.install(values)
		return t.remove
	}},
}
