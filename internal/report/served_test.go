package report

import (
	"reflect"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	k0sv1 "pawl.dev/pawl/api/k0s/v1beta1"
	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
)

func TestTracesTellWhoServesADeclaration(t *testing.T) {
	helmChart := func(manager string, finalizers ...string) client.Object {
		annotations := map[string]string{helmv1.ManagedByAnnotation: manager}
		return &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Annotations: annotations, Finalizers: finalizers}}
	}
	helmRelease := func(conditions ...metav1.Condition) client.Object {
		return &helmv2.HelmRelease{Status: helmv2.HelmReleaseStatus{Conditions: conditions}}
	}
	ready := metav1.Condition{Type: v1alpha1.ConditionReady}
	standsBack := metav1.Condition{Type: helmv2.ConditionPawl, Message: "Flux's helm-controller still runs, as Deployment x"}
	for name, test := range map[string]struct {
		object client.Object
		want   kinds.Server
	}{
		"a Release":         {&v1alpha1.Release{}, kinds.Pawl},
		"a new HelmChart":   {&helmv1.HelmChart{}, kinds.NoServer},
		"a packaged one":    {helmChart(helmv1.ManagedByBuiltIn), kinds.Distribution},
		"assigned to Pawl":  {helmChart(helmv1.ManagedByPawl, helmv1.BuiltInFinalizer), kinds.NoServer},
		"taken over":        {helmChart(helmv1.ManagedByBuiltIn, v1alpha1.Finalizer), kinds.Pawl},
		"a new Chart":       {&k0sv1.Chart{}, kinds.NoServer},
		"one of k0s":        {&k0sv1.Chart{Status: k0sv1.ChartStatus{ReleaseName: "db"}}, kinds.Distribution},
		"one of Pawl":       {&k0sv1.Chart{Status: k0sv1.ChartStatus{ReleaseName: "db", Status: "Ready"}}, kinds.Pawl},
		"a new HelmRelease": {helmRelease(), kinds.NoServer},
		"one of Flux":       {helmRelease(ready), kinds.HelmController},
		"left to Flux":      {helmRelease(ready, standsBack), kinds.HelmController},
		"taken from Flux":   {helmRelease(ready, metav1.Condition{Type: helmv2.ConditionPawl}), kinds.Pawl},
	} {
		kind := slices.IndexFunc(FrontEnds(), func(front kinds.Reporter) bool {
			return reflect.TypeOf(front.Kind().NewObject()) == reflect.TypeOf(test.object)
		})
		if got := NewDeclaration(FrontEnds()[kind], test.object).Server(); got != test.want {
			t.Errorf("%s: served by %q, want %q", name, got, test.want)
		}
	}
}
