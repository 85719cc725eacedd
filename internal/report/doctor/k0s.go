package doctor

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report"
)

// nameInUse has the spellings of Helm 3 and of Helm 4.
var nameInUse = regexp.MustCompile(`cannot re-?use a name`)

// ownChart returns a declaration that is left to k0s, or nil.
func ownChart(declaration *report.Declaration) *v1beta1.Chart {
	if declaration == nil || declaration.ServedByPawl() || declaration.Namespace != v1beta1.Namespace {
		return nil
	}
	chart, _ := declaration.Object.(*v1beta1.Chart)
	return chart
}

// checkK0sName finds a Chart whose status lost the news of its install, or whose release name is taken.
func (e *examination) checkK0sName(ctx context.Context, declaration report.Declaration) {
	chart := ownChart(&declaration)
	if chart == nil || !nameInUse.MatchString(chart.Status.Error) {
		return
	}
	release := declaration.Release()
	if doubt := e.doubtOwnership(ctx, declaration, chart); doubt != "" {
		e.add(NameInUse, declaration.Key(),
			fmt.Sprintf(`k0s tries to install release %s and gets "cannot re-use a name". `+
				`That release may not be this Chart's, since %s.`, release, doubt),
			"See whose release it is. If it is another's, give this Chart another releaseName: "+
				"an upgrade to a different chart would delete the release's objects and volumes.",
			e.Spell("helm", "history", release.Name, "-n", release.Namespace))
		return
	}
	patch := fmt.Sprintf(`{"status":{"namespace":%q,"releaseName":%q}}`, release.Namespace, release.Name)
	e.add(NameInUse, declaration.Key(),
		fmt.Sprintf(`k0s has lost its note that release %s is installed, `+
			`so it tries to install it again and gets "cannot re-use a name".`, release),
		"Put the note back. The next try of k0s is then an upgrade, "+
			"so first deal with any "+string(ForcedUpgrade)+" of this Chart.",
		e.patchChart(chart, "--subresource=status", "--type=merge", "--patch", patch))
}

// doubtOwnership says why the release with a Chart's name may be another's, or returns "". k0s has the same error for both.
func (e *examination) doubtOwnership(ctx context.Context, declaration report.Declaration, chart *v1beta1.Chart) string {
	for _, other := range e.Declarations {
		if other.Key() != declaration.Key() && !other.Remote && other.Release() == declaration.Release() {
			return other.Key().String() + " declares it too"
		}
	}
	at := slices.IndexFunc(e.Releases, func(release *report.StoredRelease) bool {
		return release.Release == declaration.Release() && release.Driver == records.Secrets && release.Unreadable == nil
	})
	if at < 0 {
		return "its records were not read"
	}
	release := e.Releases[at]
	switch record, _, err := release.Store.Measure(ctx, release.History.Head()); {
	case err != nil:
		return "its newest record cannot be read"
	case !slices.Contains(release.Writers, k0sRecordWriter):
		return "k0s did not write its newest record"
	case !namesChart(chart.Spec.ChartName, record.ChartMetadata()):
		return "its chart is not the one in chartName"
	case !e.KnowsAllDeclarations():
		return "not every declaration could be read"
	}
	return ""
}

// namesChart reports whether a chartName ends with a chart's name, or with that of its archive.
func namesChart(reference string, chart records.Chart) bool {
	last, _, _ := strings.Cut(path.Base(reference), "@")
	last, _, _ = strings.Cut(last, ":")
	return last == chart.Name || last == chart.Name+".tgz" || last == chart.Name+"-"+chart.Version+".tgz"
}

func (r *releaseCheck) checkForcedUpgrade() {
	chart := ownChart(r.Declaration)
	isClaim := func(object *manifest.Object) bool { return manifest.KindOf(object) == manifest.Claim }
	if chart == nil || !ptr.Deref(chart.Spec.ForceUpgrade, true) || !slices.ContainsFunc(r.base.objects, isClaim) {
		return
	}
	fix := "Turn forced upgrades off."
	if chart.Labels[v1beta1.StackLabel] != "" {
		fix += " Also add forceUpgrade: false to this chart under spec.extensions.helm of the k0s configuration, " +
			"from which the Chart is written."
	}
	r.add(ForcedUpgrade, r.Declaration.Key(),
		fmt.Sprintf("Release %s has a PersistentVolumeClaim, and k0s upgrades it by force, which is its default. "+
			"A bound claim cannot be replaced, so each upgrade fails, and so does its rollback.", r.Release),
		fix, r.patchChart(chart, "--type=merge", "--patch", `{"spec":{"forceUpgrade":false}}`))
}

func (e *examination) patchChart(chart *v1beta1.Chart, flags ...string) string {
	return e.Spell(append([]string{"kubectl", "patch", v1beta1.CRDName, chart.Name, "-n", chart.Namespace}, flags...)...)
}
