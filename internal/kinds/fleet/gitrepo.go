package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/remedy"
)

var gitRepos = &OwnerKind{
	crd:       optionalKind{bundle.KindGitRepo, "gitrepos"},
	NewObject: func() client.Object { return &fleetv1.GitRepo{} },
	NewList:   func() client.ObjectList { return &fleetv1.GitRepoList{} },
	Polling:   fleetv1.ConditionGitPolling, Source: "the repository",

	fleetsFinalizer: fleetv1.GitRepoFinalizer, updating: "GitUpdating", advice: remedy.FleetChart, retirement: retireDeployment,
}

const defaultBranch = "master"

var (
	fullHash  = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	shortHash = regexp.MustCompile(`^[0-9a-fA-F]{4,39}$`)
)

func refOf(spec fleetv1.GitRepoSpec) v1alpha1.GitRef {
	switch {
	case fullHash.MatchString(spec.Revision):
		return v1alpha1.GitRef{Commit: strings.ToLower(spec.Revision)}
	case spec.Revision != "":
		return v1alpha1.GitRef{Tag: spec.Revision}
	}
	return v1alpha1.GitRef{Branch: cmp.Or(spec.Branch, defaultBranch)}
}

func sourceOf(spec fleetv1.GitRepoSpec) source.Ref {
	git := &v1alpha1.GitSource{URL: spec.Repo, Ref: refOf(spec)}
	return source.Ref{Git: git, InsecureSkipTLSVerify: spec.InsecureSkipTLSVerify}
}

// gitRepo has a GitRepo's particulars.
type gitRepo struct{ *fleetv1.GitRepo }

func (g gitRepo) owner() *Owner {
	return &Owner{
		ObjectMeta: &g.ObjectMeta, Object: g.GitRepo, Kind: gitRepos, Paused: g.Spec.Paused,
		Status:      Status{g.Status.BundlesStatus, Revision{Commit: g.Status.Commit}, g.Status.ObservedGeneration},
		particulars: g, keepResources: g.Spec.KeepResources, address: g.Spec.Repo, ref: refOf(g.Spec),
		polls: !g.Spec.DisablePolling, pollingInterval: g.Spec.PollingInterval,
	}
}

func (g gitRepo) statusChange(to Status) (before, after any) {
	return g.Status, fleetv1.GitRepoStatus{
		BundlesStatus: to.BundlesStatus, ObservedGeneration: to.ObservedGeneration, Commit: to.Commit,
		UpdateGeneration: g.Spec.ForceSyncGeneration - 1,
	}
}

func (g gitRepo) breach(r rules) error { return r.gitRepos.refusal(g.Spec) }

func (g gitRepo) lacksDefaults(r rules) bool { return r.gitRepos.applyDefaults(new(g.Spec)) }

// takeDefaults writes them into the spec, as Fleet does, and the new generation is then admitted.
func (g gitRepo) takeDefaults(ctx context.Context, s *service, r rules) (bool, error) {
	return false, edit(ctx, s.Live, g.GitRepo, func(repo *fleetv1.GitRepo) { r.gitRepos.applyDefaults(&repo.Spec) })
}

func (g gitRepo) secrets() []string {
	return []string{cmp.Or(g.Spec.ClientSecretName, defaultGitSecret), g.Spec.HelmSecretName, g.Spec.HelmSecretNameForPaths}
}

func (gitRepo) namedReleases() []client.ObjectKey { return nil }

func (g gitRepo) unsupported() (warnings []string) {
	spec := g.Spec
	warnIf := func(set bool, warning string) {
		if set {
			warnings = append(warnings, warning)
		}
	}
	warnIf(spec.DeleteNamespace, "spec.deleteNamespace is not supported: delete the namespace yourself, or put it in a bundle")
	warnIf(spec.OCIRegistrySecret != "", "spec.ociRegistrySecret has no effect: Pawl stores no bundles")
	warnIf(spec.ImageScanInterval != "", "spec.imageScanInterval is not supported: Pawl scans no images")
	warnIf(spec.ImageScanCommit != nil && *spec.ImageScanCommit != fleetv1.ImageScanCommit{},
		"spec.imageScanCommit is not supported: Pawl never writes to a repository")
	warnIf(spec.Revision != "" && spec.Branch != "", "spec.branch has no effect beside spec.revision")
	warnIf(spec.HelmSecretName+spec.HelmSecretNameForPaths != "" && spec.HelmRepoURLRegex == "",
		"no credentials are sent to chart repositories until spec.helmRepoURLRegex says where they may go")
	return warnings
}

func (g gitRepo) resolve(ctx context.Context, s *service, since time.Time, hurried bool) (Revision, error) {
	access, err := s.gitAccess(ctx, g.GitRepo)
	if err != nil {
		return Revision{}, err
	}
	if hurried {
		access.credentials = access.credentials.Hurried(since)
	}
	commit, err := s.Fetcher.ResolveSince(ctx, sourceOf(g.Spec), access.credentials, since)
	if fault.ReasonOf(err) == source.ReasonChartNotFound && shortHash.MatchString(g.Spec.Revision) {
		return Revision{}, fmt.Errorf("spec.revision %s is not a tag; if it is a commit, write all 40 digits", g.Spec.Revision)
	}
	return Revision{Commit: commit}, remedy.FleetGit.Error(err)
}

func (g gitRepo) gather(ctx context.Context, s *service, at pin) (from inputs, err error) {
	access, err := s.gitAccess(ctx, g.GitRepo)
	if err != nil {
		return from, err
	}
	from = inputs{owner: g.owner(), base: bundle.Input{Repo: g.GitRepo, Commit: at.Commit, GitSecret: access.secret}}
	if from.bundles, err = g.scan(ctx, s, access, at); errors.Is(err, bundle.ErrNoBundles) {
		from.empty = err
	} else if err != nil {
		return from, err
	}
	if access.added {
		if from.base.GitSecret, err = s.deriveSecret(ctx, from.owner, "git", access.secret, access.entries); err != nil {
			return from, err
		}
	}
	from.charts, err = s.chartAccesses(ctx, from.owner, g.Spec)
	return from, err
}

// scan reads a commit's bundles once for each generation.
func (g gitRepo) scan(ctx context.Context, s *service, access gitAccess, at pin) ([]bundle.Bundle, error) {
	at.Refresh = ""
	if last := s.notes.read(g.owner()); last.scanned == at {
		return last.bundles, last.scanErr
	}
	files, err := s.Fetcher.Checkout(ctx, sourceOf(g.Spec), access.credentials, at.Commit)
	if err != nil {
		return nil, remedy.FleetGit.Error(err)
	}
	bundles, err := bundle.Discover(files, g.GitRepo)
	s.notes.write(g.owner(), func(n *note) { n.scanned, n.bundles, n.scanErr = at, bundles, err })
	return bundles, err
}
