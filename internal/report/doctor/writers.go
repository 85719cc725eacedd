package doctor

import (
	"context"
	"fmt"
	"slices"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/kinds/writers"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/report"
)

// checkOtherWriter goes by Pawl's own report, since the other controller is no fault where Pawl does not run.
func (e *examination) checkOtherWriter(declared report.Declaration) {
	toldOnce := e.besideHelmController && declared.Server() == kinds.HelmController
	if declared.Reason == string(release.ReasonOtherWriter) && !toldOnce {
		e.add(OtherWriter, declared.Key(), fmt.Sprintf("Pawl leaves release %s alone: %s.", declared.Release(), declared.Message),
			"Leave it to one controller, as that says. Pawl carries on by itself once the other has let go.", e.why(declared))
	}
}

// checkUnreportedWriters finds another controller that is told to keep a release of Pawl's, before either has acted on that.
func (e *examination) checkUnreportedWriters(ctx context.Context) {
	declared := slices.DeleteFunc(slices.Clone(e.Declarations), func(declaration report.Declaration) bool {
		covered := e.covers(declaration.Namespace) || e.covers(declaration.TargetNamespace)
		reported := declaration.Reason == string(release.ReasonOtherWriter)
		return !covered || declaration.Remote || reported || !declaration.ServedByPawl()
	})
	if len(declared) == 0 {
		return
	}
	others := e.readWriters(ctx)
	for _, declaration := range declared {
		i := slices.IndexFunc(others, func(other writers.Writer) bool {
			replaced := other.GroupKind() == writers.BundleDeployment && native.IsFromFleet(declaration.Object)
			return !replaced && other.Keeps(declaration.Release())
		})
		if i < 0 {
			continue
		}
		other := others[i]
		e.add(OtherWriter, declaration.Key(), fmt.Sprintf("Its release %s is also kept by %s, for %s. Each hook could run twice.",
			declaration.Release(), other.Controller, other.Key),
			fmt.Sprintf("Keep one of the two. To take the release from the %s, %s.", other.Kind, other.Remedy),
			e.why(declaration))
	}
}

// readWriters leaves out the declarations that Pawl serves.
func (e *examination) readWriters(ctx context.Context) (found []writers.Writer) {
	for _, kind := range writers.Kinds {
		if !e.served.has(kind) {
			continue
		}
		objects, err := e.cluster.Objects(ctx, kind.WithVersion(e.served.versions[kind][0]))
		for _, object := range objects {
			if writer, atWork := writers.Of(object); atWork {
				found = append(found, writer)
			}
		}
		if kind == writers.BundleDeployment { // The survey tells of its own kinds.
			e.miss(kind.Kind+"s"+report.Scope(""), err)
		}
	}
	return slices.DeleteFunc(found, func(writer writers.Writer) bool {
		return slices.ContainsFunc(e.Declarations, func(declaration report.Declaration) bool {
			return declaration.Object.GetUID() == writer.UID && declaration.ServedByPawl()
		})
	})
}
