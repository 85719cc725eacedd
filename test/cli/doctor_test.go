package cli

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/report/doctor"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// wantFindings checks the report on the test's namespace, given as a line "CHECK KIND NAME" for each finding.
func wantFindings(e *h.Env, want string, flags ...string) []doctor.Finding {
	e.T.Helper()
	code := 3
	if want == "" {
		code = 0
	}
	report := decoded[doctor.Report](e, code, append([]string{"doctor"}, flags...)...)
	var lines []string
	for _, finding := range report.Findings {
		lines = append(lines, fmt.Sprint(finding.Check, " ", finding.Subject.Kind, " ",
			strings.ReplaceAll(finding.Subject.Name, e.Namespace, "NS")))
	}
	h.Want(e, "findings", strings.Join(lines, "\n"), strings.TrimSpace(want))
	return report.Findings
}

// paste runs the commands of findings in a shell.
func paste(e *h.Env, findings ...doctor.Finding) {
	e.T.Helper()
	tools := e.T.TempDir()
	e.Must(os.Symlink(h.Cluster.Tools.Helm4, filepath.Join(tools, "helm")))
	e.Must(os.Symlink(h.Cluster.Tools.Kubectl, filepath.Join(tools, "kubectl")))
	for _, finding := range findings {
		_, err := h.Run("", "/bin/sh", "-ec", fmt.Sprintf("PATH=%q\n%s", tools, strings.Join(finding.Commands, "\n")))
		e.Must(err)
	}
}

// killHelm runs a helm command until its hook has started.
func killHelm(e *h.Env, hook string, args ...string) {
	process, err := child.Start(h.Command(h.Cluster.Tools.Helm4, append(args, "--namespace="+e.Namespace)...))
	e.Must(err)
	defer process.Kill()
	e.AwaitStart(hook, 1)
}

// editRecord replaces text in a release's first record, as if another Helm or cluster had made it.
func editRecord(e *h.Env, release, old, replacement string) {
	record := h.Read[corev1.Secret](e, "sh.helm.release.v1."+release+".v1")
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record.Data["release"])))
	e.Must(err)
	plain, err := io.ReadAll(unpacked)
	e.Must(err)
	edited := base64.StdEncoding.EncodeToString(bytes.ReplaceAll(plain, []byte(old), []byte(replacement)))
	e.Patch(record, fmt.Sprintf(`{"stringData": {"release": %q}}`, edited))
}

func TestDoctorFreesStuckReleasesWithoutLosingData(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	defer hold(e, "hook")()
	own := h.ConfigMap(`"{{ .Release.Name }}"`)
	plain := e.Publish("1.0.0", own)
	hooked := h.Job(`"hook-{{ .Release.Name }}"`, h.Hook("post-install,post-upgrade"))
	e.Helm("install", "back", plain)
	e.Helm3("install", "grown", plain)
	wantFindings(e, "", "--stuck-after=0")

	second := e.Publish("2.0.0", own, hooked)
	killHelm(e, "hook-back", "upgrade", "back", second, "--set=value=new")
	killHelm(e, "hook-first", "install", "first", second)
	killHelm(e, "hook-grown", "upgrade", "grown", e.Publish("3.0.0", own, hooked, h.Claim("data")))
	e.WantText(exits(e, 0, "doctor"), "may still be running", "no problems")

	paste(e, wantFindings(e, "stuck-pending release back\nstuck-pending release first\nstuck-pending release grown",
		"--stuck-after=0")...)
	wantFindings(e, "", "--stuck-after=0")
	h.Want(e, "the value after going back", e.Value("back"), "none")
	claim := h.Read[corev1.PersistentVolumeClaim](e, "data")
	h.Want(e, "the claim is kept", claim != nil && claim.DeletionTimestamp == nil, true)
}

