package survey

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Declaration is a Release, a HelmChart or a k0s Chart, whichever controller serves it.
type Declaration struct {
	kinds.Summary
	Object client.Object
	// Remote is set if its release is in another cluster.
	Remote bool
}

// Key names the declaration.
func (d *Declaration) Key() manifest.Key {
	return manifest.Key{Kind: d.Kind, Namespace: d.Namespace, Name: d.Name}
}

// Release names what it declares.
func (d *Declaration) Release() manifest.Release {
	return manifest.Release{Namespace: d.TargetNamespace, Name: d.ReleaseName}
}

// ServedByPawl reports whether Pawl, and not a distribution's own controller, has been at work on it.
func (d *Declaration) ServedByPawl() bool {
	return d.State != kinds.StatePending || slices.Contains(d.Object.GetFinalizers(), v1alpha1.Finalizer)
}

// Knows reports whether the survey has every declaration of a kind in a namespace, or in all if that is "".
func (s *Survey) Knows(kind, namespace string) bool {
	scope, listed := s.listed[kind]
	return listed && (scope == "" || scope == namespace)
}

// KnowsAllDeclarations reports whether a release that has none in the survey has none in the cluster.
func (s *Survey) KnowsAllDeclarations() bool {
	return !slices.ContainsFunc(apis.All(), func(api apis.API) bool { return !s.Knows(api.FrontEnd.Kind().Kind, "") })
}

func (s *Survey) readDeclarations(ctx context.Context, c *Cluster, namespace string) {
	for _, api := range apis.All() {
		kind, scope := api.FrontEnd.Kind().Kind, ""
		found, err := c.declarations(ctx, api.FrontEnd, scope)
		if err != nil {
			s.Gaps = append(s.Gaps, NewGap(kind+"s"+Scope(scope), err))
		}
		if apierrors.IsForbidden(err) && namespace != "" {
			scope = namespace
			found, err = c.declarations(ctx, api.FrontEnd, scope)
		}
		if err == nil {
			s.Declarations, s.listed[kind] = append(s.Declarations, found...), scope
		}
	}
}

func (c *Cluster) declarations(ctx context.Context, front kinds.FrontEnd, namespace string) (found []*Declaration, err error) {
	list := front.Kind().NewList()
	err = c.List(ctx, list, func() {
		_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only if this function does.
			object := item.(client.Object)
			release, isRelease := object.(*v1alpha1.Release)
			found = append(found, &Declaration{kinds.Summarize(front, object), object, isRelease && release.Spec.KubeConfig != nil})
			return nil
		})
	}, client.InNamespace(namespace))
	return found, err
}
