package standalone

import (
	"testing"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
)

func TestARefusalOfTheUserIsNoForecast(t *testing.T) {
	intent := &release.Intent{Rights: release.Rights{Account: cluster.Account{Namespace: "apps", Name: "deployer"}}}
	for refusal, want := range map[string]bool{
		`User "system:serviceaccount:apps:deployer" cannot list resource "secrets"`:         false,
		`User "system:serviceaccount:ci:runner" cannot get resource "secrets"`:              true,
		`serviceaccounts "deployer" is forbidden: User "ann" cannot impersonate resource x`: true,
	} {
		if got := userIsRefused(intent, fault.Transient(release.ReasonForbidden, "%s", refusal)); got != want {
			t.Errorf("%s: got %t", refusal, got)
		}
	}
}
