package cluster

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
)

// hasLastingHealth reports whether objects of a kind can stop working after their operation. Jobs only run to an end.
func hasLastingHealth(resource schema.GroupResource) bool {
	switch resource.Group {
	case "apps":
		return resource.Resource != "controllerrevisions"
	case "":
		return slices.Contains([]string{"pods", "persistentvolumeclaims", "replicationcontrollers"}, resource.Resource)
	}
	return resource.Group == manifest.APIService.Group || !manifest.IsBuiltIn(schema.GroupKind{Group: resource.Group})
}

// Assess is checks.Of, with a look at the StorageClass of a claim that no pod has asked for.
// If that may not be read, the claim has the benefit of the doubt: a pod that needs it will tell.
func Assess(ctx context.Context, classes Reader, checks health.Checks, live *manifest.Object) (health.State, string, error) {
	state, detail := checks.Of(live)
	name := health.DecidingClass(live)
	if name == "" || checks.Cover(manifest.Claim) {
		return state, detail, nil
	}
	switch class, err := classes.Get(ctx, manifest.NewKey(manifest.StorageClass, "", name)); {
	case health.BindsOnUse(class) || apierrors.IsForbidden(err):
		return health.Healthy, "", nil
	case class == nil && err == nil:
		return state, "its StorageClass " + name + " does not exist", nil
	default:
		return state, detail, err
	}
}
