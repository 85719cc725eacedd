package execute

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
)

// freeClaims deletes the finished hook pods that keep the claims among deleted objects
// from going, and returns for each the name of another pod that still uses it, if there is one.
func (e *Executor) freeClaims(ctx context.Context, deleted []*manifest.Object) (map[manifest.Key]string, error) {
	users, namespaces := map[manifest.Key]string{}, map[string]bool{}
	for _, live := range deleted {
		if manifest.KindOf(live) == manifest.Claim {
			users[manifest.KeyOf(live)], namespaces[live.GetNamespace()] = "", true
		}
	}
	visit := func(pod *manifest.Object) error {
		var claims []manifest.Key
		for _, volume := range manifest.Items(pod, "spec", "volumes") {
			claim := manifest.NewKey(manifest.Claim, pod.GetNamespace(), manifest.Text(volume, "persistentVolumeClaim", "claimName"))
			if _, isDeleted := users[claim]; isDeleted {
				claims = append(claims, claim)
			}
		}
		if len(claims) == 0 {
			return nil
		}
		finished, err := e.isOfFinishedHook(ctx, pod)
		if finished {
			return discard(ctx, e.Client, pod)
		}
		for _, claim := range claims {
			users[claim] = pod.GetName()
		}
		return release.Ignore(err, apierrors.IsForbidden)
	}
	for namespace := range namespaces {
		err := e.Cluster.Each(ctx, manifest.Pod.WithVersion("v1"), namespace, "", visit)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	return users, nil
}

func (e *Executor) isOfFinishedHook(ctx context.Context, pod *manifest.Object) (_ bool, err error) {
	hook := pod
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == manifest.Job.Kind {
		hook, err = e.Cluster.Get(ctx, manifest.NewKey(manifest.Job, pod.GetNamespace(), owner.Name))
	}
	if err != nil || hook == nil || !mark.IsHook(hook) {
		return false, err
	}
	state, _ := health.Completion(hook)
	return state != health.Progressing, nil
}
