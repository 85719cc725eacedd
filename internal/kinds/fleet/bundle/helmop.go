package bundle

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
)

// OfHelmOp returns the one bundle that a HelmOp is, and shares nothing with the HelmOp.
// What Fleet would act on and Pawl cannot is its Err, where in a fleet.yaml it may be a warning.
func OfHelmOp(op *fleetv1.HelmOp) Bundle {
	spec := op.Spec.DeepCopy()
	b := Bundle{Name: op.Name, origin: place{path: "spec"}, config: config{
		options: options(spec.BundleOptions), Labels: spec.Labels, Paused: spec.Paused,
		DependsOn: spec.DependsOn, RolloutStrategy: rolloutStrategy(spec.RolloutStrategy),
		// With that, the customizations choose the clusters, and only the first to match applies.
		OverrideTargets: []fleetv1.GitTarget{},
	}}
	b.config.ForceSyncGeneration = 0 // It is read from the Input, as a GitRepo's is.
	for i, target := range spec.Targets {
		b.config.Customizations = append(b.config.Customizations,
			customization{options(target.BundleOptions), target.GitTarget, target.DoNotDeploy, b.origin.key("targets").item(i)})
	}
	var warnings problems
	b.Err = b.checkHelmOp(spec, &warnings)
	if i := slices.IndexFunc(warnings, func(p Problem) bool { return p.unsupported }); i >= 0 && b.Err == nil {
		b.Err = warnings[i]
	}
	if b.Err == nil {
		b.Warnings = warnings
	}
	return b
}

// NamedReleases returns the releases that a HelmOp could have on any cluster, even if it is refused.
func NamedReleases(op *fleetv1.HelmOp) (all []types.NamespacedName) {
	b := OfHelmOp(op)
	for _, block := range b.blocks() {
		all = append(all, b.releaseKey(merge(b.config.options, *block.options), ""))
	}
	return all
}

// RemoteChart returns the address of a HelmOp's chart, which its targets may replace. The bundle must have no Err.
func (b *Bundle) RemoteChart(access ChartAccess) v1alpha1.Chart {
	chart, _ := remoteChart(b.config.helm())
	return access.reaching(chart, cmp.Or(chart.Repo, chart.URL))
}

func (b *Bundle) checkHelmOp(spec *fleetv1.HelmOpSpec, warnings *problems) error {
	const noFiles = "has no effect, as in Fleet, since a HelmOp has no files; remove it"
	at := b.origin
	switch {
	case strings.HasPrefix(b.Name, reservedPrefix):
		return at.problem("metadata.name starts with %s, which is kept for Fleet's own agent; choose another", reservedPrefix)
	case spec.Labels[RepoLabel] != "":
		return at.key("labels").key(RepoLabel).that("would pass the bundle off as a GitRepo's; choose another label")
	case len(spec.TargetRestrictions) > 0:
		return at.key("targetRestrictions").that(fleetsOwn)
	case spec.ContentsID != "":
		return at.key("contentsId").that(fleetsOwn)
	case spec.ValuesHash != "":
		return at.key("valuesHash").that(fleetsOwn)
	case spec.DeleteNamespace:
		return at.key("deleteNamespace").that("is not supported; remove it, and delete the namespace yourself")
	}
	warnIf := func(set bool, at place, message string) {
		if set {
			warnings.add(at.that("%s", message))
		}
	}
	warnIf(len(spec.Resources) > 0, at.key("resources"), noFiles)
	warnIf(spec.HelmOpOptions != nil, at.key("helmOpOptions"),
		"has no effect, as in Fleet; use helmSecretName and insecureSkipTLSVerify")
	warnIf(spec.TargetCustomizationMode == allMatches, at.key("targetCustomizationMode"),
		"has no effect, as in Fleet: only a cluster's first target counts")
	for _, block := range b.blocks() {
		if block.ForceSyncGeneration != 0 {
			return block.origin.key("forceSyncGeneration").that("is not supported; use spec.forceSyncGeneration")
		}
		warnIf(block.Kustomize.Dir != "", block.origin.key("kustomize"), noFiles)
		warnIf(len(block.YAML.Overlays) > 0, block.origin.key("yaml"), noFiles)
		warnIf(len(block.helm().ValuesFiles) > 0, block.origin.key("helm").key("valuesFiles"), noFiles)
	}
	if err := cmp.Or(checkSource(b.config.helm(), at.key("helm")), b.check(warnings)); err != nil {
		return err
	}
	b.inheritCharts()
	for _, block := range b.blocks() {
		merged := merge(b.config.options, *block.options)
		helm := merged.helm()
		if chart, err := remoteChart(helm); err != nil {
			return block.origin.problem("%s: %v", block.origin.path, err)
		} else if chart.URL != "" && helm.Version != "" {
			return block.origin.key("helm").key("version").that("cannot apply to an address that names one archive; remove it")
		} else if (source.Ref{URL: chart.URL}).HasMovingTag() {
			return block.origin.key("helm").key("repo").that("ends in a tag that is no version; remove it, and set helm.version")
		}
	}
	return nil
}

// checkSource allows the three forms that Fleet does: an archive, a chart in a registry, and one in a repository.
func checkSource(helm fleetv1.HelmOptions, at place) error {
	isArchive := strings.HasSuffix(strings.ToLower(helm.Chart), ".tgz")
	switch {
	case helm.Repo == "" && helm.Chart == "":
		return at.that("names no chart; set repo and chart, an oci:// address in repo, or the address of a .tgz in chart")
	case isArchive && helm.Repo != "":
		return at.key("repo").that("cannot go with a .tgz in chart; remove it, and give the archive's whole address")
	case isArchive && !isWebAddress(helm.Chart):
		return at.key("chart").that("must start with https:// or http://")
	case strings.HasPrefix(helm.Repo, ociScheme) && helm.Chart != "":
		return at.key("chart").that("cannot go with an oci:// repo; remove it, and end repo in the chart's name")
	case !isArchive && helm.Repo == "":
		return at.key("repo").that("is needed unless chart is the address of a .tgz; an oci:// address goes there too")
	}
	return nil
}
