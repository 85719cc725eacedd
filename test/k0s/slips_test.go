package k0s

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

var namedClaim = h.Claim("{{ .Release.Name }}")

func awaitBound(e *h.Env, name string) (claim *corev1.PersistentVolumeClaim) {
	e.T.Helper()
	e.Eventually("claim "+name+" to be bound", func() bool {
		claim = h.Read[corev1.PersistentVolumeClaim](e, name)
		return claim != nil && claim.Status.Phase == corev1.ClaimBound
	})
	return claim
}

func wantKept(e *h.Env, claim *corev1.PersistentVolumeClaim) {
	e.T.Helper()
	live := h.Read[corev1.PersistentVolumeClaim](e, claim.Name)
	h.Want(e, "claim "+claim.Name+" is kept", live != nil && live.UID == claim.UID && live.DeletionTimestamp == nil, true)
}

// awaitQuestion returns the arguments of the command that the status names.
func (c chart) awaitQuestion() []string {
	c.env.T.Helper()
	status := c.await("a question", func(object *v1beta1.Chart) bool {
		return object == nil || strings.Contains(object.Status.Status, "RemovalUnconfirmed")
	})
	h.Want(c.env, c.name+" was deleted without a question", status == nil, false)
	_, command, _ := strings.Cut(status.Status.Error, "with: pawl ")
	return strings.Fields(command)
}

func (c chart) confirmRemoval() chart {
	c.env.T.Helper()
	c.env.Pawl(c.awaitQuestion()...)
	return c
}

// removeGenerated clears the way for the next test's generator.
func removeGenerated(e *h.Env, names ...string) {
	for _, name := range names {
		if left := generated(e, name); left.get() != nil {
			e.Patch(left.stub(), `{"metadata":{"finalizers":null}}`)
			e.Must(client.IgnoreNotFound(h.Client.Delete(context.Background(), left.stub())))
		}
	}
}

func TestLosingEveryChartAtOnceWaitsForAPerson(t *testing.T) {
	e := alone(t)
	t.Cleanup(func() { removeGenerated(e, "db", "cache", "dbb", "another") })
	e.Publish("1.10.0", namedSettings, namedClaim)
	apply := useDynamicConfiguration(e)
	apply(configuration(e, "db", "cache"))
	e.StartController(compat, "--shard-selector=!"+h.ShardLabel)
	db, cache := generated(e, "db").ready(), generated(e, "cache").ready()
	claim := awaitBound(e, "db")
	awaitBound(e, "cache")
	cache.annotate(v1alpha1.DeleteDataAnnotation, "true")

	// That a misspelt entry installs does not make it one that stays.
	apply(configuration(e, "dbb"))
	db.awaitQuestion()
	cache.awaitQuestion()
	generated(e, "dbb").ready()
	apply(configuration(e, "dbb", "another"))
	generated(e, "another").ready()
	for _, one := range []chart{db, cache} {
		h.Want(e, one.name+" is being deleted", one.wantHistory("1 deployed").get().DeletionTimestamp != nil, false)
	}

	apply(configuration(e, "db", "cache", "dbb"))
	db.ready().wantHistory("1 deployed")
	generated(e, "another").awaitGone()

	apply(configuration(e))
	db.confirmRemoval()
	for _, one := range []chart{db, cache, generated(e, "dbb")} {
		one.awaitGone()
		one.wantHistory("")
	}
	wantKept(e, claim)
	h.Want(e, "the claim with consent exists", h.Read[corev1.PersistentVolumeClaim](e, "cache") != nil, false)
}

