package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// prepareNamespace makes the namespace that the records need, and gives it the declared metadata.
func (p *pass) prepareNamespace(ctx context.Context) error {
	if err := p.ensureNamespace(ctx); err != nil || p.intent.NamespaceMetadata == nil {
		return err
	}
	// No claim protects this write, so it is made only on a namespace that was read before the intent was confirmed.
	namespaces, name := p.client.Core.Namespaces(), p.intent.Release.Namespace
	live, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		err = p.confirmIntent(ctx)
	}
	if err != nil {
		return err
	}
	wanted := corev1apply.Namespace(name).WithResourceVersion(live.ResourceVersion).
		WithLabels(p.intent.NamespaceMetadata.Labels).WithAnnotations(p.intent.NamespaceMetadata.Annotations)
	// Each release has its own manager, so that it removes only the keys that it has set.
	if _, err := namespaces.Apply(ctx, wanted, metav1.ApplyOptions{FieldManager: "pawl/" + p.intent.Release.Name, Force: true}); err != nil {
		return staleIfRaced(fmt.Errorf("set namespaceMetadata on namespace %s: %w", name, err))
	}
	return nil
}

// checkNamespaced keeps a release that is confined to its namespace from having objects outside it.
// crds/ has its own setting.
func (p *pass) checkNamespaced(ctx context.Context, prepared *plan) error {
	if !p.intent.ForceNamespace {
		return nil
	}
	objects := prepared.everything()
	if err := p.place(ctx, objects); err != nil {
		return err
	}
	for _, object := range objects {
		if object.GetNamespace() != p.intent.Release.Namespace {
			return fault.Permanent(release.ReasonRejected, "%s cannot be put in a namespace; leave it out of the chart, or turn off forceNamespace", manifest.KeyOf(object))
		}
	}
	return nil
}

func (p *pass) ensureNamespace(ctx context.Context) error {
	namespace, err := p.missingNamespace(ctx)
	if namespace == nil {
		return err
	}
	if _, err := p.client.Apply(ctx, namespace, nil, cluster.ApplyOptions{}); !cluster.IsRace(err) {
		return err
	}
	return nil
}

// missingNamespace returns the namespace to create, or nil.
func (p *pass) missingNamespace(ctx context.Context) (*manifest.Object, error) {
	besideDeclaration := p.intent.Release.Namespace == p.intent.Owner.Namespace && p.intent.Remote == nil
	if len(p.history) > 0 || (besideDeclaration && !p.intent.InFile()) {
		return nil, nil
	}
	name := p.intent.Release.Namespace
	_, err := p.client.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err) && (!p.intent.CreateNamespace || besideDeclaration):
		return nil, nil // An account may use a namespace that it cannot read.
	case apierrors.IsNotFound(err) && !p.intent.CreateNamespace:
		return nil, fault.Transient(release.ReasonNamespaceMissing, "namespace %s does not exist; create it, or set createNamespace", name)
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return nil, err
	}
	namespace := &manifest.Object{}
	namespace.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: manifest.Namespace.Kind})
	namespace.SetName(name)
	manifest.SetLabel(namespace, "name", name)
	return namespace, nil
}
