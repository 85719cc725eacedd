package flux

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	applyv1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/test/internal/clock"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestRecordsStayBesideAHelmReleaseThatTargetsAnotherNamespace(t *testing.T) {
	w, _ := start(t)
	target := w.in(w.Namespace + "-target")
	w.push("1.0.0", h.ConfigMap("settings"), hook("migrate", "pre-install,pre-upgrade"), hook("farewell", "post-delete"))
	r := w.declare("app", "targetNamespace: "+target.Namespace)
	r.awaitCondition("Ready=False InstallFailed", "spec.install.createNamespace")
	r.edit("install: {createNamespace: true}").ready(1).edit("values: {value: two}").ready(2)

	status := r.get().Status
	h.Want(w.Env, "the release", status.History[0].Namespace+"/"+status.History[0].Name, target.Namespace+"/"+target.Namespace+"-app")
	h.Want(w.Env, "the storage", status.StorageNamespace, w.Namespace)
	w.WantText(w.Helm("get", "values", target.Namespace+"-app"), "value: two")
	h.Want(w.Env, "records in the target", target.Release(target.Namespace+"-app").History(), "")
	settings := h.Read[corev1.ConfigMap](target, "settings")
	h.Want(w.Env, "the object's release", settings.Annotations["meta.helm.sh/release-namespace"], target.Namespace)

	r.remove().wantHistory("").awaitPosted("InstallFailed InstallSucceeded UpgradeSucceeded UninstallSucceeded")
	w.WantText(w.receiver.Events("app")[3].Message, "Helm uninstall succeeded", "-app.v2 with chart")
	target.WantStarted("migrate migrate farewell")
	h.Want(w.Env, "the object", target.Value("settings"), "absent")

	// A create that a dead replica had sent lands only now.
	late := applyv1.ConfigMap(settings.Name, target.Namespace).WithLabels(settings.Labels).WithAnnotations(settings.Annotations)
	w.Must(h.Client.Apply(t.Context(), late, client.FieldOwner("helm")))
	w.Eventually("the tombstone to undo it", func() bool { return target.Value("settings") == "absent" })
}

func TestAMovedReleaseStaysUntilItIsDeleted(t *testing.T) {
	w, _ := start(t)
	storage, name := w.namespace("storage"), strings.Repeat("long-", 11)+"name"
	w.push("1.0.0", h.ConfigMap("settings"), hook("farewell", "pre-delete"))
	r := w.declare(name, "storageNamespace: "+storage).ready(1).wantHistory("1 deployed")
	h.Want(w.Env, "the shortened name", r.get().Status.History[0].Name, "long-long-long-long-long-long-long-long--a584695976e2")

	r.edit("{releaseName: other, values: {value: two}}").awaitCondition("Stalled=True ReleaseMoved", "/other")
	r.edit("{releaseName: null, storageNamespace: null}").awaitCondition("Stalled=True ReleaseMoved", "records in "+storage)
	h.Want(w.Env, "the value", w.Value("settings"), "none")
	r.edit("storageNamespace: " + storage).ready(2)
	r.edit("{targetNamespace: " + storage + ", storageNamespace: null}").awaitCondition("Stalled=True ReleaseMoved")

	r.remove().wantHistory("")
	w.WantStarted("farewell")
	h.Want(w.Env, "the object", w.Value("settings"), "absent")
}

func TestDeletingASecondHelmReleaseSparesTheRelease(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"))
	first := w.declare("app", "").ready(1)
	second := w.declare("second", "{releaseName: app, values: {value: two}}")
	second.awaitCondition("Ready=False InstallFailed", "belongs to HelmRelease "+w.Namespace+"/app")
	second.remove()
	first.ready(1).wantHistory("1 deployed")
	h.Want(w.Env, "the value", w.Value("settings"), "none")
}

func TestKubeConfigLeadsToTheCluster(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), hook("migrate", "pre-install"))
	r := w.declare("app", "kubeConfig: {secretRef: {name: remote}}")
	r.awaitCondition("Ready=False InstallFailed", "remote")
	proxy, path := w.ProxyTo(h.Cluster.Config)
	w.Kubectl("", "create", "secret", "generic", "remote", "--from-file=value.yaml="+path)
	r.ready(1).edit("kubeConfig: null").awaitCondition("Stalled=True ClusterChanged", "put kubeConfig back")
	r.edit("kubeConfig: {secretRef: {name: remote}}").ready(1).remove().wantHistory("")
	w.WantStarted("migrate")
	var verbs []string
	for _, request := range proxy.Requests() {
		if request.IsWrite() && request.Name == "settings" {
			verbs = append(verbs, request.Verb)
		}
	}
	h.Want(w.Env, "writes through the kubeconfig", strings.Join(verbs, " "), "apply delete")
}

func TestAnUninstallSparesASuccessorWithItsRecordsElsewhere(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), hook("farewell", "post-delete"))
	old, finish := w.declare("old", "{releaseName: app, storageNamespace: "+w.namespace("storage")+"}").ready(1), w.hold("farewell")
	w.Delete(old.stub())
	w.AwaitStart("farewell", 1)
	w.declare("new", "releaseName: app").ready(1)
	finish()
	old.await("deletion", func(object *helmv2.HelmRelease) bool { return object == nil })
	h.Want(w.Env, "the successor's object", w.Value("settings"), "none")
}

func TestAnUninstallDeletesWhatWasRestoredFromAnotherCluster(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"))
	r := w.declare("app", "").ready(1)
	w.Kubectl("", "annotate", "--overwrite", "configmap", "settings", "pawl.dev/created-under=999999999999")
	clock.Elapse(time.Second) // Timestamps have whole seconds.
	w.Delete(r.stub())
	r.await("deletion", func(object *helmv2.HelmRelease) bool { return object == nil })
	h.Want(w.Env, "the object", w.Value("settings"), "absent")
}

func TestAHookIsItsReleasesOwnWhereverTheRecordsAre(t *testing.T) {
	w, _ := start(t)
	const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, annotations: {%s}}\n"
	w.push("1.0.0", h.Files{"settings.yaml": fmt.Sprintf(settings, "helm.sh/hook: pre-install")})
	r := w.declare("app", "{storageNamespace: "+w.namespace("storage")+", upgrade: {disableTakeOwnership: true}}").ready(1)
	w.push("2.0.0", h.Files{"settings.yaml": fmt.Sprintf(settings, "")})
	r.ready(2).wantHistory("1 superseded, 2 deployed")
}
