package standalone

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/kube/manifest"
)

func TestOnlyWhatKubectlAppliedIsDropped(t *testing.T) {
	live := &manifest.Object{}
	if err := yaml.Unmarshal([]byte(`
metadata:
  labels: {client: a, server: a, other: a}
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"metadata": {"labels": {"client": "a"}, "annotations": {"client": "a"}}}'
    client: a
    server: a
    shared: a
    other: a
  managedFields:
    - {manager: kubectl, operation: Apply,
       fieldsV1: {"f:metadata": {"f:labels": {"f:server": {}}, "f:annotations": {"f:server": {}, "f:shared": {}}}}}
    - {manager: pawl, operation: Update, fieldsV1: {"f:metadata": {"f:annotations": {"f:shared": {}, "f:other": {}}}}}
`), &live.Object); err != nil {
		t.Fatal(err)
	}
	if err := dropApplied(live); err != nil {
		t.Fatal(err)
	}
	annotations := live.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	if got := fmt.Sprint(live.GetLabels(), annotations); got != "map[other:a] map[other:a shared:a]" {
		t.Errorf("the labels and annotations are %s", got)
	}
}
