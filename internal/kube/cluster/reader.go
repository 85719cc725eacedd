package cluster

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Reader is the part of a Client that changes nothing.
type Reader interface {
	Snapshot(ctx context.Context) (*Snapshot, error)
	Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error)
	NamespacedKinds(ctx context.Context) ([]schema.GroupVersionKind, error)
	Place(ctx context.Context, object *manifest.Object, defaultNamespace string) error

	Get(ctx context.Context, key manifest.Key) (*manifest.Object, error)
	GetVersion(ctx context.Context, key manifest.Key, version string) (*manifest.Object, error)
	Each(ctx context.Context, kind schema.GroupVersionKind, namespace, selector string, visit func(*manifest.Object) error) error
	ListMetadata(ctx context.Context, kind schema.GroupVersionKind, namespace, selector string) ([]*manifest.Object, error)
	IsAsSampled(ctx context.Context, sample Sample) (bool, error)
	Entries(ctx context.Context, key manifest.Key) (entries map[string][]byte, version string, err error)
	Namespace(ctx context.Context, name string) (*corev1.Namespace, error)
	Events(ctx context.Context, namespace string, about types.UID) ([]corev1.Event, error)
	Log(ctx context.Context, pod manifest.Key, options corev1.PodLogOptions) ([]byte, error)

	DryRun(ctx context.Context, desired, live *manifest.Object, options ApplyOptions) (*manifest.Object, error)
	CheckCreate(ctx context.Context, desired *manifest.Object) error
}

// DryRun is Apply without its effect.
func (c *Client) DryRun(ctx context.Context, desired, live *manifest.Object, options ApplyOptions) (*manifest.Object, error) {
	options.DryRun = true
	return c.Apply(ctx, desired, live, options)
}

// Entries returns the data of a Secret or ConfigMap, with its resourceVersion.
func (c *Client) Entries(ctx context.Context, key manifest.Key) (entries map[string][]byte, version string, err error) {
	if key.GroupKind() == manifest.Secret {
		secret, err := c.Core.Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return nil, "", about("read", key, err)
		}
		return secret.Data, secret.ResourceVersion, nil
	}
	configMap, err := c.Core.ConfigMaps(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, "", about("read", key, err)
	}
	entries = map[string][]byte{}
	maps.Copy(entries, configMap.BinaryData)
	for name, text := range configMap.Data {
		entries[name] = []byte(text)
	}
	return entries, configMap.ResourceVersion, nil
}

// Namespace reads one. Unlike Get, it fails if there is none.
func (c *Client) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return c.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
}

// Events lists those about one object.
func (c *Client) Events(ctx context.Context, namespace string, about types.UID) ([]corev1.Event, error) {
	list, err := c.Core.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(about)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Log reads the output of a pod's container.
func (c *Client) Log(ctx context.Context, pod manifest.Key, options corev1.PodLogOptions) ([]byte, error) {
	result := c.Core.Pods(pod.Namespace).GetLogs(pod.Name, &options).Do(ctx)
	output, _ := result.Raw() // Only Error has the API server's own words.
	return output, result.Error()
}
