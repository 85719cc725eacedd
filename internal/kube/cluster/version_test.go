package cluster

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyAnOlderKubernetesIsReported(t *testing.T) {
	for version, old := range map[string]bool{
		"v1.28.15+k3s1": true, "v1.9.0": true, "v1.29.0-eks-5e0fdde": false, "v1.34.3": false, "unknown": false,
	} {
		if err := CheckVersion(version); (err != nil) != old {
			t.Errorf("%s: got %v", version, err)
		}
	}
}

func TestChartAndManualStateTheOldestKubernetes(t *testing.T) {
	for path, want := range map[string]string{
		"deploy/chart/Chart.yaml": `kubeVersion: ">=` + OldestKubernetes + `.0-0"`,
		"README.md":               "Kubernetes " + OldestKubernetes + " or later",
		"docs/guides/install.md":  "Kubernetes " + OldestKubernetes + " or later",
	} {
		if text, err := os.ReadFile("../../../" + path); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q: %v", path, want, err)
		}
	}
}
