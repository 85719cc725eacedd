package native

import (
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
)

func TestAGitReposReleaseHasFleetsRulesWithoutSayingSo(t *testing.T) {
	for repo, want := range map[string]bool{"shop": true, "": false} {
		declared := &v1alpha1.Release{Spec: v1alpha1.ReleaseSpec{Chart: v1alpha1.Chart{Git: &v1alpha1.GitSource{}}}}
		declared.Labels = map[string]string{"fleet.cattle.io/repo-name": repo}
		if got := specOf(declared).Chart.Git.FleetRules; got != want || declared.Spec.Chart.Git.FleetRules {
			t.Errorf("of GitRepo %q: got %t, and the declaration has %t", repo, got, declared.Spec.Chart.Git.FleetRules)
		}
	}
}