// k0s before 1.36 goes on applying manifests/helm after its Helm controller has been switched off.
func TestTheFilesThatAnOldK0sAppliesCauseNoDowngradeAndNoUninstall(t *testing.T) {
	e := alone(t)
	t.Cleanup(func() { removeGenerated(e, "web", "dropped") })
	hooks := h.Job("{{ .Release.Name }}-hook", h.Hook("pre-install,pre-delete"))
	e.Publish("1.0.0", namedSettings, hooks)
	e.Publish("1.10.0", namedSettings, hooks)
	apply := useDynamicConfiguration(e)
	apply(configuration(e, "web"))
	controller := e.StartController(compat, "--shard-selector=!"+h.ShardLabel)
	web := generated(e, "web").ready()
	fromFile := func(name string) *v1beta1.Chart {
		object := withFinalizer(draft(e, name, ""))
		object.Name, object.Labels = generatedPrefix+name, map[string]string{v1beta1.StackLabel: v1beta1.Stack}
		return object
	}
	awaitRepair := func() {
		web.await("the configured version", func(object *v1beta1.Chart) bool { return object.Spec.Version == "1.10.0" })
		web.ready().wantHistory("1 deployed")
	}

	// k0s patches a Chart that it made, replaces one that Pawl made, and brings back one that is no longer listed.
	web.edit("version: 1.0.0")
	awaitRepair()
	stale := fromFile("web")
	e.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stale.ResourceVersion = web.get().ResourceVersion
		return h.Client.Update(t.Context(), stale)
	}))
	dropped := create(e, fromFile("dropped"))
	awaitRepair()
	dropped.awaitGone()
	h.Want(e, "the label by which k0s prunes", web.get().Labels[v1beta1.StackLabel], "")

	// The folder is removed just after a start of k0s.
	controller.Kill()
	e.Patch(web.stub(), stackMarks)
	pruned := web.get().UID
	e.Delete(web.stub())
	e.StartController(compat, h.RealRenameWindow, "--shard-selector=!"+h.ShardLabel)
	web.await("a new Chart", func(object *v1beta1.Chart) bool { return object != nil && object.UID != pruned })
	web.ready().wantHistory("1 deployed")
	e.WantStarted("web-hook")
}

func TestAHandWrittenChartUninstallsOnlyWithItsAuthorsFinalizer(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", namedSettings)
	plain := declare(e, "plain", "").ready()
	finalized := declare(e, "finalized", "").ready()
	earlier := declare(e, "earlier", "").ready()
	h.Want(e, "finalizers, with any of which k0s would uninstall", fmt.Sprint(plain.get().Finalizers), "[]")
	addFinalizer := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":["`+v1beta1.Finalizer+`"]}}`))
	e.Must(h.Client.Patch(t.Context(), finalized.stub(), addFinalizer))
	// Pawl used to add it to every Chart.
	e.Must(h.Client.Patch(t.Context(), earlier.stub(), addFinalizer, client.FieldOwner("pawl")))

	for _, one := range []chart{plain, earlier, finalized} {
		one.remove()
	}
	finalized.wantHistory("")
	for _, one := range []chart{plain, earlier} {
		one.wantHistory("1 deployed")
		h.Want(e, "value", e.Value(one.release.Name), "none")
	}
}

func TestAChartShowsHealthAfterItsOperation(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("server"))
	web := declare(e, "web", "").ready()
	e.Kubectl("", "patch", "deployment/server", "-p",
		`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},`+
			`"template":{"metadata":{"annotations":{"devcluster.pawl.dev/behavior":"hold"}}}}}`)
	status := web.awaitReport("\nUnhealthy: ")
	h.Want(e, "Healthy is false", meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionHealthy), true)
	h.Want(e, "error, on which k0s would upgrade", status.Error, "")
	e.WantText(web.summary().Unhealthy, "server")
}

func TestARenamedChartTakesItsReleaseOverAndACopyDoesNot(t *testing.T) {
	e, _ := start(t, h.RealRenameWindow)
	e.Publish("1.0.0", namedSettings, namedClaim, h.Job("{{ .Release.Name }}-hook", h.Hook("pre-install,pre-delete")))
	old := create(e, withFinalizer(draft(e, "web", ""))).ready()
	claim := awaitBound(e, "web")

	copied := draft(e, "copy", "")
	copied.Annotations = old.get().Annotations
	create(e, copied).ready().wantHistory("1 deployed")

	renamed := draft(e, "web", "")
	renamed.Name += "-renamed"
	e.Delete(old.stub())
	create(e, renamed).ready().wantHistory("1 deployed")
	old.awaitGone()
	wantKept(e, claim)
	e.WantStarted("web-hook copy-hook")
}
