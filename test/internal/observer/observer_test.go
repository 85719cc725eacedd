package observer_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

func TestMain(m *testing.M) { h.Main(m) }

// scene is a release that Pawl has installed and upgraded, and that the observer has found sound.
type scene struct {
	*h.Env
	*observer.Subject
	release    *h.Release
	controller *h.Controller
}

// observe moves e to a new namespace, with the observer's chart on offer.
func observe(e *h.Env, kind observer.Declarations) *scene {
	watching, err := observer.Start(e.T.Context(), h.Cluster.Config, h.Cluster.Node, kind)
	e.Must(err)
	e.Namespace += "-observed"
	s := &scene{Env: e, Subject: watching.Observe(e.Namespace)}
	e.CreateNamespace(e.Namespace)
	e.Repo.Add("probe", "1.0.0", sourcetest.Archive(e.T, observer.Chart()))
	return s
}

func newScene(t *testing.T, values observer.Values) *scene {
	t.Parallel()
	s := observe(h.New(t), observer.Releases)
	s.controller = s.StartController()
	spec := func(value string) string {
		values.Value = value
		text, _ := json.Marshal(values)
		return "{chart: {name: probe}, waitForJobs: true, values: " + string(text) + "}"
	}
	s.release = s.Declare("app", spec("v1")).AwaitReady().Edit(spec("v2")).AwaitReady()
	s.wantSound()
	return s
}

func (s *scene) wantSound() {
	s.T.Helper()
	if err := s.AwaitQuiet(s.T.Context(), h.Patience); err != nil {
		s.T.Fatalf("%v\n%s", err, s.Timeline(300))
	}
}

// wantCaught waits for the observer to report a violation whose detail has part.
func (s *scene) wantCaught(promise observer.Promise, part string) {
	s.T.Helper()
	if !h.Poll(func() bool {
		found, _ := errors.AsType[observer.Violations](s.AwaitQuiet(s.T.Context(), 0))
		return slices.ContainsFunc(found, func(v observer.Violation) bool {
			return v.Promise == promise && strings.Contains(v.Detail, part)
		})
	}) {
		s.T.Fatalf("want a breach of %q with %q, got: %v\n%s", promise, part, s.Judge(), s.Timeline(300))
	}
}

func helm(args ...string) (string, error) { return h.Run("", h.Cluster.Tools.Helm4, args...) }

func TestASoundLifePasses(t *testing.T) {
	s := newScene(t, observer.Values{
		Hooks: true, UndoHooks: true, Job: true, Pruned: true, Claim: true, HookClaim: true, CRD: true,
	})
	s.Must(s.CheckHelm(helm))
	s.release.Edit("{onFailure: {action: Rollback}, values: {value: v3, fail: true}}")
	s.wantSound()
	h.Want(s.Env, "history", s.History(), "1 superseded, 2 superseded, 3 failed, 4 deployed")
	s.release.Delete()
	s.wantSound()
	s.Must(s.CheckHelm(helm))
	h.Want(s.Env, "operations", s.Operations(), 5)
	s.WantText(s.Timeline(1000), "node starts pod post-delete", "pending-rollback")
}

func TestARepeatedHookIsCaught(t *testing.T) {
	s := newScene(t, observer.Values{Hooks: true})
	hooks := strings.Split(s.Helm("get", "hooks", "app"), "---")
	s.Kubectl("", "delete", "job", "before")
	job := slices.IndexFunc(hooks, func(hook string) bool { return strings.Contains(hook, "kind: Job") })
	s.Kubectl(hooks[job], "create", "-f", "-")
	s.wantCaught(observer.StartsOnce, "before (rendered for revision 2 with value v2) started 2 times for 1 operations")
}

func TestAnExtraRevisionAndItsSkippedHooksAreCaught(t *testing.T) {
	s := newScene(t, observer.Values{Hooks: true})
	s.controller.Kill()
	s.Helm("upgrade", "app", "probe", "--repo", s.Repo.URL, "--reuse-values", "--no-hooks")
	s.wantCaught(observer.OneRevision, "revision 3, with value v2, answers no change")
	s.wantCaught(observer.StartsOnce, "before (rendered for revision 3 with value v2) was due 1 times and started 0 times")
}

func TestGoingOnPastAnUnhealthyGaugeIsCaught(t *testing.T) {
	s := newScene(t, observer.Values{})
	s.release.Edit("{wait: false, waitForJobs: false, values: {value: v3, gauge: true}}")
	s.wantCaught(observer.Resumes, "revision 3 went on although its gauge was unhealthy")
}

