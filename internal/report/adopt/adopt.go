// Package adopt writes the Releases that would take over existing Helm releases as they are.
package adopt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report"
)

const (
	// UnknownRepo is refused by the Release's schema, so that it cannot be applied by mistake.
	UnknownRepo = "REPOSITORY"
	// secretPrefix keeps the Secret of values clear of those that charts name after their release.
	secretPrefix = "pawl-values-"
	// defaultMaxHistory is that of a Release.
	defaultMaxHistory = 10
)

// Options supply what Helm's records do not say.
type Options struct {
	// Repos maps a chart's name to its repository. The name "" stands for any other chart.
	Repos map[string]string
	// Into is the namespace for the Releases, or "" for that of each release.
	Into           string
	ServiceAccount string
	// Named is set if the user chose each release, and so vouches that no controller out of sight has it.
	Named bool
	// InlineValues puts the values that do not look secret in the Release. Otherwise all go in its Secret.
	InlineValues bool
}

// Draft is the result for one release.
type Draft struct {
	Of manifest.Release
	// Skipped says why there is no Release.
	Skipped error

	Release *v1alpha1.Release
	// Secret holds the values that are not in the Release, or is nil if there are none.
	Secret *corev1.Secret
	// SecretPaths names those values, if others are inline.
	SecretPaths []string
	// Notes tell what to check before applying.
	Notes []string
}

// Drafts returns one Draft for each of releases, which come from found.
func Drafts(ctx context.Context, found *report.Survey, releases []*report.StoredRelease, options Options) []Draft {
	names := objectNames(found, releases, options.Into)
	return report.Each(releases, func(release *report.StoredRelease) Draft {
		draft := Draft{Of: release.Release}
		if draft.Skipped = whyNot(release); draft.Skipped == nil {
			draft.Skipped = draft.write(ctx, release, names[release], options)
		}
		if !found.KnowsAllDeclarations() {
			draft.note("Not every declaration in the cluster could be read. Make sure that none has this release already.")
		}
		return draft
	})
}

// objectNames adds a release's namespace to its name where that would be another Release's.
func objectNames(found *report.Survey, releases []*report.StoredRelease, into string) map[*report.StoredRelease]string {
	taken := map[manifest.Key]bool{}
	for _, declaration := range found.Declarations {
		taken[declaration.Key()] = true
	}
	names := map[*report.StoredRelease]string{}
	for _, release := range releases {
		if whyNot(release) != nil {
			continue
		}
		key := manifest.Key{Kind: "Release", Namespace: cmp.Or(into, release.Namespace), Name: release.Name}
		for taken[key] {
			key.Name = release.Namespace + "-" + key.Name
		}
		taken[key], names[release] = true, key.Name
	}
	return names
}

func whyNot(release *report.StoredRelease) error {
	switch head := release.History.Head(); {
	case release.Declaration != nil && (helmReleaseOf(release) == nil || release.Declaration.ServedByPawl()):
		return fmt.Errorf("%s declares it already", release.Declaration.Key())
	case release.Unreadable != nil:
		return release.Unreadable
	case release.Driver == records.ConfigMaps:
		return errors.New("its records are in ConfigMaps, where a Release does not look; " +
			"declare it as a HelmChart with driver: configmap")
	case head.Status != records.Deployed:
		return fmt.Errorf("revision %d is %s, and only a deployed one can be adopted; upgrade it or roll it back first",
			head.Revision, head.Status)
	}
	return nil
}

func (d *Draft) write(ctx context.Context, release *report.StoredRelease, name string, options Options) error {
	record, _, err := release.Store.Measure(ctx, release.History.Head())
	if err != nil {
		return err
	}
	rendered, err := readRendered(record)
	if err != nil {
		return err
	}
	chart := record.ChartMetadata()
	if chart.Name == "" || chart.Version == "" {
		return errors.New("its record names no chart")
	}
	const asItIs = "--compat=flux serves that as it is, with no Release"
	keeper, other := helmReleaseOf(release), otherController(release, record, rendered)
	switch {
	case record.Namespace != "" && record.Namespace != release.Namespace:
		return fmt.Errorf("its objects are in namespace %s, apart from its records, which only a HelmRelease can declare; %s",
			record.Namespace, asItIs)
	case keeper != nil && !options.Named:
		return fmt.Errorf("%s keeps it, and %s; name the release to adopt it anyway", release.Declaration.Key(), asItIs)
	case keeper != nil:
		d.note("%s keeps it, and %s. To use this instead, suspend that HelmRelease and then delete it. "+
			"What Flux patched is not in this Release, so expect one upgrade.", release.Declaration.Key(), asItIs)
	case other != "" && !options.Named:
		return fmt.Errorf("%s may still manage it; name the release to adopt it anyway", other)
	case other != "":
		d.note("It was last changed by %s. Make sure that it has let go. "+
			"What it patched is not in this Release, so expect one upgrade.", other)
	}
	if published := publishedVersion(chart.Version, keeper, rendered.isFromFlux()); published != chart.Version {
		d.note("Flux deployed the chart as version %s, which no repository has. Check that %s is the published one. "+
			"Pods that carry the version in a label will restart.", chart.Version, published)
		chart.Version = published
	}
	repo := cmp.Or(options.Repos[chart.Name], options.Repos[""], UnknownRepo)
	d.Release = &v1alpha1.Release{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Release"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(options.Into, release.Namespace), Name: name},
		Spec: v1alpha1.ReleaseSpec{
			Chart:              v1alpha1.Chart{Repo: repo, Name: chart.Name, Version: chart.Version},
			ServiceAccountName: options.ServiceAccount,
		},
	}
	spec := &d.Release.Spec
	if name != release.Name {
		spec.ReleaseName = release.Name
	}
	if d.Release.Namespace != release.Namespace {
		spec.TargetNamespace = release.Namespace
	}
	if len(release.History) > defaultMaxHistory {
		spec.MaxHistory = new(int32(len(release.History))) // Or adopting would delete the oldest revisions.
	}
	if repo == UnknownRepo {
		d.note("Helm does not record where a chart came from. Replace %s, or pass --repo %s=URL.", UnknownRepo, chart.Name)
	}
	trusted := release.Namespace == "kube-system" || release.Namespace == "pawl-system"
	if options.Into == "" && options.ServiceAccount == "" && !trusted {
		d.note(`Unless this namespace is trusted, the release acts as its service account "default". ` +
			`Pass --service-account with one that has the rights, or --into pawl-system.`)
	}
	if stamp := release.History.LastStamp(); stamp != nil && stamp.Owner.Kind == records.FileOwner {
		d.note("It was applied from a file. Prefer that file, whose patches and settings are not in this Release.")
	}
	return d.writeValues(record, rendered, options.InlineValues)
}

// otherController names one that the survey cannot ask, or returns "".
func otherController(release *report.StoredRelease, record *records.Record, rendered rendered) string {
	if stamp := release.History.LastStamp(); stamp != nil && stamp.Owner.Kind != records.FileOwner {
		return fmt.Sprintf("a %s of Pawl's that is deleted or in another cluster", stamp.Owner.Kind)
	}
	var chart struct {
		Metadata struct{ Annotations map[string]string }
	}
	if json.Unmarshal(record.Chart, &chart) == nil && chart.Metadata.Annotations["fleet.cattle.io/bundle-id"] != "" {
		return "Fleet"
	}
	if rendered.isFromFlux() {
		return "Flux"
	}
	return ""
}

func (d *Draft) note(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}
