package cluster

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Sample is enough of an object to tell later, from its metadata alone, that only its status has changed.
type Sample struct {
	key         manifest.Key
	kind        schema.GroupVersionKind
	fingerprint fingerprint
}

// SampleOf returns the sample of an object as it was read.
func SampleOf(live *manifest.Object) Sample {
	return Sample{manifest.KeyOf(live), live.GroupVersionKind(), fingerprintOf(live)}
}

// IsAsSampled reads an object's metadata, and reports whether it exists and has not changed.
func (c *Client) IsAsSampled(ctx context.Context, sample Sample) (bool, error) {
	resource, err := c.Resource(ctx, sample.kind)
	if err != nil {
		return false, about("read", sample.key, err)
	}
	live, err := c.Metadata.Resource(resource.GroupVersionResource).Namespace(sample.key.Namespace).Get(ctx, sample.key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !fingerprintOf(live).differs(sample.fingerprint, ToEverything), about("read", sample.key, err)
}
