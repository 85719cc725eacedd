package k0s

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// IsGenerated tells a Chart that stands for an entry of the configuration from one that was written
// by hand. A copy that was saved under another name, labels and all, is the latter.
func IsGenerated(chart *v1beta1.Chart) bool {
	return chart.Name == v1beta1.GeneratedPrefix+chart.Spec.ReleaseName && len(chart.OwnerReferences) == 0 &&
		(chart.Labels[v1beta1.GeneratorLabel] == v1beta1.Generator || InStack(chart))
}

// InStack reports whether k0s has applied an object since Pawl last took it over.
func InStack(object client.Object) bool {
	return object.GetLabels()[v1beta1.StackLabel] == v1beta1.Stack
}

// MarkConfigured notes that a Chart's spec is what the configuration says.
func MarkConfigured(chart *v1beta1.Chart) {
	metav1.SetMetaDataAnnotation(&chart.ObjectMeta, v1beta1.ConfiguredAnnotation, digestOf(chart.Spec))
}

// IsConfigured is false for a generated Chart whose spec the generator has not vouched for. k0s
// before 1.36 applies the files that it once wrote at each start, even with its Helm controller off.
func IsConfigured(chart *v1beta1.Chart) bool {
	digest, marked := chart.Annotations[v1beta1.ConfiguredAnnotation]
	return !IsGenerated(chart) || digest == digestOf(chart.Spec) || (!marked && !InStack(chart))
}

// digestOf covers what is deployed, in fields that every version of the CRD keeps.
func digestOf(spec v1beta1.ChartSpec) string {
	return string(records.DigestOf(spec.ChartName, spec.Version, spec.Namespace, spec.Values))
}

// checkConfigured stops a spec that arrives after Clear has looked.
func checkConfigured(chart *v1beta1.Chart) error {
	if IsConfigured(chart) {
		return nil
	}
	return fault.Transient(release.ReasonPreparing,
		"this Chart is generated, and its spec did not come from the k0s configuration; edit that instead")
}

func checkListed(chart *v1beta1.Chart) error {
	if command := chart.Annotations[v1beta1.UnlistedAnnotation]; command != "" && IsGenerated(chart) {
		return fault.Permanent(generator.ReasonRemovalUnconfirmed,
			"the k0s configuration dropped all of its charts at once, so none is uninstalled; "+
				"list this one again, or uninstall them with: %s", command)
	}
	return nil
}

// outlivesChart reports whether deleting a Chart that has the finalizer must still leave its release.
func outlivesChart(chart *v1beta1.Chart) bool {
	if IsGenerated(chart) {
		return InStack(chart) // k0s prunes these when their files are removed.
	}
	// The finalizer of a hand-written Chart is its author's wish, unless it is Pawl that put it there.
	owners := slices.DeleteFunc(slices.Clone(chart.ManagedFields), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 == nil || !strings.Contains(entry.FieldsV1.GetRawString(), v1beta1.Finalizer)
	})
	return len(owners) == 1 && owners[0].Manager == "pawl"
}
