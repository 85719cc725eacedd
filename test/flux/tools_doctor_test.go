package flux

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/internal/devcluster/fluxside"
	"pawl.dev/pawl/internal/report/doctor"
	h "pawl.dev/pawl/test/internal/harness"
)

// postRendered is a chart that gives by itself what helm-controller makes of it, so that the helm CLI can stand in for that.
var postRendered = h.Files{"settings.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {helm.toolkit.fluxcd.io/name: {{ .Release.Name }}, helm.toolkit.fluxcd.io/namespace: {{ .Release.Namespace }} }
data: {version: {{ quote .Chart.Version }}, value: {{ .Values.value | default "none" }} }
`}

const helmControllerYAML = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-controller}
spec:
  replicas: %d
  selector: {matchLabels: {app: helm-controller}}
  template:
    metadata: {labels: {app: helm-controller}}
    spec: {containers: [{name: manager, image: flux, args: [--watch-all-namespaces, --enable-leader-election, %s]}]}
`

const kustomizationCRD = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kustomizations.kustomize.toolkit.fluxcd.io}
spec:
  group: kustomize.toolkit.fluxcd.io
  scope: Namespaced
  names: {kind: Kustomization, plural: kustomizations}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

const selfManaged = `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system}
status: {inventory: {entries: [{id: flux-system_helm-controller_apps_Deployment, v: v1}]}}
`

// fluxCluster has Flux in flux-system, and no CRD of Pawl's.
type fluxCluster struct {
	*h.Env
	remote *h.RemoteCluster
}

func (c fluxCluster) kubectl(stdin string, args ...string) {
	c.T.Helper()
	_, err := h.Run(stdin, h.Cluster.Tools.Kubectl, append(args, "--kubeconfig="+c.remote.Kubeconfig)...)
	c.Must(err)
}

func (c fluxCluster) applyToFlux(objects string) {
	c.T.Helper()
	c.kubectl(objects, "apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller",
		"-n", "flux-system", "-f", "-")
}

