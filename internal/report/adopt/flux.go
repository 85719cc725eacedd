package adopt

import (
	"regexp"
	"strings"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/report"
)

// shortDigest is what Flux puts after a version's plus sign, from an OCI digest or a Git commit.
var shortDigest = regexp.MustCompile(`^[0-9a-f]{12}$`)

// helmReleaseOf returns the one that keeps a release, or nil.
func helmReleaseOf(release *report.StoredRelease) (keeper *helmv2.HelmRelease) {
	if release.Declaration != nil {
		keeper, _ = release.Declaration.Object.(*helmv2.HelmRelease)
	}
	return keeper
}

func (r rendered) isFromFlux() bool { return strings.Contains(r.text, helmv2.NameLabel+":") }

// publishedVersion takes off the build that Flux has written into a chart's version. keeper may be nil.
func publishedVersion(version string, keeper *helmv2.HelmRelease, isFromFlux bool) string {
	plain, build, _ := strings.Cut(version, "+")
	isFluxs := isFromFlux && shortDigest.MatchString(build)
	if keeper != nil && len(keeper.Status.History) > 0 && keeper.Status.History[0].ChartVersion == version {
		if template := keeper.Spec.Chart; template != nil {
			// source-controller packs such a chart again, under a version of its own.
			isFluxs = len(template.Spec.ValuesFiles) > 0 ||
				(template.Spec.ReconcileStrategy == "Revision" && template.Spec.SourceRef.Kind != "HelmRepository")
		} else {
			isFluxs = shortDigest.MatchString(build) && strings.Contains(keeper.Status.History[0].OCIDigest, ":"+build)
		}
	}
	if isFluxs {
		return plain
	}
	return version
}
