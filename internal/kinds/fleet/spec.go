package fleet

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
)

const (
	defaultBranch   = "master"
	defaultInterval = 15 * time.Second
	minInterval     = time.Second
)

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

func intervalOf(spec fleetv1.GitRepoSpec) time.Duration {
	interval, _ := time.ParseDuration(spec.PollingInterval)
	return max(cmp.Or(interval, defaultInterval), minInterval)
}

// refusal says why a GitRepo cannot be followed at all, or returns nil.
func (o Options) refusal(repo *fleetv1.GitRepo) error {
	if !o.serves(repo.Namespace) {
		return notServed(repo.Namespace)
	}
	if len(repo.Name) > validation.LabelValueMaxLength {
		return fmt.Errorf("the name becomes a label's value, so it can have at most %d characters; use a shorter one",
			validation.LabelValueMaxLength)
	}
	if _, err := time.ParseDuration(cmp.Or(repo.Spec.PollingInterval, "0")); err != nil {
		return fmt.Errorf("spec.pollingInterval %q is not a duration; write one such as 30s or 5m", repo.Spec.PollingInterval)
	}
	return nil
}

func notServed(namespace string) error {
	return fmt.Errorf("namespace %s is not one of Fleet's; add it to the controller's --fleet-namespaces", namespace)
}

// unsupported names the fields that are set and have no effect, or another than in Fleet.
func unsupported(spec fleetv1.GitRepoSpec) (warnings []string) {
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
