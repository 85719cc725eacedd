package cluster

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/internal/kube/manifest"
)

// aim points a request at one object. Reads and applies go this way, since the dynamic client parses each answer twice.
func (c *Client) aim(ctx context.Context, request *rest.Request, kind schema.GroupVersionKind, key manifest.Key) (*rest.Request, error) {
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
