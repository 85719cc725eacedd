package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

// suggestions is how many existing versions or charts an error lists.
const suggestions = 5

// selector chooses among a chart's versions as Helm does, but takes no build for another.
type selector struct {
	text       string
	constraint *semver.Constraints
	// exact is nil for a range. "1.2" is a range.
	exact *semver.Version
	// inUse is that of the Ref.
	inUse string
}

func parseSelector(text string) (selector, error) {
	text = strings.TrimSpace(text)
	constraint, err := semver.NewConstraint(cmp.Or(text, "*"))
	if err != nil {
		return selector{}, invalidReference("version %q is neither a version nor a range; "+
			"write one such as 1.2.3, 1.2.x or \">=1.2.0 <2.0.0\", or leave it empty for the newest", text)
	}
	return selector{text: text, constraint: constraint, exact: fullVersion(text)}, nil
}

// fullVersion parses a version that has all three numbers, and returns nil for anything else.
func fullVersion(text string) *semver.Version {
	version, err := semver.NewVersion(text)
	core, _, _ := strings.Cut(strings.ReplaceAll(text, "+", "-"), "-")
	if err != nil || strings.Count(core, ".") != 2 {
		return nil
	}
	return version
}

// choose returns the position of the version spelled as asked, else of the
// highest that satisfies the constraint, else -1.
func (s selector) choose(versions []string) int {
	if i := slices.Index(versions, s.text); i >= 0 && s.text != "" {
		return i
	}
	chosen := -1
	var highest *semver.Version
	for i, text := range versions {
		version, err := semver.NewVersion(text)
		if err != nil || !s.constraint.Check(version) || IsOtherBuild(text, s.text) {
			continue
		}
		if s.exact != nil && s.exact.Metadata() == version.Metadata() {
			return i
		}
		if highest == nil || version.GreaterThan(highest) {
			chosen, highest = i, version
		}
	}
	return chosen
}

// InRange reports whether a range admits a version. An empty one admits pre-releases too, unlike "*".
func InRange(version, versionRange string) bool {
	parsed, err := semver.NewVersion(version)
	if err != nil || versionRange == "" {
		return err == nil
	}
	constraint, err := semver.NewConstraint(versionRange)
	return err == nil && constraint.Check(parsed)
}

// IsOtherBuild reports whether wanted names a build, as 1.2.3+abc does, that version is not. Ranges take no notice of builds.
func IsOtherBuild(version, wanted string) bool {
	exact := fullVersion(strings.TrimLeft(wanted, "= "))
	return exact != nil && exact.Metadata() != "" && !strings.HasSuffix(version, "+"+exact.Metadata())
}

// notFound explains that none of a chart's versions fits.
func (s selector) notFound(chart string, versions []string) error {
	near := s.nearest(versions)
	if len(near) == 0 {
		return fault.Transient(ReasonChartNotFound, "%s has no versions; publish one, or check the chart's name", chart)
	}
	problem := fmt.Sprintf("no version that matches %q", s.text)
	switch {
	case s.exact != nil:
		problem = "no version " + s.text
	case s.text == "":
		problem = "no stable version"
	}
	return unlisted{fault.Transient(ReasonChartNotFound, "%s has %s; publish it, or %s (nearest: %s)",
		chart, problem, remedy.SetVersion, strings.Join(near, ", "))}
}

type unlisted struct{ error }

func (u unlisted) Unwrap() error { return u.error }

// IsUnlisted reports that a repository has listed a chart's versions, and lacks the one that was asked for.
// Any other ChartNotFound, such as a missing index or archive, may be an outage.
func IsUnlisted(err error) bool {
	_, found := errors.AsType[unlisted](err)
	return found
}

// nearest returns, in ascending order, the versions around the first one that s
// mentions, or else the newest.
func (s selector) nearest(versions []string) []string {
	var sorted []*semver.Version
	for _, text := range versions {
		if version, err := semver.NewVersion(text); err == nil {
			sorted = append(sorted, version)
		}
	}
	slices.SortStableFunc(sorted, (*semver.Version).Compare)

	centre := len(sorted)
	if mentioned := s.mentioned(); mentioned != nil {
		centre, _ = slices.BinarySearchFunc(sorted, mentioned, (*semver.Version).Compare)
	}
	end := min(len(sorted), max(centre+suggestions/2, suggestions))
	var near []string
	for _, version := range sorted[max(0, end-suggestions):end] {
		near = append(near, version.Original())
	}
	return near
}

func (s selector) mentioned() *semver.Version {
	numbers := strings.FieldsFunc(s.text, func(r rune) bool { return r != '.' && (r < '0' || r > '9') })
	if len(numbers) == 0 {
		return nil
	}
	version, _ := semver.NewVersion(strings.Trim(numbers[0], "."))
	return version
}
