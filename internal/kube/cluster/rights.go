package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// May asks whether the client's account may do something to objects of a kind. The answer does not depend on which exist.
func (c *Client) May(ctx context.Context, kind GVK, action authorizationv1.ResourceAttributes) (bool, error) {
	resource, err := c.Resource(ctx, kind)
	if err != nil {
		return false, err
	}
	action.Group, action.Resource = resource.Group, resource.Resource
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action}}
	body, _ := json.Marshal(review) // It holds only plain values.
	body, err = c.rest.Post().AbsPath("/apis", authorizationv1.SchemeGroupVersion.String(), "selfsubjectaccessreviews").
		SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body(body).Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(body, &review)
	}
	if err != nil {
		return false, fmt.Errorf("ask whether %s may %s %s: %w", c.Account, action.Verb, resource.GroupResource(), err)
	}
	return review.Status.Allowed, nil
}
