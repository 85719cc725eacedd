package observer_test

import (
	"testing"

	"pawl.dev/pawl/internal/devcluster/fluxside"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

// The helm CLI plays a controller that ignores both options.
func TestIgnoredOptionsOfAHelmReleaseAreCaught(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	crds, err := fluxside.CRDs()
	e.Must(err)
	e.Kubectl(crds, "apply", "--server-side", "-f", "-")
	e.Kubectl(crds, "wait", "--for=condition=Established", "-f", "-")
	s := observe(e, observer.HelmReleases)
	declare := func(values string) {
		e.Kubectl(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app}, spec: {
			interval: 1h, chartRef: {kind: OCIRepository, name: probe}, values: `+values+`,
			upgrade: {cleanupOnFail: true}, uninstall: {keepHistory: true}}}`, "apply", "--server-side", "-f", "-")
	}
	declare("{value: v1}")
	e.Helm("install", "app", "probe", "--repo", e.Repo.URL, "--set=value=v1")

	declare("{value: v2, pruned: true, gauge: true}")
	_, err = helm("upgrade", "app", "probe", "--repo", e.Repo.URL, "--namespace", e.Namespace,
		"--set=value=v2,pruned=true,gauge=true", "--wait", "--timeout=1s")
	h.Want(e, "whether the upgrade failed", err != nil, true)
	s.wantCaught(observer.LeavesNone, "revision 2 failed without deleting ConfigMap only-v2")

	e.Helm("uninstall", "app")
	e.Kubectl("", "delete", "helmrelease", "app")
	s.wantCaught(observer.AsDeclared, "the history was to be kept")
}
