package engine

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// writer works out what to send for a manifest object. A dry run and the real write share it.
type writer struct {
	cluster  *cluster.Cluster
	client   *cluster.Client
	release  manifest.Release
	options  records.Options
	readOnly bool
	// deleteData consents to recreating an object that holds data.
	deleteData bool

	mutex sync.Mutex
	// scaled holds the targets of autoscalers, and surveyed says whether it includes the live ones of a namespace.
	scaled   map[manifest.Key]bool
	surveyed map[string]bool
}

func (p *pass) newWriter(objects []*manifest.Object, options records.Options) *writer {
	w := &writer{
		cluster: p.Cluster, client: p.client, release: p.intent.Release, options: options, readOnly: p.readOnly, deleteData: p.intent.DeleteData,
		scaled: map[manifest.Key]bool{}, surveyed: map[string]bool{},
	}
	for _, object := range objects {
		if manifest.KindOf(object) == manifest.Autoscaler {
			w.scaled[targetOf(object)] = true
		}
	}
	return w
}

// desired returns the object as it is to be applied, and whether its replicas are left to an autoscaler.
func (w *writer) desired(ctx context.Context, object, live *manifest.Object) (desired *manifest.Object, leaveReplicas bool, err error) {
	desired = object.DeepCopy()
	w.release.Own(desired)
	if live == nil {
		return desired, false, nil
	}
	manifest.KeepCreationMark(desired, live)
	if w.options.ClientSide && manifest.KindOf(live) == manifest.Claim {
		keepGrownSize(desired, live)
	}
	current, scalable := manifest.Field(live, "spec", "replicas").(int64)
	declared, isDeclared := manifest.Field(desired, "spec", "replicas").(int64)
	// An autoscaler leaves a count of zero alone, so to or from zero is the chart's to say.
	if !scalable || (isDeclared && (declared == current || declared == 0 || current == 0)) {
		return desired, false, nil
	}
	if !isDeclared && len(replicaManagers(live)) == 0 {
		return desired, false, nil // The count is a default, which no apply changes.
	}
	if leaveReplicas, err = w.isScaled(ctx, live); leaveReplicas {
		unstructured.RemoveNestedField(desired.Object, "spec", "replicas")
	}
	return desired, leaveReplicas, err
}

// keepGrownSize leaves a claim that someone has enlarged as it is, since none can shrink.
func keepGrownSize(desired, live *manifest.Object) {
	path := []string{"spec", "resources", "requests", "storage"}
	declared, declaredErr := resource.ParseQuantity(manifest.Text(desired, path...))
	current, currentErr := resource.ParseQuantity(manifest.Text(live, path...))
	if declaredErr == nil && currentErr == nil && current.Cmp(declared) > 0 {
		_ = unstructured.SetNestedField(desired.Object, current.String(), path...) // The path has just been read.
	}
}
