package fleet

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kube/manifest"
)

// optionalKind is a kind of Fleet's whose CRD may be absent, or come later.
type optionalKind struct{ name, plural string }

var (
	restrictionKind = optionalKind{"GitRepoRestriction", "gitreporestrictions"}
	policyKind      = optionalKind{"Policy", "policies"}
	scheduleKind    = optionalKind{"Schedule", "schedules"}
	bundleKind      = optionalKind{"Bundle", "bundles"}
	deploymentKind  = optionalKind{"BundleDeployment", "bundledeployments"}
	mappingKind     = optionalKind{"BundleNamespaceMapping", "bundlenamespacemappings"}
)

func (k optionalKind) metadata() *metav1.PartialObjectMetadata {
	return kinds.Stub(fleetv1.GroupVersion.WithKind(k.name), "", "")
}

// installed asks a cache, where listing an absent kind would ask the API server each time.
func (s *service) installed(ctx context.Context, kind optionalKind) (bool, error) {
	crd := kinds.Stub(manifest.CRD.WithVersion("v1"), "", "")
	err := s.system.Get(ctx, client.ObjectKey{Name: kind.plural + "." + fleetv1.GroupVersion.Group}, crd)
	return err == nil, client.IgnoreNotFound(err)
}

// listInto leaves the list empty if the cluster lacks the kind.
func (s *service) listInto(
	ctx context.Context, from client.Reader, kind optionalKind, list client.ObjectList, options ...client.ListOption,
) error {
	installed, err := s.installed(ctx, kind)
	if installed {
		err = from.List(ctx, list, options...)
	}
	return ignoreAbsentKind(err)
}

func ignoreAbsentKind(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// listOptional reads only metadata, since a Bundle holds all of its files.
func (s *service) listOptional(
	ctx context.Context, from client.Reader, kind optionalKind, options ...client.ListOption,
) ([]metav1.PartialObjectMetadata, error) {
	list := kinds.StubList(fleetv1.GroupVersion.WithKind(kind.name))
	err := s.listInto(ctx, from, kind, list, options...)
	for i := range list.Items {
		list.Items[i].TypeMeta = kind.metadata().TypeMeta
	}
	return list.Items, err
}

// onceInstalled watches a kind from when its CRD appears.
func (s *service) onceInstalled(
	kind optionalKind, object client.Object, wakes handler.EventHandler, only ...predicate.Predicate,
) source.Source {
	return source.Func(func(ctx context.Context, q generator.Queue) error {
		go func() {
			// It ends with an error only when the manager does.
			_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
				installed, _ := s.installed(ctx, kind)
				return installed && source.Kind(s.cache, object, wakes, only...).Start(ctx, q) == nil, nil
			})
		}()
		return nil
	})
}
