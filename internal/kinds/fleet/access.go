package fleet

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/yamlslip"
)

const (
	defaultGitSecret = "gitcredential"
	pathsKey         = "secrets-path.yaml"
	// caKey is where Pawl's sources look for a CA.
	caKey         = "ca.crt"
	knownHostsKey = "known_hosts"
)

// fleetKnownHosts is the ConfigMap that serves each SSH Secret without known_hosts.
var fleetKnownHosts = client.ObjectKey{Namespace: SystemNamespaces[0], Name: "known-hosts"}

type entries = map[string][]byte

// readsSecret also covers the Secrets that are derived for a GitRepo.
func readsSecret(repo *fleetv1.GitRepo, name string) bool {
	spec := repo.Spec
	named := []string{cmp.Or(spec.ClientSecretName, defaultGitSecret), spec.HelmSecretName, spec.HelmSecretNameForPaths}
	return slices.Contains(named, name) || strings.HasPrefix(name, derivedPrefix(repo))
}

func (s *service) readSecret(ctx context.Context, repo *fleetv1.GitRepo, field, name string) (entries, error) {
	var secret corev1.Secret
	if err := s.Live.Get(ctx, client.ObjectKey{Namespace: repo.Namespace, Name: name}, &secret); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s: %w; create it in namespace %s", field, err, repo.Namespace)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	return secret.Data, nil
}

// gitAccess is how a repository is reached.
type gitAccess struct {
	credentials source.Credentials
	entries     entries
	// secret holds those entries, unless some have been added. It is empty if there is none.
	secret string
	added  bool
}

func (a *gitAccess) add(key string, value []byte) {
	merged := entries{}
	maps.Copy(merged, a.entries)
	merged[key] = value
	a.entries, a.added = merged, true
}

func (s *service) gitAccess(ctx context.Context, repo *fleetv1.GitRepo) (access gitAccess, err error) {
	access.secret = cmp.Or(repo.Spec.ClientSecretName, defaultGitSecret)
	access.entries, err = s.readSecret(ctx, repo, "spec.clientSecretName", access.secret)
	switch {
	case apierrors.IsNotFound(err) && repo.Spec.ClientSecretName == "":
		access.secret = ""
	case err != nil:
		return access, err
	case access.entries["github_app_id"] != nil:
		return access, fmt.Errorf("the Secret %s is for a GitHub App, which is not supported; "+
			"use a token as password, or a deploy key", access.secret)
	}
	if len(repo.Spec.CABundle) > 0 {
		access.add(caKey, slices.Concat(repo.Spec.CABundle, []byte("\n"), access.entries[caKey]))
	}
	if len(access.entries[corev1.SSHAuthPrivateKey]) > 0 && len(access.entries[knownHostsKey]) == 0 {
		var known corev1.ConfigMap
		if err := s.Live.Get(ctx, fleetKnownHosts, &known); client.IgnoreNotFound(err) != nil {
			return access, fmt.Errorf("read Fleet's known hosts: %w", err)
		} else if text := known.Data[knownHostsKey]; text != "" {
			access.add(knownHostsKey, []byte(text))
		}
	}
	if access.credentials, err = source.CredentialsFromSecret(access.entries); err != nil {
		return access, fmt.Errorf("spec.clientSecretName or spec.caBundle: %w", err)
	}
	access.credentials = access.credentials.Within(egress.For(slices.Contains(s.Trust.Namespaces, repo.Namespace)))
	return access, nil
}

// helmLogin is Fleet's form of the credentials for a chart repository.
type helmLogin struct {
	Username           string `json:"username"`
	Password           string `json:"password"`
	CABundle           []byte `json:"caBundle"`
	SSHPrivateKey      []byte `json:"sshPrivateKey"`
	SSHKnownHosts      []byte `json:"sshKnownHosts"`
	InsecureSkipVerify bool   `json:"insecureSkipVerify"`
	BasicHTTP          bool   `json:"basicHTTP"`
}

// chartAccesses says how each bundle reaches its chart.
type chartAccesses struct {
	general bundle.ChartAccess
	byPath  map[string]bundle.ChartAccess
}

// of prefers the folder's own entry, then the first pattern in alphabetical order.
func (a chartAccesses) of(dir string) bundle.ChartAccess {
	if access, found := a.byPath[dir]; found {
		return access
	}
	for _, pattern := range slices.Sorted(maps.Keys(a.byPath)) {
		if matches, _ := path.Match(pattern, dir); matches {
			return a.byPath[pattern]
		}
	}
	return a.general
}

