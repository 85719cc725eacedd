package e2e

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestLateWritesOfAnAbandonedUpgradeMissARevert(t *testing.T) {
	for verb, resource := range map[string]string{"delete": "persistentvolumeclaims", "apply": "configmaps"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			proxy, stale := startBehindProxy(e)
			e.Publish("1.0.0", h.ConfigMap("settings"), h.Claim("data"))
			e.Publish("2.0.0", h.ConfigMap("settings"))
			web := e.Declare("web", "{deleteData: true, values: {value: one}}").AwaitReady()
			claim := h.Read[corev1.PersistentVolumeClaim](e, "data").UID

			sent, deliver := make(chan struct{}), make(chan struct{})
			announce := sync.OnceFunc(func() { close(sent) })
			proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
				if request.IsWrite() && request.Verb == verb && request.Resource == resource {
					announce()
					return faultproxy.Hold(deliver)
				}
				return nil
			})
			web.Edit("{chart: {version: 2.0.0}, values: {value: two}}")
			<-sent
			stale.Kill()
			web.Edit("{chart: {version: 1.0.0}, values: {value: one}}")
			e.StartController()
			web.AwaitReady().WantHistory("1 superseded, 2 failed, 3 deployed")
			close(deliver)
			e.Must(proxy.Drain(t.Context()))

			after := h.Read[corev1.PersistentVolumeClaim](e, "data")
			h.Want(e, "the claim is as it was", after != nil && after.UID == claim && after.DeletionTimestamp == nil, true)
			h.Want(e, "value", e.Value("settings"), "one")
		})
	}
}

func TestStaleHistoryDoesNotLetADeletionSkipItsUninstall(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings", "helm.sh/resource-policy: keep"), h.Job("backup", h.Hook("pre-delete")))
	proxy, _ := startBehindProxy(e)
	stopped, resume := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(stopped) })
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.Verb == "get" && request.Resource == "releases" {
			announce() // It has read an empty history.
			return faultproxy.Hold(resume)
		}
		return nil
	})
	web := e.Declare("web", "")
	<-stopped
	other := e.StartController()
	web.AwaitReady()
	other.Kill()
	web.Delete()
	close(resume)
	web.AwaitGone()
	web.WantHistory("")
	e.WantStarted("backup")
}

func TestStaleHistoryDoesNotStartAnUninstallUnderARunningUpgrade(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")), h.Job("backup", h.Hook("pre-delete")))
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()
	stopped, resume := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(stopped) })
	var rewroteFirst atomic.Bool
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		switch {
		case request.Verb == "get" && request.Resource == "releases":
			announce() // It has read a history that ends at revision 1.
			return faultproxy.Hold(resume)
		case request.Verb == "update" && request.Name == "sh.helm.release.v1.web.v1":
			rewroteFirst.Store(true)
		}
		return nil
	})
	finish := hold(e, "migrate")
	web.Edit("values: {again: true}")
	<-stopped
	other := e.StartController()
	e.AwaitStart("migrate", 1)
	other.Kill()
	web.Delete()
	close(resume)
	finish()
	web.AwaitGone()
	e.WantStarted("migrate backup")
	if rewroteFirst.Load() {
		t.Error("revision 1 was marked as uninstalling, although revision 2 was the head")
	}
}

func TestAdoptionSeesAChangedValueBesideARandomOne(t *testing.T) {
	for values, history := range map[string]string{
		"{user: old, host: a, hook: a, unused: 1}": "1 deployed",
		"{user: new, host: a, hook: a}":            "1 superseded, 2 deployed",
		"{user: old, host: b, hook: a}":            "1 superseded, 2 deployed",
		"{user: old, host: a, hook: b}":            "1 superseded, 2 deployed",
	} {
		t.Run(values, func(t *testing.T) {
			e, _ := start(t)
			chart := e.Publish("1.0.0",
				h.Job("backup-{{ .Values.hook }}", h.Hook("pre-delete")), h.Files{"mixed.yaml": `apiVersion: v1
kind: Secret
metadata: {name: mixed}
stringData:
  config: "user={{ .Values.user }} cookie={{ randAlphaNum 8 }} at={{ now | unixEpoch }}"
  certificate: {{ (genSelfSignedCertWithKey .Values.host nil nil 1 (genPrivateKey "ecdsa")).Cert | quote }}
`})
			e.Helm("install", "web", chart, "--set=user=old,host=a,hook=a")
			e.Declare("web", "values: "+values).AwaitReady().WantHistory(history)
		})
	}
}

