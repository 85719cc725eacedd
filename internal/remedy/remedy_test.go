package remedy

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestNoRemedyNamesAFieldThatItsKindLacks(t *testing.T) {
	chart := []string{
		GiveLogin, GiveAuthority, GiveClientCert, PassLogin, PlainHTTP, PollLess, PinDigest, SetRepo, SetName, SetVersion,
		SkipSchema, TakeOwnership, ForceConflicts, Recreate, DeleteData, OtherAccount, Orphan, SkipPreflight,
	}
	fleet := slices.Concat(chart, []string{DeleteCRDs, CreateNamespace, MarkOptional, KubeConfigKey},
		slices.Collect(maps.Values(Dependency)))
	foreign := regexp.MustCompile(`secretRef|passCredentials|onImmutable|deleteData|deleteCRDsInUse|serviceAccountName|` +
		`deletionPolicy|preflight|optional|git\.|set (digest|repo|name|version|plainHTTP|takeOwnership|forceConflicts|skipSchema)`)
	for kind, c := range map[string]struct {
		own    Vocabulary
		advice []string
	}{
		"HelmChart": {HelmChart, chart}, "Chart": {K0sChart, chart}, "k0s.yaml": {K0sConfig, chart}, "fleet.yaml": {FleetChart, fleet},
		"HelmRelease": {HelmRelease, []string{SkipSchema, TakeOwnership, Recreate, DeleteCRDs, DeleteData, Orphan, SkipPreflight}},
		"HelmOp":      {HelmOp, slices.Concat(chart, []string{DeleteCRDs, CreateNamespace, MarkOptional, KubeConfigKey})},
		"GitRepo":     {FleetGit, slices.Concat(fleet, []string{GiveSSHKey, GiveHostKey, SetGitRef, GitURL})},
	} {
		for _, advice := range c.advice {
			// A message is reworded each time that it is passed on.
			if got := c.own.Reword("cause; " + advice); foreign.MatchString(got) || c.own.Reword(got) != got ||
				!strings.HasPrefix(got, "cause; ") {
				t.Errorf("%s: %q becomes %q, and then %q", kind, advice, got, c.own.Reword(got))
			}
		}
	}
}