// chartAccesses copies the credentials for charts into Secrets that have Pawl's keys.
func (s *service) chartAccesses(ctx context.Context, repo *fleetv1.GitRepo) (accesses chartAccesses, err error) {
	if name := repo.Spec.HelmSecretNameForPaths; name != "" {
		stored, err := s.readSecret(ctx, repo, "spec.helmSecretNameForPaths", name)
		if err != nil {
			return accesses, err
		}
		logins, err := parseLogins(stored[pathsKey])
		if err != nil {
			return accesses, fmt.Errorf("spec.helmSecretNameForPaths: Secret %s: %w", name, err)
		}
		accesses.byPath = map[string]bundle.ChartAccess{}
		for pattern, login := range logins {
			if accesses.byPath[pattern], err = s.chartAccess(ctx, repo, "path "+pattern, login); err != nil {
				break
			}
		}
		return accesses, err
	}
	var stored entries
	if name := repo.Spec.HelmSecretName; name != "" {
		if stored, err = s.readSecret(ctx, repo, "spec.helmSecretName", name); err != nil {
			return accesses, err
		}
	}
	flag := func(key string) bool {
		set, _ := strconv.ParseBool(strings.TrimSpace(string(stored[key])))
		return set
	}
	accesses.general, err = s.chartAccess(ctx, repo, "charts", helmLogin{
		Username: string(stored["username"]), Password: string(stored["password"]), CABundle: stored["cacerts"],
		SSHPrivateKey: stored["ssh-privatekey"], SSHKnownHosts: stored[knownHostsKey],
		InsecureSkipVerify: flag("insecureSkipVerify"), BasicHTTP: flag("basicHTTP"),
	})
	return accesses, err
}

// parseLogins passes on no parser's error, since that may quote a password.
func parseLogins(text []byte) (logins map[string]helmLogin, err error) {
	if slip := yamlslip.Find(text); slip != nil {
		return nil, fmt.Errorf("key %s: %w", pathsKey, slip)
	}
	if yaml.Unmarshal(text, &logins) != nil || len(logins) == 0 {
		return nil, fmt.Errorf("key %s must be YAML that maps each bundle's folder to its username, password or caBundle",
			pathsKey)
	}
	return logins, nil
}

func (s *service) chartAccess(
	ctx context.Context, repo *fleetv1.GitRepo, purpose string, login helmLogin,
) (access bundle.ChartAccess, err error) {
	access = bundle.ChartAccess{PlainHTTP: login.BasicHTTP, InsecureSkipTLSVerify: login.InsecureSkipVerify}
	all := entries{caKey: login.CABundle, "ssh-privatekey": login.SSHPrivateKey, knownHostsKey: login.SSHKnownHosts}
	maps.DeleteFunc(all, func(_ string, value []byte) bool { return len(value) == 0 })
	if login.Username+login.Password != "" {
		all["username"], all["password"] = []byte(login.Username), []byte(login.Password)
	}
	if len(all) > 0 {
		access.Secret, err = s.deriveSecret(ctx, repo, purpose, all)
	}
	if len(login.CABundle) > 0 && err == nil {
		access.AnonymousSecret, err = s.deriveSecret(ctx, repo, "CA for "+purpose, entries{caKey: login.CABundle})
	}
	return access, err
}

func derivedPrefix(repo *fleetv1.GitRepo) string { return repo.Name + "-pawl-" }

// deriveSecret keeps a Secret that lives as long as the GitRepo. Its name follows from
// its purpose alone, so new credentials also reach the Releases that a rollout holds back.
func (s *service) deriveSecret(ctx context.Context, repo *fleetv1.GitRepo, purpose string, data entries) (string, error) {
	key := client.ObjectKey{Namespace: repo.Namespace, Name: derivedPrefix(repo) + string(records.DigestOf(purpose)[:10])}
	var secret corev1.Secret
	err := s.Live.Get(ctx, key, &secret)
	switch {
	case apierrors.IsNotFound(err):
		secret.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: labelledFor(repo)}
		secret.OwnerReferences, secret.Data = ownedBy(repo), data
		err = s.Live.Create(ctx, &secret)
	case err != nil:
	case !belongsTo(&secret, repo):
		err = fmt.Errorf("the Secret %s is not this GitRepo's, which needs the name; rename or delete it", key.Name)
	case !maps.EqualFunc(secret.Data, data, bytes.Equal) || !metav1.IsControlledBy(&secret, repo):
		secret.OwnerReferences, secret.Data = ownedBy(repo), data
		err = s.Live.Update(ctx, &secret)
	}
	return key.Name, err
}
