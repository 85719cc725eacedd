package e2e

import (
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestForgedMarksGetNothingDeleted(t *testing.T) {
	e, _ := start(t)
	defer hold(e, "")()
	pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "job"}}}
	job := func(name string, suspend bool) *batchv1.Job {
		return &batchv1.Job{
			ObjectMeta: e.Meta(name), Spec: batchv1.JobSpec{Suspend: &suspend, Template: corev1.PodTemplateSpec{Spec: pod}},
		}
	}
	victims := []client.Object{
		job("running", false), job("queued", true), job("rewritten", true), &corev1.Pod{ObjectMeta: e.Meta("bare"), Spec: pod},
	}
	for _, victim := range victims {
		e.Create(victim)
	}
	e.Patch(victims[2], `{"spec": {"template": {"metadata": {"annotations": {"pawl.dev/gated": "true"}}}}}`)
	e.Patch(victims[3], `{"metadata": {"annotations": {"pawl.dev/run": "{\"format\": 1, `+
		`\"namespace\": \"not/one\", \"release\": \"no name\"}"}}}`)
	for _, victim := range victims {
		e.Patch(victim,
			`{"metadata": {"labels": {"pawl.dev/held": "true"}, "annotations": {"pawl.dev/gated": "true", "pawl.dev/ttl": "0"}}}`)
	}
	for _, victim := range victims {
		var stands bool
		e.Eventually("the sweeper to see "+victim.GetName(), func() bool {
			victim.SetLabels(nil)
			stands = e.Get(client.ObjectKeyFromObject(victim), victim) && victim.GetDeletionTimestamp() == nil
			return !stands || victim.GetLabels()["pawl.dev/held"] == ""
		})
		h.Want(e, victim.GetName()+" stands", stands, true)
	}
	h.Want(e, "the Job expires", h.Read[batchv1.Job](e, "running").Spec.TTLSecondsAfterFinished != nil, false)
}

func TestRecordWithTheForgedMarksOfAClaimIsNotDeleted(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	chart := e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Helm("install", "web", chart)
	const name = "sh.helm.release.v1.web.v1"
	e.Patch(&corev1.Secret{ObjectMeta: e.Meta(name)}, `{"metadata": {
		"labels": {"status": "pending-install", "pawl.dev/stamp": "1", "pawl.dev/revision": "1", "pawl.dev/owner-kind": "File"},
		"annotations": {"pawl.dev/operation": "{\"format\": 1, \"verb\": \"install\", \"step\": \"claim\"}"}}}`)
	proxy, _ := startBehindProxy(e)
	e.Eventually("the sweeper to have judged it, and to look again", func() bool {
		looks := slices.DeleteFunc(proxy.Requests(), func(request faultproxy.Request) bool {
			return request.Verb != "list" || request.Resource != "secrets" || request.Namespace != e.Namespace
		})
		return len(looks) > 1 || h.Read[corev1.Secret](e, name) == nil
	})
	h.Want(e, "the record stands", h.Read[corev1.Secret](e, name) != nil, true)
}
