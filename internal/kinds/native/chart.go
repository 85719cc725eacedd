package native

import (
	"cmp"
	"context"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

const (
	defaultInterval    = 10 * time.Minute
	defaultGitInterval = time.Minute
)

// SourceRef translates a declared chart. The result shares nothing with it.
func SourceRef(chart v1alpha1.Chart) source.Ref {
	return source.Ref{
		Repo: chart.Repo, Name: chart.Name, Version: chart.Version, URL: chart.URL, Digest: chart.Digest,
		Content: kinds.DecodeContent(chart.Content), Git: chart.Git.DeepCopy(),
		PlainHTTP: chart.PlainHTTP, InsecureSkipTLSVerify: chart.InsecureSkipTLSVerify, PassCredentials: chart.PassCredentials,
	}
}

// Interval is how often a chart's range, branch or tag is resolved again.
func Interval(chart v1alpha1.Chart) time.Duration {
	if chart.Git != nil {
		return durationOr(chart.Interval, defaultGitInterval)
	}
	return durationOr(chart.Interval, defaultInterval)
}

func setChart(spec *release.Spec, declared *v1alpha1.Release) {
	chart := declared.Spec.Chart
	spec.Chart, spec.Interval = SourceRef(chart), Interval(chart)
	var keyPrefixes []string
	addSecret := func(ref *v1alpha1.SecretRef, keyPrefix string) {
		if ref != nil {
			spec.AccessFrom = append(spec.AccessFrom, manifest.NewKey(manifest.Secret, declared.Namespace, ref.Name))
			keyPrefixes = append(keyPrefixes, keyPrefix)
		}
	}
	addSecret(chart.SecretRef, "")
	if git := spec.Chart.Git; git != nil {
		git.ChartName = cmp.Or(git.ChartName, spec.Release.Name)
		addSecret(git.Dependencies.SecretRef, source.DependencyKeyPrefix)
	}
	if len(keyPrefixes) > 0 {
		spec.Access = readSecrets(spec.AccessFrom, keyPrefixes)
	}
}

// readSecrets joins the entries of secrets, each under its prefix.
func readSecrets(secrets []manifest.Key, keyPrefixes []string) release.Access {
	return func(ctx context.Context, read release.References, _ *source.Ref) (map[string][]byte, error) {
		joined := map[string][]byte{}
		for i, prefix := range keyPrefixes {
			entries, err := read.Entries(ctx, secrets[i])
			if err != nil {
				return nil, err
			}
			for key, value := range entries {
				joined[prefix+key] = value
			}
		}
		return joined, nil
	}
}
