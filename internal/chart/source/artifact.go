package source

import (
	"github.com/Masterminds/semver/v3"

	"pawl.dev/pawl/internal/fault"
)

// Artifact describes a copy of a chart that another program has fetched or built, and now serves.
type Artifact struct {
	// Origin is the digest of what it was made from, if that has one.
	Origin string
	// Version, if set, is the one that its source says the chart has.
	Version string
	// Build, if set, replaces the build metadata in the chart's version.
	Build string
}

// VersionOf returns the version under which a chart with its own version is deployed.
func (a Artifact) VersionOf(own string) (string, error) {
	if a.Version == "" && a.Build == "" {
		return own, nil
	}
	version, err := semver.NewVersion(own)
	if err != nil {
		return "", fault.Permanent(ReasonSourceInvalid, "the chart's version %q is not a semantic version; correct Chart.yaml", own)
	}
	if listed, err := semver.NewVersion(a.Version); err == nil && !listed.Equal(version) {
		return "", fault.Permanent(ReasonSourceInvalid,
			"the source gives version %s, but the chart says %s; publish it under its own version", a.Version, own)
	}
	if a.Build == "" {
		return own, nil
	}
	built, err := version.SetMetadata(a.Build)
	if err != nil {
		return "", fault.Permanent(ReasonSourceInvalid, "%q cannot be part of a version; correct the source's revision", a.Build)
	}
	return built.String(), nil
}
