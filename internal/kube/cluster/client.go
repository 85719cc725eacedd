package cluster

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/internal/kube/manifest"
)

const (
	// helmManager owns what charts declare, by default. Any other name makes the helm CLI conflict with Pawl.
	helmManager = "helm"
	// FluxManager and fleetManager are the names under which Flux and Fleet run Helm.
	FluxManager, fleetManager = "helm-controller", "fleetagent"
	// pawlManager owns Pawl's own marks.
	pawlManager = "pawl"
	// fenceManager owns nothing that exists. See Fence.
	fenceManager = "pawl-fence"
	// absentVersion is a resourceVersion that no object has. The API server
	// ignores it on a create, and refuses it on an update.
	absentVersion = "1"
	listPage      = 500
)

var dryRun = []string{metav1.DryRunAll}

// GVK names a kind in one version.
type GVK = schema.GroupVersionKind

// Client acts on a cluster as one account. It never reads from a cache.
type Client struct {
	Account  Account
	Core     corev1client.CoreV1Interface
	Metadata metadata.Interface

	rest    rest.Interface
	dynamic dynamic.Interface
	catalog *catalog
	// installer is the field manager of what charts declare.
	installer string
}

// Snapshot returns what the cluster serves.
func (c *Client) Snapshot(ctx context.Context) (*Snapshot, error) {
	return c.catalog.latest(ctx)
}

// Resource finds where a kind is served. An empty version stands for any.
func (c *Client) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return c.catalog.resource(ctx, kind)
}

// Place gives an object the namespace that its kind calls for. An object of a
// kind that is not served is taken to be namespaced.
func (c *Client) Place(ctx context.Context, object *manifest.Object, defaultNamespace string) error {
	resource, err := c.Resource(ctx, manifest.KindOf(object).WithVersion(""))
	switch {
	case err != nil && !errors.Is(err, ErrUnknownKind) && !errors.Is(err, ErrGroupUnavailable):
		return err
	case err == nil && !resource.Namespaced:
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(defaultNamespace)
	}
	return nil
}

func (c *Client) endpoint(ctx context.Context, kind GVK, namespace string) (dynamic.ResourceInterface, error) {
	resource, err := c.Resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	if !resource.Namespaced {
		namespace = ""
	}
	return c.dynamic.Resource(resource.GroupVersionResource).Namespace(namespace), nil
}

// Get reads an object in any version, or returns nil if it does not exist.
func (c *Client) Get(ctx context.Context, key manifest.Key) (live *manifest.Object, err error) {
	err = c.inAnyVersion(ctx, key.GroupKind().WithVersion(""), func(kind GVK) (err error) {
		live, err = c.GetVersion(ctx, key, kind.Version)
		return err
	})
	return live, err
}

// GetVersion is Get for one version of the object's kind.
func (c *Client) GetVersion(ctx context.Context, key manifest.Key, version string) (*manifest.Object, error) {
	request, err := c.aim(ctx, c.rest.Get(), key.GroupKind().WithVersion(version), key)
	var live *manifest.Object
	if err == nil {
		live, err = objectIn(request.Do(ctx))
	}
	if apierrors.IsNotFound(err) || errors.Is(err, ErrUnknownKind) {
		return nil, nil
	}
	return live, about("read", key, err)
}

// Each visits the objects of a kind, page by page, until visit returns an error.
// An empty namespace stands for all, and a kind that is not served has no objects.
func (c *Client) Each(ctx context.Context, kind GVK, namespace, selector string, visit func(*manifest.Object) error) error {
	return c.inAnyVersion(ctx, kind, func(kind GVK) error { return c.each(ctx, kind, namespace, selector, visit) })
}

