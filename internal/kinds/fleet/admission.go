package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// admissionPolicy admits Pawl, and whoever could lift the namespace's restrictions anyway, as Kubernetes' own controllers can.
const admissionPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: pawl-fleet, labels: {app.kubernetes.io/name: pawl}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [pawl.dev]
        apiVersions: ["*"]
        resources: [releases, releasesets, clusters]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - expression: >-
        authorizer.group('pawl.dev').resource('releases').subresource('status')
        .namespace(request.namespace).check('patch').allowed() ||
        authorizer.group('fleet.cattle.io').resource('gitreporestrictions').namespace(request.namespace).check('delete').allowed()
      reason: Forbidden
      message: >-
        in Fleet's namespaces, Pawl's objects carry rights that a GitRepoRestriction does not limit, so only those who may
        delete GitRepoRestrictions may write them; use a GitRepo, or another namespace
`

// admissionBinding is for one namespace, so that controllers that serve different ones do not undo each other's.
const admissionBinding = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: "pawl-fleet-%[1]s", labels: {app.kubernetes.io/name: pawl}}
spec:
  policyName: pawl-fleet
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "%[1]s"}}}
`

// guardNamespaces keeps the built-in edit role, which may write Releases but not GitRepos,
// from the rights that Fleet's namespaces carry.
// Only the API server knows who writes an object. The controller applies the policy itself, since its flags name the namespaces.
func (s *service) guardNamespaces(ctx context.Context) error {
	texts := []string{admissionPolicy}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(s.options.Namespaces()))) {
		texts = append(texts, fmt.Sprintf(admissionBinding, namespace))
	}
	for _, text := range texts {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), object); err != nil {
			return err
		}
		err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := s.Live.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.ForceOwnership)
			if meta.IsNoMatchError(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				return false, err
			}
			return err == nil, nil
		})
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("--compat=fleet needs Kubernetes 1.30, and the right to write %s %s: %w",
				object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}
