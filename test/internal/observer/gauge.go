package observer

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

var gauges = kind{"Gauge", resource("test.pawl.dev", "v1", "gauges")}

const gaugeCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gauges.test.pawl.dev}
spec:
  group: test.pawl.dev
  scope: Namespaced
  names: {kind: Gauge, plural: gauges}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              default: {conditions: [{type: Ready, status: "False"}]}
`

// defineGauges returns once they are served. All releases share their CRD.
func (o *Observer) defineGauges(ctx context.Context) error {
	parsed, err := parseManifest(gaugeCRD)
	if err == nil {
		_, err = o.objects.Resource(crds).Create(ctx, parsed[0], metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("define gauges: %w", err)
	}
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err = o.objects.Resource(gauges.resource).List(ctx, metav1.ListOptions{}) // It says more than the poll's own error.
		return err == nil, nil
	})
	return err
}

// MendGauge makes the chart's custom resource healthy, as its operator would.
func (s *Subject) MendGauge(ctx context.Context) error {
	s.Note("mend the gauge")
	patch := []byte(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
	_, err := s.observer.objects.Resource(gauges.resource).Namespace(s.namespace).
		Patch(ctx, "gauge", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// waitedInVain reports whether a revision had a gauge that was still unhealthy at an instant.
func (s *story) waitedInVain(r *revision, at instant) bool {
	return r.Config.Gauge && (s.mended == 0 || at < s.mended)
}