// declare leaves a HelmRelease as helm-controller does, with the release of archive unless that is "".
func (c fluxCluster) declare(name, spec, archive string) {
	c.T.Helper()
	c.kubectl(fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s}, spec: {interval: 1h, %s}}`,
		name, spec), "create", "-n", c.Namespace, "-f", "-")
	c.kubectl("", "patch", "hr", name, "-n", c.Namespace, "--subresource=status", "--type=merge", "-p", `{"status":{"conditions":[`+
		`{"type":"Ready","status":"True","reason":"InstallSucceeded","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
	if archive != "" {
		c.remote.Run(c.Env, h.Cluster.Tools.Helm4, "install", name, archive)
	}
}

func (c fluxCluster) pawl(code int, args ...string) string {
	c.T.Helper()
	stdout, stderr := pawl(c.Env, code, "", append(args, "-n", c.Namespace, "--kubeconfig="+c.remote.Kubeconfig)...)
	return stdout + stderr
}

func (c fluxCluster) doctor(code int, flags ...string) doctor.Report {
	c.T.Helper()
	args := []string{"doctor", "-n", c.Namespace, "--kubeconfig=" + c.remote.Kubeconfig}
	return decoded[doctor.Report](c.Env, code, append(args, flags...)...)
}

func (c fluxCluster) wantVerdicts(report doctor.Report, flags, verdicts string) {
	c.T.Helper()
	var got []string
	for _, forecast := range report.Takeover.HelmReleases {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s", forecast.Subject.Name, forecast.Verdict, forecast.Reason)))
	}
	h.Want(c.Env, "the flags", strings.Join(report.Takeover.Flags, " "), flags)
	h.Want(c.Env, "the verdicts", strings.Join(got, ", "), verdicts)
}

func (c fluxCluster) wantFindings(want ...doctor.Check) {
	c.T.Helper()
	var got []doctor.Check
	for _, finding := range c.doctor(3, "--forecast=false").Findings {
		got = append(got, finding.Check)
	}
	slices.Sort(got)
	h.Want(c.Env, "the findings", fmt.Sprint(got), fmt.Sprint(want))
}

func TestDoctorForecastsATakeoverAndThenWatchesOverIt(t *testing.T) {
	w := parallel(t)
	c := fluxCluster{w.Env, h.Remote(t, 0).Join(w.Env, "other")}
	crds, err := fluxside.CRDs()
	w.Must(err)
	c.kubectl(crds+kustomizationCRD, "apply", "--server-side", "-f", "-")
	c.kubectl(crds+kustomizationCRD, "wait", "--for=condition=Established", "-f", "-")
	c.kubectl("", "create", "namespace", "flux-system")

	sources, origin := fluxside.NewSources(t.Context(), c.remote.Client), digest.FromString("manifest")
	artifact := sources.Store("1.0.0@"+origin.String(), w.Archive("1.0.0", postRendered))
	c.applyToFlux(fluxService(w.Env, "source-controller", artifact.URL) + shutNamespace + selfManaged +
		fmt.Sprintf(helmControllerYAML, 1, "--feature-gates=OOMWatch=true"))
	offer := func(namespace, name, host, sum string) {
		offered := sourcev1.Artifact{URL: onService(artifact.URL, host), Digest: sum, Revision: artifact.Revision}
		w.Must(sources.Offer(t.Context(), sourcev1.OCIRepositoryKind, client.ObjectKey{Namespace: namespace, Name: name}, offered))
	}
	offer(w.Namespace, "app", "flux-system", artifact.Digest)
	offer(w.Namespace, "forged", "flux-system", digest.FromString("other").String())
	offer(w.Namespace, "stray", w.Namespace, artifact.Digest)
	offer("flux-system", "shared", "flux-system", artifact.Digest)

	version := "1.0.0+" + origin.Encoded()[:12]
	deployed := filepath.Join(t.TempDir(), "app.tgz")
	w.Must(os.WriteFile(deployed, w.Archive(version, postRendered), 0o600))
	from := func(source string) string { return "chartRef: {kind: OCIRepository, name: " + source + "}" }
	c.declare("same", from("app"), deployed)
	c.declare("edited", from("app")+", values: {value: new}", deployed)
	c.declare("forged", from("forged"), "")
	c.declare("lost", from("nothing"), "")
	c.declare("preserving", from("app")+", upgrade: {preserveValues: true}", "")
	c.declare("shared", from("shared, namespace: flux-system"), "")
	c.declare("stray", from("stray"), "")
	c.kubectl("", "rollout", "status", "deployment/source-controller", "-n", "flux-system")

	report := c.doctor(0)
	c.wantVerdicts(report, "--compat=flux --feature-gates=OOMWatch=true --flux-trust-all-namespaces",
		"edited NewRevision, forged Refused DigestMismatch, lost Refused SourceNotReady, preserving Refused SpecInvalid, "+
			"same NoRevision, shared NewRevision, stray Unknown SourceUnavailable")
	h.Want(w.Env, "what changes", fmt.Sprint(report.Takeover.HelmReleases[0].Changes), "[ConfigMap "+w.Namespace+"/edited]")
	w.WantText(c.pawl(0, "doctor"), "no revision   HelmRelease "+w.Namespace+"/same", "revision 1 differs",
		"pawl diff helmrelease/edited", "Kustomization flux-system/flux-system applies",
		"pawl manifests --compat=flux --feature-gates=OOMWatch=true --flux-trust-all-namespaces")

	// The other commands know whose it is, too.
	w.WantText(c.pawl(0, "get", "hr/same"), "Flux's helm-controller serves it, and reports Ready=True")
	w.WantText(c.pawl(0, "why", "same"), "before helm-controller has stopped", "pawl doctor")
	w.WantText(c.pawl(0, "history", "same"), version)
	w.WantText(c.pawl(0, "diff", "hr/same"), "would adopt revision 1 as it is")
	w.WantText(c.pawl(1, "rollback", "same"), "Flux's helm-controller serves", "would ignore pawl rollback")
	w.WantText(c.pawl(1, "wait", "--all"), "which Flux's helm-controller serves")
	w.WantText(c.pawl(0, "adopt"), "Skipped", "--compat=flux")
	w.WantText(c.pawl(0, "adopt", "same"), "--compat=flux", "version: 1.0.0\n")

	// A user who may read, and no more, learns what needs no chart.
	c.kubectl("", "create", "role", "reader", "-n", w.Namespace, "--verb=get,list", "--resource=*.*")
	c.kubectl("", "create", "rolebinding", "reader", "-n", w.Namespace, "--role=reader", "--user=reader")
	c.wantVerdicts(c.doctor(anyCode, "--as=reader", "--flux-trust-all-namespaces"), "--compat=flux --flux-trust-all-namespaces",
		"edited Unknown SourceUnavailable, forged Unknown SourceUnavailable, lost Refused SourceNotReady, "+
			"preserving Refused SpecInvalid, same Unknown SourceUnavailable, shared Unknown, stray Unknown SourceUnavailable")

	// Locked down, the releases act as an account that has no rights yet.
	c.applyToFlux(fmt.Sprintf(helmControllerYAML, 1, "--default-service-account=default"))
	c.kubectl("", "delete", "hr", "-n", w.Namespace, "edited", "forged", "lost", "preserving", "stray")
	const lockedDown = "--compat=flux --default-service-account=default"
	c.wantVerdicts(c.doctor(0), lockedDown, "same Refused Forbidden, shared Refused Forbidden")
	c.kubectl("", "create", "rolebinding", "deployer", "-n", w.Namespace, "--role=reader", "--serviceaccount="+w.Namespace+":default")
	c.wantVerdicts(c.doctor(0), lockedDown, "same NoRevision, shared Refused AccessDenied")

	// Pawl's pod is only simulated, so it writes no NetworkPolicy.
	installed, _ := pawl(w.Env, 0, "", "manifests", compat, "--image=pawl:1")
	c.kubectl(installed[strings.Index(installed, "apiVersion: v1\nkind: Namespace"):], "apply", "-f", "-")
	c.wantFindings(doctor.LockdownLost, doctor.FluxShut, doctor.OtherWriter)
	c.kubectl("", "scale", "deployment/helm-controller", "--replicas=0", "-n", "flux-system")
	c.kubectl("", "rollout", "status", "deployment/helm-controller", "-n", "flux-system")
	c.wantFindings(doctor.LockdownLost, doctor.FluxShut, doctor.HelmControllerReturns)
	c.applyToFlux(fmt.Sprintf(helmControllerYAML, 0, "--concurrent=4"))
	c.wantFindings(doctor.FluxShut)
}
