package engine

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// References follows a declaration's references with the declaration's rights.
type references struct{ pass *pass }

// Trusted reports whether the declaration may name Pawl's files.
func (r references) Trusted() bool { return r.pass.intent.MayUseMachine() }

// Entries returns the data of a Secret or ConfigMap, which must exist.
func (r references) Entries(ctx context.Context, key manifest.Key) (map[string][]byte, error) {
	entries, err := r.read(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil, fault.Permanent(release.ReasonReferenceMissing, "the chart's %s does not exist; create it, or remove the reference", key)
	}
	return entries, err
}

func (r references) read(ctx context.Context, key manifest.Key) (map[string][]byte, error) {
	if own := r.pass.intent.Owner.Namespace; key.Namespace != own && !r.pass.intent.Trusted {
		return nil, fault.Permanent(release.ReasonForbidden, "%s is outside namespace %s, which only a trusted namespace may refer to; copy it there", key, own)
	}
	if entries, supplied := r.pass.intent.Supplied[key]; supplied {
		return entries, nil
	}
	entries, _, err := r.pass.beside.Entries(ctx, key)
	return entries, err
}

// readInTarget reads values with the rights that the release has where it runs, which its templates have too.
func (p *pass) readInTarget(ctx context.Context, key manifest.Key) (map[string][]byte, error) {
	entries, version, err := p.client.Entries(ctx, key)
	if p.intent.Remote != nil && (err == nil || apierrors.IsNotFound(err)) {
		read := &manifest.Object{}
		read.SetGroupVersionKind(key.GroupKind().WithVersion("v1"))
		read.SetNamespace(key.Namespace)
		read.SetName(key.Name)
		read.SetResourceVersion(version)
		// If the watch does not have it yet, its arrival wakes the release, unless the kubeconfig may not watch.
		if !p.Watcher.Notify(ctx, p.memory.waiter, read, "") && err == nil {
			p.recheck = soonest(p.recheck, watchFallback)
		}
	}
	return entries, err
}
