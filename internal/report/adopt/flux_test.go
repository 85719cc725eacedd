package adopt

import (
	"testing"

	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
)

func TestOnlyFluxsBuildIsTakenOffAVersion(t *testing.T) {
	const hexed = "1.0.0+0123456789ab"
	for name, test := range map[string]struct {
		version    string
		labelled   bool
		spec, from string
		want       string
	}{
		"Helm's own":              {hexed, false, "", "", hexed},
		"labels and a digest":     {hexed, true, "", "", "1.0.0"},
		"labels and a real build": {"1.0.0+up2.3", true, "", "", "1.0.0+up2.3"},
		"the history's digest":    {hexed, false, "{}", "sha256:0123456789abcdef", "1.0.0"},
		"digests are not tracked": {hexed, true, "{}", "sha256:ffff456789abcdef", hexed},
		"from a repository":       {hexed, true, "chart: {spec: {sourceRef: {kind: HelmRepository}}}", "", hexed},
		"from a commit":           {hexed, true, "chart: {spec: {reconcileStrategy: Revision}}", "", "1.0.0"},
		"with files of values":    {"1.0.0+3", true, "chart: {spec: {valuesFiles: [big.yaml]}}", "", "1.0.0"},
	} {
		var keeper *helmv2.HelmRelease
		if test.spec != "" {
			keeper = &helmv2.HelmRelease{}
			keeper.Status.History = []helmv2.Snapshot{{ChartVersion: test.version, OCIDigest: test.from}}
			if err := yaml.Unmarshal([]byte(test.spec), &keeper.Spec); err != nil {
				t.Fatal(err)
			}
		}
		if got := publishedVersion(test.version, keeper, test.labelled); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