func (c *Client) each(ctx context.Context, kind GVK, namespace, selector string, visit func(*manifest.Object) error) error {
	endpoint, err := c.endpoint(ctx, kind, namespace)
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: listPage}); err == nil; {
		var page *unstructured.UnstructuredList
		if page, err = endpoint.List(ctx, options); err != nil {
			break
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
	if apierrors.IsNotFound(err) || errors.Is(err, ErrUnknownKind) {
		return nil
	}
	return fmt.Errorf("list each %s: %w", kind.Kind, err)
}

// Amend changes Pawl's own marks on an object that is still as live was read.
// change edits a copy, and only the difference is sent.
func (c *Client) Amend(ctx context.Context, live *manifest.Object, change func(*manifest.Object)) (*manifest.Object, error) {
	patch, err := mergePatch(live, change)
	if err != nil || patch == nil {
		return live, err
	}
	if live.GetDeletionTimestamp() != nil {
		if updated, err := c.update(ctx, live, change); !IsUnauthorized(err) {
			return updated, err
		}
	}
	return c.patch(ctx, live, patch)
}

// update is for a change that may remove the last finalizer. The API server then deletes the object in a
// second step, for which only an update gives it a UID: a slow patch can delete a successor of the same name.
func (c *Client) update(ctx context.Context, live *manifest.Object, change func(*manifest.Object)) (*manifest.Object, error) {
	key, changed := manifest.KeyOf(live), live.DeepCopy()
	change(changed)
	endpoint, err := c.endpoint(ctx, live.GroupVersionKind(), key.Namespace)
	if err == nil {
		changed, err = endpoint.Update(ctx, changed, metav1.UpdateOptions{FieldManager: pawlManager})
	}
	if apierrors.IsNotFound(err) {
		err = errVanished
	}
	return changed, about("update", key, err)
}

func (c *Client) patch(ctx context.Context, live *manifest.Object, patch []byte) (*manifest.Object, error) {
	key := manifest.KeyOf(live)
	endpoint, err := c.endpoint(ctx, live.GroupVersionKind(), key.Namespace)
	if err != nil {
		return nil, about("update", key, err)
	}
	patched, err := endpoint.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: pawlManager})
	if apierrors.IsNotFound(err) {
		err = errVanished
	}
	return patched, about("update", key, err)
}

// Delete removes an object that is still as live was read. One that is already gone is no error.
func (c *Client) Delete(ctx context.Context, live *manifest.Object, propagation metav1.DeletionPropagation) error {
	_, err := c.Remove(ctx, live, propagation)
	return err
}

// Remove is Delete, and reports whether the answer shows that nothing has kept the object from going at once.
func (c *Client) Remove(ctx context.Context, live *manifest.Object, propagation metav1.DeletionPropagation) (gone bool, err error) {
	key := manifest.KeyOf(live)
	request, err := c.aim(ctx, c.rest.Delete(), live.GroupVersionKind(), key)
	if err != nil {
		return false, about("delete", key, err)
	}
	unchanged := &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
	answer := request.Body(&metav1.DeleteOptions{Preconditions: unchanged, PropagationPolicy: &propagation}).Do(ctx)
	if err := answer.Error(); apierrors.IsNotFound(err) {
		return true, nil
	} else if err != nil {
		return false, about("delete", key, err)
	}
	// Kubernetes answers with a Status, or with the object's last state. An aggregated API may mean something else by either.
	last, err := objectIn(answer)
	return err == nil && last.GetDeletionTimestamp() == nil && manifest.IsBuiltIn(key.GroupKind()), nil
}

func about(verb string, key manifest.Key, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", verb, key, err)
}

// aim points a request at one object. Reads and applies go this way, since the dynamic client parses each answer twice.
func (c *Client) aim(ctx context.Context, request *rest.Request, kind GVK, key manifest.Key) (*rest.Request, error) {
	resource, err := c.Resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return request.SetHeader("Accept", "application/json").AbsPath(root, resource.Group, resource.Version).
		NamespaceIfScoped(key.Namespace, resource.Namespaced).Resource(resource.Resource).Name(key.Name), nil
}

func objectIn(answer rest.Result) (*manifest.Object, error) {
	if err := answer.Error(); err != nil {
		return nil, err
	}
	body, _ := answer.Raw()
	object := &manifest.Object{}
	if err := utiljson.Unmarshal(body, &object.Object); err != nil || object.GetKind() == "" {
		return nil, errors.New("the answer is not a Kubernetes object")
	}
	return object, nil
}
