package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// rules are the GitRepoRestrictions and Policies of a namespace, added up. An empty list allows anything.
type rules struct {
	defaultAccount, defaultSecret string
	accounts, secrets, namespaces []string
	repos                         []repoPattern
	requireAccount                bool
	// unsupported refuses every GitRepo, since to ignore a limit would widen a tenant's rights.
	unsupported error
	bundles     bundle.Policy
}

// repoPattern allows an address that equals text or matches expression.
type repoPattern struct{ text, expression string }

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
	add := func(common fleetv1.GitRepoRules, accounts []string, patternFormat string) {
		r.defaultAccount = cmp.Or(r.defaultAccount, common.DefaultServiceAccount)
		r.defaultSecret = cmp.Or(r.defaultSecret, common.DefaultClientSecretName)
		r.accounts, r.secrets = append(r.accounts, accounts...), append(r.secrets, common.AllowedClientSecretNames...)
		for _, text := range common.AllowedRepoPatterns {
			r.repos = append(r.repos, repoPattern{text, fmt.Sprintf(patternFormat, text)})
		}
	}
	for _, restriction := range restrictions {
		add(restriction.GitRepoRules, restriction.AllowedServiceAccounts, "%s")
		r.namespaces = append(r.namespaces, restriction.AllowedTargetNamespaces...)
		if restriction.AllowedTargetNamespaceSelector != nil {
			r.unsupported = fmt.Errorf("GitRepoRestriction %s has allowedTargetNamespaceSelector, which is not supported; "+
				"replace it with allowedTargetNamespaces", restriction.Name)
		}
	}
	var mayCreate bool
	for _, policy := range policies {
		add(policy.GitRepo, policy.AllowedServiceAccounts, "^(?:%s)$")
		r.bundles.ServiceAccounts = append(r.bundles.ServiceAccounts, policy.AllowedServiceAccounts...)
		r.requireAccount, mayCreate = r.requireAccount || policy.RequireServiceAccount, mayCreate || policy.AllowNamespaceCreation
	}
	r.bundles.NoNamespaceCreation = r.requireAccount && !mayCreate
	return r
}

// applyDefaults reports whether it changed the spec.
func (r rules) applyDefaults(spec *fleetv1.GitRepoSpec) bool {
	account, secret := spec.ServiceAccount, spec.ClientSecretName
	spec.ServiceAccount, spec.ClientSecretName = cmp.Or(account, r.defaultAccount), cmp.Or(secret, r.defaultSecret)
	return spec.ServiceAccount != account || spec.ClientSecretName != secret
}

// admits reports whether a spec may be followed as it stands.
func (r rules) admits(spec fleetv1.GitRepoSpec) bool {
	return !r.applyDefaults(&spec) && r.refusal(spec) == nil
}

// refusal says which rule a spec breaks once it has its defaults, or returns nil.
func (r rules) refusal(spec fleetv1.GitRepoSpec) error {
	r.applyDefaults(&spec)
	switch {
	case r.unsupported != nil:
		return r.unsupported
	case spec.TargetNamespace == "" && len(r.namespaces) > 0:
		return fmt.Errorf("a GitRepoRestriction requires spec.targetNamespace; set it to one of %q", r.namespaces)
	case spec.ServiceAccount == "" && r.requireAccount:
		return errors.New("a Policy requires spec.serviceAccount; set it")
	}
	return cmp.Or(
		unlisted("targetNamespace", spec.TargetNamespace, r.namespaces),
		unlisted("serviceAccount", spec.ServiceAccount, r.accounts),
		unlisted("clientSecretName", spec.ClientSecretName, r.secrets),
		r.unmatched(spec.Repo))
}

func unlisted(field, value string, allowed []string) error {
	if value == "" || len(allowed) == 0 || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("no GitRepoRestriction or Policy allows spec.%s %q; use one of %q", field, value, allowed)
}

// unmatched does not quote the address, which may hold a password.
func (r rules) unmatched(address string) error {
	var texts []string
	var invalid error
	for _, pattern := range r.repos {
		matches, err := regexp.MatchString(pattern.expression, address)
		if matches || pattern.text == address {
			return nil
		}
		if texts = append(texts, pattern.text); err != nil {
			invalid = fmt.Errorf("spec.repo matches none of allowedRepoPatterns, and %q among them is not valid: %w; correct it",
				pattern.text, err)
		}
	}
	if invalid != nil || len(texts) == 0 {
		return invalid
	}
	return fmt.Errorf("no GitRepoRestriction or Policy allows spec.repo; use an address that matches one of %q", texts)
}

// admit reports whether a GitRepo may be polled.
// It writes the defaults into the spec, as Fleet does, and the new generation is then admitted.
func (s *service) admit(ctx context.Context, from client.Reader, repo *fleetv1.GitRepo) (bool, error) {
	r, err := readRules(ctx, from, repo.Namespace)
	if err != nil || r.refusal(repo.Spec) != nil {
		return false, err
	}
	if r.admits(repo.Spec) {
		return true, nil
	}
	return false, edit(ctx, s.Live, repo, func(repo *fleetv1.GitRepo) { r.applyDefaults(&repo.Spec) })
}
