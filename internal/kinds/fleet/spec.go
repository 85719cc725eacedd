package fleet

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds/webhook"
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

// Webhook lets a signed push make a GitRepo look for a new commit.
var Webhook = webhook.Kind{
	NewList: func() client.ObjectList { return &fleetv1.GitRepoList{} },
	Subscription: func(object client.Object) webhook.Subscription {
		spec := object.(*fleetv1.GitRepo).Spec
		return webhook.Subscription{
			URL: spec.Repo, Ref: refOf(spec), Secret: spec.WebhookSecret, Keys: []string{"github", "gitlab", "gogs", "bitbucket-server", "token"},
		}
	},
}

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
	return source.Ref{Git: &v1alpha1.GitSource{URL: spec.Repo, Ref: refOf(spec)}, InsecureSkipTLSVerify: spec.InsecureSkipTLSVerify}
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
		return fmt.Errorf("the name becomes a label's value, so it can have at most %d characters; use a shorter one", validation.LabelValueMaxLength)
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
	for _, field := range []struct {
		set     bool
		warning string
	}{
		{spec.DeleteNamespace, "spec.deleteNamespace is not supported: delete the namespace yourself, or put it in a bundle"},
		{spec.OCIRegistrySecret != "", "spec.ociRegistrySecret has no effect: Pawl stores no bundles"},
		{spec.ImageScanInterval != "", "spec.imageScanInterval is not supported: Pawl scans no images"},
		{spec.ImageScanCommit != nil && *spec.ImageScanCommit != fleetv1.ImageScanCommit{}, "spec.imageScanCommit is not supported: Pawl never writes to a repository"},
		{spec.Revision != "" && spec.Branch != "", "spec.branch has no effect beside spec.revision"},
		{spec.HelmSecretName+spec.HelmSecretNameForPaths != "" && spec.HelmRepoURLRegex == "", "no credentials are sent to chart repositories until spec.helmRepoURLRegex says where they may go"},
	} {
		if field.set {
			warnings = append(warnings, field.warning)
		}
	}
	return warnings
}