func TestReinstallKeepsAHookClaim(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Claim("data", h.Hook("pre-install")...))
	web := e.Declare("web", "").AwaitReady()
	claim := h.Read[corev1.PersistentVolumeClaim](e, "data").UID
	e.Helm("uninstall", "web")
	web.AwaitHistory("1 deployed")
	h.Want(e, "the claim's UID", h.Read[corev1.PersistentVolumeClaim](e, "data").UID, claim)
}

func TestFinishedHookPodDoesNotHoldAClaimAgainstDeletion(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Claim("data"),
		h.Pod("chown", h.Hook("post-install"), "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"))
	e.Declare("web", "deleteData: true").AwaitReady().Delete().AwaitGone()
	h.Want(e, "the claim is gone", h.Read[corev1.PersistentVolumeClaim](e, "data") == nil, true)
}

func TestOrphaningAnUninstallThatDeletedNothingRestoresTheRelease(t *testing.T) {
	e, _ := start(t)
	group := e.Namespace + ".example"
	e.Publish("1.0.0", h.Files{"crd.yaml": h.CRD(group, "v1")})
	web := e.Declare("web", "").AwaitReady()
	e.Eventually("a Widget", func() bool {
		_, err := h.Run("{apiVersion: "+group+"/v1, kind: Widget, metadata: {name: theirs}}",
			h.Cluster.Tools.Kubectl, "create", "-n", e.Namespace, "-f", "-")
		return err == nil
	})
	web.Delete().AwaitStalled("CRDInUse")
	web.Edit("deletionPolicy: Orphan").AwaitGone()
	web.WantHistory("1 deployed")
}

func TestOrphanedOperationIsFinishedFirst(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("web"), h.Job("migrate", h.Hook("pre-install")))
	release := hold(e, "migrate")
	web := e.Declare("web", "{deletionPolicy: Orphan, values: {image: broken}}")
	e.AwaitStart("migrate", 1)
	web.Delete().AwaitMessage("migrate")
	release()
	web.AwaitGone()
	web.WantHistory("1 deployed")
}

func TestRollbackHookWaitsForAHookThatTimedOut(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("up", h.Hook("pre-upgrade")), h.Job("down", h.Hook("pre-rollback")))
	release := hold(e, "up")
	web := e.Declare("web", "onFailure: {action: Rollback}").AwaitReady()
	web.Edit("{timeout: 5s, values: {value: two}}").AwaitCondition("Reconciling", "JobStillRunning")
	e.WantStarted("up")
	web.Edit("timeout: 5m")
	release()
	web.AwaitMessage("rolled back")
	e.WantStarted("up down")
}

func TestSlowPreDeleteHookGetsMoreTimeInARetry(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("backup", h.Hook("pre-delete")))
	release := hold(e, "backup")
	web := e.Declare("web", "timeout: 1s").AwaitReady()
	web.Delete().AwaitStalled("HookFailed")
	e.AwaitStart("backup", 1)
	web.Edit("timeout: 5m")
	e.Pawl("retry", "web")
	web.AwaitMessage("waiting for pre-delete hook")
	release()
	web.AwaitGone()
	e.WantStarted("backup")
}

func TestPostDeleteHookThatTimesOutCannotReachALaterRelease(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("wipe", h.Hook("post-delete")))
	hold(e, "wipe")
	web := e.Declare("web", "timeout: 3s").AwaitReady()
	web.Delete().AwaitGone()
	e.WantText(web.AwaitEvent("HookFailed"), "timed out")
	pods := e.Kubectl("", "get", "pods", "--field-selector=status.phase=Running", "-o", "name")
	h.Want(e, "running pods and Jobs", e.Kubectl("", "get", "jobs", "-o", "name")+pods, "")
}

func TestSecretWithARecordsNameIsReported(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("sh.helm.release.v1.web.v1")})
	e.WantText(e.Declare("web", "").AwaitStalled("RecordUnreadable"), "sh.helm.release.v1.web.v1", "restore its labels")
}

func TestCRDWhoseNamesAreTakenIsReported(t *testing.T) {
	e, _ := start(t)
	first := h.CRD(e.Namespace+".example", "v1")
	e.Kubectl(first, "apply", "-f", "-")
	e.Kubectl("", "wait", "--for=condition=Established", "crd/widgets."+e.Namespace+".example")
	e.Publish("1.0.0", h.Files{"crds/second.yaml": strings.ReplaceAll(first, "widgets", "gadgets")})
	e.WantText(e.Declare("web", "").AwaitStalled("ObjectRejected"), "already in use")
}

func TestHelmRollbackOverAPendingRevisionEndsIt(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Deployment("web"))
	web := e.Declare("web", "").AwaitReady()
	web.Edit("values: {image: broken}").AwaitMessage("waiting for Deployment")
	e.Helm("rollback", "web", "1")
	web.AwaitHistory("1 superseded, 2 failed, 3 deployed").AwaitCondition("Drifted", "")
}
