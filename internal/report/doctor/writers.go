package doctor

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/writers"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/report/inspect"
	"pawl.dev/pawl/internal/report/survey"
)

// checkUnreportedWriters finds another controller that is told to keep a release of Pawl's, before either has acted on that.
func (e *examination) checkUnreportedWriters(ctx context.Context, cluster *survey.Cluster, report *Report) {
	declared := slices.DeleteFunc(slices.Clone(e.Declarations), func(declaration *survey.Declaration) bool {
		_, isRelease := declaration.Object.(*v1alpha1.Release)
		covered := e.covers(declaration.Namespace) || e.covers(declaration.TargetNamespace)
		return !covered || declaration.Remote || declaration.Reason == string(release.ReasonOtherWriter) || (!isRelease && !declaration.ServedByPawl())
	})
	if len(declared) == 0 {
		return
	}
	others := e.readWriters(ctx, cluster, report)
	for _, declaration := range declared {
		i := slices.IndexFunc(others, func(other writers.Writer) bool {
			replaced := other.GroupKind() == writers.BundleDeployment && kinds.IsFromFleet(declaration.Object)
			return !replaced && other.Keeps(declaration.Release())
		})
		if i < 0 {
			continue
		}
		report.add(Finding{
			OtherWriter, declaration.Key(),
			fmt.Sprintf("Its release %s is also kept by %s, for %s. Each hook could run twice.", declaration.Release(), others[i].Controller, others[i].Key),
			fmt.Sprintf("Keep one of the two. To take the release from the %s, %s.", others[i].Kind, others[i].Remedy),
			[]string{e.Spell("pawl", "why", inspect.Reference(declaration.Kind, declaration.Name), "-n", declaration.Namespace)},
		})
	}
}

// readWriters leaves out the HelmCharts and Charts that Pawl serves.
func (e *examination) readWriters(ctx context.Context, cluster *survey.Cluster, report *Report) (found []writers.Writer) {
	for _, kind := range writers.Kinds {
		if !e.served.has(kind) {
			continue
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.WithVersion(e.served.versions[kind][0]).GroupVersion().WithKind(kind.Kind + "List"))
		err := cluster.List(ctx, list, func() {
			for i := range list.Items {
				if writer, atWork := writers.Of(&list.Items[i]); atWork {
					found = append(found, writer)
				}
			}
		})
		if err != nil && (kind == writers.HelmRelease || kind == writers.BundleDeployment) { // The survey tells of its own kinds.
			report.miss(kind.Kind+"s"+survey.Scope(""), err)
		}
	}
	return slices.DeleteFunc(found, func(writer writers.Writer) bool {
		return slices.ContainsFunc(e.Declarations, func(declaration *survey.Declaration) bool {
			return declaration.Object.GetUID() == writer.UID && declaration.ServedByPawl()
		})
	})
}