func TestDoctorFindsBadRecordsAndWritesNothing(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	own := h.ConfigMap(`"{{ .Release.Name }}"`)
	plain := e.Publish("1.0.0", own, h.Files{"secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: '{{ .Release.Name }}'}
stringData: {password: hunter2-hunter2}
`})
	e.Helm("install", "old", e.Publish("2.0.0", h.Deployment("old")))
	editRecord(e, "old", "apps/v1", "extensions/v1beta1")
	e.Helm("install", "garbled", plain)
	editRecord(e, "garbled", "password: hunter2", "password: *hunter2")
	e.Create(&corev1.Secret{
		ObjectMeta: e.Meta("sh.helm.release.v1.junk.v1"), StringData: map[string]string{"release": "hunter2!"},
	})
	e.Kubectl("", "label", "secret", "sh.helm.release.v1.junk.v1", "owner=helm", "name=junk", "version=1", "status=deployed")
	noise := make([]byte, 660<<10)
	_, _ = rand.Read(noise)
	_, err := h.Run("", "env", "HELM_DRIVER=configmap", h.Cluster.Tools.Helm4, "install", "large",
		e.Publish("3.0.0", own, h.Files{"files/noise": string(noise)}), "-n", e.Namespace)
	e.Must(err)

	proxy, kubeconfig := e.Proxy()
	wantFindings(e, "removed-api release old\nrecord-near-limit release large\n"+
		"unreadable-record release garbled\nunreadable-record release junk", kubeconfig)
	text := exits(e, 3, "doctor", kubeconfig)
	e.WantText(strings.Join(strings.Fields(text), " "),
		"extensions/v1beta1 Deployment (now apps/v1)", "4 Helm releases", "4 problems")
	wantNoText(e, text, "hunter2")
	wantNoWrites(e, proxy)
}

func TestDoctorFindsWhatK3sLeaves(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Must(installEveryCRD())
	chart := e.Publish("1.0.0", h.ConfigMap(`"{{ .Release.Name }}"`))
	e.Helm("install", "live", chart, "--labels=helmcharts.helm.cattle.io/configHash=A1")
	e.Helm("install", "labelled", chart, "--labels=helmcharts.helm.cattle.io/configHash=A1")
	e.Helm3("install", "gone", chart)
	e.Helm("install", "kept", chart)
	e.Helm("uninstall", "kept", "--keep-history")
	const binding = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
  metadata: {name: helm-$NS-NAME, annotations: {objectset.rio.cattle.io/owner-gvk: "helm.cattle.io/v1, Kind=HelmChart"}},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
    subjects: [{kind: ServiceAccount, name: helm-NAME, namespace: $NS}]}
`
	e.Kubectl(strings.ReplaceAll(`
apiVersion: batch/v1
kind: Job
metadata: {name: helm-delete-gone, labels: {helmcharts.helm.cattle.io/chart: gone}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: helm, image: job}]}}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: live}, spec: {chart: app}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: kept}, spec: {chart: app}}
`+strings.ReplaceAll(binding, "NAME", "gone")+strings.ReplaceAll(binding, "NAME", "live"), "$NS", e.Namespace),
		"create", "-f", "-")

	findings := wantFindings(e, `
name-in-use HelmChart kept
leftover-delete-job Job helm-delete-gone
leftover-admin-binding ClusterRoleBinding helm-NS-gone
skipped-uninstall release gone
skipped-uninstall release labelled`)

	// Without the HelmCharts, what they own must not look abandoned.
	proxy, kubeconfig := e.Proxy()
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.Resource == "helmcharts" {
			return faultproxy.Status(403)
		}
		return nil
	})
	e.WantText(exits(e, 1, "doctor", kubeconfig), "Not checked: HelmCharts of all namespaces", "no problems")

	paste(e, findings[:3]...)
	wantFindings(e, "skipped-uninstall release labelled")
}