func TestLeaksAreCaught(t *testing.T) {
	s := newScene(t, observer.Values{Pruned: true})
	pruned := &corev1.ConfigMap{ObjectMeta: s.Meta("only-v1")}
	s.Create(pruned)
	s.wantCaught(observer.LeavesNone, "ConfigMap only-v1 has leaked")

	s.Patch(pruned, `{"metadata": {"finalizers": ["pawl.dev/outcome"]}}`)
	s.Delete(pruned)
	s.wantCaught(observer.LeavesNone, "ConfigMap only-v1 is stuck in deletion")

	s.Create(&batchv1.Job{ObjectMeta: s.Meta("copy"), Spec: batchv1.JobSpec{Suspend: new(true), Template: corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "job"}},
		},
	}}})
	s.wantCaught(observer.LeavesNone, "Job copy is a copy that never started")
}

func TestDamageIsCaught(t *testing.T) {
	s := newScene(t, observer.Values{Claim: true})
	s.controller.Kill()
	s.Delete(&corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("data")})
	s.wantCaught(observer.KeepsData, "PersistentVolumeClaim data was deleted under revision 2")

	password := &corev1.Secret{ObjectMeta: s.Meta("password")}
	s.Patch(password, `{"stringData": {"password": "from another render"}}`)
	s.wantCaught(observer.AsDeclared, "Secret password is not as revision 2 has it")
	s.Patch(password, `{"metadata": {"labels": {"test.pawl.dev/value": "v1"}}}`)
	s.wantCaught(observer.AsDeclared, "written over a later revision's object")

	s.Patch(&s.release.Records()[0], `{"metadata": {"labels": {"status": "deployed"}}}`)
	s.wantCaught(observer.OrdinaryHelm, "Helm cannot use Secret sh.helm.release.v1.app.v1")
}

func TestAClaimThatIsKeptTakenUpAndThenGivenUpPasses(t *testing.T) {
	s := newScene(t, observer.Values{Claim: true})
	for _, edit := range []string{"values: {value: v3, claim: null, calim: true}", "values: {value: v4, claim: true}"} {
		s.release.Edit(edit).AwaitReady()
		s.wantSound()
	}
	s.release.Edit("{deleteData: true, values: {value: v5, claim: null}}").AwaitReady()
	s.wantSound()
	h.Want(s.Env, "the tally", s.Tally(), observer.Tally{Kept: 1, TakenUp: 1, Deleted: 1})
}

func TestMistreatmentOfAKeptClaimIsCaught(t *testing.T) {
	s := newScene(t, observer.Values{Claim: true})
	s.release.Edit("deleteData: true").AwaitReady() // Consent that is withdrawn excuses nothing.
	s.release.Edit("{deleteData: false, values: {value: v3, claim: null, calim: true}}").AwaitReady()
	s.wantSound()
	s.controller.Kill()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("data")}
	s.Patch(claim, `{"metadata": {"labels": {"pawl.dev/kept": null}}}`)
	s.wantCaught(observer.LeavesNone, "kept without the label")
	s.Patch(claim, `{"metadata": {"annotations": {"meta.helm.sh/release-name": null}}}`)
	s.wantCaught(observer.NeedsConsent, "kept without the ownership marks")
	s.Delete(claim)
	s.wantCaught(observer.NeedsConsent, "PersistentVolumeClaim data was bound, and was deleted without consent")
}

func TestAControllerThatSparesDataByDoingNothingIsCaught(t *testing.T) {
	s := newScene(t, observer.Values{Claim: true})
	s.controller.Kill()
	s.release.Annotate("pawl.dev/rollback", "1@"+string(s.release.Records()[1].UID))
	s.wantCaught(observer.AsDeclared, "the rollback from revision 2 to revision 1 has not happened")
	s.release.Edit("values: {value: v3, claim: null, calim: true}")
	s.wantCaught(observer.AsDeclared, "revision 2 has the values")
	s.release.Delete()
	s.wantCaught(observer.LeavesNone, "Release app is stuck in deletion")
}

func TestAnInstallOverLostRecordsIsCaught(t *testing.T) {
	s := newScene(t, observer.Values{})
	s.controller.Kill()
	s.ExpectLossOfRecords()
	for _, record := range s.release.Records() {
		s.Delete(&record)
	}
	s.Helm("install", "app", "probe", "--repo", s.Repo.URL, "--set=value=v2")
	s.wantCaught(observer.StartsOnce, "revision 1 installs a running release again")
}

func TestItSharesNoCodeWithTheEngine(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range strings.Fields(string(output)) {
		ours := strings.HasPrefix(path, "pawl.dev/") || strings.HasPrefix(path, "helm.sh/")
		if ours && path != "pawl.dev/pawl/test/internal/observer" && path != "pawl.dev/pawl/internal/devcluster/node" {
			t.Errorf("the observer depends on %s", path)
		}
	}
}
