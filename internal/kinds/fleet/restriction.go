package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// rules are the GitRepoRestrictions and Policies of a namespace, added up. An empty list allows anything.
type rules struct {
	gitRepos gitRepoRules
	helmOps  helmOpRules
	bundles  bundle.Policy
}

// commonRules are those that each kind has its own of.
type commonRules struct {
	// givenBy names the kinds that they come from.
	givenBy                       string
	defaultAccount, defaultSecret string
	accounts, secrets             []string
	repos                         patterns
	requireAccount                bool
}

type gitRepoRules struct {
	commonRules
	namespaces []string
	// unsupported refuses every GitRepo, since to ignore a limit would widen a tenant's rights.
	unsupported error
}

type helmOpRules struct {
	commonRules
	charts patterns
}

// pattern allows an address that equals text or matches expression.
type pattern struct{ text, expression string }

type patterns []pattern

// How much of an address a pattern must match.
const (
	anyPart = "%s"
	whole   = "^(?:%s)$"
)

func (p *patterns) add(format string, texts []string) {
	for _, text := range texts {
		*p = append(*p, pattern{text, fmt.Sprintf(format, text)})
	}
}

// readRules takes a kind whose CRD is not installed to have no objects.
func readRules(ctx context.Context, from client.Reader, namespace string) (rules, error) {
	var restrictions fleetv1.GitRepoRestrictionList
	var policies fleetv1.PolicyList
	for _, list := range []client.ObjectList{&restrictions, &policies} {
		if err := from.List(ctx, list, client.InNamespace(namespace)); ignoreAbsentKind(err) != nil {
			return rules{}, fmt.Errorf("read the GitRepoRestrictions and Policies: %w", err)
		}
	}
	return rulesOf(restrictions.Items, policies.Items), nil
}

