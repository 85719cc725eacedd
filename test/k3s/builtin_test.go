package k3s

import (
	"context"
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// holdLease does what helm-controller does at its start, and returns what it does at its end.
func holdLease(e *h.Env) (giveUp func()) {
	lease := &coordinationv1.Lease{ObjectMeta: e.Meta("helm-controller-lock"), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("server-1"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
	}}
	e.Create(lease)
	return func() { e.Patch(lease, `{"spec":{"holderIdentity":"","leaseDurationSeconds":1}}`) }
}

func (c chart) awaitOtherWriter() (message string) {
	c.e.T.Helper()
	c.await("OtherWriter", func(object *helmv1.HelmChart) bool {
		stalled := condition(object, v1alpha1.ConditionStalled)
		message = stalled.Message
		return stalled.Status == metav1.ConditionTrue && stalled.Reason == "OtherWriter"
	})
	return message
}

func TestChartsAreLeftToARunningHelmControllerUntilItStops(t *testing.T) {
	e := prepare(t)
	archive := e.Publish("1.0.0", own, h.Job("{{ .Release.Name }}-migrate", h.Hook("pre-upgrade")))
	e.Helm("install", "web", archive)
	e.Helm("install", "going", archive)
	web, made := inherit(e, "web", "set: {value: edited}")
	made = append(made, leaveFinishedJob(e, "helm-install-web"))
	going, _ := inherit(e, "going", "")
	e.Delete(going.stub())
	stop := holdLease(e)
	e.StartController(k3s)

	fresh := declare(e, "fresh", "")
	declare(e, "handed", "", annotated(helmv1.ManagedByAnnotation, helmv1.ManagedByPawl)).awaitReady()
	for _, one := range []chart{web, going, fresh} {
		e.WantText(one.awaitOtherWriter(), "helm-controller still runs, on server-1", "stop it")
	}
	for _, one := range []chart{web, going} {
		left := one.wantHistory("1 deployed").get()
		h.Want(e, "finalizers", fmt.Sprint(left.Finalizers), "["+helmv1.BuiltInFinalizer+"]")
		h.Want(e, "jobName", left.Status.JobName, "helm-install-"+one.name)
		h.Want(e, "JobCreated", condition(left, helmv1.ConditionJobCreated).Reason, "Job created")
		h.Want(e, "Failed", condition(left, helmv1.ConditionFailed).Status, metav1.ConditionFalse)
	}
	fresh.wantHistory("")
	wantExisting(e, made, true)
	advice, _ := h.Run("", h.Pawl, "doctor", "--namespace="+e.Namespace)
	e.WantText(advice, "other-writer", "helm-controller still runs")

	stop()
	web.awaitRevision(2).wantHistory("1 superseded, 2 deployed")
	fresh.awaitRevision(1)
	going.awaitGone().wantHistory("")
	wantExisting(e, made, false)
	e.WantStarted("helm-install-web web-migrate")
}

func TestWhatAReturningHelmControllerDeploysIsAdopted(t *testing.T) {
	e := prepare(t)
	archive := e.Publish("1.0.0", own)
	e.Helm("install", "web", archive)
	web, _ := inherit(e, "web", "")
	e.StartController(k3s)
	web.awaitRevision(1)

	stop := holdLease(e)
	job := leaveFinishedJob(e, "helm-install-web")
	web.edit("set: {value: edited}").awaitOtherWriter()
	h.Want(e, "a deletion would wait for Pawl", slices.Contains(web.get().Finalizers, v1alpha1.Finalizer), false)
	e.Helm("upgrade", "web", archive, "--set-string=value=edited")

	stop()
	web.awaitRevision(2).wantHistory("1 superseded, 2 deployed")
	h.Want(e, "the Job exists", e.Get(e.Key(job.Name), job), false)
}

func TestAServersCommandLineShowsWhetherItsControllerIsOn(t *testing.T) {
	e := prepareAlone(t)
	e.Publish("1.0.0", own)
	nodes := &corev1.NodeList{}
	e.Must(h.Client.List(context.Background(), nodes))
	restart := func(program, arguments string) {
		e.Patch(&nodes.Items[0], `{"metadata":{"annotations":{"k3s.io/node-args":null,"rke2.io/node-args":null}}}`)
		if program != "" {
			e.Patch(&nodes.Items[0], fmt.Sprintf(`{"metadata":{"annotations":{"%s.io/node-args":%q}}}`, program, arguments))
		}
	}
	t.Cleanup(func() { restart("", "") })
	restart("k3s", `["server","--disable-helm-controller","false"]`)
	e.StartController(k3s)
	web := declare(e, "web", "")
	e.WantText(web.awaitOtherWriter(), "of k3s is still on, on server "+nodes.Items[0].Name, "disable-helm-controller: true")
	// An edit spares the wait for Pawl's next look.
	e.Patch(&nodes.Items[0], `{"metadata":{"annotations":{"rke2.io/node-args":"[\"server\"]","k3s.io/node-args":null}}}`)
	web.edit("timeout: 8m").awaitMessage("--compat=rke2").wantHistory("")
	restart("k3s", `["server","--disable-helm-controller","true"]`)
	web.edit("timeout: 9m").awaitRevision(1)
}

func TestAJobThatComesBackShowsAControllerOnAServerThatIsNoNode(t *testing.T) {
	e := prepare(t)
	e.Helm("install", "web", e.Publish("1.0.0", own))
	web, _ := inherit(e, "web", "")
	e.StartController(k3s)
	web.awaitRevision(1)

	job := leaveFinishedJob(e, "helm-install-web")
	web.patchStatus(`{jobName: helm-install-web, conditions: [{type: JobCreated, status: "True", reason: Job created}]}`)
	e.WantText(web.edit("set: {value: edited}").awaitOtherWriter(), "has made Job helm-install-web")
	web.wantHistory("1 deployed")
	h.Want(e, "the Job", h.Read[batchv1.Job](e, job.Name).UID, job.UID)
	e.Kubectl("", "delete", "job", job.Name)
	web.awaitRevision(2)
}
