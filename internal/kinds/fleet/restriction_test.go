package fleet

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

func TestRules(t *testing.T) {
	const fine = "<nil>"
	for _, test := range []struct{ name, restrictions, policies, spec, want string }{
		{"none", "", "", "serviceAccount: any", fine},
		{"lists add up", "{allowedServiceAccounts: [a]}", "{allowedServiceAccounts: [b]}", "serviceAccount: b", fine},
		{"an account that is not listed", "{allowedServiceAccounts: [a]}", "", "serviceAccount: b",
			`spec.serviceAccount "b"; use one of ["a"]`},
		{"no account", "{allowedServiceAccounts: [a]}", "", "", fine},
		{"a required account", "", "{requireServiceAccount: true}", "", "requires spec.serviceAccount"},
		{"a default meets the requirement", "", "{requireServiceAccount: true, gitRepo: {defaultServiceAccount: a}}", "", fine},
		{"the first restriction's default is checked",
			"{metadata: {name: z}, defaultClientSecretName: b}, {metadata: {name: m}, defaultClientSecretName: a}",
			"{gitRepo: {defaultClientSecretName: b, allowedClientSecretNames: [b]}}", "", `spec.clientSecretName "a"`},
		{"no namespace", "{allowedTargetNamespaces: [a]}", "", "", "requires spec.targetNamespace"},
		{"another namespace", "{allowedTargetNamespaces: [a]}", "", "targetNamespace: b", `spec.targetNamespace "b"`},
		{"a selector", "{allowedTargetNamespaces: [a], allowedTargetNamespaceSelector: {}}",
			"", "targetNamespace: a", "not supported"},
		{"a restriction matches a part", "{allowedRepoPatterns: [example]}", "", "repo: git.example.com", fine},
		{"a policy matches the whole", "", "{gitRepo: {allowedRepoPatterns: ['git|example']}}",
			"repo: git.example.com", "allows spec.repo"},
		{"a pattern as plain text", "", "{gitRepo: {allowedRepoPatterns: ['c++']}}", "repo: c++", fine},
		{"a broken pattern", "{allowedRepoPatterns: ['(']}", "", "repo: any", "is not valid"},
	} {
		var given struct {
			Restrictions []fleetv1.GitRepoRestriction
			Policies     []fleetv1.Policy
			Spec         fleetv1.GitRepoSpec
		}
		text := fmt.Appendf(nil, "{restrictions: [%s], policies: [%s], spec: {%s}}", test.restrictions, test.policies, test.spec)
		if err := yaml.UnmarshalStrict(text, &given); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(rulesOf(given.Restrictions, given.Policies).gitRepos.refusal(given.Spec))
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestOnlyPoliciesBindHelmOps(t *testing.T) {
	const fine = "<nil>"
	restrictions := []fleetv1.GitRepoRestriction{{AllowedServiceAccounts: []string{"git"}, AllowedTargetNamespaces: []string{"git"}}}
	for _, test := range []struct{ name, policy, spec, want string }{
		{"no rule", "gitRepo: {allowedRepoPatterns: [git]}", "serviceAccount: any, helm: {repo: any}", fine},
		{"an account", "allowedServiceAccounts: [a]", "serviceAccount: git", `no Policy allows spec.serviceAccount "git"`},
		{"a GitRepo's default", "requireServiceAccount: true, gitRepo: {defaultServiceAccount: a}", "",
			"requires spec.serviceAccount"},
		{"its own default", "requireServiceAccount: true, helmOp: {defaultServiceAccount: a}", "", fine},
		{"a default is checked", "helmOp: {defaultHelmSecretName: a, allowedHelmSecretNames: [b]}", "", `spec.helmSecretName "a"`},
		{"part of a repository", "helmOp: {allowedHelmRepoPatterns: [example]}", "helm: {repo: example.com}", "spec.helm.repo"},
		{"a chart", "helmOp: {allowedChartPatterns: [web-.*]}", "helm: {chart: db}", "spec.helm.chart"},
		{"a registry has no chart", "helmOp: {allowedChartPatterns: [web]}", "helm: {repo: 'oci://a/b'}", fine},
		{"an archive elsewhere", "helmOp: {defaultHelmSecretName: a, allowedHelmRepoPatterns: ['https://a']}",
			"helm: {chart: 'https://b/x.tgz'}", "the repository of spec.helm.chart"},
		{"an archive elsewhere, and any chart", "helmOp: {allowedHelmRepoPatterns: ['https://a'], allowedChartPatterns: ['.*']}",
			"helm: {chart: 'https://a.b/x.tgz'}", "the repository of spec.helm.chart"},
		{"an archive in the repository", "helmOp: {allowedHelmRepoPatterns: ['https://a']}", "helm: {chart: 'https://a/x.tgz'}", fine},
		{"a target's registry", "helmOp: {allowedHelmRepoPatterns: ['https://a/.*']}",
			"helm: {chart: 'https://a/x.tgz'}, targets: [{helm: {chart: 'oci://b/x'}}]", "of spec.targets[0].helm.chart"},
		{"a target", "helmOp: {allowedHelmRepoPatterns: [a]}", "helm: {repo: a}, targets: [{}, {helm: {repo: b}}]",
			"spec.targets[1].helm.repo"},
	} {
		var given struct {
			Policies []fleetv1.Policy
			Spec     fleetv1.HelmOpSpec
		}
		text := fmt.Appendf(nil, "{policies: [{%s}], spec: {%s}}", test.policy, test.spec)
		if err := yaml.UnmarshalStrict(text, &given); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(rulesOf(restrictions, given.Policies).helmOps.refusal(given.Spec)); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}