// rulesOf takes each default from the first object that has it, by name, and restrictions before policies.
func rulesOf(restrictions []fleetv1.GitRepoRestriction, policies []fleetv1.Policy) (r rules) {
	slices.SortFunc(restrictions, func(a, b fleetv1.GitRepoRestriction) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(policies, func(a, b fleetv1.Policy) int { return cmp.Compare(a.Name, b.Name) })
	git, helm := &r.gitRepos, &r.helmOps
	git.givenBy, helm.givenBy = "GitRepoRestriction or Policy", "Policy"
	addForGit := func(given fleetv1.GitRepoRules, accounts []string, format string) {
		git.add(given.DefaultServiceAccount, given.DefaultClientSecretName, accounts, given.AllowedClientSecretNames)
		git.repos.add(format, given.AllowedRepoPatterns)
	}
	for _, restriction := range restrictions {
		addForGit(restriction.GitRepoRules, restriction.AllowedServiceAccounts, anyPart)
		git.namespaces = append(git.namespaces, restriction.AllowedTargetNamespaces...)
		if restriction.AllowedTargetNamespaceSelector != nil {
			git.unsupported = fmt.Errorf("GitRepoRestriction %s has allowedTargetNamespaceSelector, which is not supported; "+
				"replace it with allowedTargetNamespaces", restriction.Name)
		}
	}
	var requireAccount, mayCreate bool
	for _, policy := range policies {
		addForGit(policy.GitRepo, policy.AllowedServiceAccounts, whole)
		given := policy.HelmOp
		helm.add(given.DefaultServiceAccount, given.DefaultHelmSecretName, policy.AllowedServiceAccounts, given.AllowedHelmSecretNames)
		helm.repos.add(whole, given.AllowedHelmRepoPatterns)
		helm.charts.add(whole, given.AllowedChartPatterns)
		requireAccount, mayCreate = requireAccount || policy.RequireServiceAccount, mayCreate || policy.AllowNamespaceCreation
	}
	git.requireAccount, helm.requireAccount = requireAccount, requireAccount
	r.bundles = bundle.Policy{ServiceAccounts: helm.accounts, NoNamespaceCreation: requireAccount && !mayCreate}
	return r
}

func (r *commonRules) add(defaultAccount, defaultSecret string, accounts, secrets []string) {
	r.defaultAccount, r.defaultSecret = cmp.Or(r.defaultAccount, defaultAccount), cmp.Or(r.defaultSecret, defaultSecret)
	r.accounts, r.secrets = append(r.accounts, accounts...), append(r.secrets, secrets...)
}

// fill reports whether it changed either field.
func (r commonRules) fill(account, secret *string) bool {
	before := [2]string{*account, *secret}
	*account, *secret = cmp.Or(*account, r.defaultAccount), cmp.Or(*secret, r.defaultSecret)
	return before != [2]string{*account, *secret}
}

// applyDefaults reports whether it changed the spec.
func (r gitRepoRules) applyDefaults(spec *fleetv1.GitRepoSpec) bool {
	return r.fill(&spec.ServiceAccount, &spec.ClientSecretName)
}

func (r helmOpRules) applyDefaults(spec *fleetv1.HelmOpSpec) bool {
	return r.fill(&spec.ServiceAccount, &spec.HelmSecretName)
}

// refusal says which rule a spec breaks once it has its defaults, or returns nil.
func (r gitRepoRules) refusal(spec fleetv1.GitRepoSpec) error {
	r.applyDefaults(&spec)
	switch {
	case r.unsupported != nil:
		return r.unsupported
	case spec.TargetNamespace == "" && len(r.namespaces) > 0:
		return fmt.Errorf("a GitRepoRestriction requires spec.targetNamespace; set it to one of %q", r.namespaces)
	}
	return cmp.Or(
		r.unlisted("spec.targetNamespace", spec.TargetNamespace, r.namespaces),
		r.checkAccount(spec.ServiceAccount),
		r.unlisted("spec.clientSecretName", spec.ClientSecretName, r.secrets),
		r.unmatched("spec.repo", spec.Repo, r.repos))
}

// refusal also covers the charts of the targets, where Fleet does not look: they could take a Policy's Secret anywhere.
func (r helmOpRules) refusal(spec fleetv1.HelmOpSpec) error {
	r.applyDefaults(&spec)
	checkChart := func(at string, helm *fleetv1.HelmOptions) error {
		if helm == nil {
			return nil
		}
		return cmp.Or(
			r.unmatched(at+".helm.repo", helm.Repo, r.repos),
			r.unmatched(at+".helm.chart", helm.Chart, r.charts),
			r.checkAddress(at+".helm.chart", helm.Chart))
	}
	err := cmp.Or(
		r.checkAccount(spec.ServiceAccount),
		r.unlisted("spec.helmSecretName", spec.HelmSecretName, r.secrets),
		checkChart("spec", spec.Helm))
	for i, target := range spec.Targets {
		err = cmp.Or(err, checkChart(fmt.Sprintf("spec.targets[%d]", i), target.Helm))
	}
	return err
}

// checkAddress holds a chart that is an address to the patterns for repositories, which it would otherwise get around.
// An archive also passes if its folder would as a repository.
func (r helmOpRules) checkAddress(field, chart string) error {
	if !strings.Contains(chart, "://") {
		return nil
	}
	allowed := func(address string) bool { return r.unmatched(field, address, r.repos) == nil }
	if folder, _ := path.Split(chart); strings.HasPrefix(chart, "http") && (allowed(folder) || allowed(folder[:len(folder)-1])) {
		return nil
	}
	return r.unmatched("the repository of "+field, chart, r.repos)
}

func (r commonRules) checkAccount(account string) error {
	if account == "" && r.requireAccount {
		return errors.New("a Policy requires spec.serviceAccount; set it")
	}
	return r.unlisted("spec.serviceAccount", account, r.accounts)
}

func (r commonRules) unlisted(field, value string, allowed []string) error {
	if value == "" || len(allowed) == 0 || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("no %s allows %s %q; use one of %q", r.givenBy, field, value, allowed)
}

// unmatched does not quote the address, which may hold a password.
func (r commonRules) unmatched(field, address string, allowed patterns) error {
	if address == "" || len(allowed) == 0 {
		return nil
	}
	var texts []string
	var invalid error
	for _, pattern := range allowed {
		matches, err := regexp.MatchString(pattern.expression, address)
		if matches || pattern.text == address {
			return nil
		}
		if texts = append(texts, pattern.text); err != nil {
			invalid = fmt.Errorf("%s matches none of the allowed patterns, and %q among them is not valid: %w; correct it",
				field, pattern.text, err)
		}
	}
	return cmp.Or(invalid, fmt.Errorf("no %s allows %s; make it match one of %q", r.givenBy, field, texts))
}

// admit gives an owner its defaults, and reports whether it may be followed.
func (s *service) admit(ctx context.Context, from client.Reader, owner *Owner) (bool, error) {
	r, err := readRules(ctx, from, owner.Namespace)
	if err != nil || owner.breach(r) != nil {
		return false, err
	}
	if !owner.lacksDefaults(r) {
		return true, nil
	}
	goOn, err := owner.takeDefaults(ctx, s, r)
	s.notes.write(owner, func(n *note) { n.defaulted = owner.secrets() })
	return goOn, err
}
