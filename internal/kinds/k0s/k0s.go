// Package k0s is the front end for the Chart kind of k0s.
package k0s

import (
	"cmp"
	"context"
	"strings"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

const (
	defaultNamespace = "default"
	defaultTimeout   = 10 * time.Minute
	retries          = 12
	maxHistory       = 10
	fieldManager     = "k0s"
)

// FrontEnd implements kinds.FrontEnd, kinds.Accompanied, kinds.Pinner and kinds.Successor.
type FrontEnd struct {
	// Confined applies Pawl's own rules of trust.
	Confined bool
	// Repositories serve the Charts that have none of their own.
	Repositories *Repositories
	// Cache is the controller's. A command has none, and reads the controller's verdicts in the status.
	Cache client.Reader

	turns turns
}

// Kind implements kinds.FrontEnd.
func (f *FrontEnd) Kind() kinds.Kind {
	return kinds.Kind{
		GroupVersionKind: v1beta1.GroupVersion.WithKind("Chart"),
		NewObject:        func() client.Object { return &v1beta1.Chart{} },
		NewList:          func() client.ObjectList { return &v1beta1.ChartList{} },
		Finalizer:        v1beta1.Finalizer,
		Detached:         func(object client.Object) bool { return !IsGenerated(object.(*v1beta1.Chart)) },
		Privileged:       func(string) bool { return !f.Confined },
	}
}

// Serves implements kinds.FrontEnd. The namespace is all that guards the rights of a Chart.
func (*FrontEnd) Serves(object client.Object) bool {
	return object.GetNamespace() == v1beta1.Namespace && object.GetName() != v1beta1.ProbeName
}

// Spec implements kinds.FrontEnd.
func (f *FrontEnd) Spec(ctx context.Context, _ client.Reader, object client.Object) (release.Intent, error) {
	chart := object.(*v1beta1.Chart)
	compat := release.Compat{Inherited: isInherited(chart), ReusesValues: isInherited(chart), RefuseInvalid: true}
	intent := release.Intent{Spec: f.specOf(chart), Compat: compat}
	if f.Cache == nil {
		return intent, nil
	}
	intent.Invalid = cmp.Or(checkListed(chart), checkConfigured(chart), intent.Invalid)
	builtIn, err := ReadBuiltIn(ctx, f.Cache)
	if builtIn == BuiltInRunning {
		intent.OtherWriter = builtInRemedy
	}
	return intent, err
}

func (f *FrontEnd) specOf(chart *v1beta1.Chart) release.Spec {
	spec := release.Spec{
		Release: releaseOf(chart),
		Access:  access{chart.Spec, f.Repositories}.complete,
		Values:  []release.ValueLayer{{Field: "spec.values", Text: []byte(chart.Spec.Values)}},
		Policy: release.Policy{
			Options: records.Options{
				Wait: true, WaitForJobs: true, Timeout: defaultTimeout,
				ClientSide: true, Replace: ptr.Deref(chart.Spec.ForceUpgrade, true), Predecessor: fieldManager,
			},
			CRDs: v1alpha1.CRDsCreate, RollbackOnFailure: true, Retries: retries,
		},
		CreateNamespace: true,
		CRDsInUse:       release.LeaveCRDsInUse,
		MaxHistory:      maxHistory,
		Orphan:          outlivesChart(chart),
	}
	spec.Vocabulary = remedy.K0sChart
	if IsGenerated(chart) || chart.Spec.Repository == nil && formOf(chart.Spec.ChartName) == inRepository {
		spec.Vocabulary = remedy.K0sConfig
	}
	if timeout, err := time.ParseDuration(chart.Spec.Timeout); err == nil && timeout > 0 {
		spec.Policy.Options.Timeout = timeout
	}
	if secret, named := secretOf(chart.Spec.Repository); named {
		spec.AccessFrom = []manifest.Key{secret}
	}
	spec.Interval, spec.Invalid = intervalOf(chart)
	if err := CheckRelease(spec.Release); err != nil {
		// Records cannot be looked up under such a name, so the engine is given one that has none.
		spec.Invalid, spec.Release = err, manifest.Release{Namespace: chart.Namespace, Name: "invalid-" + string(chart.UID)}
	}
	return spec
}

// CheckRelease refuses a name or namespace that no release can have.
func CheckRelease(release manifest.Release) error {
	if chartutil.ValidateReleaseName(release.Name) != nil {
		return fault.Permanent(kinds.ReasonSpecInvalid,
			"%q is not a valid release name; use at most 53 lower-case letters, digits, dashes and dots", release.Name)
	}
	if len(validation.IsDNS1123Label(release.Namespace)) > 0 {
		return fault.Permanent(kinds.ReasonSpecInvalid,
			"%q is not a valid namespace; use at most 63 lower-case letters, digits and dashes", release.Namespace)
	}
	return nil
}

// Pin implements kinds.Pinner. It keeps the release in place through an edit of the spec and a loss of status.
func (*FrontEnd) Pin(object client.Object) { kinds.Pin(object, releaseOf(object.(*v1beta1.Chart))) }

func releaseOf(chart *v1beta1.Chart) manifest.Release {
	if release, pinned := kinds.Pinned(chart); pinned {
		return release
	}
	namespace := cmp.Or(chart.Spec.Namespace, defaultNamespace)
	if status := chart.Status; status.ReleaseName != "" {
		return manifest.Release{Namespace: cmp.Or(status.Namespace, namespace), Name: status.ReleaseName}
	}
	return manifest.Release{Namespace: namespace, Name: cmp.Or(chart.Spec.ReleaseName, chart.Name)}
}

func intervalOf(chart *v1beta1.Chart) (time.Duration, error) {
	text, set := chart.Annotations[v1beta1.IntervalAnnotation]
	if !set {
		return 0, nil
	}
	interval, err := time.ParseDuration(text)
	if err != nil || (interval != 0 && interval < time.Second) {
		return 0, fault.Permanent(kinds.ReasonSpecInvalid,
			"annotation %s is %q; give a duration of at least 1s, such as 10m, or remove it", v1beta1.IntervalAnnotation, text)
	}
	return interval, nil
}

func isInherited(chart *v1beta1.Chart) bool {
	if chart.DeletionTimestamp != nil && chart.Status.ReleaseName == "" {
		return false // k0s never installed it, so a release of that name is someone else's.
	}
	return reportedByK0s(chart.Status) || chart.Annotations[v1beta1.InheritedAnnotation] == "true" ||
		InStack(chart) || chart.Annotations[v1beta1.ChecksumAnnotation] != ""
}

// reportedByK0s tells who wrote last. k0s never sets status.status, and only its times end in a monotonic clock reading.
func reportedByK0s(status v1beta1.ChartStatus) bool {
	return strings.Contains(status.Updated, " m=") ||
		(status.Status == "" && cmp.Or(status.Updated, status.ReleaseName, status.ValuesHash, status.Error) != "")
}
