package flux

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// keeperIndex finds HelmCharts by the HelmRelease that they are kept for.
	keeperIndex = "keeper"
	// templateAnnotation has a digest of the labels and annotations that were applied, and so shows when one is dropped.
	templateAnnotation = "pawl.dev/template"
	// controllerName is the one that Flux knows as a field manager, and as a source of events.
	controllerName = "helm-controller"
)

// Keep implements kinds.Keeper.
func (f *FrontEnd) Keep(ctx context.Context, cached client.Reader, live client.Client, object client.Object) error {
	declared := object.(*helmv2.HelmRelease)
	if running, err := f.flux.helmController(ctx); running != "" || err != nil {
		return err
	}
	before := declared.DeepCopy()
	if declared.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(declared, helmv2.Finalizer) // It holds the HelmChart too.
	}
	if requests := f.newRequests(declared); len(requests) > 0 {
		declared.Annotations = labels.Merge(declared.Annotations, requests)
	}
	f.noteSettings(declared)
	if !equality.Semantic.DeepEqual(before.ObjectMeta, declared.ObjectMeta) {
		if err := live.Patch(ctx, declared, kinds.LockedMergeFrom(before)); err != nil {
			before.DeepCopyInto(declared)
			return fmt.Errorf("update the HelmRelease: %w", err)
		}
	}
	if declared.Spec.Suspend || !slices.Contains(f.sourceKinds, sourcev1.HelmChartKind) {
		return nil
	}
	return f.keepHelmChart(ctx, cached, live, declared)
}

// newRequests returns Pawl's own annotations for what the flux CLI has asked. Those outlast Flux's, and take effect once.
func (f *FrontEnd) newRequests(declared *helmv2.HelmRelease) labels.Set {
	annotations, requests := declared.Annotations, labels.Set{}
	translate := func(theirs, handled, ours string) {
		token := annotations[theirs]
		if token != "" && token == annotations[helmv2.ReconcileAnnotation] && token != handled && token != annotations[ours] {
			requests[ours] = token
		}
	}
	status, again := declared.Status, v1alpha1.RetryAnnotation
	if hasInheritedFailedTest(declared) {
		again = v1alpha1.ForceAnnotation
	}
	translate(helmv2.ForceAnnotation, status.LastHandledForceAt, v1alpha1.ForceAnnotation)
	translate(helmv2.ResetAnnotation, status.LastHandledResetAt, again)
	if status.Failures > 0 && meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReady) &&
		f.retriesOnFailure(lastActionOf(declared).Strategy) {
		translate(helmv2.ReconcileAnnotation, status.LastHandledReconcileAt, again)
	}
	return requests
}

// keepHelmChart leaves one HelmChart as spec.chart describes it, or none.
func (f *FrontEnd) keepHelmChart(ctx context.Context, cached client.Reader, live client.Client, declared *helmv2.HelmRelease) error {
	var wanted *sourcev1.HelmChart
	if declared.Spec.Chart != nil && declared.DeletionTimestamp == nil {
		wanted = helmChartFor(declared)
	}
	kept := &sourcev1.HelmChartList{}
	byKeeper := client.MatchingFields{keeperIndex: client.ObjectKeyFromObject(declared).String()}
	if err := kinds.ListShared(ctx, cached, kept, "", byKeeper); err != nil {
		return err
	}
	for _, chart := range kept.Items {
		if wanted == nil || chart.Namespace != wanted.Namespace {
			if err := live.Delete(ctx, &chart, client.Preconditions{UID: &chart.UID}); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("delete HelmChart %s: %w", client.ObjectKeyFromObject(&chart), err)
			}
		}
	}
	if wanted == nil {
		return nil
	}
	key, existing := client.ObjectKeyFromObject(wanted), &sourcev1.HelmChart{}
	if err := cached.Get(ctx, key, existing); client.IgnoreNotFound(err) != nil {
		return err
	}
	switch keeper := indexByKeeper(existing); {
	case existing.UID != "" && !slices.Contains(keeper, byKeeper[keeperIndex]):
		return fault.Transient(ReasonSourceNotReady,
			"HelmChart %s exists, and is not kept for this HelmRelease; delete it, or rename the HelmRelease", key)
	case existing.Annotations[templateAnnotation] == wanted.Annotations[templateAnnotation] &&
		equality.Semantic.DeepEqual(existing.Spec, wanted.Spec):
		return nil
	}
	if err := f.checkSourceAccess(ctx, declared); err != nil {
		return err
	}
	body, _ := json.Marshal(wanted) // It holds only plain values.
	apply := client.RawPatch(types.ApplyPatchType, body)
	if err := live.Patch(ctx, wanted, apply, client.FieldOwner(controllerName), client.ForceOwnership); err != nil {
		return fault.Transient(ReasonSourceNotReady, "cannot write HelmChart %s: %w; check spec.chart", key, err)
	}
	return nil
}

// indexByKeeper goes by the name too, since a HelmChart among a chart's own objects has the same labels.
func indexByKeeper(chart client.Object) []string {
	keeper := client.ObjectKey{Namespace: chart.GetLabels()[helmv2.NamespaceLabel], Name: chart.GetLabels()[helmv2.NameLabel]}
	if chart.GetName() != keeper.Namespace+"-"+keeper.Name {
		return nil
	}
	return []string{keeper.String()}
}

// helmChartFor gives the defaults of source-controller's CRD, so that the result can be compared with a stored one.
func helmChartFor(declared *helmv2.HelmRelease) *sourcev1.HelmChart {
	template, key := declared.Spec.Chart.DeepCopy(), sourceOf(declared)
	selection, named := template.Spec.ChartSelection, template.Spec.SourceRef
	selection.Version = cmp.Or(selection.Version, "*")
	selection.ReconcileStrategy = cmp.Or(selection.ReconcileStrategy, "ChartVersion")
	if selection.Verify != nil {
		selection.Verify.Provider = cmp.Or(selection.Verify.Provider, "cosign")
	}
	digest := labels.Set{templateAnnotation: string(records.DigestOf(fmt.Sprintf("%q", template.Metadata)))}
	return &sourcev1.HelmChart{
		TypeMeta: metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmChartKind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels:      labels.Merge(template.Metadata.Labels, originLabels(declared)),
			Annotations: labels.Merge(template.Metadata.Annotations, digest),
		},
		Spec: sourcev1.HelmChartSpec{
			ChartSelection: selection, SourceRef: sourcev1.LocalReference{Kind: named.Kind, Name: named.Name},
			Interval: *cmp.Or(template.Spec.Interval, &declared.Spec.Interval),
		},
	}
}