func TestDoctorFindsWhatK0sLeaves(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Must(installEveryCRD())
	e.Helm3("install", "db", e.Publish("1.0.0", h.Claim("data")))
	e.Kubectl(fmt.Sprintf(`{apiVersion: helm.k0sproject.io/v1beta1, kind: Chart, metadata: {name: %s},
  spec: {chartName: repo/app, releaseName: db, namespace: %[1]s}}`, e.Namespace), "create", "-n", "kube-system", "-f", "-")
	chart := []string{"charts.helm.k0sproject.io", e.Namespace, "-n", "kube-system"}
	e.Kubectl("", append([]string{"patch", "--subresource=status", "--type=merge",
		`--patch={"status": {"error": "can't install loadedChart: cannot re-use a name that is still in use"}}`}, chart...)...)

	// The same error comes when the name is really taken, and then the patch would hand over another's release.
	wantNoPatch := func(doubt string) {
		t.Helper()
		found := decoded[doctor.Report](e, 3, "doctor").Findings[0]
		e.WantText(found.Problem, doubt)
		h.Want(e, "the commands", strings.Join(found.Commands, "\n"), "helm history db -n "+e.Namespace)
	}
	wantNoPatch("k0s did not write")
	e.Kubectl("", "label", "secret", "sh.helm.release.v1.db.v1", "modifiedAt=1", "--overwrite", "--field-manager=k0s")
	e.Kubectl("", append([]string{"patch", "--type=merge", `--patch={"spec": {"chartName": "repo/other"}}`}, chart...)...)
	wantNoPatch("not the one in chartName")
	e.Kubectl("", append(
		[]string{"patch", "--type=merge", `--patch={"spec": {"chartName": "oci://registry.example/app:1.0.0"}}`}, chart...)...)
	e.Kubectl("{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: db}, spec: {chart: app}}", "create", "-f", "-")
	wantNoPatch("/db declares it too")
	e.Kubectl("", "delete", "helmchart/db")
	e.WantText(exits(e, 3, "doctor"), "kubectl patch")

	paste(e, wantFindings(e, "name-in-use Chart NS\nforced-upgrade-over-pvc Chart NS")...)
	h.Want(e, "the Chart",
		e.Kubectl("", append([]string{"get", "-o=jsonpath={.status.releaseName} {.spec.forceUpgrade}"}, chart...)...), "db false")

	e.Kubectl("", append([]string{"delete"}, chart...)...)
	wantFindings(e, "skipped-uninstall release db")
}

func TestDoctorPassesPawlsReleasesAndNamesWhatItMayNotRead(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Declare("web", "").AwaitReady()
	e.WantText(exits(e, 0, "doctor", "--stuck-after=0"), "1 Helm release of namespace", "no problems")
	e.WantText(exits(e, 1, "doctor", "-A", "--as=nobody"),
		"Not checked: Helm's records in Secrets of all namespaces: you may not read that", "-n")
}

func TestDoctorReadsEveryPage(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	const revisions = 520 // One page holds 500, and the head comes last by name.
	for revision := 1000; revision < 1000+revisions; revision++ {
		status := "superseded"
		if revision == 1000+revisions-1 {
			status = "pending-upgrade"
		}
		record := &corev1.ConfigMap{
			ObjectMeta: e.Meta(fmt.Sprint("sh.helm.release.v1.long.v", revision)), Data: map[string]string{"release": "e30="},
		}
		record.Labels = map[string]string{
			"owner": "helm", "name": "long", "version": fmt.Sprint(revision), "status": status, "modifiedAt": "1",
		}
		e.Create(record)
	}
	e.WantText(wantFindings(e, "stuck-pending release long")[0].Commands[0], "HELM_DRIVER=configmap helm rollback long 1518 ")
}

func TestDoctorAndAdoptNeedNoCRD(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	bare := h.Remote(t, 0).Join(e, "bare")
	there := []string{"--kubeconfig=" + bare.Kubeconfig, "-A"}
	bare.Run(e, h.Cluster.Tools.Helm3, "install", "web", e.Publish("1.0.0", h.ConfigMap("settings")))
	e.WantText(exits(e, 0, append([]string{"doctor"}, there...)...), "of all namespaces, and found no problems.")
	e.WantText(exits(e, 0, append([]string{"adopt"}, there...)...), "kind: Release\nmetadata:\n  name: web\n")
}
