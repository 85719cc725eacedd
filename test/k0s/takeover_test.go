package k0s

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	h "pawl.dev/pawl/test/internal/harness"
)

// asK0s runs Helm 3, and gives its fields to the manager k0s. The CLI calls itself helm under any name.
func asK0s(e *h.Env, args ...string) {
	e.T.Helper()
	e.Helm3(args...)
	list := &unstructured.UnstructuredList{}
	e.Must(list.UnmarshalJSON([]byte(e.Kubectl("", "get",
		"configmaps,services,deployments,pvc", "--show-managed-fields", "-o=json"))))
	for _, object := range list.Items {
		e.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			e.Get(client.ObjectKeyFromObject(&object), &object)
			entries := object.GetManagedFields()
			for i, entry := range entries {
				if entry.Manager == "helm" && entry.Operation == metav1.ManagedFieldsOperationUpdate {
					entries[i].Manager = "k0s"
				}
			}
			object.SetManagedFields(entries)
			return h.Client.Update(e.T.Context(), &object)
		}))
	}
}

func statusOfK0s(e *h.Env, release string) string {
	return fmt.Sprintf(`{"releaseName":%q,"namespace":%q,"version":"1.0.0","revision":1,`+
		`"valuesHash":"0f","updated":"2026-01-02 03:04:05.6 +0000 UTC m=+7.8"}`, release, e.Namespace)
}

func TestTakeoverAddsNoRevisionAndRestartsNoPod(t *testing.T) {
	e := parallel(t)
	settings := h.Files{
		"settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson .Values }}}",
	}
	files := []h.Files{settings, h.Deployment("web"), h.Claim("data"), service, h.Job("setup", h.Hook("pre-install"))}
	asK0s(e, "install", "web", e.Publish("1.0.0", files...), "--set=value=one,dropped=soon")
	e.Publish("1.1.0", files...)
	e.WantText(e.Kubectl("", "get", "configmap/settings", "--show-managed-fields", "-o=yaml"), "manager: k0s")
	e.Eventually("the pod", func() bool { return len(h.Cluster.Node.Starts(e.Namespace)) == 2 })
	// The spec was edited under k0s, which moved nothing, and its version floats.
	object := draft(e, "web", `{version: "", forceUpgrade: false, values: "\nvalue: one\ndropped: soon\n"}`)
	object.Spec.ReleaseName, object.Spec.Namespace = "renamed", "elsewhere"
	web := create(e, withFinalizer(object)).patchStatus(statusOfK0s(e, "web"))
	web.release = e.Release("web")

	e.StartController(compat)
	web.ready().wantHistory("1 deployed")
	h.Want(e, "pods started", len(h.Cluster.Node.Starts(e.Namespace)), 2)
	h.Want(e, "version", web.patchStatus("null").ready().get().Status.Version, "1.0.0")

	web.edit("values: 'value: two'").ready().wantHistory("1 superseded, 2 deployed")
	h.Want(e, "data, without the key that k0s wrote", fmt.Sprint(h.Read[corev1.ConfigMap](e, "settings").Data), "map[value:two]")

	// The way back.
	e.Helm3("upgrade", "web", e.Publish("1.0.0", files...), "--set=value=three")
	h.Want(e, "value", e.Value("settings"), "three")
	web.remove()
	web.wantHistory("")
}

func TestDamagedReleasesRecoverWithoutAnUninstall(t *testing.T) {
	const nameInUse = `{"error":"cannot re-use a name that is still in use",` +
		`"valuesHash":"0f","updated":"2026-01-02 03:04:05.6 +0000 UTC m=+7.8"}`
	e := parallel(t)
	archive := e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"), h.Claim("{{ .Release.Name }}"),
		h.Files{"hook.yaml": "{{ if not .Values.quiet }}\n" +
			h.Job("hook-{{ .Release.Name }}", h.Hook("post-install,post-upgrade"))["job-hook-release-name-.yaml"] + "{{ end }}"})
	// interrupt kills Helm during its hook, as a restart of k0s does.
	interrupt := func(verb, name string) {
		release := hold(e, "hook-"+name)
		helm := h.Command(h.Cluster.Tools.Helm3, verb, name, archive, "--set=value=interrupted", "--namespace="+e.Namespace)
		e.Must(helm.Start())
		stop := func() { _, _ = helm.Process.Kill(), helm.Wait() }
		defer stop()
		e.AwaitStart("hook-"+name, 1)
		stop()
		release()
	}
	const spec = "values: '{quiet: true, value: declared}'"
	interrupt("install", "installing")
	asK0s(e, "install", "upgrading", archive, "--set=quiet=true")
	interrupt("upgrade", "upgrading")
	asK0s(e, "install", "lost", archive, "--set=quiet=true,value=declared")
	histories := map[chart]string{
		declare(e, "lost", spec).patchStatus(nameInUse).
			wantHistory("1 deployed"): "1 deployed",
		declare(e, "installing", spec).patchStatus(nameInUse).
			wantHistory("1 pending-install"): "1 failed, 2 deployed",
		declare(e, "upgrading", spec).patchStatus(statusOfK0s(e, "upgrading")).
			wantHistory("1 deployed, 2 pending-upgrade"): "1 superseded, 2 failed, 3 deployed",
	}
	claims := func() string { return e.Kubectl("", "get", "pvc", "-o=jsonpath={.items[*].metadata.uid}") }
	before := claims()

	e.StartController(compat)
	for recovered, history := range histories {
		h.Want(e, "error", recovered.ready().wantHistory(history).get().Status.Error, "")
		h.Want(e, "value", e.Value(recovered.release.Name), "declared")
	}
	h.Want(e, "claims", claims(), before)
}

func TestChartsThatWereBeingDeletedFinish(t *testing.T) {
	e := parallel(t)
	asK0s(e, "install", "installed", e.Publish("1.0.0", h.ConfigMap("settings")))
	e.Helm("install", "namesake", e.Publish("2.0.0", h.ConfigMap("theirs")))
	histories := map[chart]string{}
	for name, history := range map[string]string{"installed": "", "never": "", "namesake": "1 deployed"} {
		object := draft(e, name, "")
		object.Finalizers, object.Labels[v1beta1.StackLabel] = []string{v1beta1.Finalizer}, v1beta1.Stack
		created := create(e, object)
		if histories[created] = history; name == "installed" {
			created.patchStatus(statusOfK0s(e, name))
		}
		e.Delete(object)
	}
	e.StartController(compat)
	for deleted, history := range histories {
		deleted.awaitGone()
		deleted.wantHistory(history)
	}
	h.Want(e, "value", e.Value("settings"), "absent")
}
