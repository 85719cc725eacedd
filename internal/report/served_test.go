package report

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k0sv1 "pawl.dev/pawl/api/k0s/v1beta1"
	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
)

func TestTracesTellWhoServesAChart(t *testing.T) {
	helmChart := func(manager string, finalizers ...string) client.Object {
		annotations := map[string]string{helmv1.ManagedByAnnotation: manager}
		return &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Annotations: annotations, Finalizers: finalizers}}
	}
	for name, test := range map[string]struct {
		object                  client.Object
		unclaimed, distribution bool
	}{
		"a Release":        {&v1alpha1.Release{}, false, false},
		"a new HelmChart":  {&helmv1.HelmChart{}, true, false},
		"a packaged one":   {helmChart(helmv1.ManagedByBuiltIn), true, true},
		"assigned to Pawl": {helmChart(helmv1.ManagedByPawl, helmv1.BuiltInFinalizer), true, false},
		"taken over":       {helmChart(helmv1.ManagedByBuiltIn, v1alpha1.Finalizer), false, false},
		"a new Chart":      {&k0sv1.Chart{}, true, false},
		"one of k0s":       {&k0sv1.Chart{Status: k0sv1.ChartStatus{ReleaseName: "db"}}, true, true},
		"one of Pawl":      {&k0sv1.Chart{Status: k0sv1.ChartStatus{ReleaseName: "db", Status: "Ready"}}, false, false},
	} {
		unclaimed, distribution := Unclaimed(test.object), ServedByDistribution(test.object)
		if unclaimed != test.unclaimed || distribution != test.distribution {
			t.Errorf("%s: unclaimed is %t, and served by the distribution is %t", name, unclaimed, distribution)
		}
	}
}
