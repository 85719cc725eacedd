package cluster

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"

	"pawl.dev/pawl/internal/kube/manifest"
)

// ListMetadata returns objects that have only their kind and metadata. An empty
// namespace stands for all, and a kind that is not served has no objects.
func (c *Client) ListMetadata(ctx context.Context, kind GVK, namespace, selector string) ([]*manifest.Object, error) {
	var objects []*manifest.Object
	resource, err := c.Resource(ctx, kind)
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: listPage}); err == nil; {
		var page *metav1.PartialObjectMetadataList
		if page, err = c.Metadata.Resource(resource.GroupVersionResource).Namespace(namespace).List(ctx, options); err != nil {
			break
		}
		for i := range page.Items {
			objects = append(objects, MetadataObject(kind, &page.Items[i]))
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return objects, nil
		}
	}
	if apierrors.IsNotFound(err) || errors.Is(err, ErrUnknownKind) {
		return nil, nil
	}
	return nil, fmt.Errorf("list each %s: %w", kind.Kind, err)
}

// InPages is a reflector's list of a kind that may have very many objects, for API servers that cannot stream one.
func InPages(kind metadata.ResourceInterface) func(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	return func(ctx context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
		// A list at a version ignores the limit.
		options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", listPage
		page, err := kind.List(ctx, options)
		if apierrors.IsResourceExpired(err) {
			// The pager would answer that with one request for everything, and take the next page for it.
			return nil, errors.New("the list expired between two pages")
		}
		return page, err
	}
}

// MetadataObject returns an object that has only its kind and metadata.
func MetadataObject(kind schema.GroupVersionKind, partial *metav1.PartialObjectMetadata) *manifest.Object {
	partial.ManagedFields = nil
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(partial) // It holds only plain values.
	object := &manifest.Object{Object: fields}
	object.SetGroupVersionKind(kind)
	return object
}

// NamespacedKinds returns the kinds whose objects are deleted with their namespace.
func (c *Client) NamespacedKinds(ctx context.Context) ([]schema.GroupVersionKind, error) {
	lists, err := c.catalog.client.ServerPreferredNamespacedResourcesWithContext(ctx)
	if discovery.IsGroupDiscoveryFailedError(err) {
		err = fmt.Errorf("%w: %w", ErrGroupUnavailable, err)
	}
	return StoredKinds(lists), err
}

// StoredKinds leaves out of the results of discovery the kinds that are only computed, such as reviews and metrics.
func StoredKinds(lists []*metav1.APIResourceList) (kinds []schema.GroupVersionKind) {
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			kinds = append(kinds, schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind))
		}
	}
	return kinds
}
